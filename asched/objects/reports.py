"""What a node says of itself and of its pods."""

from msgspec.structs import replace

from asched.objects.base import Object
from asched.objects.node import NodeStatus


class NodeReport(Object, frozen=True):
    status: NodeStatus
    labels: dict[str, str]
    """Used only if the report creates the node."""
    left_out: tuple[str, ...] = ()
    """Which of `allocatable`, `capacity`, `conditions`, `images` and `declaredFeatures` the report leaves out."""

    def merged_into(self, known: NodeStatus) -> NodeStatus:
        """A field that the report leaves out keeps its value. One that was not looked for in it is no longer known."""
        status = self.status
        left_out = self.left_out
        unchanged = tuple(each for each in known.fields if each[0] in status.absent_fields)
        if "allocatable" in left_out and ("capacity" in left_out or known.reserves):
            status = replace(status, allocatable=known.allocatable, reserves=known.reserves)
        return replace(
            status,
            images=known.images if "images" in left_out else status.images,
            taints=known.taints if "conditions" in left_out else status.taints,
            features=known.features if "declaredFeatures" in left_out else status.features,
            fields=tuple(sorted(unchanged + status.fields)),
            absent_fields=tuple(name for name in known.absent_fields if name in status.absent_fields),
            absent_annotations=known.absent_annotations,
        )


class PodReport(Object, frozen=True):
    node: str
    phase: str
    reason: str = ""
    message: str = ""
    binding: int = 0
    """If given, the report counts only for this binding."""


class Release(Object, frozen=True):
    """Hands a pod back."""

    node: str
    binding: int
    message: str = ""


class Spare(Object, frozen=True):
    """Takes a preemption back: the victim goes on running."""

    node: str


SEQUENCE_ANNOTATION = "asched.io/sequence"
CAUSE_ANNOTATION = "asched.io/cause"
PREEMPTOR_ANNOTATION = "asched.io/preemptor"
