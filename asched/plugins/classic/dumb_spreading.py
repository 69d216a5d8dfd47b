"""DumbSpreadingPriority: by the number of pods alone, so that pods which request nothing spread too."""

from collections.abc import Sequence
from math import log2
from typing import ClassVar

import numpy as np

from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import Rule, Score
from asched.objects.errors import InvalidError
from asched.objects.pod import Pod
from asched.plugins.classic import MAX_PRIORITY
from asched.snapshot.columns import Column, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

# One point less each time the count doubles. A linear score has only ten steps, and goes flat when they are used up.
_LOGARITHMIC = np.array([MAX_PRIORITY - int(log2(pods + 1)) for pods in range(2**MAX_PRIORITY)], float)


class PodCount(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    dtype: ClassVar[type[np.generic]] = np.intp

    def one(self, row: Row, snapshot: Snapshot) -> int:
        return len(row.pods)


class FewPods(Score, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    denominator: int | None

    def one(self, row: Row, snapshot: Snapshot) -> float:
        if self.denominator is None:
            return float(_LOGARITHMIC[min(len(row.pods), len(_LOGARITHMIC) - 1)])
        return max(self.denominator - len(row.pods) - 1, 0) * MAX_PRIORITY // self.denominator

    def all(self, snapshot: Snapshot) -> Column:
        pods = snapshot.cached(PodCount())
        if self.denominator is None:
            return _LOGARITHMIC.take(pods, mode="clip")
        score: Column = np.floor(np.maximum(self.denominator - pods - 1, 0) * MAX_PRIORITY / self.denominator)
        return score


class DumbSpreadingArgs(Args, frozen=True):
    denominator: int | None = None

    def errors(self) -> Sequence[InvalidError]:
        valid = self.denominator is None or 0 < self.denominator < 2**31
        return () if valid else [InvalidError("denominator", "must be a positive 32-bit number")]


class DumbSpreadingPriority(FrameworkPlugin):
    name = "DumbSpreadingPriority"
    points = ("score",)
    reads_requests = False
    args_type = DumbSpreadingArgs

    def __init__(self, args: DumbSpreadingArgs) -> None:
        self._score = FewPods(args.denominator)

    def score(self, pod: Pod, snapshot: Snapshot) -> Score:
        return self._score
