"""A node's manifest."""

from itertools import chain
from typing import Any

from msgspec import field
from msgspec.structs import replace

from asched.objects.errors import InvalidError
from asched.objects.names import check_choice, check_key, check_labels, check_value, is_key
from asched.objects.node import HOSTNAME, Node, NodeStatus
from asched.objects.parse.schema import Int64, Manifest, Quantities, Schema, Size, each, milli_amounts, unique
from asched.objects.quantity import MAX_ALLOCATABLE, PODS, to_amount
from asched.objects.taints import EFFECTS, NO_SCHEDULE, NOT_READY, UNREACHABLE, Taint, barring

DEFAULT_MAX_PODS = 110
_MAX_IMAGE_BYTES = 1 << 44  # Sums of sizes then stay exact in float64.
NO_HEARTBEAT = "NoHeartbeat"
"""The reason with which a listed node's `Ready` condition says that the node is silent."""
_NOT_READY_TAINTS = {"False": NOT_READY, "Unknown": UNREACHABLE}
PRESSURE_TAINTS = {
    "MemoryPressure": "node.kubernetes.io/memory-pressure",
    "DiskPressure": "node.kubernetes.io/disk-pressure",
    "PIDPressure": "node.kubernetes.io/pid-pressure",
    "NetworkUnavailable": "node.kubernetes.io/network-unavailable",
}


class TaintSchema(Schema):
    key: str = ""
    value: str = ""
    effect: str = ""

    def parse(self) -> Taint:
        effect = check_choice(self.effect, EFFECTS, "effect")
        return Taint(check_key(self.key, "key"), effect, check_value(self.value, "value"))


class NodeSpec(Schema):
    taints: tuple[TaintSchema, ...] = ()
    unschedulable: bool = False


class Condition(Schema):
    type: str = ""
    status: str | bool = ""  # YAML reads a bare True as a boolean.
    reason: Any = None

    def taints(self, *, stored: bool) -> tuple[Taint, ...]:
        """The API server takes any status, and its node controller then adds no taint."""
        if self.type != "Ready" and self.type not in PRESSURE_TAINTS:
            return ()
        status = str(self.status) if stored else check_choice(str(self.status), ("True", "False", "Unknown"), "status")
        if self.type == "Ready":
            return barring(_NOT_READY_TAINTS[status]) if status in _NOT_READY_TAINTS else ()
        return (Taint(PRESSURE_TAINTS[self.type], NO_SCHEDULE),) if status == "True" else ()


class Image(Schema):
    """As Kubernetes lists it, or as a container runtime does."""

    names: tuple[str, ...] = ()
    size_bytes: Int64 = 0
    repo_tags: tuple[str, ...] = ()
    repo_digests: tuple[str, ...] = ()
    size: Size | str = 0  # The CRI's JSON has 64-bit numbers as strings.

    def runtime_size(self, index: int) -> int:
        if isinstance(self.size, str) and not (self.size.isascii() and self.size.isdigit() and len(self.size) < 20):
            raise InvalidError(f"status.images[{index}].size", "must be a number of bytes")
        return int(self.size)


class NodeStatusSchema(Schema):
    capacity: Quantities = field(default_factory=dict)
    allocatable: Quantities = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] = ()
    pod_count: Any = None  # Only a node that asched has listed has it.

    def parse(self) -> NodeStatus:
        capacity = _amounts(self.capacity, "status.capacity")
        allocatable = _amounts(self.allocatable, "status.allocatable") if self.allocatable else capacity
        images = {}
        for index, image in enumerate(self.images):
            size = min(max(image.size_bytes or image.runtime_size(index), 0), _MAX_IMAGE_BYTES)
            for name in image.names + image.repo_tags + image.repo_digests:
                images[name] = size
        return NodeStatus(allocatable, images, features=self.declared_features)


def _amounts(quantities: Quantities, path: str) -> dict[str, int]:
    """A node may call a resource anything, but a pod cannot. So one with an odd name is of no use."""
    usable = {name: quantity for name, quantity in quantities.items() if is_key(name)}
    return {name: to_amount(name, amount, MAX_ALLOCATABLE) for name, amount in milli_amounts(usable, path).items()}


class NodeManifest(Manifest):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatusSchema = field(default_factory=NodeStatusSchema)

    def parse(self) -> Node:
        check_labels(self.metadata.labels, "metadata.labels")
        taints = each(self.spec.taints, "spec.taints", TaintSchema.parse)
        if len({(taint.key, taint.effect) for taint in taints}) < len(taints):
            raise InvalidError("spec.taints", "repeats a pair of key and effect")
        return Node(
            *self.metadata.identity(namespaced=False),
            labels=self.metadata.labels,
            status=self.status.parse(),
            taints=taints,
            unschedulable=self.spec.unschedulable,
        )

    def parse_as_kubelet(self) -> Node:
        """With what a kubelet and the node controller would add.

        A listed node has the taints that its conditions call for in its spec too. There they would outlast the
        conditions, so they are taken out.
        """
        node = self.parse()
        given = self.status
        stored = self.metadata.is_stored
        derived = unique(chain(*each(given.conditions, "status.conditions", lambda each: each.taints(stored=stored))))
        silent = any(condition.type == "Ready" and condition.reason == NO_HEARTBEAT for condition in given.conditions)
        if silent:  # The silence hides the node's own `Ready`, of which only the taints tell.
            derived = unique([*(taint for taint in node.taints if taint.key == NOT_READY), *derived])
        status = NodeStatus(
            {PODS: DEFAULT_MAX_PODS} | node.status.allocatable,
            node.status.images,
            tuple(taint for taint in derived if not (silent and taint.key == UNREACHABLE)),
            reserves=bool(given.allocatable) and given.allocatable != given.capacity,
            is_summary=given.pod_count is not None,
            features=node.status.features,
        )
        taints = tuple(taint for taint in node.taints if taint not in derived)
        return replace(node, labels={HOSTNAME: node.key} | node.labels, status=status, taints=taints, silent=silent)
