"""Upstream's choice of victims on one node."""

from math import inf
from typing import NamedTuple

from asched.engine.filtering import objections
from asched.engine.plan import Filters
from asched.engine.preemption.budgets import Budgets
from asched.objects.pod import Pod
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

PRIORITY_OFFSET = 2**31
"""Makes every priority positive, so that one more victim never lowers the sum."""


def start_of(pod: Pod) -> float:
    """A pod that has not started is the youngest."""
    return inf if pod.started is None else pod.started


def importance(pod: Pod) -> tuple[int, float, str]:
    """Sorts the most important first."""
    return -pod.shape.priority, start_of(pod), pod.key


class Candidate(NamedTuple):
    row: Row
    victims: list[Pod]
    """The most important first."""
    violations: int

    @property
    def cost(self) -> tuple[float, ...]:
        top, total = self.victims[0], sum(pod.shape.priority + PRIORITY_OFFSET for pod in self.victims)
        return self.violations, top.shape.priority, total, len(self.victims), -start_of(top)


def select_victims(filters: Filters, row: Row, snapshot: Snapshot, budgets: Budgets) -> Candidate | list[str]:
    """Take every pod of lower priority away, then put back all that can stay. Or why even that makes no room."""
    lower = sorted((pod for pod in row.pods.values() if pod.shape.victim_priority < filters.priority), key=importance)
    protected = budgets.protected(lower)
    victims = []
    with snapshot.trial():
        try:
            for pod in lower:
                snapshot.remove(pod.key)
            if failing := objections(filters, row, snapshot):
                return [check.reason for _, check in failing]
            for pod in sorted(lower, key=lambda pod: pod.key not in protected):
                snapshot.place(pod, row.name)
                if objections(filters, row, snapshot):
                    snapshot.remove(pod.key)
                    victims.append(pod)
        finally:
            for pod in lower:
                if pod.key not in row.pods:
                    snapshot.place(pod, row.name)
    victims.sort(key=importance)
    return Candidate(row, victims, sum(pod.key in protected for pod in victims)) if victims else []
