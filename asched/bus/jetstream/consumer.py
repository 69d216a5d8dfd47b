"""A reader's throwaway consumer: its pulls, and the signs that it can no longer be trusted."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy

from asched.bus.jetstream.checks import header_bytes
from asched.bus.jetstream.connection import Connection, Msg
from asched.bus.jetstream.errors import ApiError, UnavailableError

PULL_BYTES = 4 * 2**20
PULL_S = 10
HEARTBEAT_S = 1
SILENT_HEARTBEATS = 3
ABANDONED_S = 30  # The server drops a consumer that nobody has pulled from for so long.
HEARTBEAT = "100"
EXPIRED = "408"
CONFLICT = "409"
_PASSING = frozenset({10012, 10014})  # A server that is stopping fails to create a consumer, or to find it after.


class Consumer:
    """One consumer on the server, and the one pull that it is serving."""

    def __init__(self, connection: Connection, stream: str, batch: int) -> None:
        self.client = connection.client()
        self.inbox = self.client.new_reply()
        self.delivered = 0
        self.silent_heartbeats = 0
        self.spoiled = False
        self._connection = connection
        self._stream = stream
        self._name = secrets.token_hex(8)
        self._next = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{self._name}"
        self._batch = batch
        self._max_bytes = PULL_BYTES
        self._pulls = 0
        self._reply = ""
        self._messages_due = self._bytes_due = 0
        self._idle_reported = False
        self._error: Exception | None = None
        self._alarm: asyncio.Future[None] = asyncio.Future()

    async def create(self, start: int, subject: str) -> int:
        """Returns how many messages lie ahead of the consumer."""
        config = ConsumerConfig(
            name=self._name,
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=start,
            filter_subject=subject,
            ack_policy=AckPolicy.NONE,
            mem_storage=True,
            num_replicas=1,
            inactive_threshold=ABANDONED_S,
        )
        try:
            with self._connection.jetstream() as jetstream:
                return (await jetstream.add_consumer(self._stream, config)).num_pending or 0
        except ApiError as error:
            if error.code in _PASSING:
                raise UnavailableError(str(error)) from None
            raise

    async def delete(self) -> None:
        """Does not wait for the answer."""
        await self._send(f"$JS.API.CONSUMER.DELETE.{self._stream}.{self._name}", self.client.new_reply(), b"")

    def pull(self) -> None:
        """Asks for more, unless the last pull is still open."""
        if self.spoiled or self._pulling:
            return
        self._pulls += 1
        self._reply = f"{self.inbox}.{self._pulls}"
        self._messages_due = self._batch
        self._bytes_due = self._max_bytes
        self._idle_reported = False
        terms = (self._batch, self._max_bytes, PULL_S * 10**9, HEARTBEAT_S * 10**9)
        request = b'{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}' % terms
        # The event loop holds a task only weakly, so this reference keeps it alive.
        self._sending = asyncio.create_task(self._send(self._next, self._reply, request))

    def count(self, message: Msg) -> None:
        self.delivered += 1
        self._messages_due -= 1
        # As the server counts: a pull whose bytes run out exactly ends without a status.
        self._bytes_due -= len(message.subject) + len(message.reply) + len(message.data) + header_bytes(message.headers)

    def on_status(self, message: Msg) -> None:
        if message.subject != self._reply:
            return
        headers = message.headers or {}
        status = headers.get("Status")
        text = headers.get("Description", "")
        if status == HEARTBEAT:
            if int(headers.get("Nats-Last-Consumer", self.delivered)) != self.delivered:
                self.spoil()
            elif not self._idle_reported:
                self._idle_reported = True
                self._wake()
        elif status == EXPIRED or (status == CONFLICT and "Batch Completed" in text):
            self._messages_due = 0
        elif status == CONFLICT and "Exceeds MaxBytes" in text:
            if self._messages_due == self._batch:  # One message is larger than a whole pull.
                self._max_bytes *= 2
            self._messages_due = 0
        else:
            self.spoil()

    def spoil(self, error: Exception | None = None) -> None:
        """Ends this consumer, and with an `error` the reader too."""
        self.spoiled = True
        self._error = error
        self._wake()

    async def falls_idle(self) -> bool:
        """Waits until a pull first finds nothing to deliver (True) or this consumer must be replaced (False)."""
        while not (self.spoiled or self.client.lost.done() or self.silent_heartbeats >= SILENT_HEARTBEATS):
            if self._alarm.done():
                self._alarm = asyncio.Future()
                return True
            signals: list[asyncio.Future[Any]] = [self._alarm, self.client.lost]
            if not (await asyncio.wait(signals, timeout=HEARTBEAT_S, return_when=asyncio.FIRST_COMPLETED))[0]:
                self.silent_heartbeats += self._pulling
                self.client.check_allowed("publish", self._next)
                self.client.check_allowed("subscription", f"{self.inbox}.*")
        if self._error:
            raise self._error
        return False

    @property
    def _pulling(self) -> bool:
        return self._messages_due > 0 and self._bytes_due > 0

    def _wake(self) -> None:
        if not self._alarm.done():
            self._alarm.set_result(None)

    async def _send(self, subject: str, reply: str, data: bytes) -> None:
        with suppress(UnavailableError):
            await self.client.send(subject, data, reply=reply)


async def count_after(connection: Connection, stream: str, subject: str, cursor: int) -> int:
    """A new consumer counts what lies ahead of it, and making one needs no permission beyond a reader's."""
    consumer = Consumer(connection, stream, batch=1)
    ahead = await consumer.create(cursor + 1, subject)
    await consumer.delete()
    return ahead
