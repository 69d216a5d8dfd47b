"""The cache of rules' columns. A column is brought up to date by asking again only for the rows that changed."""

from collections import OrderedDict
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from asched.snapshot.columns import Reads
from asched.snapshot.row import Row


class Cacheable(Protocol):
    """What the cache needs of a rule. `asched.framework.rules.Rule` says what each part means."""

    reads: ClassVar[Reads]
    vacant: ClassVar[float]
    often_unique: ClassVar[bool]
    rows_per_answer: ClassVar[int]

    @property
    def is_vectorised(self) -> bool: ...
    def one(self, row: Row, snapshot: Any) -> Any: ...
    def all(self, snapshot: Any) -> NDArray[Any] | None: ...


class Table(Protocol):
    """What the cache needs of the snapshot."""

    width: int
    rows: list[Row | None]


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
        self.cells = cells
        self.position = position
        self.patch_limit = patch_limit


class Cache:
    MAX_COLUMNS = 2048
    MAX_BYTES = 384 << 20

    def __init__(self) -> None:
        self.journals = (Journal(), Journal())
        """Indexed by `Reads`."""
        self._answers: OrderedDict[Cacheable, _Answers] = OrderedDict()
        self._seen: set[int] = set()

    def clear(self, reads: Reads) -> None:
        """Every row changed, for rules that read this much or more."""
        for journal in self.journals[reads:]:
            journal.add_all()

    def get(self, rule: Cacheable, snapshot: Table) -> NDArray[Any]:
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
                cells = answers.cells
                rows = snapshot.rows
                for index in changed if behind == 1 else set(changed):
                    row = rows[index]
                    cells[index] = rule.vacant if row is None else rule.one(row, snapshot)
            answers.position = journal.end
        return answers.cells

    def _add(self, rule: Cacheable, journal: Journal, snapshot: Table) -> NDArray[Any]:
        if rule.often_unique and hash(rule) not in self._seen:
            if len(self._seen) >= 4 * self.MAX_COLUMNS:
                self._seen.clear()
            self._seen.add(hash(rule))
            return _computed(rule, snapshot)
        patch_limit = 4 + snapshot.width // rule.rows_per_answer if rule.is_vectorised else np.inf
        answers = self._answers[rule] = _Answers(_computed(rule, snapshot), journal.end, patch_limit)
        if len(self._answers) > min(self.MAX_COLUMNS, self.MAX_BYTES // (8 * snapshot.width)):
            self._answers.popitem(last=False)
        return answers.cells


def _computed(rule: Cacheable, snapshot: Table) -> NDArray[Any]:
    cells = rule.all(snapshot)
    if cells is None:
        raise TypeError(f"{type(rule).__name__}.all() must return an array, unless the rule reads the cluster")
    return cells
