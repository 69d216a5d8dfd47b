"""`asched get`."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, nullcontext, suppress
from typing import Any

import click

from asched.bus.client import Change, Client, List, NodeView, PodView
from asched.objects.quantity import CPU, MEMORY, PODS
from asched_services import display
from asched_services.cli import terminal
from asched_services.cli.get_events import get_events
from asched_services.cli.get_sharing import get_gangs, get_queues
from asched_services.cli.get_workloads import get_workloads
from asched_services.cli.live import Live, live_options
from asched_services.cli.managed import KIND_NAMED
from asched_services.cli.pairs import as_words
from asched_services.cli.printing import Printer, dump
from asched_services.cli.terminal import NONE, Row

_PODS = ("pods", "pod", "po")
_NODES = ("nodes", "node", "no")
_EVENTS = ("events", "event", "ev")
_QUEUES = ("queues", "queue")
_GANGS = ("podgroups", "podgroup", "pg", "gangs", "gang")


@click.command()
@click.argument(
    "kind",
    metavar="pods|nodes|events|queues|podgroups|jobs|deployments|daemonsets",
    type=click.Choice([*_PODS, *_NODES, *_EVENTS, *_QUEUES, *_GANGS, *KIND_NAMED], case_sensitive=False),
)
@click.argument("name", default="")
@click.option("-n", "--namespace", default="default", help="The pods', unless NAME is NAMESPACE/NAME.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Pods of every namespace.")
@click.option("-l", "--selector", default="", help="Labels, such as 'app=web,tier in (a,b),!canary'.")
@click.option("--node", default="", help="Only the pods of this node.")
@click.option("--pending", is_flag=True, help="Only the pods that wait for a node, or the gangs that wait.")
@click.option("--queue", default="", help="Only the pods of this queue, and of those below it.")
@click.option("-o", "--output", type=click.Choice(["wide", "json", "yaml", "name"]))
@click.option("-w", "--watch", is_flag=True, help="After the list, print each change until interrupted.")
@click.option("--output-watch-events", is_flag=True, help="With -w: say whether each is ADDED, MODIFIED or DELETED.")
@live_options
def command(
    kind: str,
    name: str,
    namespace: str,
    all_namespaces: bool,
    selector: str,
    node: str,
    pending: bool,
    queue: str,
    output: str | None,
    watch: bool,
    output_watch_events: bool,
    live: Live,
) -> None:
    """List pods, nodes, events, queues, gangs or managed workloads.

    With NAME, show that one, or the events of that pod.
    """
    if output_watch_events and not (watch and kind in (*_PODS, *_NODES)):
        raise click.UsageError("--output-watch-events needs -w, and pods or nodes.")
    if queue and kind not in _PODS:
        raise click.UsageError("Only pods can be chosen with --queue.")
    if kind in KIND_NAMED and (node or pending):
        raise click.UsageError("Workloads can be chosen only by namespace, name and labels.")
    if kind in (*_QUEUES, *_GANGS) and (selector or node or (pending and kind in _QUEUES)):
        raise click.UsageError("Queues can be chosen only by name, and gangs also by namespace and --pending.")
    if kind in _EVENTS and (selector or node or pending):
        raise click.UsageError("Events can be chosen only by namespace and by the name of their pod.")
    if kind not in (*_NODES, *_QUEUES) and "/" in name:
        namespace, name = name.split("/", 1)
    elif all_namespaces:
        namespace = ""

    def rows(view: PodView | NodeView) -> list[Row]:
        return [_row(view, wide=output == "wide", with_namespace=not namespace)]

    async def show(client: Client) -> None:
        listing: List[PodView] | List[NodeView]
        printer: Printer[Any]
        with terminal.progress("Listing"):
            if kind in _PODS:
                printer = Printer("pod", output, rows, namespace, name)
                listing = await client.pods(
                    namespace=namespace, name=name, node=node, labels=selector, pending=pending or None, queue=queue
                )
            else:
                printer = Printer("node", output, rows, None, name)
                listing = await client.nodes(name=name, labels=selector)
        listing.items.sort(key=lambda each: (each.metadata.namespace, each.metadata.name))
        is_missed = printer.namespace and name and not listing.items
        printer.show(listing, if_absent=await _past_of(client, f"{namespace}/{name}") if is_missed else "")

    async def follow(client: Client) -> None:
        batches: AsyncGenerator[list[Change[Any]], None]
        if kind in _PODS:
            batches = client.watch_pods(
                namespace=namespace, name=name, node=node, labels=selector, pending=pending or None, queue=queue
            )
        else:
            batches = client.watch_nodes(name=name, labels=selector)
        gone = "Unlisted" if selector or node or pending or queue else "Deleted"
        await _follow(batches, output, gone, with_namespace=not namespace, with_type=output_watch_events)

    async def work(client: Client) -> None:
        if kind in KIND_NAMED:
            await get_workloads(client, KIND_NAMED[kind], namespace, name, selector, output, watch=watch)
        elif kind in _QUEUES:
            await get_queues(client, name, output, watch=watch)
        elif kind in _GANGS:
            await get_gangs(client, namespace, name, output, waiting=pending, watch=watch)
        elif kind in _EVENTS:
            await get_events(client, namespace, name, output, watch=watch)
        else:
            await (follow if watch else show)(client)

    with suppress(KeyboardInterrupt) if watch else nullcontext():  # Only a watch is meant to end so.
        live.run(work)


async def _follow(
    batches: AsyncGenerator[list[Change[Any]], None],
    output: str | None,
    gone: str,
    *,
    with_namespace: bool,
    with_type: bool,
) -> None:
    """`gone` is the status of what leaves the list."""
    table = terminal.GrowingTable()
    async with aclosing(batches):
        async for changes in batches:
            changes.sort(key=lambda each: each.object.key)
            rows = []
            for kind, view in changes:
                if output in ("json", "yaml"):
                    dump({"type": kind, "object": view} if with_type else view, output, is_one_of_many=True)
                elif output == "name":
                    terminal.say(f"{'pod' if isinstance(view, PodView) else 'node'}/{view.metadata.name}")
                else:
                    row = _row(view, wide=output == "wide", with_namespace=with_namespace)
                    row |= {"STATUS": gone} if kind == "DELETED" else {}
                    rows.append({"EVENT": kind} | row if with_type else row)
            table.add_named(rows)


async def _past_of(client: Client, key: str) -> str:
    fate = await client.fate(key)
    return (
        ""
        if fate.pod or fate.outcome == "Unknown"
        else f"; its last state was {fate.outcome}: see `asched describe pod {key}`"
    )


def _row(view: PodView | NodeView, *, wide: bool, with_namespace: bool) -> Row:
    if isinstance(view, NodeView):
        return _node_row(view, wide)
    return ({"NAMESPACE": view.metadata.namespace} if with_namespace else {}) | _pod_row(view, wide)


def _pod_row(pod: PodView, wide: bool) -> Row:
    status = pod.status
    row: Row = {
        "NAME": pod.metadata.name,
        "STATUS": display.pod_state(pod),
        "NODE": pod.node or NONE,
        "AGE": display.age(pod.metadata.creation_timestamp),
    }
    if wide:
        row["PRIORITY"] = pod.spec.priority
        row["REQUESTS"] = _pairs(display.requests(pod))
        row["QUEUE"] = display.pod_queue(pod)
        row["GANG"] = pod.spec.gang or NONE
        row["NOMINATED"] = status.nominated_node_name or NONE
        row["RESERVED"] = status.reserved_node_name or NONE
        row["MESSAGE"] = display.pod_message(pod)
    return row


def _node_row(node: NodeView, wide: bool) -> Row:
    row: Row = {
        "NAME": node.name,
        "STATUS": display.node_state(node),
        "PODS": _use(node, PODS),
        "CPU": _use(node, CPU),
        "MEMORY": _use(node, MEMORY),
    }
    if wide:
        row["OTHER"] = _pairs({resource: _use(node, resource) for resource in display.other_resources(node)})
        uses = node.status.devices
        row["GPUS"] = _joined(display.device_loads(uses))
        row["STRANDED"] = display.gpus(sum(use.stranded for use in uses.values())) if uses else NONE
        row["TAINTS"] = _joined(display.taints(node))
        row["LABELS"] = _pairs(node.metadata.labels)
    return row


def _use(node: NodeView, resource: str) -> str:
    return display.use(resource, *display.amounts(node, resource))


def _pairs(values: Mapping[str, str]) -> str:
    return _joined(as_words(values))


def _joined(words: Sequence[str]) -> str:
    return ",".join(words) or NONE
