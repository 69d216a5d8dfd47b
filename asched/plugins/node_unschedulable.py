"""NodeUnschedulable: a cordoned node takes only pods that tolerate that."""

from collections.abc import Sequence
from typing import ClassVar

from asched.cluster.catalog import Catalog
from asched.cluster.row import Row
from asched.cluster.rules import Reads
from asched.cluster.snapshot import Snapshot
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.taints import NO_SCHEDULE, Taint, is_tolerated
from asched.plugins.base import Check, Plugin
from asched.plugins.hints import node_turns

_CORDON = Taint("node.kubernetes.io/unschedulable", NO_SCHEDULE)


class IsUncordoned(Check, frozen=True):
    """All pods share this one rule, so its column is built once and needs no vectorised form."""

    reads: ClassVar[Reads] = Reads.NODE
    reason: ClassVar[str] = "node(s) were unschedulable"

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return not row.unschedulable


_CHECKS = (IsUncordoned(),)


class NodeUnschedulable(Plugin):
    name = "NodeUnschedulable"
    points = ("filter",)
    wakes_on = (Node,)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        tolerations = pod.shape.spec.tolerations
        return () if tolerations and is_tolerated(_CORDON, tolerations) else _CHECKS

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        return node_turns(old, new, lambda node: not node.unschedulable)
