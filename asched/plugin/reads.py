"""A plugin's declaration of what it reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from asched.objects.names import check_choice, check_key

POD_FIELDS = ("images", "labels", "namespace", "priority", "requests")


class UndeclaredError(Exception):
    """A plugin read what its `Reads` leaves out. It is no KeyError, or `get` and `in` would take it for absence."""


@dataclass(frozen=True, kw_only=True)
class Reads:
    """What a plugin reads besides a node's name, labels, allocatable resources and images."""

    pod_fields: Sequence[str] = ()
    """Any of images, labels, namespace, priority and requests."""
    pod_annotations: Sequence[str] = ()
    node_annotations: Sequence[str] = ()
    node_status: Sequence[str] = ()
    """Top-level fields of a node's `status`."""
    node_pods: bool = False
    """The pods on a node, and what they request."""

    def __post_init__(self) -> None:
        for part in ("pod_fields", "pod_annotations", "node_annotations", "node_status"):
            names = set(given := getattr(self, part))
            if isinstance(given, str) or not all(isinstance(name, str) for name in names):
                raise TypeError(f"{part} must be a list of strings")
            object.__setattr__(self, part, tuple(sorted(names)))
        for name in self.pod_fields:
            check_choice(name, POD_FIELDS, "pod_fields")
        for key in (*self.pod_annotations, *self.node_annotations):
            if check_key(key.lower(), "annotations").startswith("asched.io/"):
                raise ValueError(f"the annotation {key} is asched's own")
        for name in self.node_status:
            if name in ("allocatable", "images"):
                raise ValueError(f"node_status: read node.{name} instead, which needs no declaration")
            if not name.isidentifier():
                raise ValueError(f"node_status: {name!a} is not a top-level field, such as 'usage'")


def undeclared(part: str, name: str = "") -> UndeclaredError:
    return UndeclaredError(f"it must declare Reads({part}={[name] if name else True})")
