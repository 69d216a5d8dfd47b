"""Rates and latencies over time, from the differences between the queue's running totals."""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from asched.bus.summary import Summary

_SPAN_S = 300
_LONGEST_STEP_S = 5
"""An average over a longer time would smear a burst, so the charts get a gap instead."""


class Sample(Struct):
    """What happened in the `seconds` up to `time`. Bindings and conflicts are per second, and latencies in seconds."""

    time: float
    seconds: float
    bindings: float
    conflicts: float
    p50: float | None
    p99: float | None
    reasons: dict[str, int]
    """The pods that were pending at `time`."""


class History:
    def __init__(self) -> None:
        self.samples = deque[Sample]()
        self.worker_rates: dict[str, float] = {}
        """Bindings per second, in the last sample."""
        self._last: tuple[Summary, float] | None = None

    def interrupt(self) -> None:
        """The queue did not answer, so no sample may span this moment."""
        self._last = None

    def add(self, summary: Summary, now: float) -> None:
        last = self._last
        self._last = (summary, now)
        self.worker_rates = {}
        while self.samples and self.samples[0].time < now - _SPAN_S:
            self.samples.popleft()
        if last is None or last[0].queue != summary.queue:  # Each queue counts from zero.
            return
        old = last[0].totals
        new = summary.totals
        seconds = now - last[1]
        if seconds > _LONGEST_STEP_S or new.work.proposed < old.work.proposed:  # Or it lost and regained its lease.
            return
        counts = [after - before for before, after in zip(old.latency.counts, new.latency.counts, strict=True)]
        p50, p99 = (quantile(share, new.latency.bounds_seconds, counts) for share in (0.5, 0.99))
        bindings = new.work.bindings - old.work.bindings
        conflicts = new.work.conflicts - old.work.conflicts
        self.samples.append(Sample(now, seconds, bindings / seconds, conflicts / seconds, p50, p99, summary.reasons))
        for worker, work in new.workers.items():
            before = old.workers[worker].bindings if worker in old.workers else 0
            self.worker_rates[worker] = max(work.bindings - before, 0) / seconds  # One that was away starts anew.


def quantile(share: float, bounds: Sequence[float], counts: Sequence[int]) -> float | None:
    """Interpolated within its bucket. Past the last bound, it is that bound."""
    if not (remaining := share * sum(counts)):
        return None
    for lower, upper, count in zip([0, *bounds], bounds, counts, strict=False):
        if remaining <= count:
            return lower + (upper - lower) * remaining / count
        remaining -= count
    return bounds[-1]
