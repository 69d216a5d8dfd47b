"""A node."""

from asched.objects.base import Object, Value
from asched.objects.taints import UNREACHABLE, Taint, barring

HOSTNAME, ZONE, REGION = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_ZONE, BETA_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"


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
    """The allocatable was given beside another capacity, so a report of the capacity alone does not replace it."""
    absent_fields: tuple[str, ...] = ()
    """The fields that were looked for and not found. Of a field in neither list, nothing is known."""
    absent_annotations: tuple[str, ...] = ()
    """The annotations that were looked for and not found. They are here since a report's status may create the node."""


class Node(Object, frozen=True):
    labels: dict[str, str]
    status: NodeStatus
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    silent: bool = False
    """The node sent heartbeats, and has stopped."""
    annotations: tuple[tuple[str, str], ...] = ()
    """The annotations that plugins read."""

    @property
    def all_taints(self) -> tuple[Taint, ...]:
        derived = self.status.taints + barring(UNREACHABLE) if self.silent else self.status.taints
        return tuple(dict.fromkeys(self.taints + derived)) if derived else self.taints
