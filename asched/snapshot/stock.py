"""Things that have a size and that only some nodes can reach: free volumes, and a driver's spare capacity.

A **place** is a distinct node selector, such as one zone or one host, and has a number. Things are counted by place and
then spread to the rows, both with numpy. So one local disk on each node costs no more Python than three zones do.
"""

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, KeysView, MutableSequence, Sequence
from heapq import merge
from typing import Any, Protocol

import numpy as np

from asched.objects.selector_index import SelectorIndex
from asched.objects.selectors import NodeSelector, NodeTerm, selects_node
from asched.snapshot.columns import Column, Indexes
from asched.snapshot.row import Row
from asched.snapshot.topology import Topologies

_BY_NAME = "metadata.name"
"""The key of a term's requirements on the node's name. Such terms are filed apart, under this too."""


class Table(Protocol):
    """What this module needs of the snapshot."""

    width: int
    rows: list[Row | None]
    topologies: Topologies


class Places:
    """Which rows reach which places. The list of those pairs is brought up to date only when a column is asked for."""

    SPARE = 64
    """So many more places than are in use may stand idle. Forgetting one costs a pass over the pairs."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._numbers: dict[NodeSelector, int] = {}
        self._selectors: list[NodeSelector] = []
        self._users: dict[int, int] = {}
        self._vacant: list[int] = []
        self._index = SelectorIndex[int]()
        self._pair_rows: Indexes = np.empty(0, np.intp)
        self._pair_places: Indexes = np.empty(0, np.intp)
        self._changed_places: set[int] = set()
        self._changed_rows: set[int] = set()

    @property
    def end(self) -> int:
        """Above every place's number."""
        return len(self._selectors)

    def enter(self, where: NodeSelector) -> int:
        """The place's number, which holds until `leave` has been called as often as this."""
        if (place := self._numbers.get(where)) is None:
            if not self._vacant:
                self._vacant.append(self.end)
                self._selectors.append(())
            place = self._numbers[where] = self._vacant.pop()
            self._selectors[place] = where
            self._changed_places.add(place)
            for term in where or (NodeTerm(),):
                self._index.add(place, term.names or term.labels, _BY_NAME if term.names else None)
        self._users[place] = self._users.get(place, 0) + 1
        return place

    def leave(self, place: int) -> None:
        self._users[place] -= 1
        if not self._users[place]:
            del self._users[place]
        if len(self._numbers) > 2 * len(self._users) + self.SPARE:
            for idle in [number for number in self._numbers.values() if number not in self._users]:
                del self._numbers[self._selectors[idle]]
                self._vacant.append(idle)
                self._changed_places.add(idle)
                self._index.remove(idle)

    def row_changed(self, index: int) -> None:
        if len(self._changed_places) < self.end:  # Otherwise all pairs are to be made anyway.
            self._changed_rows.add(index)

    def reached_from(self, row: Row) -> list[int]:
        candidates = self._index.candidates(row.labels, None) | self._index.candidates({_BY_NAME: row.name}, _BY_NAME)
        return [place for place in candidates if selects_node(self._selectors[place], row.name, row.labels)]

    def sums(self, per_place: Column) -> Column:
        """For each row, the sum over the places that it reaches."""
        self._refresh()
        per_row = np.bincount(self._pair_rows, per_place.take(self._pair_places), self._table.width)
        return per_row.astype(np.float64, copy=False)

    def maxima(self, per_place: Column) -> Column:
        """The same with the highest value, or 0."""
        self._refresh()
        per_row = np.zeros(self._table.width)
        np.maximum.at(per_row, self._pair_rows, per_place.take(self._pair_places))
        return per_row

    def _refresh(self) -> None:
        table = self._table
        if places := self._changed_places:
            self._drop(self._pair_places, places, self.end)
            entered = list(places.difference(self._vacant))
            if 4 * len(entered) > table.width:  # A row is quicker to match than a place.
                self._changed_rows.update(range(table.width))
            elif entered:
                rows = [table.topologies.selected(self._selectors[place]).nonzero()[0] for place in entered]
                self._extend(np.concatenate(rows), np.repeat(entered, list(map(len, rows))))
            places.clear()
        if indexes := self._changed_rows:
            self._drop(self._pair_rows, indexes, table.width)
            live = filter(None, map(table.rows.__getitem__, indexes))
            pairs = np.array([(row.index, place) for row in live for place in self.reached_from(row)], np.intp)
            self._extend(*pairs.reshape(-1, 2).T)
            indexes.clear()

    def _drop(self, column: Indexes, gone: set[int], count: int) -> None:
        stays = np.ones(count, np.bool_)
        stays[list(gone)] = False
        if not (kept := stays.take(column)).all():
            self._pair_rows = self._pair_rows[kept]
            self._pair_places = self._pair_places[kept]

    def _extend(self, rows: Indexes, places: Indexes) -> None:
        self._pair_rows = np.concatenate((self._pair_rows, rows))
        self._pair_places = np.concatenate((self._pair_places, places))


class Stock:
    """Named things, each with a size, a place and perhaps a worth."""

    MAX_TALLIES = 4

    def __init__(self, places: Places, things: Iterable[tuple[int, str, int]] = ()) -> None:
        """`things` are sizes, names and places."""
        ascending = sorted(things)
        self._places = places
        self._by_place: dict[int, list[tuple[int, str]]] = {}
        """Sizes and names, ascending."""
        for size, name, place in ascending:
            self._by_place.setdefault(place, []).append((size, name))
        self._names = [name for _, name, _ in ascending]
        self._slots = {name: slot for slot, name in enumerate(self._names)}
        self._size_of = array("q", [size for size, _, _ in ascending])
        self._place_of = array("q", [place for _, _, place in ascending])
        self._worth_of = array("d", [0]) * len(ascending)
        self._tallies: dict[int, Column] = {}
        """For the last few sizes that were asked for: how many things of at least that size each place has."""

    def __len__(self) -> int:
        return len(self._names)

    def names(self) -> KeysView[str]:
        return self._slots.keys()

    def add(self, name: str, size: int, place: int, worth: float = 0) -> None:
        self._slots[name] = len(self._names)
        self._names.append(name)
        self._size_of.append(size)
        self._place_of.append(place)
        self._worth_of.append(worth)
        insort(self._by_place.setdefault(place, []), (size, name))
        self._tally(size, place, 1)

    def remove(self, name: str) -> int:
        """Returns its place."""
        slot = self._slots[name]
        place = self._place_of[slot]
        there = self._by_place[place]
        del there[bisect_left(there, (self._size_of[slot], name))]
        self._tally(self._size_of[slot], place, -1)
        if not there:
            del self._by_place[place]
        self._slots[self._names[-1]] = slot  # The last one fills the gap.
        del self._slots[name]
        _fill_gap(self._names, slot)
        _fill_gap(self._size_of, slot)
        _fill_gap(self._place_of, slot)
        _fill_gap(self._worth_of, slot)
        return place

    def fitting(self, size: int, places: Iterable[int]) -> Iterator[tuple[int, str]]:
        """The sizes and names of the things in these places that have at least this size, smallest first."""
        runs = [_from(there, size) for place in places if (there := self._by_place.get(place))]
        return runs[0] if len(runs) == 1 else merge(*runs)

    def worth(self, name: str) -> float:
        return self._worth_of[self._slots[name]]

    def counts(self, size: int) -> Column:
        """How many things of at least this size each row reaches."""
        tally = self._tallies.pop(size, None)
        if tally is None or len(tally) < self._places.end:
            fitting = np.array(self._place_of)[np.array(self._size_of) >= size]
            tally = np.bincount(fitting, minlength=self._places.end * 9 // 8).astype(np.float64)
            if len(self._tallies) >= self.MAX_TALLIES:
                del self._tallies[next(iter(self._tallies))]
        self._tallies[size] = tally
        return self._places.sums(tally)

    def best_worth(self, size: int) -> Column:
        """The highest worth among those, or 0."""
        fits = np.array(self._size_of) >= size
        per_place = np.zeros(self._places.end)
        np.maximum.at(per_place, np.array(self._place_of)[fits], np.array(self._worth_of)[fits])
        return self._places.maxima(per_place)

    def _tally(self, size: int, place: int, change: int) -> None:
        for least, tally in self._tallies.items():
            if size >= least and place < len(tally):  # One that is too short is made anew when it is asked for.
                tally[place] += change


def _from(ascending: Sequence[tuple[int, str]], size: int) -> Iterator[tuple[int, str]]:
    return map(ascending.__getitem__, range(bisect_left(ascending, (size, "")), len(ascending)))


def _fill_gap(values: MutableSequence[Any], slot: int) -> None:
    values[slot] = values[-1]
    values.pop()
