"""Publishes the fold's outputs in order, each stored once.

Every binder derives the same outputs with the same sequences. So the last one that the stream holds says where to go
on, and a binder that has lost its lease can only repeat what is committed.
"""

import logging
from collections import deque
from collections.abc import Callable
from itertools import islice
from math import inf
from typing import Generic, TypeVar

import anyio
import msgspec

from asched.bus.follower import Follower
from asched.bus.jetstream.chain import publish_chain
from asched.bus.jetstream.connection import RETRY_PAUSE_S, retrying
from asched.bus.jetstream.errors import FencedError, RewoundError, UnavailableError
from asched.bus.jetstream.streams import info, message_at
from asched.bus.messages import Output
from asched.bus.names import Names
from asched.bus.signal import Signal, clock
from asched.bus.store import Store
from asched.cluster.outputs import Decision, Notice

logger = logging.getLogger("asched.outbox")
T = TypeVar("T", Decision, Notice)

_BATCH = 512
_IDLE_S = 0.5
_decode = msgspec.json.Decoder(Output).decode


class Outbox(Generic[T]):
    def __init__(
        self,
        store: Store,
        log: Follower,
        stream: str,
        unpublished: deque[T],
        derived: Callable[[], int],
        render: Callable[[T, Names], tuple[str, bytes]],
    ) -> None:
        """`derived` says how many outputs the fold has made."""
        self._store, self._log, self._stream = store, log, stream
        self._unpublished: deque[T] = unpublished
        self._render: Callable[[T, Names], tuple[str, bytes]] = render
        self._derived = derived
        self.wake = Signal()
        """Set it when there are new outputs."""

    @property
    def published(self) -> int:
        return self._derived() - len(self._unpublished)

    async def check(self) -> None:
        """Raises RewoundError if LOG lacks what was published. Commits made after that would hide it."""
        await retrying(self._resume)

    async def run(self) -> None:
        while True:
            try:
                await self._publish_after(*await self._resume())
            except (UnavailableError, FencedError) as error:
                logger.info("Resuming %s: %s", self._stream, error)
                await anyio.sleep(RETRY_PAUSE_S)

    async def _publish_after(self, end: int, published: int) -> None:
        """The stream's message `end` is output `published`."""
        sent_at = -inf
        while True:
            # If a stranger's message came meanwhile, only the first of a chain is refused. Alone, it is sent again.
            size = _BATCH if clock() < sent_at + _IDLE_S else 1
            if not (batch := list(islice(self._unpublished, size))):
                await self.wake.wait()
                continue
            if batch[0].sequence != published + 1:  # Chained to `end`, its tail could land behind a successor's.
                raise FencedError("another binder has published meanwhile")
            messages = [self._render(each, self._store.names) for each in batch]
            end = await publish_chain(self._store.connection, self._stream, end, messages)
            published, sent_at = batch[-1].sequence, clock()
            self._drop_through(published)

    async def _resume(self) -> tuple[int, int]:
        """Drop what the stream already has. Returns its last sequence, and that of the last output published."""
        known = self.published
        end = (await info(self._store.connection, self._stream)).last
        stored = await self._last_stored(end)
        await self._log.reach(await self._log.end())
        if stored > self._derived():
            raise RewoundError(f"{self._stream} holds output {stored}, but LOG accounts only for {self._derived()}")
        if 0 < stored < known:
            logger.critical("%s has lost outputs %d to %d, which were stored", self._stream, stored + 1, known)
        self._drop_through(stored)
        return end, max(stored, known)

    async def _last_stored(self, end: int) -> int:
        """It looks past the messages of strangers, which permissions should have kept out."""
        while message := await message_at(self._store.connection, self._stream, end):
            try:
                return _decode(message.data).sequence
            except (msgspec.DecodeError, KeyError, ValueError):
                logger.error("Message %d of %s is not from asched", end, self._stream)
                end -= 1
        return 0

    def _drop_through(self, sequence: int) -> None:
        while self._unpublished and self._unpublished[0].sequence <= sequence:
            self._unpublished.popleft()
