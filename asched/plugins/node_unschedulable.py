"""NodeUnschedulable: a cordoned node takes only pods that tolerate that."""

from collections.abc import Sequence
from typing import ClassVar

from asched.framework.hints import node_turns
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, Finding
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.taints import CORDON, is_tolerated
from asched.snapshot.columns import Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


class IsUncordoned(Check, frozen=True):
    """All pods share this one rule, so its column is built once and needs no vectorised form."""

    reads: ClassVar[Reads] = Reads.NODE
    reason: ClassVar[str] = "node(s) were unschedulable"

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return not row.unschedulable

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        return Finding("cordoned")

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return "uncordon it"


_CHECKS = (IsUncordoned(),)


class NodeUnschedulable(FrameworkPlugin):
    name = "NodeUnschedulable"
    points = ("filter",)
    reads_requests = False
    is_local = True
    wakes_on = (Node,)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        tolerations = pod.shape.spec.tolerations
        return () if tolerations and is_tolerated(CORDON, tolerations) else _CHECKS

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        return node_turns(old, new, lambda node: not node.unschedulable)
