"""Equal pods in a row, decided as they would be one by one.

While no rule looks beyond one node, a pod changes only the total of the node that it goes to. So a run keeps the list
of the nodes with the best total, and scores just that one node again.
"""

from array import array

import numpy as np

from asched.engine import rationale
from asched.engine.plan import Plan
from asched.engine.selection import RoundRobin
from asched.framework.rules import REFUSED, Score, Uniform
from asched.objects.pod import Pod
from asched.snapshot.columns import Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.records import Bind


class _Rating:
    """What the run's pod makes of a node."""

    __slots__ = ("scores", "total_after")

    def __init__(self, scores: dict[str, int]) -> None:
        self.scores = scores
        self.total_after: float | None = None
        """The node's total once the pod is on it."""


class Run:
    def __init__(self, pod: Pod, plan: Plan, row: Row, snapshot: Snapshot, round_robin: RoundRobin) -> None:
        """For a pod that is about to go to the row."""
        self._shape = pod.shape
        self._plan = plan
        self._snapshot = snapshot
        self._round_robin = round_robin
        self._best = REFUSED
        self._leaders = array("q")
        """The indexes of the rows with that total, in descending order of name. A list would cost an object each."""
        self._last = pod.key, row, snapshot.version, 0, _Rating({})
        """The last choice, the snapshot's version then, and the row's place among the leaders."""
        total = plan.row_total
        self._by_room = all(rule.reads_room_only for rule in (*total.checks, *(score for score, _ in total.scores)))
        self._ratings: dict[tuple[object, ...], _Rating] = {}
        self._node_scores = [
            rating
            for _, rating, _ in plan.ratings
            if isinstance(rating, Score) and rating.reads == Reads.NODE and not isinstance(rating, Uniform)
        ]

    def choose(self, pod: Pod, *, with_rationale: bool) -> Bind | None:
        """None ends the run: this pod differs, fits nowhere, or finds more changed than that the last was placed."""
        snapshot, plan = self._snapshot, self._plan
        if pod.shape is not self._shape or pod.claims or pod.nominated or pod.missing:
            return None
        key, row, version, place, rating = self._last
        if snapshot.version != version + 1 or key not in row.pods or plan.wide.applies(snapshot):
            return None
        if self._leaders:
            if rating.total_after is None:
                rating.total_after = plan.row_total.one(row, snapshot)
            if rating.total_after < self._best:
                del self._leaders[place]
            elif rating.total_after > self._best:
                self._best = rating.total_after
                self._leaders = array("q", [row.index])
        if not (self._leaders or self._find_leaders()):
            return None
        ties = len(self._leaders)
        place = self._round_robin.turn(ties)
        self._round_robin.picks += 1
        row = snapshot.row_at(self._leaders[place])
        rating = self._rate(row, with_rationale)
        self._last = pod.key, row, version + 1, place, rating
        why = rationale.encode(rationale.Rationale(ties, rating.scores)) if with_rationale else b""
        return Bind(pod.key, pod.uid, row.name, plan.reserve(row, snapshot), why)

    def _find_leaders(self) -> bool:
        totals = self._snapshot.cached(self._plan.row_total)
        self._best = totals.item(totals.argmax())
        if self._best > REFUSED:
            order = self._snapshot.descending()
            self._leaders.frombytes(order.compress((totals == self._best).take(order)).astype(np.int64).tobytes())
        return bool(self._leaders)

    def _rate(self, row: Row, with_scores: bool) -> _Rating:
        """The nodes of a pool often have equal room, and are then rated once."""
        snapshot = self._snapshot
        alike: tuple[object, ...] = (id(row.allocatable), *map(row.free.get, row.allocatable))
        for score in self._node_scores:
            alike += (score.one(row, snapshot),)
        if (rating := self._ratings.get(alike)) is None:
            rating = _Rating(rationale.scores_of(self._plan, row, snapshot, {}) if with_scores else {})
            if self._by_room and len(self._ratings) < snapshot.node_count:
                self._ratings[alike] = rating
        return rating
