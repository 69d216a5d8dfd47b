"""From totals to one row. Ties go round robin, in descending order of name."""

from array import array
from bisect import bisect_left

import numpy as np

from asched.engine import kernel
from asched.engine.filtering import held_for_nominees
from asched.engine.plan import REFUSED, Plan, RowTotal
from asched.snapshot.columns import Column, Mask
from asched.snapshot.snapshot import Snapshot

_GOLDEN = 0.6180339887  # Its multiples spread any number of seats evenly around the ties.


def wide_totals(plan: Plan, row_totals: Column, snapshot: Snapshot, ranked: dict[int, Column]) -> Column | None:
    """The totals once other rows have had their say, or None if they have nothing to say.

    `ranked` receives each ranking's weighted column, by the ranking's `id`.
    """
    feasible: Mask | None = None
    for check in plan.wide_checks:
        if (passes := check.all(snapshot)) is not None:
            feasible = passes if feasible is None else feasible & passes
    relative_scores = [each for each in plan.relative_scores if each[0].applies(snapshot)]
    if feasible is None and not (relative_scores or plan.wide_scores or snapshot.nominees):
        return None
    feasible = row_totals > REFUSED if feasible is None else feasible & (row_totals > REFUSED)
    for index, _, _ in list(held_for_nominees(plan, feasible, snapshot)):
        feasible[index] = False
    totals = np.where(feasible, row_totals, REFUSED)
    for score, weight in plan.wide_scores:
        if (column := score.all(snapshot)) is not None:
            totals += np.where(feasible, column * weight, 0)
    for ranking, weight in relative_scores:
        ranks = ranked[id(ranking)] = ranking.among(snapshot, feasible)
        ranks *= weight
        totals += ranks
    return totals


class RoundRobin:
    def __init__(self, snapshot: Snapshot) -> None:
        self.picks = 0
        self.worker_index = 0
        """Workers have different seats, so that on equal snapshots they do not fill the same holes."""
        self.ties = 0
        """How many rows shared the best total, the last time that one was picked."""
        self._snapshot = snapshot
        # Equal pods come in runs, and each changes one row. So the leaders of the last column are patched.
        self._of: RowTotal | None = None
        self._epoch = self._position = 0
        self._best = REFUSED
        self._leaders = array("q")
        """Their ranks, ascending. Not a list, which would cost an object for each of thousands."""

    def peek(self, totals: Column) -> int | None:
        """The row that is next, or None if all refuse."""
        best = totals.item(totals.argmax())  # Twice as fast as `max`.
        if best == REFUSED:
            return None
        order = self._snapshot.descending()
        if loops := kernel.loops_for(self._snapshot):
            index, self.ties = loops.leader(totals, order, best, self.picks, self.worker_index * _GOLDEN)
            return index
        leaders = (totals == best).take(order).nonzero()[0]
        return order.item(leaders.item(self._turn(len(leaders))))

    def peek_cached(self, rule: RowTotal, totals: Column) -> int | None:
        """The same, for `totals` that are the rule's own column."""
        snapshot = self._snapshot
        changed, self._position = snapshot.changed_rows(self._position)
        if rule is not self._of or snapshot.epoch != self._epoch or changed is None or len(changed) > 8:
            self._of, self._epoch = rule, snapshot.epoch
            del self._leaders[:]
            return self.peek(totals)
        if self._leaders:
            self._patch(changed, totals)
        order = snapshot.descending()
        if not self._leaders:
            self._best = totals.item(totals.argmax())
            if self._best == REFUSED:
                return None
            self._leaders.frombytes((totals == self._best).take(order).nonzero()[0].astype(np.int64).tobytes())
        return order.item(self._leaders[self._turn(len(self._leaders))])

    def _patch(self, changed: list[int], totals: Column) -> None:
        leaders, ranks = self._leaders, self._snapshot.name_positions()
        for index in changed:
            total, rank = totals.item(index), ranks[index]
            if total > self._best:
                del leaders[:]
                return
            place = bisect_left(leaders, rank)
            leads = place < len(leaders) and leaders[place] == rank
            if leads and total < self._best:
                del leaders[place]
            elif not leads and total == self._best:
                leaders.insert(place, rank)

    def _turn(self, ties: int) -> int:
        self.ties = ties
        return (self.picks + int(self.worker_index * _GOLDEN * ties)) % ties
