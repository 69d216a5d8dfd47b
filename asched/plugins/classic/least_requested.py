"""LeastRequestedPriority: the mean over CPU and memory of the tenths that would be left."""

from typing import ClassVar

import numpy as np

from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Score
from asched.objects.pod import Pod
from asched.plugins.classic import MAX_PRIORITY
from asched.plugins.resources import Divisor
from asched.snapshot.columns import Column, Reads
from asched.snapshot.row import ESTIMATED, Row
from asched.snapshot.snapshot import Snapshot


def estimates(pod: Pod) -> tuple[tuple[str, float], ...]:
    return tuple(zip(ESTIMATED.values(), map(float, pod.shape.spec.held_estimate), strict=True))


class TenthsLeft(Score, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    demands: tuple[tuple[str, float], ...]

    def one(self, row: Row, snapshot: Snapshot) -> float:
        total = 0
        for resource, amount in self.demands:
            total += int(max(row.free[resource] - amount, 0) * MAX_PRIORITY / Divisor(resource).one(row, snapshot))
        return total // 2

    def all(self, snapshot: Snapshot) -> Column:
        total = np.zeros(snapshot.width)
        for resource, amount in self.demands:
            left = np.maximum(snapshot.free(resource) - amount, snapshot.zeros)
            total += np.floor(left * MAX_PRIORITY / snapshot.cached(Divisor(resource)))
        return np.floor(total / 2)


class LeastRequestedPriority(FrameworkPlugin):
    name = "LeastRequestedPriority"
    points = ("score",)
    reads_requests = True

    def score(self, pod: Pod, snapshot: Snapshot) -> Score:
        return TenthsLeft(estimates(pod))
