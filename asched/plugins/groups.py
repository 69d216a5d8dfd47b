"""The pods that belong with a pod: those of its Services and its controller."""

from asched.objects.pod import Shape
from asched.objects.policy import Selecting, Service
from asched.objects.selectors import Selector, matches
from asched.snapshot.snapshot import Snapshot

_CONTROLLERS = ("ReplicationController", "ReplicaSet", "StatefulSet")


def services_of(shape: Shape, snapshot: Snapshot) -> list[Service]:
    candidates = snapshot.services.candidates(shape.labels, shape.namespace)
    found = [service for service in candidates if matches(service.selector, shape.labels)]
    return sorted(found, key=lambda service: service.key) if len(found) > 1 else found


def controller_of(shape: Shape, snapshot: Snapshot) -> Selector | None:
    """The selector of its controller, if that is of a kind whose pods spread."""
    if shape.owner and shape.owner[0] in _CONTROLLERS:
        controller = snapshot.catalog.find(shape.owner[0], f"{shape.namespace}/{shape.owner[1]}")
        if isinstance(controller, Selecting):
            return controller.selector
    return None


def groups_of(shape: Shape, snapshot: Snapshot) -> list[Selector]:
    groups = [service.selector for service in services_of(shape, snapshot) if service.selector]
    if selector := controller_of(shape, snapshot):
        groups.append(selector)
    return groups


def default_selector(shape: Shape, snapshot: Snapshot) -> Selector:
    """Upstream's: the pods that are in all of this pod's groups. Empty if it is in none."""
    if not shape.owner and not snapshot.services.covers(shape.namespace):
        return ()
    groups = groups_of(shape, snapshot)
    if groups and groups.count(groups[0]) == len(groups):
        return groups[0]
    if len(groups) > 1 and shape.owner and shape.owner[0] == "ReplicationController":
        # Its labels are merged over the Services', where other controllers' requirements are added to them.
        return tuple({requirement.key: requirement for group in groups for requirement in group}.values())
    return tuple(dict.fromkeys(requirement for group in groups for requirement in group))
