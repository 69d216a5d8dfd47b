"""Rules: frozen values that answer for one row, and for all rows at once.

A rule's answer depends only on its fields and on what it says it `reads`. So equal rules share one cached column,
whichever pod they came from.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from asched.framework import wording
from asched.objects.pod import Assignment
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

MAX_SCORE = 100
REFUSED = -np.inf
"""The total score of a row that cannot take the pod."""

# How hard it is to make a node pass a check. The sum over a node's failing checks orders the near misses.
MOVING_PODS = 1.0
CHANGING_RULES = 2.0
CHANGING_MACHINES = 8.0


class Finding(NamedTuple):
    """What a check says of the nodes that it refuses, beyond its reason."""

    detail: str = ""
    pods: Sequence[str] = ()
    """The pods in the way."""
    taints: Sequence[tuple[str, int]] = ()
    """The taints in the way, each with how many of the nodes have it."""


class Rule(Struct, frozen=True, cache_hash=True):
    reads: ClassVar[Reads] = Reads.CLUSTER
    dtype: ClassVar[type[np.generic]] = np.float64
    vacant: ClassVar[float] = 0
    """The cell of a row whose node has gone."""
    reads_room_only: ClassVar[bool] = False
    """Of a node and its pods, it reads only how much the node has of each resource, and how much of that is free."""
    often_unique: ClassVar[bool] = False
    """Its column is kept only from the second time it is asked for, so that one-off pods do not flush the cache."""
    rows_per_answer: ClassVar[int] = 400
    """If it is vectorised: `all` does about so many rows in the time that `one` takes."""

    def one(self, row: Row, snapshot: Snapshot) -> Any:
        raise NotImplementedError

    def all(self, snapshot: Snapshot) -> NDArray[Any] | None:
        """A new array with a cell per row, anything where there is no node. Override this for speed."""
        answers = np.zeros(snapshot.width, self.dtype)
        for row in snapshot.rows:
            if row is not None:
                answers[row.index] = self.one(row, snapshot)
        return answers

    @property
    def is_vectorised(self) -> bool:
        return type(self).all is not Rule.all


class Check(Rule, frozen=True):
    """One reason for which a node may be refused.

    A check that reads the cluster may answer None for all rows: every node passes, whichever pods leave.
    """

    dtype: ClassVar[type[np.generic]] = np.bool_
    evictable: ClassVar[bool] = False
    """Whether evicting pods from a refused node might make it pass."""
    reserves: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def reason(self) -> str: ...

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        raise NotImplementedError

    def worded_for(self, row: Row, snapshot: Snapshot) -> "Check":
        """The same check, with the reason for which it refuses this row."""
        return self

    def by_reason(self, rows: Mask, snapshot: Snapshot) -> Iterable[tuple["Check", Mask]]:
        """The same for many refused rows."""
        return ((self, rows),)

    def unjudged(self, snapshot: Snapshot) -> Mask | None:
        """The rows that it refuses for want of an answer. That is no cause to evict, so preemption leaves them."""
        return None

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        """Which of these rows pass once the pods have come that they hold room for. Override this for speed."""
        passes = rows.copy()
        for index in rows.nonzero()[0].tolist():
            with snapshot.with_holders(row := snapshot.row_at(index), priority):
                passes[index] = self.one(row, snapshot)
        return passes

    def reachable(self, snapshot: Snapshot) -> Mask | bool:
        """The rows that might pass once pods are evicted."""
        return self.evictable

    def after_evicting(self, snapshot: Snapshot, priority: int) -> Mask | None:
        """The rows that pass beside the room held against `priority`, and without their pods of lower priority.

        This and the next only save preemption time: what they leave open is tried row by row. It may let rows
        through that would fail, and None lets all through.
        """
        return None

    def whoever_leaves(self, snapshot: Snapshot) -> Mask | None:
        """The rows that pass whichever of their pods leave, held room aside. None stands for all."""
        return self.all(snapshot)

    def reserve(self, row: Row, snapshot: Snapshot) -> tuple[Assignment, ...]:
        """What the pod takes by going to this row. Only a check that `reserves` is asked."""
        return ()

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        """For `explain`: the numbers behind its refusal of these rows, and what is in the way."""
        return Finding()

    def effort(self, snapshot: Snapshot) -> Column | float:
        """For `explain`: how hard it is to make each refused row pass."""
        return MOVING_PODS if self.evictable else CHANGING_RULES

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        """For `explain`: what would make a refused row pass. If `leavers` names pods, it would pass without them."""
        return f"move {wording.some(leavers)}" if leavers else f"resolve: {self.reason}"


class Score(Rule, frozen=True):
    """Rates a node by itself, in whole numbers from 0 to 100."""

    def one(self, row: Row, snapshot: Snapshot) -> float:
        raise NotImplementedError


class FallibleScore(Score, frozen=True):
    """It may fail on a node, which then scores 0."""

    def confirm(self, chosen: Row, snapshot: Snapshot) -> None:
        """Raises if it failed on every node, since no one node's data is then to blame."""
        raise NotImplementedError

    def faults(self, rows: Mask, snapshot: Snapshot) -> dict[str, str]:
        """By name, the error on each of these rows on which it failed."""
        raise NotImplementedError


class Uniform(Score, frozen=True):
    """The same for every node, so it costs nothing."""

    reads: ClassVar[Reads] = Reads.NODE
    value: int

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return self.value


class RelativeScore(Struct, frozen=True):
    """Rates the feasible nodes against each other."""

    def applies(self, snapshot: Snapshot) -> bool:
        """False skips it, and lets the engine skip the work that only relative scores need."""
        return True

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        """A new array of whole numbers, from 0 to 100 on the feasible rows and finite on the others."""
        raise NotImplementedError


def share_of_best(raw: Column, feasible: Mask) -> Column:
    """Upstream's default normalisation: the highest feasible value becomes 100."""
    scaled: Column = np.where(feasible, raw, 0)
    if highest := scaled.max():
        scaled *= MAX_SCORE
        scaled /= highest
        np.floor(scaled, out=scaled)
    return scaled


def extremes(raw: Column, among: Mask) -> tuple[float, float]:
    """The lowest and the highest value among these rows. It overwrites the others, which is faster than picking."""
    if not among[first := among.argmax()]:
        return 0, 0
    np.putmask(raw, ~among, raw.item(first))
    return raw.item(raw.argmin()), raw.item(raw.argmax())  # Twice as fast as `min` and `max`.
