"""A reader's throwaway consumer: its pulls, and the signs that it can no longer be trusted."""

import asyncio
import secrets
from typing import Any

from asched.bus.jetstream.connection import Connection
from asched.bus.jetstream.errors import ApiError, UnavailableError
from asched.bus.jetstream.link import Link
from asched.bus.jetstream.streams import nanoseconds
from asched.bus.jetstream.wire import Msg, publication

__all__ = ["Consumer"]

PULL_BYTES = 4 * 2**20
PULL_S = 10
HEARTBEAT_S = 1
SILENT_HEARTBEATS = 3
ABANDONED_S = 30  # The server drops a consumer that nobody has pulled from for so long.
HEARTBEAT, EXPIRED, CONFLICT = 100, 408, 409
_PASSING = frozenset({10012, 10014})  # A server that is stopping fails to create a consumer, or to find it after.


class Consumer:
    """One consumer on the server, and the one pull that it is serving."""

    def __init__(self, link: Link, stream: str, batch: int) -> None:
        self.link = link
        self.inbox = link.new_inbox()
        self.delivered = 0
        self.silent_heartbeats = 0
        self.spoiled = False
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

    async def create(self, connection: Connection, start: int, subject: str) -> None:
        config = {
            "name": self._name,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": start,
            "filter_subject": subject,
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": nanoseconds(ABANDONED_S),
        }
        # With the filter in the request's subject, permissions can confine a user to it.
        endpoint = f"CONSUMER.CREATE.{self._stream}.{self._name}" + (f".{subject}" if subject else "")
        try:
            await connection.api(endpoint, {"stream_name": self._stream, "config": config})
        except ApiError as error:
            if error.code in _PASSING:
                raise UnavailableError(str(error)) from None
            raise

    def delete(self) -> None:
        self._send(f"$JS.API.CONSUMER.DELETE.{self._stream}.{self._name}", self.link.new_inbox(), b"")

    def pull(self) -> None:
        """Asks for more, unless the last pull is still open."""
        if self.spoiled or self._pulling:
            return
        self._pulls += 1
        self._reply = f"{self.inbox}.{self._pulls}"
        self._messages_due, self._bytes_due = self._batch, self._max_bytes
        self._idle_reported = False
        terms = (self._batch, self._max_bytes, nanoseconds(PULL_S), nanoseconds(HEARTBEAT_S))
        self._send(self._next, self._reply, b'{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}' % terms)

    def count(self, message: Msg) -> None:
        self.delivered += 1
        self._messages_due -= 1
        # As the server counts: a pull whose bytes run out exactly ends without a status.
        self._bytes_due -= len(message.subject) + len(message.reply) + len(message.header_block) + len(message.data)

    def on_status(self, message: Msg) -> None:
        if message.subject != self._reply:
            return
        status, text = message.status, message.header_block
        if status == HEARTBEAT:
            if int(message.headers.get("Nats-Last-Consumer", self.delivered)) != self.delivered:
                self.spoil()
            elif not self._idle_reported:
                self._idle_reported = True
                self._wake()
        elif status == EXPIRED or (status == CONFLICT and b"Batch Completed" in text):
            self._messages_due = 0
        elif status == CONFLICT and b"Exceeds MaxBytes" in text:
            if self._messages_due == self._batch:  # One message is larger than a whole pull.
                self._max_bytes *= 2
            self._messages_due = 0
        else:
            self.spoil()

    def spoil(self, error: Exception | None = None) -> None:
        """Ends this consumer, and with an `error` the reader too."""
        self.spoiled, self._error = True, error
        self._wake()

    async def falls_idle(self) -> bool:
        """Waits until a pull first finds nothing to deliver (True) or this consumer must be replaced (False)."""
        while not (self.spoiled or self.link.lost.done() or self.silent_heartbeats >= SILENT_HEARTBEATS):
            if self._alarm.done():
                self._alarm = asyncio.Future()
                return True
            signals: list[asyncio.Future[Any]] = [self._alarm, self.link.lost]
            if not (await asyncio.wait(signals, timeout=HEARTBEAT_S, return_when=asyncio.FIRST_COMPLETED))[0]:
                self.silent_heartbeats += self._pulling
                self.link.check_allowed("publish", self._next)
                self.link.check_allowed("subscription", f"{self.inbox}.*")
        if self._error:
            raise self._error
        return False

    @property
    def _pulling(self) -> bool:
        return self._messages_due > 0 and self._bytes_due > 0

    def _wake(self) -> None:
        if not self._alarm.done():
            self._alarm.set_result(None)

    def _send(self, subject: str, reply: str, data: bytes) -> None:
        self.link.send(publication(subject, reply, b"", data, self.link.max_payload))
        self.link.write()  # At once, so that the server works while the caller does.
