"""BalancedResourceAllocation: the closer the used fractions of CPU and memory, the better."""

from typing import ClassVar

import numpy as np

from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Score
from asched.objects.pod import Pod
from asched.plugins.classic import MAX_PRIORITY
from asched.plugins.classic.least_requested import estimates
from asched.plugins.resources import Divisor, requested
from asched.snapshot.columns import Column, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class Closeness(Score, frozen=True):
    """A resource that the node lacks counts as full."""

    reads: ClassVar[Reads] = Reads.PODS
    demands: tuple[tuple[str, float], ...]

    def one(self, row: Row, snapshot: Snapshot) -> float:
        fractions = []
        for resource, amount in self.demands:
            allocatable = float(row.allocatable[resource])
            used = allocatable - row.free[resource] + amount
            if used >= allocatable:
                return 0
            fractions.append(used / allocatable)
        return int(MAX_PRIORITY - MAX_PRIORITY * abs(fractions[0] - fractions[1]))

    def all(self, snapshot: Snapshot) -> Column:
        fractions = []
        has_room = snapshot.live.copy()
        for resource, amount in self.demands:
            used = requested(resource, amount, snapshot)
            has_room &= used < snapshot.allocatable(resource)
            fractions.append(used / snapshot.cached(Divisor(resource)))
        score: Column = np.floor(MAX_PRIORITY - MAX_PRIORITY * np.abs(fractions[0] - fractions[1]))
        return score * has_room


class BalancedResourceAllocation(FrameworkPlugin):
    name = "BalancedResourceAllocation"
    points = ("score",)
    reads_requests = True

    def score(self, pod: Pod, snapshot: Snapshot) -> Score:
        return Closeness(estimates(pod))
