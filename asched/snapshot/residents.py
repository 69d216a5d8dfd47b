"""Each node's evictable pods as tables, so that preemption can weigh all nodes at once.

A table has a column for each row that is asked for, and a line for each pod on it, the most important first. A column
is filled on first use, and again after its row has changed.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from math import inf
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from asched.objects.pod import Pod
from asched.objects.policy import PodDisruptionBudget
from asched.objects.quantity import PODS
from asched.snapshot.columns import Indexes, Mask
from asched.snapshot.row import Row
from asched.state.catalog import Catalog

Table = NDArray[np.float64]
_Cells = Callable[[Row, list[Pod]], list[float]]


def start_of(pod: Pod) -> float:
    """A pod that has not started is the youngest."""
    return inf if pod.started is None else pod.started


def importance(pod: Pod) -> tuple[int, float, str]:
    """Sorts the most important first."""
    return -pod.shape.priority, inf if pod.started is None else pod.started, pod.key


class _View(Protocol):
    """What the tables need of the snapshot."""

    catalog: Catalog
    width: int

    def changed_rows(self, position: int) -> tuple[list[int] | None, int]: ...
    def row_at(self, index: int) -> Row: ...


class _Kept:
    """One table for all rows."""

    __slots__ = ("cells", "lengths", "stale")

    def __init__(self, width: int) -> None:
        self.cells = np.zeros((1, width))
        self.lengths = np.zeros(width, np.intp)
        self.stale = np.ones(width, np.bool_)


class Residents:
    MAX_DEPTH = 512
    """Lines in a table. A row that needs more is cut short, and `is_cut` says so."""
    MAX_TABLES = 16
    _LEAST_DEPTH = 16

    def __init__(self, snapshot: _View) -> None:
        self._snapshot = snapshot
        self._position = 0
        self._width = 0
        self._pods: dict[int, list[Pod]] = {}
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()
        self._budget_numbers: dict[str, int] = {}
        self.budget_keys: list[str] = []
        """By the numbers that `charges` gives."""

    def batches(self, indexes: Indexes) -> Iterator[Indexes]:
        """Places in `indexes`, grouped so that one crowded node does not make the tables deep for all."""
        lengths = self._current("priority", _priorities, inf, indexes).lengths.take(indexes)
        places = np.arange(len(indexes))
        depth = self._LEAST_DEPTH
        while len(places):
            if (fits := lengths <= depth).all():
                yield places
                return
            if fits.any():
                yield places.compress(fits)
                places, lengths = places.compress(~fits), lengths.compress(~fits)
            depth *= 2

    def priorities(self, indexes: Indexes) -> Table:
        """Infinite past a row's last pod."""
        return self.table("priority", _priorities, inf, indexes)

    def starts(self, indexes: Indexes, lines: Indexes) -> NDArray[np.float64]:
        """Of one pod on each row."""
        cells = self._current("start", _starts, 0, indexes).cells
        return cells.take(lines * self._width + indexes)

    def requests(self, resource: str, indexes: Indexes) -> Table:
        def cells(row: Row, pods: list[Pod]) -> list[float]:
            return [1] * len(pods) if resource == PODS else [pod.shape.spec.requests.get(resource, 0) for pod in pods]

        return self.table(("request", resource), cells, 0, indexes)

    def charges(self, indexes: Indexes) -> tuple[Indexes, Indexes]:
        """What evictions would charge to budgets, in order of budget and then of pod.

        The first table has the budget's number, or -1 past a row's last charge. The second has the pod's line.
        """
        catalog = self._snapshot.catalog
        numbers = self._budget_numbers
        if len(numbers) > 2 * len(catalog.of(PodDisruptionBudget)) + 1024:  # Most are of budgets that are gone.
            self._kept.pop("charge", None)
            numbers.clear()
            self.budget_keys.clear()
        over: dict[bytes, list[PodDisruptionBudget]] = {}
        shift = self.MAX_DEPTH.bit_length()

        def cells(row: Row, pods: list[Pod]) -> list[float]:
            found: list[float] = []
            for line, pod in enumerate(pods[: self.MAX_DEPTH]):
                if (budgets := over.get(pod.shape.labels_key)) is None:
                    budgets = over[pod.shape.labels_key] = catalog.budgets_over(pod.shape)
                for budget in budgets:
                    if not (pod.evicted or (budget.disrupted and budget.accounts_for(pod.name))):
                        if budget.key not in numbers:
                            numbers[budget.key] = len(numbers)
                            self.budget_keys.append(budget.key)
                        found.append(numbers[budget.key] << shift | line)
            return sorted(found)

        table = self.table("charge", cells, -1, indexes).astype(np.intp)
        return table >> shift, table & ((1 << shift) - 1)

    def cut_rows(self) -> Mask:
        """Of the rows whose priorities were asked for, those that may lack lines."""
        cut: Mask = self._current("priority", _priorities, inf, np.empty(0, np.intp)).lengths == self.MAX_DEPTH
        return cut

    def is_cut(self, table: NDArray[np.float64 | np.intp], filler: float) -> Mask:
        """Which columns may lack lines."""
        cut: Mask = table[-1] != filler
        return cut if len(table) == self.MAX_DEPTH else np.zeros_like(cut)

    def table(self, name: Hashable, cells: _Cells, filler: float, indexes: Indexes) -> Table:
        """A new array. `name` stands for all that `cells` reads beside the row and its pods."""
        kept = self._current(name, cells, filler, indexes)
        return kept.cells[: kept.lengths.take(indexes).max(initial=1)].take(indexes, axis=1, mode="clip")

    def _current(self, name: Hashable, cells: _Cells, filler: float, indexes: Indexes) -> _Kept:
        self._catch_up()
        if (kept := self._kept.get(name)) is None:
            if len(self._kept) >= self.MAX_TABLES:
                self._kept.popitem(last=False)
            kept = self._kept[name] = _Kept(self._width)
        self._kept.move_to_end(name)
        if len(stale := indexes.compress(kept.stale.take(indexes))):
            rows = map(self._snapshot.row_at, stale.tolist())
            columns = [cells(row, self._sorted(row))[: self.MAX_DEPTH] for row in rows]
            lengths = np.array(list(map(len, columns)))
            if (lacking := lengths.max() - len(kept.cells)) > 0:
                kept.cells = np.pad(kept.cells, ((0, lacking), (0, 0)), constant_values=filler)
            block = np.full((len(stale), len(kept.cells)), filler, float)
            block[np.arange(len(kept.cells)) < lengths[:, None]] = np.fromiter(chain.from_iterable(columns), float)
            kept.cells[:, stale] = block.T
            kept.lengths[stale] = lengths
            kept.stale[stale] = False
        return kept

    def _sorted(self, row: Row) -> list[Pod]:
        if (pods := self._pods.get(row.index)) is None:
            pods = self._pods[row.index] = [pod for pod in row.pods.values() if pod.shape.spec.preemptible]
            pods.sort(key=importance)
        return pods

    def _catch_up(self) -> None:
        changed, self._position = self._snapshot.changed_rows(self._position)
        if changed is None or self._width != self._snapshot.width:
            self._width = self._snapshot.width
            self._pods.clear()
            self._kept.clear()
        elif changed:
            for index in changed:
                self._pods.pop(index, None)
            for kept in self._kept.values():
                kept.stale[changed] = True


def _starts(row: Row, pods: list[Pod]) -> list[float]:
    return list(map(start_of, pods))


def _priorities(row: Row, pods: list[Pod]) -> list[float]:
    return [pod.shape.priority for pod in pods]
