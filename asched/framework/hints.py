"""Tests of a change that several plugins share in their queueing hints."""

from collections.abc import Callable

from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod


def node_turns(old: Object | None, new: Object | None, suits: Callable[[Node], bool]) -> bool:
    """The node suits the pod now, and did not or was not there before."""
    return isinstance(new, Node) and suits(new) and not (isinstance(old, Node) and suits(old))


def node_joins(old: Object | None, new: Object | None) -> bool:
    return old is None and isinstance(new, Node)


def node_relabelled(old: Object | None, new: Object | None) -> bool:
    """It also counts when a node comes or goes."""
    if isinstance(old, Node) and isinstance(new, Node):
        return old.labels != new.labels
    return isinstance(old or new, Node)


def pod_leaves(old: Object | None, new: Object | None) -> Pod | None:
    """The pod as it was, if it left its node or changed what it holds there."""
    if not isinstance(old, Pod):
        return None
    stays = isinstance(new, Pod) and (new.node, new.shape, new.claims) == (old.node, old.shape, old.claims)
    return None if stays else old


def widens(old: Object | None, new: Object | None) -> bool:
    """A node joins, or changes in what the local plugins read of it."""
    if not (isinstance(old, Node) and isinstance(new, Node)):
        return isinstance(new, Node)
    return (old.labels, old.status.allocatable, old.all_taints, old.unschedulable) != (
        new.labels,
        new.status.allocatable,
        new.all_taints,
        new.unschedulable,
    )
