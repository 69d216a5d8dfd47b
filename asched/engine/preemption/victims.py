"""Upstream's choice of victims on one node."""

from collections.abc import Callable
from typing import NamedTuple

from asched.engine.filtering import objections
from asched.engine.plan import Filters
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.rights import Rights
from asched.objects.pod import Pod
from asched.snapshot.residents import importance, start_of
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

PRIORITY_OFFSET = 2**31
"""Makes every priority positive, so that one more victim never lowers the sum."""
NO_VICTIMS = "No preemption victims found for incoming pod"


class Candidate(NamedTuple):
    row: Row
    victims: list[Pod]
    """The most important first."""
    violations: int
    below_quota: int = 0
    """How many queues the victims take below their quota."""
    reclaimed: tuple[str, ...] = ()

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


def select_victims(
    filters: Filters, row: Row, snapshot: Snapshot, budgets: Budgets, rights: Rights | None = None
) -> Candidate | list[str]:
    """Take every pod away that may be evicted, then put back all that can stay. Or why even that makes no room."""
    if rights:
        return _select_by_rights(filters, row, snapshot, budgets, rights)
    lower = sorted((pod for pod in row.pods.values() if pod.shape.victim_priority < filters.priority), key=importance)
    protected = budgets.protected(lower)
    lower.sort(key=lambda pod: pod.key not in protected)
    victims, reasons = _needed(lower, [], filters, row, snapshot)
    victims.sort(key=importance)
    return Candidate(row, victims, sum(pod.key in protected for pod in victims)) if victims else reasons


def _needed(
    pods: list[Pod], gone: list[Pod], filters: Filters, row: Row, snapshot: Snapshot
) -> tuple[list[Pod], list[str]]:
    """Those of the pods that cannot stay, if the others are put back in order. Or else the row's reasons."""
    with snapshot.transaction():
        for pod in pods + gone:
            snapshot.remove(pod.key)
        if failing := objections(filters, row, snapshot):
            return [], [check.reason for _, check in failing]
        return must_leave(pods, row, snapshot, lambda: not objections(filters, row, snapshot)), []


def _select_by_rights(
    filters: Filters, row: Row, snapshot: Snapshot, budgets: Budgets, rights: Rights
) -> Candidate | list[str]:
    if not (pods := sorted(filter(rights.may_evict, row.pods.values()), key=importance)):
        return [NO_VICTIMS]
    protected = budgets.protected(pods)
    if rights.may_reclaim:  # The large ones are put back first, so the victims are the least that will do.
        pods.sort(key=lambda pod: (pod.terminating, -pod.shape.priority, -rights.size([pod])))
    costly = rights.costly(pods)
    pods.sort(key=lambda pod: (pod.key not in costly, pod.key not in protected))
    needed, reasons = _needed(pods, [], filters, row, snapshot)
    if not needed or (victims := rights.completed(needed)) is None:
        return reasons or [NO_VICTIMS]
    if len(victims) > len(needed):  # A gang goes whole, which may leave room for some of the others.
        gangs = {victim.unit for victim in victims if victim not in needed}
        whole = [victim for victim in victims if victim.unit in gangs]
        others = [pod for pod in needed if pod.unit not in gangs]
        victims = whole + _needed(others, [pod for pod in whole if pod.key in row.pods], filters, row, snapshot)[0]
        protected = budgets.protected(sorted(victims, key=importance))
    victims.sort(key=importance)
    reclaimed = tuple([victim.key for victim in victims if rights.is_reclaimed(victim)])
    return Candidate(row, victims, sum(pod.key in protected for pod in victims), rights.below_quota(victims), reclaimed)
