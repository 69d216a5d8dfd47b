"""A node."""

from msgspec.structs import replace

from asched.objects.base import Object, Value
from asched.objects.taints import UNREACHABLE, Taint, barring

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"


class NodeStatus(Value, frozen=True):
    """What a node says of itself."""

    allocatable: dict[str, int]
    images: dict[str, int]
    """The size in bytes under each of an image's names."""
    taints: tuple[Taint, ...] = ()
    """The taints that the node's conditions call for."""
    fields: tuple[tuple[str, bytes], ...] = ()
    """The other status fields that plugins read, as JSON."""
    reserves: bool = False
    """The allocatable was given and is not just the capacity, so a report of the capacity alone does not replace it."""
    absent_fields: tuple[str, ...] = ()
    """The fields that were looked for and not found. Of a field in neither list, nothing is known."""
    absent_annotations: tuple[str, ...] = ()
    """The annotations that were looked for and not found. They are here since a report's status may create the node."""
    is_summary: bool = False
    """It comes from asched's own list of nodes, which leaves out what plugins read, and as a rule the images."""
    features: tuple[str, ...] = ()
    """Those that its kubelet declares."""


class Node(Object, frozen=True):
    labels: dict[str, str]
    status: NodeStatus
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    silent: bool = False
    """The node sent heartbeats, and has stopped."""
    annotations: tuple[tuple[str, str], ...] = ()
    """The annotations that plugins read."""

    def over(self, known: "Node") -> "Node":
        """What is stored when this node replaces the known one. A summary erases nothing that it cannot show."""
        if not self.status.is_summary:
            return self
        reserves = known.status.reserves or self.status.allocatable != known.status.allocatable
        status = replace(
            known.status, allocatable=self.status.allocatable, taints=self.status.taints, reserves=reserves
        )
        status = replace(status, images=self.status.images or status.images)
        return replace(self, status=status, annotations=known.annotations)

    @property
    def all_taints(self) -> tuple[Taint, ...]:
        derived = self.status.taints + barring(UNREACHABLE) if self.silent else self.status.taints
        return tuple(dict.fromkeys(self.taints + derived)) if derived else self.taints
