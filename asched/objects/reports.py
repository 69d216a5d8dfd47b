"""What a node says of itself and of its pods."""

from asched.objects.base import Object
from asched.objects.node import NodeStatus


class NodeReport(Object, frozen=True):
    status: NodeStatus
    labels: dict[str, str]
    """Used only if the report creates the node."""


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


SEQUENCE_ANNOTATION, CAUSE_ANNOTATION = "asched.io/sequence", "asched.io/cause"
