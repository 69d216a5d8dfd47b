"""Holds queries to a share of their process's time, since they run on the event loop that also schedules.

Every step of a query is timed. Work that a request can make long, or that many requests can add up to, waits at
`pause` until the time already spent is within the share again.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Sequence
from contextvars import ContextVar
from time import monotonic
from types import coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_BURST_S = 0.02
"""After a quiet spell, queries may work this long without a pause."""
_LONGEST_STEP_S = 1  # A longer one means that the process was suspended.
_SLICE = 2000


class TimeShare:
    def __init__(self, share: float, clock: Callable[[], float] = monotonic) -> None:
        self._share = share
        self._clock = clock
        self._paid_until = clock() - _BURST_S / share
        """The moment by which the share will have earned all the time that was spent."""

    def delay_s(self) -> float:
        """How long queries must rest from now."""
        return max(self._paid_until - self._clock(), 0)

    @coroutine
    def metered(self, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Awaits `work`, and counts the time between its yield points but not the time that it waits."""
        resume: Callable[[Any], Any] = work.send
        value = None
        while True:
            started = self._clock()
            try:
                awaited = resume(value)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                spent_s = min(self._clock() - started, _LONGEST_STEP_S)
                self._paid_until = max(self._paid_until, started - _BURST_S / self._share) + spent_s / self._share
            try:
                value = yield awaited
                resume = work.send
            except BaseException as error:  # A cancellation is for `work` to handle.
                value = error
                resume = work.throw


current_share = ContextVar[TimeShare]("current_share")
"""The share of the running query server, which the tasks of its requests inherit."""


async def pause() -> None:
    """Gives the service's own work a turn, and a longer one if queries are over their share."""
    await asyncio.sleep(0)  # Ends the step, so that it is counted.
    if delay_s := current_share.get().delay_s():
        await asyncio.sleep(delay_s)


async def slices(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """The items in slices, with a pause after each slice."""
    for start in range(0, len(items), _SLICE):
        yield items[start : start + _SLICE]
        await pause()
