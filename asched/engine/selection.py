"""From totals to one row. Ties go round robin, in descending order of name."""

import numpy as np

from asched.engine.filtering import refuse_held_room
from asched.engine.plan import Plan
from asched.framework.compiled import Loop
from asched.framework.rules import REFUSED
from asched.snapshot.columns import Column, Indexes, Mask
from asched.snapshot.snapshot import Snapshot

_GOLDEN = 0.6180339887  # Its multiples spread any number of workers evenly around the ties.


def wide_totals(plan: Plan, row_totals: Column, snapshot: Snapshot, relative: dict[int, Column]) -> Column | None:
    """The totals once other rows have had their say, or None if they have nothing to say.

    `relative` receives each relative score's weighted column, by the score's `id`.
    """
    feasible: Mask | None = None
    for check in plan.wide.checks:
        if (passes := check.all(snapshot)) is not None:
            feasible = passes if feasible is None else feasible & passes
    relative_scores = [each for each in plan.wide.relative_scores if each[0].applies(snapshot)]
    if feasible is None and not (relative_scores or plan.wide.scores or snapshot.held):
        return None
    is_narrowed = feasible is not None or snapshot.held
    feasible = row_totals > REFUSED if feasible is None else feasible & (row_totals > REFUSED)
    refuse_held_room(plan, feasible, snapshot)
    totals = np.where(feasible, row_totals, REFUSED) if is_narrowed else row_totals.copy()
    for score, weight in plan.wide.scores:
        if (column := score.all(snapshot)) is not None:
            totals += np.where(feasible, column * weight, 0)
    for rating, weight in relative_scores:
        column = relative[id(rating)] = rating.among(snapshot, feasible)
        column *= weight
        totals += column
    return totals


def _turn(picks: int, worker_index: int, ties: int) -> int:
    return (picks + int(worker_index * _GOLDEN * ties)) % ties


def _next_leader(totals: Column, order: Indexes, best: float, picks: int, worker_index: int) -> tuple[int, int]:
    """The row whose turn it is among those with the best total, and how many they are."""
    ties = 0
    for i in range(len(totals)):
        ties += totals[i] == best
    turn = _turn(picks, worker_index, ties)
    place, step = -1, 1
    if 2 * turn > ties:  # From the nearer end, or a worker's speed would depend much on its index.
        place = len(order)
        step = -1
        turn = ties - 1 - turn
    while turn >= 0:
        place += step
        turn -= totals[np.uintp(order[np.uintp(place)])] == best  # Unsigned indexes need no test for wrapping.
    return order[place], ties


_NEXT_LEADER = Loop(_next_leader, _turn)


class RoundRobin:
    def __init__(self, snapshot: Snapshot) -> None:
        self.picks = 0
        self.worker_index = 0
        """It differs between workers, so that on equal snapshots they do not fill the same holes."""
        self.ties = 0
        """How many rows shared the best total, the last time that one was picked."""
        self._snapshot = snapshot

    def peek(self, totals: Column) -> int | None:
        """The row that is next, or None if all refuse."""
        best = totals.item(totals.argmax())  # Twice as fast as `max`.
        if best == REFUSED:
            return None
        order = self._snapshot.descending()
        if _NEXT_LEADER.run:
            index, self.ties = _NEXT_LEADER.run(totals, order, best, self.picks, self.worker_index)
            return int(index)
        leaders = (totals == best).take(order).nonzero()[0]
        return order.item(leaders.item(self.turn(len(leaders))))

    def turn(self, ties: int) -> int:
        """Which of so many rows is next."""
        self.ties = ties
        return _turn(self.picks, self.worker_index, ties)
