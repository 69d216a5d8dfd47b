"""Upstream's choice of victims on one node."""

from collections.abc import Callable
from typing import NamedTuple

from asched.engine.filtering import objections
from asched.engine.plan import Filters
from asched.engine.preemption.budgets import Budgets
from asched.objects.pod import Pod
from asched.snapshot.residents import importance, start_of
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

PRIORITY_OFFSET = 2**31
"""Makes every priority positive, so that one more victim never lowers the sum."""


class Candidate(NamedTuple):
    row: Row
    victims: list[Pod]
    """The most important first."""
    violations: int

    @property
    def identities(self) -> tuple[tuple[str, str], ...]:
        """The victims' keys and uids."""
        return tuple([(victim.key, victim.uid) for victim in self.victims])

    @property
    def cost(self) -> tuple[float, ...]:
        top = self.victims[0]
        total = sum(pod.shape.priority + PRIORITY_OFFSET for pod in self.victims)
        return self.violations, top.shape.priority, total, len(self.victims), -start_of(top)


def must_leave(removed: list[Pod], row: Row, snapshot: Snapshot, fits: Callable[[], bool]) -> list[Pod]:
    """Put the pods back on the row in order, as far as the incoming pod still `fits`. Returns the others."""
    leaving = []
    for pod in removed:
        snapshot.place(pod, row.name)
        if not fits():
            snapshot.remove(pod.key)
            leaving.append(pod)
    return leaving


def select_victims(filters: Filters, row: Row, snapshot: Snapshot, budgets: Budgets) -> Candidate | list[str]:
    """Take every pod of lower priority away, then put back all that can stay. Or why even that makes no room."""
    lower = sorted((pod for pod in row.pods.values() if pod.shape.victim_priority < filters.priority), key=importance)
    protected = budgets.protected(lower)
    with snapshot.transaction():
        for pod in lower:
            snapshot.remove(pod.key)
        if failing := objections(filters, row, snapshot):
            return [check.reason for _, check in failing]
        lower.sort(key=lambda pod: pod.key not in protected)
        victims = must_leave(lower, row, snapshot, lambda: not objections(filters, row, snapshot))
    victims.sort(key=importance)
    return Candidate(row, victims, sum(pod.key in protected for pod in victims)) if victims else []
