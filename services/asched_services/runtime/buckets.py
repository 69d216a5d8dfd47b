"""A histogram that takes a whole loan's values at once.

prometheus_client takes one value a call, under two locks. That is 25 times the cost, three times for each pod, and two
of those in the binder and the queue, which more processes do not speed up.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable


class Buckets:
    def __init__(self, bounds: list[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        """Each is of the values up to its bound, and above the one before. The last has no bound."""
        self.total = 0.0

    def add(self, values: Iterable[float]) -> None:
        """A step for each bucket, not for each value: the pods of one loan take about as long."""
        ascending = sorted(values)
        bounds = self.bounds
        start = 0
        self.total += sum(ascending)
        while start < len(ascending):
            bucket = bisect_left(bounds, ascending[start])
            end = bisect_right(ascending, bounds[bucket]) if bucket < len(bounds) else len(ascending)
            self.counts[bucket] += end - start
            start = end
