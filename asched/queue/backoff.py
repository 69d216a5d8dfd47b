"""Holds failed pods back for a time, so that a hopeless pod cannot starve the others."""

from collections.abc import Iterator
from heapq import heappop, heappush
from math import inf, ldexp, log2


def backoff_s(attempts: int, initial_s: float, max_s: float) -> float:
    # Compared as exponents first: 2 ** attempts soon overflows a float.
    if attempts - 1 >= log2(max_s) - log2(initial_s):
        return max_s
    return min(ldexp(initial_s, max(attempts - 1, 0)), max_s)


class Backoff:
    def __init__(self) -> None:
        self._until: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []

    def __len__(self) -> int:
        return len(self._until)

    def __iter__(self) -> Iterator[str]:
        return iter(self._until)

    def add(self, key: str, until: float) -> None:
        self._until[key] = until
        heappush(self._heap, (until, key))

    def discard(self, key: str) -> bool:
        return self._until.pop(key, None) is not None

    def deadline(self) -> float:
        return self._heap[0][0] if self._heap else inf

    def due(self, now: float) -> Iterator[str]:
        while self._heap and self._heap[0][0] <= now:
            until, key = heappop(self._heap)
            if self._until.get(key) == until:
                del self._until[key]
                yield key
