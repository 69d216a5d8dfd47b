"""Which rows hold which host ports or disks."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Holdings(Generic[T]):
    """Things are filed under a name that any two share if they can clash: a port's number, a disk's id."""

    def __init__(self) -> None:
        self._held: dict[Hashable, dict[T, dict[int, int]]] = {}

    def count(self, name: Hashable, thing: T, index: int, change: int) -> None:
        things = self._held.setdefault(name, {})
        rows = things.setdefault(thing, {})
        rows[index] = rows.get(index, 0) + change
        if not rows[index]:
            del rows[index]
        if not rows:
            del things[thing]
        if not things:
            del self._held[name]

    def holders(self, name: Hashable) -> Iterator[tuple[T, list[int]]]:
        for thing, rows in self._held.get(name, {}).items():
            yield thing, list(rows)
