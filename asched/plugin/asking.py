"""Calling a user's filter or score, in either of its forms, and checking the answer before it is cached."""

from math import nan
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from asched.framework.rules import MAX_SCORE
from asched.objects.errors import quote
from asched.plugin.base import Plugin
from asched.plugin.views import Node, Nodes, Pod
from asched.snapshot.columns import Column
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


def methods_for(point: str, kind: type[Plugin]) -> list[str]:
    """Those of the point's two forms that the class defines."""
    return [name for name in (point, f"{point}_nodes") if getattr(kind, name) is not getattr(Plugin, name)]


class Asker:
    """Answers are floats, with NaN for a node on which the plugin raises or answers badly."""

    _expected: ClassVar[str]
    _dtype_kinds: ClassVar[str]
    _tolerance: ClassVar[int]

    def __init__(self, plugin: Plugin, method: str) -> None:
        self.plugin = plugin.name
        self._method = method
        self._reads = plugin.reads
        self._call = getattr(plugin, method)
        self.over_arrays = method.endswith("_nodes")
        self.has_failed = False
        """Until it has, no answer need be searched for NaN."""

    def one(self, pod: Pod, row: Row) -> float:
        try:
            return self._ask_one(pod, row)
        except Exception:
            self.has_failed = True
            return nan

    def error(self, pod: Pod, row: Row) -> Exception | None:
        """Why `one` is NaN. Errors are not cached, so this asks again."""
        try:
            self._ask_one(pod, row)
        except Exception as error:
            error.add_note(f"plugin {self.plugin} failed on node {row.name}")
            return error
        return None

    def all(self, pod: Pod, snapshot: Snapshot) -> Column:
        """For the array form. It raises if the answers depend on which nodes are asked about together."""
        cells = np.zeros(snapshot.width)
        if not snapshot.node_count:
            return cells
        indexes = snapshot.live.nonzero()[0]
        try:
            cells[indexes] = answers = self._halving(pod, snapshot, indexes)
            if not np.isnan(answers).all():
                # Scaling by the best node is the likely mistake, and it shows at the extremes.
                for index in set(indexes[[np.nanargmin(answers), np.nanargmax(answers)]].tolist()):
                    self._check_alone(pod, snapshot.row_at(index), cells.item(index))
        except Exception as error:
            error.add_note(f"plugin {self.plugin} failed")
            raise
        return cells

    def _ask_one(self, pod: Pod, row: Row) -> float:
        if self.over_arrays:
            return float(self._ask_all(pod, Nodes(row, self._reads)).item())
        return float(self._checked(self._call(pod, Node(row, self._reads)), row.name))

    def _halving(self, pod: Pod, snapshot: Snapshot, indexes: NDArray[np.intp]) -> Column:
        """Finds the nodes that it fails on with a few calls for each."""
        try:
            return self._ask_all(pod, Nodes(snapshot, self._reads, indexes)).astype(np.float64)
        except Exception:
            self.has_failed = True
            if len(indexes) == 1:
                return np.array([nan])
            answers = np.concatenate([self._halving(pod, snapshot, half) for half in np.array_split(indexes, 2)])
            if not np.isnan(answers).any():
                raise
            return answers

    def _check_alone(self, pod: Pod, row: Row, among_all: float) -> None:
        if abs((alone := self._ask_one(pod, row)) - among_all) > self._tolerance:
            raise ValueError(
                f"{self._method} gave {among_all:g} for node {row.name} among the others and {alone:g} for it alone; "
                "an answer must not depend on other nodes"
            )

    def _ask_all(self, pod: Pod, nodes: Nodes) -> NDArray[Any]:
        answers = np.asarray(answer := self._call(pod, nodes))
        if answers.shape != (len(nodes),):
            given = f"shape {answers.shape}" if answers.ndim else quote(answer)
            raise ValueError(f"{self._method} gave {given}; expected an array of length {len(nodes)}")
        if answers.dtype.kind not in self._dtype_kinds:
            raise TypeError(f"{self._method} gave an array of {answers.dtype}; expected {self._expected} per node")
        return self._all_checked(answers, nodes)

    def _fault(self, answer: object, node: str) -> str:
        return f"{self._method} gave {quote(answer)} for node {node}; expected {self._expected}"

    def _checked(self, answer: Any, node: str) -> Any:
        raise NotImplementedError

    def _all_checked(self, answers: NDArray[Any], nodes: Nodes) -> NDArray[Any]:
        return answers


class FilterAsker(Asker):
    _expected = "True or False"
    _dtype_kinds = "b"
    _tolerance = 0

    def _checked(self, answer: Any, node: str) -> bool:
        if not isinstance(answer, bool | np.bool_):
            raise TypeError(self._fault(answer, node))
        return bool(answer)


class ScoreAsker(Asker):
    _expected = f"a number from 0 to {MAX_SCORE}"
    _dtype_kinds = "iuf"
    _tolerance = 1  # A last bit may differ with an array's length, and rounding down makes a point of it.

    def _checked(self, answer: Any, node: str) -> int:
        if isinstance(answer, bool) or not isinstance(answer, Real):
            raise TypeError(self._fault(answer, node))
        if answer < 0 or not answer <= MAX_SCORE:
            raise ValueError(self._fault(answer, node))
        return int(float(answer))

    def _all_checked(self, answers: NDArray[Any], nodes: Nodes) -> NDArray[Any]:
        if not (valid := (answers >= 0) & (answers <= MAX_SCORE)).all():
            first = int(valid.argmin())
            raise ValueError(self._fault(answers.item(first), list(nodes)[first].name))
        return answers.astype(np.int64)
