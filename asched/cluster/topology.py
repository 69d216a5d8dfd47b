"""Node labels as columns, and counts per topology domain."""

from collections.abc import Iterable

import numpy as np

from asched.cluster.row import Row
from asched.cluster.rules import Column, Mask
from asched.objects.selectors import Requirement

_FEW_DOMAINS, _MOST_MASKS = 16, 32


class Topology:
    """One label key: a number for each of its values, and each row's number. 0 means that the label is absent."""

    def __init__(self, key: str, rows: Iterable[Row | None], width: int) -> None:
        self.key = key
        self.numbers: dict[str, int] = {}
        self.of_row = np.zeros(width, np.intp)
        self._masks: dict[bytes, Mask] = {}
        for row in rows:
            if row is not None:
                self.update(row)

    def update(self, row: Row) -> None:
        self._masks.clear()
        value = row.domain(self.key)
        self.of_row[row.index] = 0 if value is None else self.numbers.setdefault(value, len(self.numbers) + 1)

    def rows_in(self, domains: Mask) -> Mask:
        """Do not write to it. With a few domains, such as zones, the same few sets are asked for again and again."""
        if len(domains) > _FEW_DOMAINS:
            return domains.take(self.of_row)
        if (rows := self._masks.get(key := domains.tobytes())) is None:
            if len(self._masks) >= _MOST_MASKS:
                self._masks.clear()
            rows = self._masks[key] = domains.take(self.of_row)
        return rows

    def accepted(self, requirement: Requirement) -> Mask:
        table = np.zeros(len(self.numbers) + 1, np.bool_)
        if requirement.operator in ("Gt", "Lt"):
            table[1:] = [requirement.accepts(value) for value in self.numbers]
        elif requirement.operator in ("Exists", "DoesNotExist"):
            table[1:] = True
        else:
            table[[self.numbers[value] for value in requirement.values if value in self.numbers]] = True
        if requirement.operator in ("NotIn", "DoesNotExist"):
            table = ~table
        return table.take(self.of_row)


class Counts:
    """How many of something each domain holds. A dense copy is kept only once there are many domains to copy."""

    __slots__ = ("_dense", "_topology", "by_domain")
    _FEW = 48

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
            number = self._topology.numbers.get(domain, len(self._dense))
            if number < len(self._dense):
                self._dense[number] = count
            else:
                self._dense = None

    def per_domain(self, topology: Topology) -> Column:
        """Indexed by the topology's numbers. Do not write to it."""
        dense = self._dense
        if dense is None or self._topology is not topology or len(dense) <= len(topology.numbers):
            dense = np.zeros(len(topology.numbers) + 1)
            for domain, count in self.by_domain.items():
                dense[topology.numbers[domain or ""]] = count
            self._dense, self._topology = (dense, topology) if len(self.by_domain) > self._FEW else (None, None)
        return dense

    def per_row(self, topology: Topology) -> Column:
        return self.per_domain(topology).take(topology.of_row)

    def occupied(self, topology: Topology) -> Mask:
        """The rows whose domain holds any. Do not write to it."""
        return topology.rows_in(self.per_domain(topology) > 0)
