"""One node and the pods on it."""

from functools import lru_cache
from typing import Any

from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.quantity import CPU, MEMORY
from asched.objects.taints import Taint

# Tracked like resources: CPU and memory with the scores' stand-ins for missing requests.
ESTIMATED = {CPU: "estimated cpu", MEMORY: "estimated memory"}


@lru_cache(maxsize=1024)
def _with_estimates(amounts: tuple[tuple[str, int], ...]) -> dict[str, int]:
    """Equal nodes share the result, which then stays in the processor's cache."""
    allocatable = dict(amounts)
    return allocatable | {estimate: allocatable.get(real, 0) for real, estimate in ESTIMATED.items()}


class Row:
    """Pods may name a node that is not known. Its row then has no index, and they count for nothing."""

    __slots__ = (
        "absent_annotations",
        "absent_fields",
        "allocatable",
        "annotations",
        "free",
        "images",
        "index",
        "labels",
        "layouts",
        "name",
        "pods",
        "status_fields",
        "taints",
        "unschedulable",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.index = -1
        self.pods: dict[str, Pod] = {}
        self.labels: dict[str, str] = {}
        self.taints: tuple[Taint, ...] = ()
        self.unschedulable = False
        self.images: dict[str, int] = {}
        self.annotations: tuple[tuple[str, str], ...] = ()
        self.status_fields: tuple[tuple[str, bytes], ...] = ()
        self.absent_annotations: tuple[str, ...] = ()
        self.absent_fields: tuple[str, ...] = ()
        self.allocatable: dict[str, int] = {}
        self.free: dict[str, int] = {}
        """Exact at any size, and negative where the node is overcommitted. The columns are rounded from it."""
        self.layouts: dict[str, Any] | None = None
        """What `layout_of` has worked out, by resource."""

    @classmethod
    def of(cls, node: Node) -> "Row":
        """With no pods, and in no snapshot."""
        row = cls(node.key)
        row.describe(node)
        return row

    def describe(self, node: Node | None) -> None:
        allocatable = _with_estimates(tuple(node.status.allocatable.items()) if node else ())
        if allocatable is not self.allocatable:
            for resource in self.allocatable.keys() | allocatable.keys():
                growth = allocatable.get(resource, 0) - self.allocatable.get(resource, 0)
                self.free[resource] = self.free.get(resource, 0) + growth
            self.allocatable = allocatable
            self.layouts = None
        self.labels = node.labels if node else {}
        self.taints = node.all_taints if node else ()
        self.unschedulable = node.unschedulable if node else False
        self.images = node.status.images if node else {}
        self.annotations, self.status_fields = (node.annotations, node.status.fields) if node else ((), ())
        self.absent_annotations = node.status.absent_annotations if node else ()
        self.absent_fields = node.status.absent_fields if node else ()

    def domain(self, topology_key: str) -> str | None:
        """The empty key makes each node its own domain."""
        return self.labels.get(topology_key) if topology_key else self.name
