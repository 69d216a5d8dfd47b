"""Reads two subjects of a stream in the stream's order, on a server that cannot filter on both.

A 2.9 server allows a consumer one filter, and only within one of the stream's subjects. So each subject has a reader,
and a message is held back until the other subject is known to have none before it.
"""

import asyncio
from collections import deque
from contextlib import AsyncExitStack
from functools import partial
from heapq import merge
from operator import attrgetter
from typing import Self

from asched.bus.jetstream.connection import Connection, retrying
from asched.bus.jetstream.consumer import count_after
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Message


class _Side:
    def __init__(self, connection: Connection, stream: str, cursor: int, subject: str) -> None:
        self.reader = Reader(connection, stream, cursor, subject=subject)
        self.held = deque[Message]()
        self._connection = connection
        self._stream = stream
        self._cursor = cursor
        self._subject = subject
        self._reading: asyncio.Task[list[Message]] | None = None

    def reading(self) -> asyncio.Task[list[Message]]:
        self._reading = self._reading or asyncio.create_task(self.reader.read())
        return self._reading

    def collect(self) -> None:
        if self._reading and self._reading.done():
            reading, self._reading = self._reading, None
            self.held += reading.result()
            self._cursor = self.held[-1].sequence

    def stop(self) -> None:
        if self._reading and not self._reading.cancel() and not self._reading.cancelled():
            self._reading.exception()  # Or asyncio would log it as overlooked.

    def take_through(self, sequence: int) -> list[Message]:
        taken = []
        while self.held and self.held[0].sequence <= sequence:
            taken.append(self.held.popleft())
        return taken

    async def has_more(self) -> bool:
        return await count_after(self._connection, self._stream, self._subject, self._cursor) > 0


class Interleaved:
    """Used like a `Reader`."""

    def __init__(self, connection: Connection, stream: str, cursor: int, subjects: tuple[str, str]) -> None:
        self._sides = list(map(partial(_Side, connection, stream, cursor), subjects))
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        for side in self._sides:
            await self._stack.enter_async_context(side.reader)
            self._stack.callback(side.stop)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def pending(self) -> int:
        return sum(len(side.held) + side.reader.pending for side in self._sides)

    @property
    def consumers(self) -> int:
        return sum(side.reader.consumers for side in self._sides)

    async def read(self) -> list[Message]:
        while True:
            for side in self._sides:
                side.collect()
            empty = [side for side in self._sides if not side.held]
            if not empty or (len(empty) == 1 and not await retrying(empty[0].has_more)):
                through = min(side.held[-1].sequence for side in self._sides if side.held)
                return list(merge(*(side.take_through(through) for side in self._sides), key=attrgetter("sequence")))
            await asyncio.wait([side.reading() for side in empty], return_when=asyncio.FIRST_COMPLETED)
