"""How tasks take turns on the event loop."""

import asyncio
from math import inf
from time import monotonic

_BUSY_S = 0.05
_BREATH_S = 0.003


def clock() -> float:
    """What `anyio.current_time` says, without looking up the backend on every call."""
    return asyncio.get_running_loop().time()


class Signal:
    """Wakes one task from callbacks.

    A `set` with nobody waiting ends the next `wait`. It is on every hot path, and an anyio scope costs more.
    """

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, deadline: float = inf) -> None:
        """`deadline` is a time of `clock`."""
        timer = None if deadline == inf else asyncio.get_running_loop().call_at(deadline, self._event.set)
        try:
            await (asyncio.sleep(0) if self._event.is_set() else self._event.wait())
        finally:
            if timer:
                timer.cancel()
        self._event.clear()


class Breather:
    """For long work under a lease. Renewing takes round trips, which a single turn of the loop has no time for."""

    def __init__(self) -> None:
        self._due = monotonic() + _BUSY_S

    async def breathe(self) -> None:
        if monotonic() >= self._due:
            await asyncio.sleep(_BREATH_S)
            self._due = monotonic() + _BUSY_S
