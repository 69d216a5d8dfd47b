"""Indexes of long tuples, built once."""

from collections.abc import Callable, Sized
from typing import TypeVar

K = TypeVar("K", bound=Sized)
V = TypeVar("V")

FEW = 8
"""So many items are searched faster than an index of them is found."""
_MOST_ITEMS = 1 << 17
_ITEMS_PER_ENTRY = 16


def by_identity(build: Callable[[K], V]) -> Callable[[K], V]:
    """Like `lru_cache`, but a hit does not hash the tuple, which costs as much as searching it does."""
    built: dict[int, tuple[K, V]] = {}  # An entry keeps its tuple alive, so no other object can get that id.
    held = 0

    def get(items: K) -> V:
        nonlocal held
        if (entry := built.get(id(items))) is None:
            if held > _MOST_ITEMS:
                built.clear()
                held = 0
            entry = built[id(items)] = items, build(items)
            held += len(items) + _ITEMS_PER_ENTRY
        return entry[1]

    return get
