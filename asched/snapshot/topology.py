"""Node labels as columns, and counts per topology domain."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from asched.objects.selectors import NodeSelector, NodeTerm, Requirement, Selector, as_integer
from asched.snapshot.columns import Column, Mask
from asched.snapshot.row import Row

_FEW_DOMAINS = 16
_MOST_MASKS = 32
_MOST_BIT_SETS = 64
_MOST_TOPOLOGIES = 2048


def _as_bits(rows: Mask) -> int:
    return int.from_bytes(np.packbits(rows).tobytes())


class Topology:
    """One label key: a number for each of its values, and each row's number. 0 means that the label is absent."""

    def __init__(self, key: str, rows: Collection[Row], width: int) -> None:
        """`rows` are those that have the label."""
        values = [row.labels[key] if key else row.name for row in rows]
        self.numbers = {value: number for number, value in enumerate(dict.fromkeys(values), 1)}
        self.of_row = np.zeros(width, np.intp)
        self.of_row[[row.index for row in rows]] = [self.numbers[value] for value in values]
        self.sole_rows = {value: row.index for value, row in zip(values, rows, strict=True)}
        """Each domain's row, while no domain has had two, as with host names. Otherwise empty."""
        self._is_shared = len(self.sole_rows) < len(rows)
        if self._is_shared:
            self.sole_rows.clear()
        self._masks: dict[bytes, Mask] = {}
        self._bit_sets: list[int] | None = None
        self._integers: tuple[Mask, NDArray[np.int64]] | None = None

    def update(self, index: int, value: str | None) -> None:
        self._masks.clear()
        self._bit_sets = None
        if value is not None and not self._is_shared:
            before = self.sole_rows.get(value, index)
            self.sole_rows[value] = index
            if before != index and self.of_row[before] == self.numbers[value]:
                self._is_shared = True
                self.sole_rows.clear()
        self.of_row[index] = 0 if value is None else self.numbers.setdefault(value, len(self.numbers) + 1)

    def widen(self, width: int) -> None:
        self._masks.clear()
        self._bit_sets = None
        self.of_row = np.pad(self.of_row, (0, width - len(self.of_row)))

    def per_row(self, per_domain: Column) -> Column:
        return per_domain.take(self.of_row, mode="clip")  # The fastest mode. Every number is in range.

    def rows_in(self, domains: Mask) -> Mask:
        """Do not write to it. With a few domains, such as zones, the same few sets are asked for again and again."""
        if len(domains) > _FEW_DOMAINS:
            return domains.take(self.of_row)
        if (rows := self._masks.get(key := domains.tobytes())) is None:
            if len(self._masks) >= _MOST_MASKS:
                self._masks.clear()
            rows = self._masks[key] = domains.take(self.of_row)
        return rows

    def domains_among(self, rows: Mask) -> Mask:
        """Indexed by number: whether any of these rows has it."""
        if len(self.numbers) < _MOST_BIT_SETS:  # Then testing each domain's rows as bits is the faster way.
            if self._bit_sets is None:
                self._bit_sets = [_as_bits(self.of_row == number) for number in range(len(self.numbers) + 1)]
            bits = _as_bits(rows)
            return np.array([bits & each != 0 for each in self._bit_sets])
        seen = np.zeros(len(self.numbers) + 1, np.bool_)
        seen[self.of_row.compress(rows)] = True
        return seen

    def accepted(self, requirement: Requirement) -> Mask:
        if requirement.operator == "In" and len(requirement.values) == 1:
            rows: Mask = self.of_row == self.numbers.get(requirement.values[0], -1)
            return rows
        table = np.zeros(len(self.numbers) + 1, np.bool_)
        if requirement.operator in ("Gt", "Lt"):
            if (bound := as_integer(requirement.values[0])) is not None:
                is_integer, integers = self._as_integers()
                table[1:] = is_integer & (integers > bound if requirement.operator == "Gt" else integers < bound)
        elif requirement.operator in ("Exists", "DoesNotExist"):
            table[1:] = True
        else:
            table[[self.numbers[value] for value in requirement.values if value in self.numbers]] = True
        if requirement.operator in ("NotIn", "DoesNotExist"):
            table = ~table
        return table.take(self.of_row)

    def _as_integers(self) -> tuple[Mask, NDArray[np.int64]]:
        """For each value: whether it is an integer, and which."""
        if self._integers is None or len(self._integers[0]) != len(self.numbers):
            parsed = [as_integer(value) for value in self.numbers]
            is_integer = np.array([each is not None for each in parsed], np.bool_)
            self._integers = is_integer, np.array([each or 0 for each in parsed], np.int64)
        return self._integers


class Topologies:
    """A key's column is made on first use, from the rows that have the label. So a key that none has costs nothing."""

    FEW_ROWS = 16
    """Requirements on a key that only so many rows have are answered without a column."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._labelled: dict[str, set[Row]] = {}
        self._made: dict[str, Topology] = {}
        self._absent = Topology("", (), width)

    def labelled(self, key: str) -> Collection[Row]:
        """The rows that have the label. All have the empty key."""
        return self._labelled.get(key, ())

    def accepted(self, requirement: Requirement) -> Mask:
        """A new array: the rows whose labels meet the requirement."""
        labelled = self.labelled(requirement.key)
        if len(labelled) > min(self.FEW_ROWS, self._width // 4):
            return self.get(requirement.key).accepted(requirement)
        rows = np.full(self._width, requirement.accepts(None))
        for row in labelled:
            rows[row.index] = requirement.accepts(row.labels[requirement.key])
        return rows

    def matching(self, labels: Selector) -> Mask:
        """A new array, as from the next two. It may be anything where there is no node."""
        rows = np.ones(self._width, np.bool_)
        for requirement in labels:
            rows &= self.accepted(requirement)
        return rows

    def in_term(self, term: NodeTerm) -> Mask:
        if not term.labels and not term.names:
            return np.zeros(self._width, np.bool_)
        rows = self.matching(term.labels)
        for requirement in term.names:
            rows &= self.get("").accepted(requirement)
        return rows

    def selected(self, terms: NodeSelector) -> Mask:
        rows = np.full(self._width, not terms)
        for term in terms:
            rows |= self.in_term(term)
        return rows

    def get(self, key: str) -> Topology:
        topology = self._made.get(key)
        # Values that no node has any more keep their numbers, until they are the majority.
        if topology is None or len(topology.numbers) > 2 * self._width:
            if key not in self._labelled:
                return self._absent
            if len(self._made) >= _MOST_TOPOLOGIES:
                del self._made[next(iter(self._made))]
            topology = self._made[key] = Topology(key, self._labelled[key], self._width)
        return topology

    def add(self, row: Row) -> None:
        for key, value in (("", row.name), *row.labels.items()):
            self._labelled.setdefault(key, set()).add(row)
            if topology := self._made.get(key):
                topology.update(row.index, value)

    def remove(self, row: Row) -> None:
        for key in ("", *row.labels):
            self._labelled[key].remove(row)
            if not self._labelled[key]:
                del self._labelled[key]
                self._made.pop(key, None)
            elif topology := self._made.get(key):
                topology.update(row.index, None)

    def widen(self, width: int) -> None:
        self._width = width
        for topology in (self._absent, *self._made.values()):
            topology.widen(width)


class Counts:
    """How many of something each domain holds. A dense copy is kept only once there are many domains to copy."""

    __slots__ = ("_dense", "_topology", "by_domain")
    _FEW = 128

    def __init__(self) -> None:
        self.by_domain: dict[str | None, int] = {}
        """Holds neither zeros nor the key None."""
        self._dense: Column | None = None
        self._topology: Topology | None = None

    def add(self, domain: str | None, change: int) -> None:
        if domain is None:
            return
        if count := self.by_domain.get(domain, 0) + change:
            self.by_domain[domain] = count
        else:
            del self.by_domain[domain]
        if self._dense is not None and self._topology is not None:
            if (number := self._topology.numbers.get(domain)) is None:  # The topology has been made anew.
                self._dense = None
            else:
                self._grown(self._dense, number + 1)[number] = count

    def _grown(self, dense: Column, length: int) -> Column:
        self._dense = dense if len(dense) >= length else np.concatenate((dense, np.zeros(length - len(dense))))
        return self._dense

    def per_domain(self, topology: Topology) -> Column:
        """Indexed by the topology's numbers. Do not write to it."""
        numbers = topology.numbers
        if self._dense is not None and self._topology is topology:
            return self._grown(self._dense, len(numbers) + 1)
        dense = np.zeros(len(numbers) + 1)
        for domain, count in self.by_domain.items():
            dense[numbers[domain or ""]] = count
        self._dense, self._topology = (dense, topology) if len(self.by_domain) > self._FEW else (None, None)
        return dense

    def is_sparse(self, topology: Topology) -> bool:
        """Whether only a few rows have any, each alone in its domain. Then those cells are best written one by one."""
        return len(self.by_domain) <= self._FEW and bool(topology.sole_rows)

    def per_row(self, topology: Topology, factor: float = 1, offset: float = 0) -> Column:
        """A new array: the count of each row's domain, times `factor`, plus `offset`."""
        if self.is_sparse(topology):
            column = np.full(len(topology.of_row), offset, float) if offset else np.zeros(len(topology.of_row))
            for domain, count in self.by_domain.items():
                column[topology.sole_rows[domain or ""]] = count * factor + offset
            return column
        table = self.per_domain(topology) * factor
        if offset:
            table += offset
        return topology.per_row(table)

    def occupied(self, topology: Topology) -> Mask:
        """The rows whose domain holds any. Do not write to it."""
        return topology.rows_in(self.per_domain(topology) > 0)
