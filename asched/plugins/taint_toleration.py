"""TaintToleration: taints bar the pods that do not tolerate them, or with PreferNoSchedule only deter them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar

from asched.framework import wording
from asched.framework.hints import node_turns
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import (
    MAX_SCORE,
    Check,
    Finding,
    RelativeScore,
    Rule,
    Score,
    Uniform,
    share_of_best,
)
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.taints import (
    CORDON,
    NO_EXECUTE,
    NO_SCHEDULE,
    PREFER_NO_SCHEDULE,
    Taint,
    Toleration,
    admit,
    is_tolerated,
)
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


def _deterrents(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> int:
    return sum(taint.effect == PREFER_NO_SCHEDULE and not is_tolerated(taint, tolerations) for taint in taints)


class ToleratesTaints(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    reason: ClassVar[str] = "node(s) had untolerated taint(s)"
    tolerations: tuple[Toleration, ...]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return not row.taints or admit(row.taints, self.tolerations)

    def all(self, snapshot: Snapshot) -> Mask:
        barring = snapshot.taints.untolerated(NO_SCHEDULE, self.tolerations)
        barring += snapshot.taints.untolerated(NO_EXECUTE, self.tolerations)
        passes: Mask = barring == 0
        return passes

    def _barring(self, row: Row) -> list[str]:
        return [wording.taint(taint) for taint in row.taints if not admit((taint,), self.tolerations)]

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        return Finding(taints=Counter(taint for row in rows for taint in self._barring(row)).most_common())

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        barring = [taint for taint in self._barring(row) if not (row.unschedulable and taint == wording.taint(CORDON))]
        return f"tolerate or remove the taint {wording.some(barring)}" if barring else "uncordon it"


class Deterrents(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    tolerations: tuple[Toleration, ...]

    def one(self, row: Row, snapshot: Snapshot) -> int:
        return _deterrents(set(row.taints), self.tolerations)

    def all(self, snapshot: Snapshot) -> Column:
        return snapshot.taints.untolerated(PREFER_NO_SCHEDULE, self.tolerations)


class FewestDeterrents(RelativeScore, frozen=True):
    deterrents: Deterrents

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        return MAX_SCORE - share_of_best(snapshot.cached(self.deterrents), feasible)


_UNDETERRED = Uniform(MAX_SCORE)


class TaintToleration(FrameworkPlugin):
    name = "TaintToleration"
    points = ("filter", "preScore", "score")
    reads_requests = False
    is_local = True
    wakes_on = (Node,)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return [ToleratesTaints(pod.shape.spec.tolerations)] if snapshot.taints else ()

    def score(self, pod: Pod, snapshot: Snapshot) -> Score | RelativeScore:
        tolerations = pod.shape.spec.tolerations
        if snapshot.taints.any_untolerated(PREFER_NO_SCHEDULE, tolerations):
            return FewestDeterrents(Deterrents(tolerations))
        return _UNDETERRED

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        return node_turns(old, new, lambda node: admit(node.all_taints, pod.shape.spec.tolerations))
