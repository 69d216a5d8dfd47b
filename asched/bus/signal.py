"""Wakes one task from callbacks."""

import asyncio
from math import inf


class Signal:
    """A `set` with nobody waiting ends the next `wait`. It is on every hot path, and an anyio scope costs more."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, deadline: float = inf) -> None:
        """`deadline` is on the clock of `anyio.current_time`."""
        timer = None if deadline == inf else asyncio.get_running_loop().call_at(deadline, self._event.set)
        try:
            await (asyncio.sleep(0) if self._event.is_set() else self._event.wait())
        finally:
            if timer:
                timer.cancel()
        self._event.clear()
