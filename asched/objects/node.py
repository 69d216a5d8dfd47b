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
    """Those that its conditions call for."""
    fields: tuple[tuple[str, bytes], ...] = ()
    """Others that plugins read, as JSON."""
    reserves: bool = False
    """Its allocatable was given beside another capacity, so a report of the capacity alone does not replace it."""
    absent_fields: tuple[str, ...] = ()
    """Those that were looked for and not found. Of a field in neither list, nothing is known."""
    absent_annotations: tuple[str, ...] = ()
    """The same of the node's annotations. It is here since a report's status may create the node."""


class Node(Object, frozen=True):
    labels: dict[str, str]
    status: NodeStatus
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    silent: bool = False
    """It sent heartbeats, and has stopped."""
    annotations: tuple[tuple[str, str], ...] = ()
    """Those that plugins read."""

    @property
    def all_taints(self) -> tuple[Taint, ...]:
        derived = self.status.taints + barring(UNREACHABLE) if self.silent else self.status.taints
        return tuple(dict.fromkeys(self.taints + derived)) if derived else self.taints
