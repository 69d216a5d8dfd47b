"""Which rows have which taints."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from asched.objects.taints import Taint, Toleration
from asched.snapshot.columns import Column
from asched.snapshot.row import Row


class Taints:
    """A pod meets only the taints that it tolerates, and a count of the others. Every pool may have its own."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._rows: dict[tuple[str, str], dict[str, set[int]]] = {}
        """By effect and key, then by value."""
        self._per_row: dict[str, Column] = {}
        self._total = Counter[str]()
        """Both are by effect."""

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add(self, row: Row) -> None:
        for effect, key, value in _distinct(row):
            self._rows.setdefault((effect, key), {}).setdefault(value, set()).add(row.index)
            if effect not in self._per_row:
                self._per_row[effect] = np.zeros(self._width)
            self._per_row[effect][row.index] += 1
            self._total[effect] += 1

    def remove(self, row: Row) -> None:
        for effect, key, value in _distinct(row):
            by_value = self._rows[effect, key]
            by_value[value].remove(row.index)
            if not by_value[value]:
                del by_value[value]
                if not by_value:
                    del self._rows[effect, key]
            self._per_row[effect][row.index] -= 1
            self._total[effect] -= 1

    def widen(self, width: int) -> None:
        self._per_row = {effect: np.pad(column, (0, width - self._width)) for effect, column in self._per_row.items()}
        self._width = width

    def any_untolerated(self, effect: str, tolerations: Sequence[Toleration]) -> bool:
        if not self._total.get(effect) or _tolerate_all(effect, tolerations):
            return False
        return self._total[effect] > sum(map(len, self._tolerated(effect, tolerations)))

    def untolerated(self, effect: str, tolerations: Sequence[Toleration]) -> Column:
        """A new array: how many such taints each row has."""
        if effect not in self._per_row or _tolerate_all(effect, tolerations):
            return np.zeros(self._width)
        counts = self._per_row[effect].copy()
        np.subtract.at(counts, [index for rows in self._tolerated(effect, tolerations) for index in rows], 1)
        return counts

    def _tolerated(self, effect: str, tolerations: Sequence[Toleration]) -> Iterator[set[int]]:
        """The rows of each taint that some toleration names."""
        found: dict[tuple[str, str], set[int]] = {}
        for each in tolerations:
            if by_value := self._rows.get((effect, each.key)):
                for value in by_value if each.value is None or each.comparison else [each.value]:
                    if value in by_value and each.tolerates(Taint(each.key, effect, value)):
                        found[each.key, value] = by_value[value]
        return iter(found.values())


def _distinct(row: Row) -> set[tuple[str, str, str]]:
    return {(taint.effect, taint.key, taint.value) for taint in row.taints}


def _tolerate_all(effect: str, tolerations: Sequence[Toleration]) -> bool:
    return any(not each.key and each.effect in ("", effect) for each in tolerations)
