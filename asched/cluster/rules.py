"""Rules, and the cache of their answers.

A rule is a frozen value that answers for one row, and for all rows at once. Its answer depends only on its fields and
on what it says it `reads`. So equal rules share one cached column, whichever pod or shape they came from, and a column
is brought up to date by asking again only for the rows that changed.
"""

from collections import OrderedDict
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from asched.cluster.row import Row

if TYPE_CHECKING:
    from asched.cluster.snapshot import Snapshot

Mask = NDArray[np.bool_]
Column = NDArray[np.float64]


class Reads(IntEnum):
    NODE = 0
    """The row's node alone."""
    PODS = 1
    """The row's node and the pods on it."""
    CLUSTER = 2
    """Other rows too. Such answers are never cached, so they come from counts that the snapshot keeps."""


class Rule(Struct, frozen=True, cache_hash=True):
    reads: ClassVar[Reads] = Reads.CLUSTER
    dtype: ClassVar[type[np.generic]] = np.float64
    vacant: ClassVar[float] = 0
    """The cell of a row whose node has gone."""
    often_unique: ClassVar[bool] = False
    """Its column is kept only from the second time it is asked for, so that one-off pods do not flush the cache."""

    def one(self, row: Row, snapshot: "Snapshot") -> Any:
        raise NotImplementedError

    def all(self, snapshot: "Snapshot") -> NDArray[Any] | None:
        """A new array with a cell per row, anything where there is no node. Override this for speed."""
        answers = np.zeros(snapshot.width, self.dtype)
        for row in snapshot.rows:
            if row is not None:
                answers[row.index] = self.one(row, snapshot)
        return answers


def is_vectorised(rule: Rule) -> bool:
    return type(rule).all is not Rule.all


class Journal:
    """The rows that changed lately, in order."""

    __slots__ = ("_rows", "end")
    _KEPT = 8192

    def __init__(self) -> None:
        self._rows: list[int] = []
        self.end = 0

    def add(self, index: int) -> None:
        self._rows.append(index)
        self.end += 1
        if len(self._rows) > 2 * self._KEPT:
            del self._rows[: self._KEPT]

    def add_all(self) -> None:
        self._rows.clear()
        self.end += 1

    def since(self, position: int) -> list[int] | None:
        """None if that is too long ago."""
        count = self.end - position
        return self._rows[len(self._rows) - count :] if count <= len(self._rows) else None


class _Answers:
    __slots__ = ("cells", "patch_limit", "position")

    def __init__(self, cells: NDArray[Any], position: int, patch_limit: float) -> None:
        self.cells, self.position, self.patch_limit = cells, position, patch_limit


class Cache:
    MAX_COLUMNS, MAX_BYTES = 2048, 384 << 20

    def __init__(self) -> None:
        self.journals = (Journal(), Journal())
        """Indexed by `Reads`."""
        self._answers: OrderedDict[Rule, _Answers] = OrderedDict()
        self._seen: set[int] = set()

    def clear(self, reads: Reads) -> None:
        """Every row changed, for rules that read this much or more."""
        for journal in self.journals[reads:]:
            journal.add_all()

    def get(self, rule: Rule, snapshot: "Snapshot") -> NDArray[Any]:
        """Do not write to the result, or keep it past a change of the snapshot."""
        journal = self.journals[rule.reads]
        answers = self._answers.get(rule)
        if answers is None:
            return self._add(rule, journal, snapshot)
        self._answers.move_to_end(rule)
        if answers.position != journal.end:
            behind = journal.end - answers.position
            changed = journal.since(answers.position) if behind <= answers.patch_limit else None
            if changed is None:
                answers.cells = _computed(rule, snapshot)
            else:
                cells, rows = answers.cells, snapshot.rows
                for index in changed if behind == 1 else set(changed):
                    row = rows[index]
                    cells[index] = rule.vacant if row is None else rule.one(row, snapshot)
            answers.position = journal.end
        return answers.cells

    def _add(self, rule: Rule, journal: Journal, snapshot: "Snapshot") -> NDArray[Any]:
        if rule.often_unique and hash(rule) not in self._seen:
            if len(self._seen) >= 4 * self.MAX_COLUMNS:
                self._seen.clear()
            self._seen.add(hash(rule))
            return _computed(rule, snapshot)
        # Asking for one row costs about as much as a vectorised rule spends on 400.
        patch_limit = 4 + snapshot.width // 400 if is_vectorised(rule) else np.inf
        answers = self._answers[rule] = _Answers(_computed(rule, snapshot), journal.end, patch_limit)
        if len(self._answers) > min(self.MAX_COLUMNS, self.MAX_BYTES // (8 * snapshot.width)):
            self._answers.popitem(last=False)
        return answers.cells


def _computed(rule: Rule, snapshot: "Snapshot") -> NDArray[Any]:
    cells = rule.all(snapshot)
    if cells is None:
        raise TypeError(f"{type(rule).__name__}.all() must return an array, unless the rule reads the cluster")
    return cells
