"""The latest changes, for those who watch a list. They are kept only while somebody does."""

from collections import deque
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import anyio

from asched.bus.follower import Follower
from asched.bus.signal import clock
from asched.state.lifecycle import Change
from asched_services.queries.time_share import pause

_LIFETIME_S = 90  # Longer than any query waits.
_MOST_CHANGES = 20_000
_LOOK_INTERVAL_S = 0.05


class Journal:
    def __init__(self, log: Follower) -> None:
        self._log = log
        self._entries = deque[tuple[int, list[Change]]]()
        self._size = 0
        self._start: int | None = None
        """All changes after this position are here. None while nobody watches."""
        self._expires = 0.0

    def observe(self, changes: list[Change]) -> None:
        if self._start is not None and changes:
            self._entries.append((self._log.state.position, changes))
            self._size += len(changes)
            while self._size > _MOST_CHANGES:
                self._start, dropped = self._entries.popleft()
                self._size -= len(dropped)

    def tidy(self, now: float) -> None:
        if now >= self._expires:
            self._start = None
            self._entries.clear()
            self._size = 0

    async def changed(self, since: int, kind: type, wanted: Callable[[Any], bool], wait_s: float) -> list[str] | None:
        """The keys of the objects that have changed, and were wanted before or after. None if that is not known.

        It returns with no yield point after its last look, so the keys go with the state as it is then.
        """
        deadline = clock() + wait_s
        self._expires = clock() + _LIFETIME_S
        if self._start is None:
            self._start = self._log.state.position
        while self._start is not None and 0 < since <= self._log.state.position and since >= self._start:
            keys = self._keys_after(since, kind, wanted)
            if keys or clock() >= deadline:
                return keys
            since = self._log.state.position
            with anyio.CancelScope(deadline=deadline):
                await anyio.sleep(_LOOK_INTERVAL_S)
                await self._log.reach(since + 1)
            await pause()
        return None

    def _keys_after(self, since: int, kind: type, wanted: Callable[[Any], bool]) -> list[str]:
        newer = reversed(list(takewhile(lambda entry: entry[0] > since, reversed(self._entries))))
        versions = (each for _, changes in newer for change in changes for each in change)
        return list(dict.fromkeys(each.key for each in versions if each and type(each) is kind and wanted(each)))
