"""A node as the heat map needs it."""

from typing import Literal

from msgspec import Struct

from asched.bus.queries import NodeView
from asched.objects.node import ZONE
from asched.objects.quantity import CPU, MEMORY, PODS, parse_milli, to_amount


class Cell(Struct):
    name: str
    zone: str
    state: Literal["Ready", "Cordoned", "Not ready"]
    resources: dict[str, tuple[int, int]]
    """Requested and allocatable: millicores of CPU, and whole units of the rest."""


def cell_of(node: NodeView) -> Cell:
    status = node.status
    allocatable = _amounts(status.allocatable)
    requested = _amounts(status.requested) | {PODS: status.pod_count}
    names = [CPU, MEMORY, PODS, *sorted(allocatable | requested)]
    pairs = {name: (requested.get(name, 0), allocatable.get(name, 0)) for name in names}
    return Cell(
        node.name,
        node.metadata.labels.get(ZONE, ""),
        "Not ready" if not node.ready else "Cordoned" if node.spec.unschedulable else "Ready",
        {name: pair for name, pair in pairs.items() if any(pair)},
    )


def _amounts(quantities: dict[str, str]) -> dict[str, int]:
    return {resource: to_amount(resource, parse_milli(quantity)) for resource, quantity in quantities.items()}
