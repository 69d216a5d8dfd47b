"""`asched describe`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import click

from asched.bus.client import Client, Event, Fate, NodeView, PodView
from asched.framework import wording
from asched.objects.quantity import CPU, MEMORY, PODS
from asched_services import display
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options
from asched_services.cli.pairs import as_words
from asched_services.cli.sharing_text import resource_rows
from asched_services.cli.targets import (
    GROUP,
    NODE,
    POD,
    QUEUE,
    Targets,
    parse_targets,
    pods_namespace_option,
    selector_option,
)
from asched_services.cli.terminal import NONE
from asched_services.cli.top import usage

_WIDTH = 16
_MOST_EVENTS = 20
_MOST_MEMBERS = 100

_Fields = Mapping[str, str | Sequence[str] | None]
"""A list has a line for each item. None leaves the field out."""


@click.command()
@click.argument("words", nargs=-1, metavar="pod|node|queue|podgroup [NAME...]")
@pods_namespace_option
@selector_option
@live_options
def command(words: tuple[str, ...], namespace: str, selector: str, live: Live) -> None:
    """Show all that asched knows of pods, nodes, queues or gangs.

    For a pod that was rejected or is gone, it says what happened.
    """
    targets = parse_targets(words, [POD, NODE, QUEUE, GROUP], namespace, selector, everything=True)
    if selector and targets.kind not in (POD, NODE):
        raise click.UsageError("Only pods and nodes can be selected by label.")
    describe = {"pod": _describe_pods, "node": _describe_nodes, "queue": _describe_queues, "podgroup": _describe_gangs}
    live.run(lambda client: describe[targets.noun](client, targets))


async def _describe_pods(client: Client, targets: Targets) -> None:
    keys = targets.keys or [pod.key for pod in await targets.pods(client)]
    fates = {key: fate for key in keys if (fate := await client.fate(key)).outcome != "Unknown"}
    events: dict[str, list[Event]] = {key: [] for key in fates}
    for namespace in dict.fromkeys(key.partition("/")[0] for key in fates):
        for event in await client.recent_events(namespace=namespace):
            key = f"{namespace}/{event.involved_object.name}"
            if key in fates and event.involved_object.uid == fates[key].uid:
                events[key].append(event)
    for index, (key, fate) in enumerate(fates.items()):
        if index:
            terminal.say()
        _show_pod(key, fate)
        rows = [(each.type, each.reason, display.age(each.last_timestamp), each.message) for each in events[key]]
        _show_table("Events", ("TYPE", "REASON", "AGE", "MESSAGE"), rows[-_MOST_EVENTS:])
    targets.require(fates)


def _show_pod(key: str, fate: Fate) -> None:
    namespace, _, name = key.partition("/")
    _show(
        {
            "Name": name,
            "Namespace": namespace,
            "UID": fate.uid or None,
            "Status": fate.outcome,
            "Reason": (fate.pod and (fate.pod.scheduled.reason or fate.pod.status.reason)) or None,
            "Message": fate.message or None,
            "Node": fate.node or NONE,
            "Removed": _moment(fate.removed),
        }
    )
    if refusal := fate.rejection:
        cause = ": ".join(filter(None, (refusal.field, refusal.error)))
        _show(
            {"Last Update": f"rejected at {_moment(refusal.time)}: {cause}"}
            if fate.pod
            else {"Rejected": _moment(refusal.time)}
        )
    if pod := fate.pod:
        _show(
            {
                "Nominated Node": pod.status.nominated_node_name or None,
                "Reserved Node": pod.status.reserved_node_name or None,
                "Queue": display.pod_queue(pod),
                "Gang": pod.spec.gang or None,
                "Created": _moment(pod.metadata.creation_timestamp),
                "Controlled By": [f"{each.kind}/{each.name}" for each in pod.metadata.owner_references] or None,
                "Scheduler": pod.spec.scheduler_name,
                "Priority": str(pod.spec.priority),
                "Requests": as_words(display.requests(pod)),
                "Labels": as_words(pod.metadata.labels),
                "Annotations": as_words(pod.metadata.annotations),
            }
        )
        _show_conditions(pod)


async def _describe_nodes(client: Client, targets: Targets) -> None:
    nodes = await targets.nodes(client, images=True)
    for index, node in enumerate(nodes):
        if index:
            terminal.say()
        _show_node(node, [pod for pod in (await client.pods(node=node.name)).items if not pod.finished])
    targets.require([node.name for node in nodes])


def _show_node(node: NodeView, pods: Iterable[PodView]) -> None:
    _show(
        {
            "Name": node.name,
            "UID": node.metadata.uid or None,
            "Status": display.node_state(node),
            "Unschedulable": str(node.spec.unschedulable).lower(),
            "Labels": as_words(node.metadata.labels),
            "Taints": display.taints(node),
        }
    )
    _show_conditions(node)
    resources = [
        (each, wording.number(each, display.amounts(node, each)[1]), *usage(node, each))
        for each in (CPU, MEMORY, PODS, *display.other_resources(node))
    ]
    _show_table("Resources", ("RESOURCE", "ALLOCATABLE", "REQUESTED", "SHARE"), resources)
    for resource, use in node.status.devices.items():
        devices = [(each.name, display.gpus(each.used), ",".join(each.pods) or NONE) for each in use.devices]
        _show_table(f"{resource} ({display.gpus(use.stranded)} stranded)", ("DEVICE", "USED", "PODS"), devices)
    rows = [
        (pod.metadata.namespace, pod.metadata.name, display.pod_state(pod), ",".join(as_words(display.requests(pod))))
        for pod in pods
    ]
    _show_table("Pods", ("NAMESPACE", "NAME", "STATUS", "REQUESTS"), sorted(rows))
    images = [(each.names[0], wording.size(each.size_bytes)) for each in node.status.images]
    _show_table("Images", ("NAME", "SIZE"), images)


async def _describe_queues(client: Client, targets: Targets) -> None:
    every = (await client.queues()).items
    queues = [each for each in every if each.key in targets.keys or not targets.keys]
    for index, queue in enumerate(queues):
        if index:
            terminal.say()
        _show(
            {
                "Name": queue.key,
                "UID": queue.metadata.uid or None,
                "Message": queue.status.message or None,
                "Parent": queue.spec.parent or NONE,
                "Children": [each.key for each in every if each.spec.parent == queue.key],
                "Weight": f"{queue.spec.weight:g}",
                "Namespaces": queue.spec.namespaces,
            }
        )
        rows = resource_rows(queue)
        _show_table("Resources", list(rows[0]), [list(row.values()) for row in rows])
    targets.require([each.key for each in queues])


async def _describe_gangs(client: Client, targets: Targets) -> None:
    asked = [key.split("/", 1) for key in targets.keys] or [[targets.namespace, ""]]
    gangs = [each for within, name in asked for each in (await client.gangs(namespace=within, name=name)).items]
    for index, gang in enumerate(gangs):
        if index:
            terminal.say()
        metadata, spec, status = gang.metadata, gang.spec, gang.status
        _show(
            {
                "Name": metadata.name,
                "Namespace": metadata.namespace,
                "Status": status.phase,
                "Reason": status.reason or None,
                "Message": status.message or None,
                "Minimum": "<unknown>" if spec.min_member is None else str(spec.min_member),
                "Members": f"{status.placed:,} placed, {status.pending:,} pending, {status.succeeded:,} succeeded",
                "Queue": spec.queue or None,
                "Topology": (spec.required_topology and f"{spec.required_topology} (required)")
                or (spec.preferred_topology and f"{spec.preferred_topology} (preferred)")
                or None,
                "Reserved Nodes": wording.some(status.reserved_node_names, _MOST_MEMBERS) or None,
            }
        )
        pods = await client.pods(namespace=metadata.namespace, gang=metadata.name, limit=_MOST_MEMBERS)
        rows = [(pod.metadata.name, display.pod_state(pod), pod.node or NONE) for pod in pods.items]
        _show_table("Pods", ("NAME", "STATUS", "NODE"), rows)
        if rest := pods.metadata.remaining_item_count:
            terminal.say(f"  and {rest:,} more")
    targets.require([each.key for each in gangs])


def _show_conditions(view: PodView | NodeView) -> None:
    rows = [(each.type, each.status, each.reason) for each in view.status.conditions]
    _show_table("Conditions", ("TYPE", "STATUS", "REASON"), rows)


def _show(fields: _Fields) -> None:
    for name, value in fields.items():
        if value is not None:
            for index, line in enumerate([value] if isinstance(value, str) else value or [NONE]):
                terminal.say(f"{'' if index else name + ':':<{_WIDTH}}{line}")


def _show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        terminal.say(f"{title}:")
        terminal.table(header, rows, indent=2)
    else:
        _show({title: NONE})


def _moment(time: datetime | None) -> str | None:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}" if time else None
