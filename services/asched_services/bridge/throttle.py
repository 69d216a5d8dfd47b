"""Decides when a request may go to the API server, and whose turn it is.

aiolimiter serves its waiters in order of arrival, and cannot pause. Here a bind must pass thousands of waiting events
within one `clientConnection.qps`, and a Retry-After must hold back every lane.
"""

import asyncio
import random
from collections import deque
from collections.abc import Iterator
from enum import IntEnum
from math import inf

IN_FLIGHT = 64
CONDITION_EVERY = 5
"""While decisions wait, one turn in this many goes to a condition: autoscalers act on those."""


class Lane(IntEnum):
    """Most urgent first."""

    READS = 0
    DECISIONS = 1
    CONDITIONS = 2
    EVENTS = 3


class Bucket:
    """Allows `burst` requests at once, and `qps` a second."""

    def __init__(self, qps: float, burst: int) -> None:
        self._interval_s = 1 / qps
        self._credit_s = (burst - 1) * self._interval_s
        self._full_at = self._paused_until = -inf

    def opens_at(self) -> float:
        return max(self._full_at - self._credit_s, self._paused_until)

    def take(self, now: float) -> None:
        self._full_at = max(self._full_at, now) + self._interval_s

    def pause(self, until: float) -> None:
        self._paused_until = max(self._paused_until, until)


class Throttle:
    """Each `acquire` that returns needs a `release`."""

    def __init__(self, qps: float, burst: int, in_flight: int = IN_FLIGHT) -> None:
        self._bucket = Bucket(qps, burst)
        self._free = in_flight
        self._lanes = [deque[asyncio.Future[None]]() for _ in Lane]
        self._turns = 0
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self, lane: Lane) -> None:
        turn = self._loop.create_future()
        self._lanes[lane].append(turn)
        self._grant()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._free += 1
        self._grant()

    def pause(self, seconds: float) -> None:
        self._bucket.pause(self._loop.time() + seconds)

    def _grant(self) -> None:
        while self._free and self._timer is None and (lane := self._next_lane()):
            now = self._loop.time()
            if lane[0].cancelled():
                lane.popleft()
            elif (opens_at := self._bucket.opens_at()) > now:
                # Not sooner than a millisecond: uvloop's clock stands still for less.
                self._timer = self._loop.call_later(max(opens_at - now, 0.001), self._wake)
            else:
                self._bucket.take(now)
                self._free -= 1
                self._turns += 1
                lane.popleft().set_result(None)

    def _next_lane(self) -> deque[asyncio.Future[None]]:
        reads, decisions, conditions, events = self._lanes
        if (self._turns + 1) % CONDITION_EVERY:
            return reads or decisions or conditions or events
        return reads or conditions or decisions or events

    def _wake(self) -> None:
        self._timer = None
        self._grant()


def pauses(longest_s: float = 5) -> Iterator[float]:
    """The waits between attempts, without end. They are jittered, so that what failed together does not return so."""
    pause_s = 0.1
    while True:
        yield pause_s * random.uniform(0.5, 1)
        pause_s = min(2 * pause_s, longest_s)
