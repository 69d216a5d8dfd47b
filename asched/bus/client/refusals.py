"""Finds the rejections of a client's own messages. Calls that overlap share one reading of the stream."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from asched.bus.client.following import read_rejection
from asched.bus.client.history import read_between
from asched.bus.client.results import Rejection
from asched.bus.client.session import Session


class Refusals:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._stream = session.names.rejected_stream
        self._read = deque[Rejection]()
        self._cursor = 0
        self._marks: list[int] = []
        self._reading = anyio.Lock()

    @asynccontextmanager
    async def expecting(self, timeout_s: float | None = None) -> AsyncIterator[None]:
        """Send within this block, and then call `of`."""
        mark = (await self._session.info(self._stream, timeout_s)).last
        if not self._marks:
            self._cursor = mark
        self._marks.append(mark)
        try:
            yield
        finally:
            self._marks.remove(mark)
            while self._read and (not self._marks or self._read[0].position <= min(self._marks)):
                self._read.popleft()

    async def of(self, sent: dict[tuple[str, int], int]) -> dict[int, Rejection]:
        """By place in the input. `sent` has each message's first place, by its subject and sequence.

        The messages must have taken effect: their rejections are stored before that.
        """
        kept = await self._session.info(self._stream)
        if kept.last > self._cursor and kept.messages:
            await self._session.patiently(lambda: self._read_through(kept.last), f"{self._stream} could not be read")
        found = {}
        for each in self._read:
            first = sent.get((each.subject, each.sequence))
            if first is not None:
                found[first + each.index] = each
        return found

    async def _read_through(self, last: int) -> None:
        async with self._reading:
            if self._cursor < last:
                session = self._session
                messages = await read_between(session, self._stream, session.rejected_filter, self._cursor, last)
                self._read += filter(None, map(read_rejection, messages))
                self._cursor = last
