"""What the plugins that score by resources share.

Their arithmetic is in float64, which divides faster than int64 and floors exactly for amounts below 2^53 / 100. The
one-row forms do the same operations in the same order, so the two agree at any size.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from asched.framework.plugin import Args
from asched.framework.rules import Rule
from asched.objects.errors import InvalidError
from asched.objects.quantity import CPU, MEMORY, STORAGE
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class ResourceWeight(Args, frozen=True):
    name: str
    weight: int = 0
    """0 means 1, as upstream."""


DEFAULT_RESOURCES = (ResourceWeight(CPU), ResourceWeight(MEMORY))


def weight_errors(resources: Sequence[ResourceWeight], most: int, field: str) -> Iterator[InvalidError]:
    for index, resource in enumerate(resources):
        if not 0 <= resource.weight <= most:
            yield InvalidError(f"{field}[{index}].weight", f"must be from 1 to {most}" if most > 1 else "must be 1")


def is_scored(resource: str, requests: dict[str, int]) -> bool:
    """A device counts only for the pods that ask for it."""
    return resource in requests or resource in (CPU, MEMORY, STORAGE)


class Divisor(Rule, frozen=True):
    """A node's allocatable amount, or infinity where it has none: dividing by it then gives 0 and no warning."""

    reads: ClassVar[Reads] = Reads.NODE
    vacant: ClassVar[float] = np.inf
    resource: str

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return row.allocatable.get(self.resource) or np.inf

    def all(self, snapshot: Snapshot) -> Column:
        allocatable = snapshot.allocatable(self.resource)
        return np.where(allocatable > 0, allocatable, np.inf)


def holders(resource: str, snapshot: Snapshot) -> Mask | bool:
    """The rows that have the resource, or just True if all do, which saves a mask in most formulas."""
    return snapshot.everywhere(resource) or snapshot.allocatable(resource) > 0


def requested(resource: str, amount: float, snapshot: Snapshot) -> Column:
    """A new array: what each node's pods would ask for with this one among them, up to what it has."""
    allocatable = snapshot.allocatable(resource)
    total = allocatable - snapshot.free(resource)
    total += amount
    return np.minimum(total, allocatable, out=total)
