"""A lower bound of `Candidate.cost` for many nodes at once.

It makes the choice of `select_victims` in tables, one line of pods at a time. Where only room and exclusions
decide, that gives the cost itself. Elsewhere it gives what any choice of victims must cost.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.outlook import Outlook
from asched.engine.preemption.victims import PRIORITY_OFFSET
from asched.objects.policy import PodDisruptionBudget
from asched.plugins.exclusion import Exclusion
from asched.plugins.freeable import Held, is_rounded
from asched.plugins.node_resources_fit import HasRoom
from asched.snapshot.columns import Column, Indexes, Mask
from asched.snapshot.residents import Table
from asched.snapshot.snapshot import Snapshot

_PARTS_OF_COST = 5


class _Shortage(NamedTuple):
    """Of one resource."""

    requests: Table
    """0 for the pods that may not be evicted."""
    spare: Column
    """What is left for them beside the incoming pod."""


def lower_bounds(
    priority: int, outlooks: list[Outlook], indexes: Indexes, snapshot: Snapshot, budgets: Budgets
) -> Table:
    """A line for each part of the cost, and a column for each of these rows, which all have pods of lower priority."""
    bounds = np.empty((_PARTS_OF_COST, len(indexes)))
    rooms = [outlook.room for outlook in outlooks if outlook.room]
    exclusions = [(each.exclusion, each.exclusion.all(snapshot)) for each in outlooks if each.exclusion]
    unforeseen = np.zeros(snapshot.width, np.bool_)
    for outlook in outlooks:
        unforeseen |= outlook.unforeseen
    for places in snapshot.residents.batches(indexes):
        rows = _Rows(priority, indexes.take(places), snapshot)
        rows.need(rooms)
        for exclusion, passes in exclusions:
            if passes is not None:
                rows.must_lose(exclusion, passes)
        rows.protect(budgets)
        costs = rows.costs()
        if (vague := unforeseen.take(rows.indexes)).any():
            np.copyto(costs, rows.least_costs(), where=vague)
        if rows.unknown.any():
            costs[:, rows.unknown] = -np.inf
        if len(places) == len(indexes):
            return costs
        bounds[:, places] = costs
    return bounds


class _Rows:
    """Some rows and their pods, laid out as `Residents` does."""

    def __init__(self, priority: int, indexes: Indexes, snapshot: Snapshot) -> None:
        self.indexes = indexes
        self._priority = priority
        self._snapshot = snapshot
        self._columns = np.arange(len(indexes))
        self._priorities = snapshot.residents.priorities(indexes)
        self._lower = self._priorities < priority
        self._shortages: list[_Shortage] = []
        self._doomed = np.zeros_like(self._lower)
        self._protected = np.zeros_like(self._lower)
        self.unknown = snapshot.residents.is_cut(self._priorities, np.inf)
        """The rows that the tables do not describe exactly."""

    def need(self, rooms: Iterable[HasRoom]) -> None:
        snapshot, indexes = self._snapshot, self.indexes
        for room in rooms:
            left = snapshot.free(room.resource).take(indexes) - float(room.amount)
            held = snapshot.cached(Held(room.resource, self._priority)).take(indexes) if snapshot.held else 0.0
            if (left < held).any():
                requests = snapshot.residents.requests(room.resource, indexes)
                requests *= self._lower
                self._shortages.append(_Shortage(requests, left - held + requests.sum(axis=0)))
                self.unknown |= is_rounded(room.resource, indexes, snapshot)

    def must_lose(self, exclusion: Exclusion, passes: Mask) -> None:
        if len(barred := np.flatnonzero(~passes.take(self.indexes))):
            clashes = exclusion.clashes_on(self.indexes.take(barred), self._snapshot)
            self._doomed[: len(clashes), barred] |= clashes > 0

    def protect(self, budgets: Budgets) -> None:
        """As `Budgets.protected` does."""
        residents = self._snapshot.residents
        if not (known := self._snapshot.catalog.of(PodDisruptionBudget)):
            return
        numbers, lines = residents.charges(self.indexes)
        self.unknown |= residents.is_cut(numbers, -1)
        cells = np.where(numbers < 0, 0, lines) * len(self.indexes) + self._columns
        charged = self._lower.take(cells) & (numbers >= 0)
        allowed = np.zeros(len(residents.budget_keys) + 1, np.intp)
        present = np.bincount(numbers.compress(charged.ravel())).nonzero()[0].tolist()
        allowed[present] = [budgets.allowed(known[residents.budget_keys[number]]) for number in present]
        spent = charged.astype(np.intp)
        repeats = numbers[1:] == numbers[:-1]
        for line in (repeats & charged[:-1]).any(axis=1).nonzero()[0].tolist():
            spent[line + 1] += spent[line] * repeats[line]
        self._protected.put(cells[charged & (spent > allowed.take(numbers))], True)

    def costs(self) -> Table:
        """The protected pods are put back first, then the others, and each stays if there is room for it."""
        stay = np.zeros_like(self._lower)
        shortages = [(requests, spare.copy()) for requests, spare in self._shortages]
        returning = self._lower & ~self._doomed
        for turn in (returning & self._protected, returning & ~self._protected):
            for line in np.flatnonzero(turn.any(axis=1)).tolist():
                stays = turn[line]
                for requests, spare in shortages:
                    stays &= requests[line] <= spare
                for requests, spare in shortages:
                    spare -= requests[line] * stays
            stay |= turn
        victims = self._lower & ~stay
        count = _count(victims)
        total = (np.minimum(self._priorities, self._priority) * victims).sum(axis=0) + count * PRIORITY_OFFSET
        top, start = self._pod_at(_first(victims))
        return np.array([_count(victims & self._protected), top, total, count, -start])

    def least_costs(self) -> Table:
        """If the most important pods cannot all stay, one of them is a victim, whichever others are."""
        last = len(self._lower) - 1 - _first(self._lower[::-1])
        too_many: Mask = self._doomed.copy()
        too_many[last, self._columns] = True
        count = np.maximum(_count(self._doomed), 1)
        for requests, spare in self._shortages:
            too_many |= requests.cumsum(axis=0) > spare
            count = np.maximum(count, np.ceil((requests.sum(axis=0) - spare) / np.maximum(requests.max(axis=0), 1)))
        top, start = self._pod_at(_first(too_many))
        lowest, _ = self._pod_at(last)
        total = top + (count - 1) * lowest + count * PRIORITY_OFFSET
        violations = np.maximum(count - _count(self._lower & ~self._protected), 0)
        return np.array([violations, top, total, count, -start])

    def _pod_at(self, lines: Indexes) -> tuple[Column, Column]:
        """The priority and the start of one pod on each row."""
        priorities = self._priorities.take(lines * len(self._columns) + self._columns)
        return priorities, self._snapshot.residents.starts(self.indexes, lines)


# In small integers, these two are several times as fast as `sum` and `argmax` down the columns.


def _count(flags: Mask) -> Column:
    counts: Column = flags.sum(axis=0, dtype=np.int16).astype(float)
    return counts


def _first(flags: Mask) -> Indexes:
    """The first line that is set in each column, or else the last line."""
    lines_below = np.arange(len(flags), dtype=np.int16)[::-1, None]
    lines: Indexes = len(flags) - 1 - (flags * lines_below).max(axis=0).astype(np.intp)
    return lines
