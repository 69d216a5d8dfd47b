"""A user's filter and score as rules. A node on which the plugin fails is refused, or scores 0, by itself."""

from collections.abc import Iterator
from math import isnan
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from asched.framework.rules import Check, FallibleScore, Rule
from asched.plugin import views
from asched.plugin.asking import Asker
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

_MOST_ERRORS = 3  # Each may differ, and all go into a pod's message.
_ERROR_LENGTH = 200


class Answers(Rule, frozen=True):
    """NaN where the plugin fails."""

    reads: ClassVar[Reads] = Reads.NODE
    asker: Asker
    pod: views.Pod

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return self.asker.one(self.pod, row)

    def failed(self, snapshot: Snapshot) -> Mask:
        if not self.asker.has_failed:
            return np.zeros(snapshot.width, np.bool_)
        failed: Mask = np.isnan(snapshot.cached(self)) & snapshot.live
        return failed

    def error_on(self, row: Row) -> str:
        error = self.asker.error(self.pod, row)
        return "" if error is None else ascii(error)[:_ERROR_LENGTH]

    def require_any(self, snapshot: Snapshot) -> None:
        """A plugin that fails on every node is itself at fault, or the pod is."""
        if np.count_nonzero(self.failed(snapshot)) == snapshot.node_count:
            first = snapshot.row_at(snapshot.descending()[-1])
            if error := self.asker.error(self.pod, first):
                raise error


class ArrayAnswers(Answers, frozen=True):
    def all(self, snapshot: Snapshot) -> Column:
        return self.asker.all(self.pod, snapshot)


class Filter(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    answers: Answers
    reason: str

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return self.answers.one(row, snapshot) > 0

    def all(self, snapshot: Snapshot) -> Mask:
        return snapshot.cached(self.answers) > 0

    def whoever_leaves(self, snapshot: Snapshot) -> Mask:
        """A plugin that reads a node's pods may want some of them there."""
        return self.all(snapshot) if self.reads == Reads.NODE else np.zeros(snapshot.width, np.bool_)

    def unjudged(self, snapshot: Snapshot) -> Mask:
        return self.answers.failed(snapshot)

    def _failing(self, error: str) -> "Filter":
        return replace(self, reason=f"node(s) made plugin {self.answers.asker.plugin} fail{error and f': {error}'}")

    def worded_for(self, row: Row, snapshot: Snapshot) -> Check:
        return self._failing(error) if (error := self.answers.error_on(row)) else self

    def by_reason(self, rows: Mask, snapshot: Snapshot) -> Iterator[tuple[Check, Mask]]:
        failed = rows & self.answers.failed(snapshot)
        if (refused := rows & ~failed).any():
            yield self, refused
        if not failed.any():
            return
        self.answers.require_any(snapshot)
        by_error: dict[str, Mask] = {}
        order = snapshot.descending()[::-1]
        for index in order[failed[order]].tolist():
            if (error := self.answers.error_on(snapshot.row_at(index))) not in by_error:
                if len(by_error) == _MOST_ERRORS:
                    yield self._failing("other errors"), failed
                    break
                by_error[error] = np.zeros(snapshot.width, np.bool_)
            by_error[error][index] = True
            failed[index] = False
        for error, alike in by_error.items():
            yield self._failing(error), alike


class Score(FallibleScore, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    answers: Answers

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return 0 if isnan(answer := self.answers.one(row, snapshot)) else answer

    def all(self, snapshot: Snapshot) -> Column:
        scores: Column = np.fmax(snapshot.cached(self.answers), 0.0)
        return scores

    def confirm(self, chosen: Row, snapshot: Snapshot) -> None:
        if self.answers.asker.has_failed and isnan(snapshot.cached(self.answers).item(chosen.index)):
            self.answers.require_any(snapshot)

    def faults(self, rows: Mask, snapshot: Snapshot) -> dict[str, str]:
        failed = map(snapshot.row_at, (rows & self.answers.failed(snapshot)).nonzero()[0].tolist())
        return dict(sorted((row.name, self.answers.error_on(row)) for row in failed))
