"""The columns of each resource: what every node has of it, and what is free."""

import numpy as np

from asched.snapshot.columns import Column
from asched.snapshot.row import Row


class ResourceColumns:
    """They are made on first use, from the rows that offer the resource, since every node may name some of its own."""

    FEW_ROWS = 16
    """The columns of a resource that only so many offer are made for each use, and not kept."""
    MAX_KEPT = 512

    def __init__(self, width: int) -> None:
        self.allocatable: dict[str, Column] = {}
        self.free: dict[str, Column] = {}
        """Those that are kept. Where a node has none of a resource, its cell may be 0 instead of negative."""
        self.offering: dict[str, set[Row]] = {}
        self._width = width

    def make(self, resource: str) -> tuple[Column, Column]:
        """Allocatable and free."""
        allocatable = np.zeros(self._width)
        free = np.zeros(self._width)
        rows = self.offering.get(resource, ())
        for row in rows:
            allocatable[row.index] = row.allocatable[resource]
            free[row.index] = row.free[resource]
        if len(rows) > min(self.FEW_ROWS, self._width // 64):
            if len(self.free) >= self.MAX_KEPT:
                rarest = min(self.free, key=lambda each: len(self.offering.get(each, ())))
                del self.allocatable[rarest], self.free[rarest]
            self.allocatable[resource] = allocatable
            self.free[resource] = free
        return allocatable, free

    def update(self, row: Row, before: dict[str, int]) -> None:
        """After the row's allocatable has changed, or its node has come or gone."""
        for resource, amount in before.items():
            if amount:
                self.offering[resource].remove(row)
                if not self.offering[resource]:
                    del self.offering[resource]
        for resource, amount in row.allocatable.items():
            if amount:
                self.offering.setdefault(resource, set()).add(row)
        for resource in row.free:  # It names all that the row has ever had.
            if resource in self.free:
                self.allocatable[resource][row.index] = amount = row.allocatable.get(resource, 0)
                self.free[resource][row.index] = row.free[resource] if amount else 0

    def widen(self, width: int) -> None:
        for columns in (self.allocatable, self.free):
            for resource, column in columns.items():
                columns[resource] = np.pad(column, (0, width - self._width))
        self._width = width
