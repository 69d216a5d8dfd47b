"""Holds failed pods back for a time, so that a hopeless pod cannot starve the others."""

from collections.abc import Iterator
from heapq import heappop, heappush
from math import inf, ldexp, log2

Place = tuple[int, int]
"""A pod's place in line: its negated priority, and its arrival."""

# Pods that leave early and then fail again keep the services from resting, so only so many may.
_EARLY_PER_S = 200
_EARLY_AT_ONCE = 64


def backoff_s(attempts: int, initial_s: float, max_s: float) -> float:
    # Compared as exponents first: 2 ** attempts soon overflows a float.
    if attempts - 1 >= log2(max_s) - log2(initial_s):
        return max_s
    return min(ldexp(initial_s, max(attempts - 1, 0)), max_s)


class Backoff:
    def __init__(self) -> None:
        self._until: dict[str, float] = {}
        self._by_time: list[tuple[float, str]] = []
        self._places: dict[str, Place] = {}
        """Of the pods that may leave early."""
        self._by_place: list[tuple[Place, str]] = []
        self._refilled_at = -inf
        """When `_EARLY_AT_ONCE` pods may next leave early together."""

    def __len__(self) -> int:
        return len(self._until)

    def __iter__(self) -> Iterator[str]:
        return iter(self._until)

    def add(self, key: str, until: float, place: Place | None = None) -> None:
        """With its `place`, the pod leaves early if no other is ready."""
        self._until[key] = until
        heappush(self._by_time, (until, key))
        if place:
            self._places[key] = place
            heappush(self._by_place, (place, key))
            if len(self._by_place) > 2 * len(self._places) + 1024:
                self._by_place = sorted((place, key) for key, place in self._places.items())

    def discard(self, key: str) -> bool:
        self._places.pop(key, None)
        return self._until.pop(key, None) is not None

    def may_leave_early(self, key: str) -> bool:
        return key in self._places

    def deadline(self, *, idle: bool) -> float:
        while self._by_time and self._until.get(self._by_time[0][1]) != self._by_time[0][0]:
            heappop(self._by_time)
        # A quarter of the allowance comes back first, so that pods leave in batches.
        early = self._refilled_at - _EARLY_AT_ONCE / _EARLY_PER_S * 0.75 if idle and self._places else inf
        return min(self._by_time[0][0] if self._by_time else inf, early)

    def due(self, now: float) -> Iterator[str]:
        while self.deadline(idle=False) <= now:
            self.discard(key := heappop(self._by_time)[1])
            yield key

    def early(self, now: float) -> Iterator[str]:
        """For when no other pod is ready: the first in line of those that may leave early."""
        if self.deadline(idle=True) > now:
            return
        self._refilled_at = max(self._refilled_at, now)
        while self._places and self._refilled_at < now + _EARLY_AT_ONCE / _EARLY_PER_S:
            place, key = heappop(self._by_place)
            if self._places.get(key) == place:
                self.discard(key)
                self._refilled_at += 1 / _EARLY_PER_S
                yield key

    def credit(self) -> None:
        """A pod that had failed was bound, so two more may leave early."""
        self._refilled_at -= 2 / _EARLY_PER_S
