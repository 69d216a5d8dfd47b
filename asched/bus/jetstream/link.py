"""One session with one server, from handshake to loss.

Nothing outlives it: what was not sent is dropped and every waiting request fails, so no old write turns up after
a reconnect. Messages go straight from the socket to plain callbacks, with no queue between that could drop them.
"""

import asyncio
import itertools
import logging
import re
import secrets
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import anyio
import msgspec

from asched.bus.jetstream.errors import BusError, RefusedError, UnavailableError
from asched.bus.jetstream.handshake import Socket
from asched.bus.jetstream.wire import Msg, publication

__all__ = ["Link", "Request"]

logger = logging.getLogger("asched.bus")
T = TypeVar("T")

PING_INTERVAL_S = 1
SILENT_INTERVALS = 3  # Counted, not timed, so that a pause of our own is not blamed on the server.
GRACE_S = 0.1
WRITE_BYTES = 256 * 2**10
NO_RESPONDERS = 503
_DENIAL = re.compile(r'Permissions Violation for (Publish|Subscription) to "(.*?)"', re.IGNORECASE)


class Request(NamedTuple):
    subject: str
    reply: str
    frame: bytes
    answer: asyncio.Future[Msg | BusError]


class Link(asyncio.Protocol):
    def __init__(self, socket: Socket, inbox_prefix: str) -> None:
        self._loop = asyncio.get_running_loop()
        self.info = socket.info
        self.max_payload: int = socket.info["max_payload"]
        self.lost: asyncio.Future[str] = self._loop.create_future()
        """Resolves to the cause. Wait for it with `asyncio.wait`, which never cancels it."""
        self._socket, self._transport = socket, socket.transport
        self._unread, self._needed_bytes = bytearray(), 0
        self._writable = asyncio.Event()
        self._writable.set()
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._silent_intervals = 0
        self._numbers = itertools.count()
        self._callbacks: dict[bytes, Callable[[Msg], None]] = {}
        self._requests: dict[str, Request] = {}
        self._pongs: deque[asyncio.Future[BusError | None]] = deque()
        self._denials: deque[tuple[str, str]] = deque(maxlen=64)
        self._inbox = f"{inbox_prefix}.{secrets.token_hex(8)}"
        self._replies = f"{self._inbox}.*"
        self.subscribe(self._replies, self._on_reply)
        self._watching = asyncio.create_task(self._watch())
        self._transport.set_protocol(self)
        self.data_received(socket.unread)

    def data_received(self, data: bytes) -> None:
        self._silent_intervals = 0
        if self._unread:
            self._unread += data
            if len(self._unread) < self._needed_bytes:
                return
            data = bytes(self._unread)
        try:
            used, self._needed_bytes = self._dispatch(data)
            self._unread[:] = data[used:]
        except Exception as error:  # A link that cannot read must not look alive, whatever the cause.
            self.abort(str(error) or type(error).__name__)

    def connection_lost(self, error: Exception | None) -> None:
        self.abort(str(error or "") or "the server hung up")

    def eof_received(self) -> None:
        self.connection_lost(None)

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def abort(self, cause: str) -> None:
        if self.lost.done():
            return
        self.lost.set_result(cause)
        self._transport.abort()
        self._watching.cancel()
        self._writable.set()
        error = UnavailableError(f"the connection to NATS was lost: {cause}")
        for request in self._requests.values():
            _settle(request.answer, error)
        for pong in self._pongs:
            _settle(pong, error)

    def send(self, frame: bytes) -> None:
        """Queues a frame; all that is queued in one turn of the event loop leaves in one write."""
        if not self._unsent:
            self._loop.call_soon(self.write)
        self._unsent.append(frame)
        self._unsent_bytes += len(frame)

    def write(self) -> None:
        """Writes what is queued now."""
        if self._unsent and not self._transport.is_closing():
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()
        self._unsent_bytes = 0

    @property
    def congested(self) -> bool:
        return self._unsent_bytes + self._transport.get_write_buffer_size() > WRITE_BYTES

    async def drain(self) -> None:
        self.write()
        await anyio.lowlevel.checkpoint()
        await self._writable.wait()
        if self.lost.done():
            raise UnavailableError(f"the connection to NATS was lost: {self.lost.result()}")

    def new_inbox(self) -> str:
        return f"{self._inbox}.{next(self._numbers)}"

    def subscribe(self, subject: str, callback: Callable[[Msg], None], queue: str = "") -> bytes:
        sid = b"%d" % next(self._numbers)
        self._callbacks[sid] = callback
        self.send(b"SUB %b %b %b\r\n" % (subject.encode(), queue.encode(), sid))
        return sid

    def unsubscribe(self, sid: bytes) -> None:
        if self._callbacks.pop(sid, None):
            self.send(b"UNSUB %b\r\n" % sid)

    def check_allowed(self, action: str, subject: str) -> None:
        """Raises RefusedError if the server has lately denied this "publish" or "subscription"."""
        if (action, subject) in self._denials:
            raise _denied(action, subject)

    def prepare(self, subject: str, data: bytes, block: bytes = b"") -> Request:
        """A request that is not sent yet: send its frame, then call `answers` before any other await."""
        reply = self.new_inbox()
        frame = publication(subject, reply, block, data, self.max_payload)
        return Request(subject, reply, frame, self._loop.create_future())

    async def answers(self, requests: Sequence[Request], timeout_s: float) -> list[Msg | BusError]:
        self.check_allowed("subscription", self._replies)
        timer: asyncio.TimerHandle

        def expire() -> None:
            for request in requests:
                _settle(request.answer, UnavailableError(f"no answer on {request.subject} within {timeout_s} s"))

        def allow_grace() -> None:
            # After a blocked event loop, timers fire before the answers that came meanwhile are read.
            nonlocal timer
            timer = self._loop.call_later(GRACE_S, expire)

        timer = self._loop.call_later(timeout_s, allow_grace)
        for request in requests:
            self._requests[request.reply] = request
        try:
            return [await request.answer for request in requests]
        finally:
            timer.cancel()
            for request in requests:
                del self._requests[request.reply]

    def ping(self) -> asyncio.Future[BusError | None]:
        """Resolves once the server has handled all that was sent before, to an error if it denied any of it."""
        self._pongs.append(self._loop.create_future())
        self.send(b"PING\r\n")
        return self._pongs[-1]

    async def _watch(self) -> None:
        while self._silent_intervals <= SILENT_INTERVALS:
            if self._silent_intervals:
                self.ping()
            self._silent_intervals += 1
            await asyncio.sleep(PING_INTERVAL_S)
        self.abort("the server stopped answering")

    def _dispatch(self, buffer: bytes) -> tuple[int, int]:
        """Handles every whole frame. Returns the bytes used, and the length of the next frame if it is known."""
        at = 0
        while (line_end := buffer.find(b"\r\n", at)) >= 0:
            # Only a space separates: a subject may hold any other blank.
            words = buffer[at:line_end].split(b" ")
            start = line_end + 2
            if words[0] == b"MSG":
                body, has_reply = start, len(words) > 4
            elif words[0] == b"HMSG":
                body, has_reply = start + int(words[-2]), len(words) > 5
            else:
                self._on_control(buffer[at:line_end].decode(errors="replace"))
                at = start
                continue
            end = start + int(words[-1])
            if end + 2 > len(buffer):
                return at, end + 2 - at
            at = end + 2
            if callback := self._callbacks.get(words[2]):
                subject = words[1].decode("utf-8", "replace")
                reply = words[3].decode("utf-8", "replace") if has_reply else ""
                try:
                    callback(Msg(subject, reply, buffer[body:end], buffer[start:body]))
                except Exception:
                    logger.exception("A subscriber failed on a message to %r", subject)
        return at, 0

    def _on_reply(self, message: Msg) -> None:
        if request := self._requests.get(message.subject):
            if message.status == NO_RESPONDERS:
                _settle(request.answer, UnavailableError(f"nothing answers on {request.subject}"))
            else:
                _settle(request.answer, message)

    def _on_control(self, line: str) -> None:
        operation, _, argument = line.partition(" ")
        if operation == "PING":
            self.send(b"PONG\r\n")
        elif operation == "PONG" and self._pongs:
            _settle(self._pongs.popleft(), None)
        elif operation == "INFO":
            self.info |= msgspec.json.decode(argument)
        elif operation == "-ERR":
            logger.warning("NATS reports %s", argument)
            if denial := _DENIAL.search(argument):
                self._on_denial(denial[1].lower(), denial[2])

    def _on_denial(self, action: str, subject: str) -> None:
        self._denials.append((action, subject))
        error = _denied(action, subject)
        if action == "publish":
            waiting = [request for request in self._requests.values() if request.subject == subject]
            if not waiting and self._pongs:
                _settle(self._pongs[0], error)
        else:
            waiting = list(self._requests.values()) if subject == self._replies else []
        for request in waiting:
            _settle(request.answer, error)


def _denied(action: str, subject: str) -> RefusedError:
    return RefusedError(f"NATS permissions do not allow this user a {action} to {subject}")


def _settle(future: asyncio.Future[T], outcome: T) -> None:
    if not future.done():
        future.set_result(outcome)
