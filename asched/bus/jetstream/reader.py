"""Reads a stream in order, each message once.

The position lives here, not on the server. The consumer is a throwaway that needs no acknowledgements: on any
doubt (a lost socket, silence, a skipped delivery, an odd status) it is replaced by one that starts at our position.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import anyio
import nats.errors

from asched.bus.jetstream.checks import check_filter
from asched.bus.jetstream.client import CLOSED_SOCKET
from asched.bus.jetstream.connection import RETRY_PAUSE_S, Connection, Msg
from asched.bus.jetstream.consumer import Consumer
from asched.bus.jetstream.errors import GapError, RefusedError, UnavailableError
from asched.bus.jetstream.streams import Message, check_reaches, message_at


class Reader:
    """Reads what follows `cursor`, as an async context manager.

    A missing message raises GapError, unless there is a `subject` filter or the reader is `lossy`.
    `cursor` is the sequence of the last message returned, and `pending` how many the server had left after it.
    With an `anchor`, the sequence and stamp of a message read before, it also notices a lost tail that has grown back.
    """

    def __init__(
        self,
        connection: Connection,
        stream: str,
        cursor: int,
        *,
        batch: int = 500,
        subject: str = "",
        lossy: bool = False,
        anchor: tuple[int, int] | None = None,
    ) -> None:
        if subject:
            check_filter(subject)
        self.cursor = cursor
        self.pending = 0
        self.consumers = 0
        """How many consumers the reader has made. A new one may follow a change to the stream."""
        self.on_arrival: Callable[[Message], None] | None = None
        """Called with each message as it arrives, before it is read."""
        self._anchor = anchor
        self._connection = connection
        self._stream = stream
        self._batch = batch
        self._subject = subject
        self._strict = not (subject or lossy)
        self._consumer: Consumer | None = None
        self._ready: list[Message] = []
        self._received = cursor  # The sequence of the last message put in `_ready`.
        self._left = "0"
        self._error: Exception | None = None
        self._news = asyncio.Event()

    async def __aenter__(self) -> Self:
        # A task of its own, so that reads with short deadlines do not keep interrupting a recovery.
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([self._task])

    async def read(self) -> list[Message]:
        """Waits for a message, and returns all that have arrived. An error comes after the messages before it."""
        if self._ready or self._error:  # Else the wait sees to it.
            await anyio.lowlevel.checkpoint_if_cancelled()
        while not self._ready:
            if self._error:
                raise self._error
            self._news.clear()
            await self._news.wait()
        return self.arrived()

    def arrived(self) -> list[Message]:
        """The messages that `read` would return at once, if any."""
        messages, self._ready = self._ready, []
        self.cursor = self._received
        self.pending = int(self._left)
        self._refill()
        return messages

    def _refill(self) -> None:
        if self._consumer and not self._ready:  # So a slow caller has at most one pull's worth in memory.
            self._consumer.pull()

    def _on_message(self, message: Msg) -> None:
        consumer = self._consumer
        if consumer is None or consumer.spoiled:
            return
        consumer.silent_heartbeats = 0
        if not message.reply:
            consumer.on_status(message)
            self._refill()
            return
        tokens = message.reply.split(".")
        at = 5 if len(tokens) == 9 else 7  # The long form adds a domain and an account.
        sequence = int(tokens[at])
        if int(tokens[at + 1]) != consumer.delivered + 1:
            consumer.spoil()
        elif self._strict and sequence > self._received + 1:
            # Only a fresh consumer's word counts: a purge can push a live one past messages that are still there.
            consumer.spoil(None if consumer.delivered else GapError(self._stream, self._received + 1, sequence))
        else:
            consumer.count(message)
            if sequence > self._received:
                self._received = sequence
                self._left = tokens[at + 3]
                stamp = int(tokens[at + 2])
                self._ready.append(Message(sequence, message.subject, message.data, message.headers or {}, stamp))
                if self._anchor:
                    self._anchor = sequence, stamp
                self._news.set()
                if self.on_arrival:
                    self.on_arrival(self._ready[-1])
            else:
                self._refill()

    async def _run(self) -> None:
        try:
            while True:
                with suppress(UnavailableError):
                    await self._consume()
                await asyncio.sleep(RETRY_PAUSE_S)
        except Exception as error:
            self._error = error
        finally:
            self._error = self._error or RefusedError("the reader is closed")
            self._news.set()

    async def _consume(self) -> None:
        """Reads through one consumer, for as long as it can be trusted."""
        if self._received or self._anchor:
            try:
                await check_reaches(self._connection, self._stream, *(self._anchor or (self._received, 0)))
            except RefusedError:
                if not self._subject:  # Someone confined to one subject may have no right to ask.
                    raise
        consumer = Consumer(self._connection, self._stream, self._batch)
        subscription = await consumer.client.listen(f"{consumer.inbox}.*", self._on_message)
        try:
            await consumer.create(self._received + 1, self._subject)
            self._consumer = consumer
            self.consumers += 1
            self._refill()
            while await consumer.falls_idle():
                if self._strict:
                    await self._check_tail(consumer)
        finally:
            self._consumer = None
            with suppress(nats.errors.ConnectionClosedError, *CLOSED_SOCKET):
                await subscription.unsubscribe()
            await consumer.delete()

    async def _check_tail(self, consumer: Consumer) -> None:
        """Finds the gap that no later message reveals."""
        position = self._received
        last = await check_reaches(self._connection, self._stream, position)
        if last > position:
            stored = await message_at(self._connection, self._stream, position + 1)
            if self._received == position:
                consumer.spoil(None if stored else GapError(self._stream, position + 1, last + 1))
