"""Reads an output stream from a position, and says so if any of it has aged out unread."""

import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from math import inf
from typing import Literal, TypeVar

import anyio
import msgspec
from msgspec.structs import replace

from asched.bus.client.interleaving import Interleaved
from asched.bus.client.results import Eviction, Rejection
from asched.bus.client.session import Session
from asched.bus.errors import ExpiredError
from asched.bus.jetstream.errors import RewoundError, UnavailableError
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Info, Message
from asched.bus.messages import Binding, Event
from asched.bus.signal import clock

logger = logging.getLogger("asched.client")
T = TypeVar("T", bound=Binding | Eviction | Event)

Start = int | Literal["now"] | None
"""After this sequence, after what is there now, or at the oldest that is kept."""

_TICK_S = 1
_CHECK_INTERVAL_S = 60
_REMEMBERED_REJECTIONS = 4096
_decode_decision = msgspec.json.Decoder(Binding | Eviction).decode
_decode_event = msgspec.json.Decoder(Event).decode
_decode_rejection = msgspec.json.Decoder(Rejection).decode


def read_decision(message: Message) -> Binding | Eviction:
    decision: Binding | Eviction = _decode_decision(message.data)
    return decision if isinstance(decision, Binding) else replace(decision, node=message.subject.split(".", 2)[2])


def read_event(message: Message) -> Event:
    return _decode_event(message.data)


def read_rejection(message: Message) -> Rejection | None:
    with suppress(ValueError):
        return replace(_decode_rejection(message.data), position=message.sequence)
    return None


async def outputs(
    session: Session,
    stream: str,
    subject: str,
    after: Start,
    read: Callable[[Message], T],
    made: Callable[[], Awaitable[int]],
    kept: Info | None = None,
    read_through: int = 0,
) -> AsyncGenerator[T, None]:
    """Yields each output once.

    The caller may have the result of `check_start` already, and may know that nothing up to `read_through` is unread.
    """
    kept = kept or await check_start(session, stream, after, made)
    seen = after if isinstance(after, int) else 0
    # A message's place in the stream is never below its own sequence, so that is a safe place to start.
    async with aclosing(_messages(session, stream, subject, after, kept, read_through)) as messages:
        async for message in messages:
            try:
                sequence = (output := read(message)).sequence
            except (ValueError, KeyError):
                logger.warning("Message %d of %s is not from asched", message.sequence, stream)
                continue
            if sequence > seen:
                seen = sequence
                yield output


async def rejections(session: Session, after: Start) -> AsyncGenerator[Rejection, None]:
    """A successor may refuse again what its predecessor had not yet moved past."""
    recent: dict[Rejection, None] = {}
    stream = session.names.rejected_stream
    kept = await check_start(session, stream, after, None)
    async with aclosing(_messages(session, stream, session.rejected_filter, after, kept)) as messages:
        async for message in messages:
            if message.subject != (session.rejected_filter or session.names.rejected):  # It is a tenant's copy.
                continue
            if (each := read_rejection(message)) and (key := replace(each, position=0)) not in recent:
                recent[key] = None
                if len(recent) > _REMEMBERED_REJECTIONS:
                    del recent[next(iter(recent))]
                yield each


async def check_start(session: Session, stream: str, after: Start, made: Callable[[], Awaitable[int]] | None) -> Info:
    """`made` counts the outputs so far, which may be more than the binder has published."""
    if not (after in (None, "now") or (isinstance(after, int) and after >= 0)):
        raise ValueError(f"after must be a sequence, 'now' or None, not {after!r}")
    kept = await session.info(stream)
    if isinstance(after, int) and after > kept.last and (made is None or after > await made()):
        raise ExpiredError(f"{stream} has never reached {after}: the position is from another cluster or its past")
    return kept


async def _messages(
    session: Session, stream: str, subject: str, after: Start, kept: Info, read_through: int = 0
) -> AsyncGenerator[Message, None]:
    horizon = _Horizon(session, stream, kept)
    cursor = 0 if after is None else kept.last if after == "now" else min(after, kept.last)
    if after is not None:
        horizon.read_through = max(cursor, read_through)
        horizon.require(kept)
    last: Message | None = None
    checked_consumers = 0
    async with _reader(session, stream, cursor, subject) as reader:
        while True:
            messages = list[Message]()
            backlog = reader.pending
            try:
                with anyio.move_on_after(_TICK_S):
                    messages = await reader.read()
            except RewoundError as error:
                raise ExpiredError(str(error)) from None
            behind = bool(messages and subject and (backlog or reader.pending))
            await horizon.check(reader.consumers, behind=behind, idle=not messages)
            if messages:
                if last and reader.consumers != checked_consumers:
                    await _require_unchanged(session, stream, subject, last)
                last = messages[-1]
                checked_consumers = reader.consumers
            for message in messages:
                if not subject:
                    horizon.require_from(message.sequence)
                horizon.read_through = max(horizon.read_through or 0, message.sequence)
                yield message


async def _require_unchanged(session: Session, stream: str, subject: str, read: Message) -> None:
    """A stream that loses its tail together with LOG grows back with other messages under the same sequences."""
    async with _reader(session, stream, read.sequence - 1, subject) as reader:
        found = (await reader.read())[0]  # There is one, since a later message has just come.
    kept = await session.info(stream, inf)
    if (found.subject, found.data) != (read.subject, read.data) and kept.last - kept.messages < read.sequence:
        raise ExpiredError(f"message {read.sequence} of {stream} is not the one that was read")


def _reader(session: Session, stream: str, cursor: int, subject: str) -> Reader | Interleaved:
    names = session.names
    _, wildcard, node = subject.partition(".*.")
    if wildcard and session.server_version < (2, 10):
        return Interleaved(session.connection, stream, cursor, (names.bindings + node, names.evictions + node))
    return Reader(session.connection, stream, cursor, subject=subject, lossy=True)


class _Horizon:
    """With a filter, a skipped sequence means nothing. So after any doubt this asks how far back the stream reaches."""

    def __init__(self, session: Session, stream: str, kept: Info) -> None:
        self.read_through: int | None = None
        """Nothing up to here is still wanted. None until there is a first position."""
        self._session = session
        self._stream = stream
        self._quiet: bool
        """Since the last check, the connection and the consumers have held and no message has come."""
        self._note(kept, 0)

    def require(self, kept: Info) -> None:
        self.require_from(kept.last - kept.messages + 1)

    def require_from(self, oldest: int) -> None:
        if self.read_through is not None and oldest > self.read_through + 1:
            raise ExpiredError(f"what follows {self.read_through} has aged out of {self._stream}, up to {oldest - 1}")

    async def check(self, consumers: int, *, behind: bool, idle: bool) -> None:
        connection = self._session.connection
        steady = connection.connected and (connection.reconnects, consumers) == self._changes
        self._quiet = self._quiet and idle and steady
        if behind or not steady or clock() >= self._due:
            if self._quiet and self.read_through is not None:  # What was there at the last check was not for us.
                self.read_through = max(self.read_through, self._last)
            with suppress(UnavailableError):  # Then the next check is due as well.
                kept = await self._session.info(self._stream, _TICK_S if idle else inf)
                self.require(kept)
                self._note(kept, consumers)

    def _note(self, kept: Info, consumers: int) -> None:
        self._last = kept.last
        self._changes = self._session.connection.reconnects, consumers
        self._due = clock() + _CHECK_INTERVAL_S
        self._quiet = True
