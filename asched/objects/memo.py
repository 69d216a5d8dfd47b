"""Indexes of long, immutable values, built once."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def by_identity(build: Callable[[K], V], size: int = 1024) -> Callable[[K], V]:
    """Like `lru_cache`, but a hit does not hash the argument, which costs as much as searching a tuple does."""
    built: dict[int, tuple[K, V]] = {}  # An entry keeps its argument alive, so no other object can get that id.

    def get(argument: K) -> V:
        if (entry := built.get(id(argument))) is None:
            if len(built) >= size:
                built.clear()
            entry = built[id(argument)] = argument, build(argument)
        return entry[1]

    return get
