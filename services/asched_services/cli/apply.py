"""`asched apply`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from string import digits

import anyio
import click

from asched.bus.client import Client, PodView
from asched.bus.queries import QUEUED
from asched.bus.signal import clock
from asched.framework import wording
from asched.objects.pod import Pod
from asched.workloads.admission import needs_name
from asched.workloads.fields import full_name
from asched.workloads.purpose import Purpose
from asched.workloads.schema import Workload
from asched.workloads.templates import name_prefix
from asched_services.cli import terminal
from asched_services.cli.inputs import files_option, read_manifests, validated
from asched_services.cli.live import Live, live_options
from asched_services.cli.managed import hand_over, split_managed
from asched_services.cli.namespaces import in_namespace, namespace_option
from asched_services.cli.node_guard import guard_nodes
from asched_services.cli.sending import expanded_live, find_pods, pods_in, send, tally
from asched_services.manifests.objects import in_sending_order

_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 1
_SHOWN_PODS = 10


@click.command()
@files_option()
@click.option("--wait", is_flag=True, help="Wait until each pod is bound or has failed to fit, and print which.")
@click.option("--managed", is_flag=True, help="Hand Jobs, Deployments and DaemonSets to the controller.")
@namespace_option
@click.option("--force", is_flag=True, help="Replace a live node even if it then loses capacity or labels.")
@live_options
def command(files: tuple[str, ...], wait: bool, managed: bool, namespace: str, force: bool, live: Live) -> None:
    """Create or replace the objects in files. Workloads become their pods once, unless they are --managed.

    If any object is invalid, none is sent.
    """
    read, workloads = split_managed(in_namespace(read_manifests(files), namespace), managed=managed)

    async def work(client: Client) -> None:
        documents, expansion = await expanded_live(client, read, Purpose.APPLY)
        objects = validated(documents)
        if not force:
            await guard_nodes(client, read, objects)
        await send(client, in_sending_order(documents, objects))
        tasks = await hand_over(client, workloads, wait_s=live.timeout_s * wait)
        terminal.say(f"Applied {tally([*documents, *workloads])}.")
        for each in expansion.items:
            if each.template is None and needs_name(each.document.object):
                terminal.say(f"Named a {each.document.kind} {full_name(each.manifest)}.")
        keys = dict.fromkeys(each.key for each in objects if isinstance(each, Pod)) | tasks
        await _warn_of_leftovers(client, expansion.workloads.values(), keys)
        if wait and keys:
            undecided = await _settle(client, keys, live.timeout_s)
            _show(keys, await find_pods(client, keys))
            if undecided:
                raise terminal.Failed(f"{terminal.counted(undecided, 'pod')} not tried yet: see `asched status`")

    live.run(work)


async def _warn_of_leftovers(client: Client, workloads: Iterable[Workload], sent: Collection[str]) -> None:
    """An earlier `apply` may have made more pods of a workload than it has now."""
    by_prefix = {(each.namespace, name_prefix(each)): each for each in workloads if each.kind != "DaemonSet"}
    leftovers = defaultdict[str, list[str]](list)
    for pod in await pods_in(client, {namespace for namespace, _ in by_prefix}):
        prefix = pod.metadata.name.rstrip(digits)
        workload = by_prefix.get((pod.metadata.namespace, prefix))
        if workload is None or pod.key in sent or pod.finished or pod.evicted:
            continue
        if workload.match_labels.items() <= pod.metadata.labels.items():
            leftovers[f"{workload.kind} {workload.name}"].append(pod.key)
    for subject, keys in leftovers.items():
        count = terminal.counted(len(keys), "pod")
        terminal.warn(f"{subject}: leaves behind {count} that it no longer asks for: {wording.some(keys, _SHOWN_PODS)}")
    if leftovers:
        terminal.note("`apply` deletes nothing. `asched delete` does, by a pod's name or by the earlier file.")


async def _settle(client: Client, keys: Collection[str], patience_s: float) -> int:
    """Returns how many pods are left untried once nothing has moved for so long."""
    left = set(keys)
    pause_s = _FIRST_PAUSE_S
    deadline = clock() + patience_s
    with terminal.progress("Scheduling", len(keys)) as advance:
        while True:
            pending = await find_pods(client, left, pending=True)
            untried = {key for key, pod in pending.items() if pod.scheduled.reason == QUEUED}
            if len(untried) < len(left):
                left = untried
                deadline = clock() + patience_s
                advance(len(keys) - len(left))
            if not left or clock() >= deadline:
                return len(left)
            await anyio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def _show(keys: Collection[str], pods: dict[str, PodView]) -> None:
    rows = [(key, *_outcome(pods.get(key))) for key in keys]
    terminal.table(("POD", "OUTCOME", "DETAIL"), rows)
    terminal.say(", ".join(f"{count:,} {word}" for word, count in Counter(row[1] for row in rows).items()) + ".")


def _outcome(pod: PodView | None) -> tuple[str, str]:
    if pod is None:
        return "gone", "deleted, or its uid has ended"
    if pod.finished:
        return "finished", pod.status.phase
    if pod.node:
        return "bound", pod.node
    if node := pod.status.nominated_node_name:
        return "pending", f"waits for its victims to leave {node}"
    return "pending", f"{pod.scheduled.reason}: {pod.scheduled.message}"
