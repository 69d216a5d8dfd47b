"""All nodes for the heat map, and one node with its pods."""

from collections.abc import Mapping

from msgspec import Struct

from asched.bus.client import Client, NodeView, NotFoundError
from asched.bus.messages import encode
from asched.objects.names import check_name
from asched.objects.node import ZONE
from asched.objects.quantity import CPU, MEMORY, PODS
from asched_services import display
from asched_services.dashboard.resources.pods import row_of
from asched_services.dashboard.source import Source


class Cell(Struct):
    name: str
    zone: str
    state: str
    resources: dict[str, tuple[int, int, str]]
    """Requested, allocatable, and both in words."""


async def nodes(source: Source, _parameters: Mapping[str, str]) -> bytes:
    return await source.shared(_all, costly=True)


async def node(source: Source, parameters: Mapping[str, str]) -> bytes:
    name = check_name(parameters.get("name", ""), "node")
    held = (await source.status()).summary.held
    return await source.shared(_one, name, tuple((each.pod, each.gang) for each in held if name in each.nodes))


async def _all(client: Client) -> bytes:
    return encode([_cell_of(each) for each in (await client.nodes()).items])


async def _one(client: Client, name: str, holders: tuple[tuple[str, str], ...]) -> bytes:
    if not (found := (await client.nodes(name=name)).items):
        raise NotFoundError(f"node {name} not found")
    [view] = found
    pods = sorted((await client.pods(node=name)).items, key=lambda each: each.key)
    details = {"taints": display.taints(view), "labels": view.metadata.labels, "pods": list(map(row_of, pods))}
    return encode({"cell": _cell_of(view), "devices": view.status.devices, "holders": holders} | details)


def _cell_of(view: NodeView) -> Cell:
    amounts = {name: display.amounts(view, name) for name in (CPU, MEMORY, PODS, *display.other_resources(view))}
    resources = {name: (*pair, display.use(name, *pair)) for name, pair in amounts.items() if any(pair)}
    return Cell(view.name, view.metadata.labels.get(ZONE, ""), display.node_state(view), resources)
