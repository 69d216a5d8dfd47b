"""Follows one node's decisions: from the binder's plain copies where they leave no doubt, and else from the stream.

A copy can be lost, so each names the node's decision before it, and the binder is asked now and then for the last.
After a gap, a reconnect or no answer, reading goes back to the stream until it has caught up with the copies.
"""

from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import NamedTuple, Self

import anyio

from asched.bus.client.following import Start, check_start, outputs, read_decision
from asched.bus.client.results import Eviction
from asched.bus.client.session import Session
from asched.bus.copies import SPAN_HEADER
from asched.bus.errors import ExpiredError
from asched.bus.jetstream.connection import Msg, Subscription, retrying
from asched.bus.jetstream.errors import RefusedError, UnavailableError
from asched.bus.jetstream.streams import Info, Message
from asched.bus.messages import Binding
from asched.bus.signal import Signal, clock

Decision = Binding | Eviction

_ASK_INTERVAL_S = 5
_TICK_S = 1
_LAG_TICKS = 5
_KEPT_COPIES = 500


async def node_decisions(
    session: Session, node: str, after: Start, made: Callable[[], Awaitable[int]]
) -> AsyncGenerator[Decision, None]:
    stream = session.names.decision_stream
    subject = f"{session.names.prefix}.*.{node}"
    kept = await check_start(session, stream, after, made)
    position = kept.last if after == "now" else after or 0
    last: Decision | None = None
    async with _Copies(session, node) as copies:
        while True:
            await copies.begin()
            aged_through = kept.last - kept.messages
            expired = after is not None and max(position, copies.through) < aged_through
            # The last decision is read again, since a stream that loses its tail with LOG grows back with others.
            verifying = last is not None and position > aged_through
            if verifying or expired or not copies.cover(position):
                start = position - 1 if verifying else after
                stored = outputs(session, stream, subject, start, read_decision, made, kept, copies.through)
                async with aclosing(stored):
                    async for decision in stored:
                        if not verifying:
                            yield decision
                        elif decision != last:
                            raise ExpiredError(f"decision {position} in {stream} is not the one that was read")
                        verifying = False
                        last = decision
                        position = decision.sequence
                        if copies.cover(position):
                            break
                        await copies.ask_if_due()
            async with aclosing(copies.read(position)) as copied:
                async for last in copied:
                    position = last.sequence
                    yield last
            kept = await _once_reached(partial(check_start, session, stream, position, made))
            after = position


async def _once_reached(check: Callable[[], Awaitable[Info]]) -> Info:
    """A copy can be a moment ahead of both the stream and the queue."""
    for _ in range(_LAG_TICKS):
        with suppress(ExpiredError):
            return await retrying(check)
        await anyio.sleep(_TICK_S)
    return await retrying(check)


class _Copy(NamedTuple):
    previous: int
    through: int
    decision: Decision | None


class _Copies:
    """The newest copies for one node. None come for a user who may not ask for them."""

    def __init__(self, session: Session, node: str) -> None:
        self.through = 0
        """The node has no unread decision up to here."""
        self._connection = session.connection
        self._names = session.names
        self._node = node
        self._unread = deque[_Copy](maxlen=_KEPT_COPIES)
        self._news = Signal()
        self._reconnects = 0
        self._ask_at = 0.0
        self._subscription: Subscription | None = None

    async def __aenter__(self) -> Self:
        with suppress(RefusedError):
            self._subscription = await self._connection.subscribe(self._names.copies + self._node, self._on_message)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._close()

    async def begin(self) -> None:
        """Drops the copies so far, and waits for an empty one if a binder is there to send it."""
        self._unread.clear()
        self._reconnects = self._connection.reconnects
        await self._ask(self._connection.request)

    async def ask_if_due(self) -> None:
        if clock() >= self._ask_at:
            await self._ask(self._connection.publish)

    def cover(self, position: int) -> bool:
        """Whether the copies go on from `position`."""
        while self._unread and self._unread[0].through < position:
            self._unread.popleft()
        return bool(self._unread) and self._unread[0].previous <= position

    async def read(self, position: int) -> AsyncGenerator[Decision, None]:
        """Call it once the copies `cover` the position. It ends at the first doubt."""
        previous = min(self._unread[0].previous, position)  # The first copy may have been pushed out meanwhile.
        self._ask_at = clock()  # The binder may be a new one.
        answered = True
        while self._connection.connected and self._connection.reconnects == self._reconnects:
            if self._unread:
                copy = self._unread.popleft()
                if copy.previous != previous or copy.through < position:
                    return
                answered = True
                self.through = max(self.through, copy.through)
                if copy.decision:
                    previous = copy.through
                    if copy.through > position:
                        yield copy.decision
            elif clock() < self._ask_at:
                await self._news.wait(min(self._ask_at, clock() + _TICK_S))
            elif answered:
                answered = False
                await self.ask_if_due()
            else:
                return

    async def _ask(self, send: Callable[[str, bytes], Awaitable[object]]) -> None:
        self._ask_at = clock() + _ASK_INTERVAL_S
        try:
            with suppress(UnavailableError):
                if self._subscription:
                    await send(self._names.copy_requests + self._node, b"")
        except RefusedError:
            await self._close()

    async def _close(self) -> None:
        if self._subscription:
            await self._subscription.aclose()
            self._subscription = None
            self._unread.clear()

    def _on_message(self, message: Msg) -> None:
        with suppress(ValueError, KeyError):  # It is not from asched.
            previous, through = map(int, (message.headers or {})[SPAN_HEADER].split())
            as_stored = Message(through, self._names.evictions + self._node, message.data, {}, 0)
            self._unread.append(_Copy(previous, through, read_decision(as_stored) if message.data else None))
            self._news.set()
