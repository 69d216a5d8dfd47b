"""NodeDeclaredFeatures: a pod that uses a new feature goes to a node whose kubelet declares it."""

from collections.abc import Sequence
from typing import ClassVar

from asched.framework import wording
from asched.framework.hints import node_turns
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import CHANGING_MACHINES, Check, Finding
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.snapshot.columns import Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


class Declares(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    reason: ClassVar[str] = "node(s) didn't match Pod's required features"
    features: tuple[str, ...]

    def lacking(self, node: Node) -> list[str]:
        return [feature for feature in self.features if feature not in node.status.features]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return not self.lacking(snapshot.catalog.of(Node)[row.name])

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        return Finding(f"needs {wording.some(self.features)} in status.declaredFeatures")

    def effort(self, snapshot: Snapshot) -> float:
        return CHANGING_MACHINES

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return f"enable {wording.some(self.lacking(snapshot.catalog.of(Node)[row.name]))} in its kubelet"


class NodeDeclaredFeatures(FrameworkPlugin):
    name = "NodeDeclaredFeatures"
    points = ("preFilter", "filter")
    reads_requests = False
    wakes_on = (Node,)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        features = pod.shape.spec.node_features
        return [Declares(features)] if features else ()

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        check = Declares(pod.shape.spec.node_features)
        return node_turns(old, new, lambda node: not check.lacking(node))
