"""NodeLabelPriority: prefer the nodes that have a label, or those that lack it."""

from typing import ClassVar

from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Score
from asched.objects.pod import Pod
from asched.plugins.classic import MAX_PRIORITY
from asched.plugins.classic.service_anti_affinity import LabelArgs
from asched.snapshot.columns import Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class HasLabel(Score, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    label: str
    presence: bool

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return MAX_PRIORITY if (self.label in row.labels) == self.presence else 0


class NodeLabelArgs(LabelArgs, frozen=True):
    presence: bool = True


class NodeLabelPriority(FrameworkPlugin):
    name = "NodeLabelPriority"
    points = ("score",)
    reads_requests = False
    args_type = NodeLabelArgs

    def __init__(self, args: NodeLabelArgs) -> None:
        self._score = HasLabel(args.label, args.presence)

    def score(self, pod: Pod, snapshot: Snapshot) -> Score:
        return self._score
