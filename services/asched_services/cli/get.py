"""`asched get`."""

from collections.abc import Mapping, Sequence

import click
import msgspec

from asched.bus.client import Client, List, NodeView, PodView
from asched.objects.quantity import CPU, MEMORY, PODS
from asched_services import display
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options
from asched_services.manifests import to_yaml

_PODS = ("pods", "pod", "po")
_NODES = ("nodes", "node", "no")
_NONE = "<none>"


@click.command()
@click.argument("kind", metavar="pods|nodes", type=click.Choice([*_PODS, *_NODES], case_sensitive=False))
@click.argument("name", default="")
@click.option("-n", "--namespace", default="default", help="The pods', unless NAME is NAMESPACE/NAME.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Pods of every namespace.")
@click.option("-l", "--selector", default="", help="Labels, such as 'app=web,tier in (a,b),!canary'.")
@click.option("--node", default="", help="Only the pods of this node.")
@click.option("--pending", is_flag=True, help="Only the pods that wait for a node.")
@click.option("-o", "--output", type=click.Choice(["wide", "json", "yaml", "name"]))
@live_options
def command(
    kind: str,
    name: str,
    namespace: str,
    all_namespaces: bool,
    selector: str,
    node: str,
    pending: bool,
    output: str | None,
    live: Live,
) -> None:
    """List pods or nodes, or show the one with NAME."""
    if kind in _PODS and "/" in name:
        namespace, name = name.split("/", 1)
    elif all_namespaces:
        namespace = ""
    noun = "pod" if kind in _PODS else "node"
    where = f" in namespace {namespace}" if namespace and kind in _PODS else ""

    async def work(client: Client) -> None:
        listing: List[PodView] | List[NodeView]
        with terminal.progress("Listing"):
            if kind in _PODS:
                listing = await client.pods(
                    namespace=namespace, name=name, node=node, labels=selector, pending=pending or None
                )
            else:
                listing = await client.nodes(name=name, labels=selector)
        listing.items.sort(key=lambda each: (each.metadata.namespace, each.metadata.name))
        if name and not listing.items:
            raise terminal.Failed(f"{noun} {name} not found{where}")
        if output in ("json", "yaml"):
            _dump(listing.items[0] if name and (namespace or kind in _NODES) else listing, output)
        elif not listing.items:
            terminal.note(f"No {noun}s found{where}.")
        elif output == "name":
            click.echo("\n".join(f"{noun}/{each.metadata.name}" for each in listing.items))
        else:
            rows = [_row(each, wide=output == "wide", with_namespace=not namespace) for each in listing.items]
            terminal.table(list(rows[0]), [list(row.values()) for row in rows])

    live.run(work)


def _dump(value: object, output: str) -> None:
    if output == "json":
        terminal.say_json(value)
    else:
        click.echo(to_yaml(msgspec.to_builtins(value)), nl=False)


def _row(view: PodView | NodeView, *, wide: bool, with_namespace: bool) -> dict[str, object]:
    if isinstance(view, NodeView):
        return _node_row(view, wide)
    return ({"NAMESPACE": view.metadata.namespace} if with_namespace else {}) | _pod_row(view, wide)


def _pod_row(pod: PodView, wide: bool) -> dict[str, object]:
    status = pod.status
    row: dict[str, object] = {
        "NAME": pod.metadata.name,
        "STATUS": display.pod_state(pod),
        "NODE": pod.node or _NONE,
        "AGE": display.age(pod.metadata.creation_timestamp),
    }
    if wide:
        row["PRIORITY"] = pod.spec.priority
        row["REQUESTS"] = _pairs(display.requests(pod))
        row["NOMINATED"] = status.nominated_node_name or _NONE
        row["MESSAGE"] = display.pod_message(pod)
    return row


def _node_row(node: NodeView, wide: bool) -> dict[str, object]:
    row: dict[str, object] = {
        "NAME": node.name,
        "STATUS": display.node_state(node),
        "PODS": _use(node, PODS),
        "CPU": _use(node, CPU),
        "MEMORY": _use(node, MEMORY),
    }
    if wide:
        row["OTHER"] = _pairs({resource: _use(node, resource) for resource in display.other_resources(node)})
        row["TAINTS"] = _joined(display.taints(node))
        row["LABELS"] = _pairs(node.metadata.labels)
    return row


def _use(node: NodeView, resource: str) -> str:
    return display.use(resource, *display.amounts(node, resource))


def _pairs(values: Mapping[str, str]) -> str:
    return _joined([f"{key}={value}" for key, value in sorted(values.items())])


def _joined(words: Sequence[str]) -> str:
    return ",".join(words) or _NONE
