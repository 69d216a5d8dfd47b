"""`asched drain`."""

from collections.abc import Callable
from math import inf

import anyio
import click

from asched.bus.client import Client, PodView
from asched.bus.signal import clock
from asched.framework import wording
from asched.objects.owners import DAEMON_SET, STATIC
from asched_services.cli import terminal
from asched_services.cli.live import Live, waiting_options
from asched_services.cli.patching import set_cordon
from asched_services.cli.targets import NODE, POD, Targets, check_taken, parse_targets, selector_option

_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 1
_HINT_AFTER_S = 5
_PASSES = 2  # The second is for a binding that was being committed as the cordon came.


@click.command()
@click.argument("nodes", nargs=-1, metavar="NODE...")
@selector_option
@click.option("--pod-selector", default="", help="Evict only the pods with these labels.")
@click.option("--now", is_flag=True, help="Free each evicted pod's room at once, with no report from its node.")
@click.option("--disable-eviction", is_flag=True, help="Cancel the pods whatever their disruption budgets say.")
@click.option("--ignore-daemonsets", is_flag=True, expose_value=False, help="As in kubectl. It is always so.")
@click.option("--delete-emptydir-data", is_flag=True, expose_value=False, help="As in kubectl. It is always so.")
@click.option("--force", is_flag=True, expose_value=False, help="As in kubectl. It is always so.")
@waiting_options(0, "When to give up. 0 waits for as long as it takes.")
def command(
    nodes: tuple[str, ...],
    selector: str,
    pod_selector: str,
    now: bool,
    disable_eviction: bool,
    timeout: float,
    live: Live,
) -> None:
    """Cordon nodes, evict their pods as disruption budgets allow, and wait until those have ended.

    An evicted pod is not queued again: its producer or controller sends another. The pods of DaemonSets stay.
    """
    targets = parse_targets(nodes, [NODE], selector=selector, implied=NODE)

    async def work(client: Client) -> None:
        deadline = clock() + timeout if timeout else inf
        await client.pods(labels=pod_selector, limit=1)  # A bad selector is refused before anything changes.
        for node in await set_cordon(client, targets, cordoned=True):
            await _Drain(client, node.name, pod_selector, deadline, now=now, within_budgets=not disable_eviction).run()
            terminal.say(f"node/{node.name} drained")

    live.run(work)


class _Drain:
    def __init__(
        self, client: Client, node: str, labels: str, deadline: float, *, now: bool, within_budgets: bool
    ) -> None:
        self._client = client
        self._node = node
        self._labels = labels
        self._deadline = deadline
        self._now = now
        self._stop = client.evict if within_budgets else client.cancel
        self._total = 0
        self._ended = 0
        self._said: set[str] = set()

    async def run(self) -> None:
        for _ in range(_PASSES):
            pods = await self._placed()
            if staying := [pod.key for pod in pods if _belongs_to_its_node(pod)]:
                self._once(terminal.warn, f"leaving the pods of DaemonSets and static pods: {wording.some(staying)}")
            if leaving := [pod for pod in pods if not _belongs_to_its_node(pod)]:
                await self._empty(leaving)

    async def _empty(self, pods: list[PodView]) -> None:
        self._total += len(pods)
        pause_s = _FIRST_PAUSE_S
        hint_at = clock() + _HINT_AFTER_S
        for pod in pods:
            terminal.say(f"evicting pod {pod.key}")
        while True:
            if running := [pod for pod in pods if not pod.evicted]:
                check_taken(await self._stop(running, confirm=True), [pod.key for pod in running])
            pods = await self._still_there(pods)
            if self._now and (stopping := [pod for pod in pods if pod.evicted]):
                manifests = [Targets(POD, ()).manifest(pod.key, pod.metadata.uid) for pod in stopping]
                check_taken(await self._client.delete(manifests, confirm=True), [pod.key for pod in stopping])
                pods = await self._still_there(pods)
            if not pods:
                return
            for pod in pods:
                if not pod.evicted and (refusal := (await self._client.fate(pod.key)).rejection):
                    self._once(terminal.note, f"pod {pod.key} waits: {refusal.error}")
            if clock() >= hint_at and any(pod.evicted for pod in pods):
                self._once(
                    terminal.note, f"Waiting for {self._node} to report that its pods have ended; --now does not."
                )
            if clock() >= self._deadline:
                left = wording.some([pod.key for pod in pods])
                raise terminal.Failed(f"node/{self._node} stays cordoned, but the time is up and it still has {left}")
            await anyio.sleep(min(pause_s, self._deadline - clock()))
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def _placed(self) -> list[PodView]:
        return [
            pod for pod in (await self._client.pods(node=self._node, labels=self._labels)).items if not pod.finished
        ]

    async def _still_there(self, pods: list[PodView]) -> list[PodView]:
        """As they are now. It reports the others."""
        placed = {(pod.key, pod.metadata.uid): pod for pod in await self._placed()}
        left = []
        for pod in pods:
            if current := placed.get((pod.key, pod.metadata.uid)):
                left.append(current)
            else:
                self._ended += 1
                terminal.say(f"pod/{pod.metadata.name} evicted ({self._ended:,} of {self._total:,})")
        return left

    def _once(self, tell: Callable[[str], None], line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            tell(line)


def _belongs_to_its_node(pod: PodView) -> bool:
    return any(owner.kind in (DAEMON_SET, STATIC) for owner in pod.metadata.owner_references)
