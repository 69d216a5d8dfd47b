"""Finds the rejections of a client's own messages. Calls that overlap share one reading of the stream."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from asched.bus.client.following import read_rejection
from asched.bus.client.results import Rejection
from asched.bus.client.session import Session
from asched.bus.jetstream.reader import Reader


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

    async def of(self, sent: dict[tuple[bool, int], int]) -> dict[int, Rejection]:
        """By place in the input. `sent` has each message's first place, by whether it was for nodes and its sequence.

        The messages must have taken effect: their rejections are stored before that.
        """
        kept = await self._session.info(self._stream)
        if kept.last > self._cursor and kept.messages:
            await self._session.patiently(lambda: self._read_through(kept.last), f"{self._stream} could not be read")
        names = self._session.names
        found = {}
        for each in self._read:
            first = sent.get((each.subject != names.pods, each.sequence))
            if first is not None:
                found[first + each.index] = each
        return found

    async def _read_through(self, last: int) -> None:
        async with self._reading:
            if self._cursor < last:
                async with Reader(self._session.connection, self._stream, self._cursor, lossy=True) as reader:
                    while self._cursor < last:
                        self._read += filter(None, map(read_rejection, await reader.read()))
                        self._cursor = reader.cursor
