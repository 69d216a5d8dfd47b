"""Publishes the fold's outputs in order, each stored once.

Every binder derives the same outputs with the same sequences. So the last one that the stream holds says where to go
on, a binder that has lost its lease can only repeat what is committed, and a lost tail can be derived again.
"""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from itertools import islice
from math import inf
from typing import Generic, NamedTuple

import anyio
import msgspec

from asched.bus.checkpoints import restore
from asched.bus.copies import Copier
from asched.bus.follower import Follower
from asched.bus.jetstream.chain import publish_chain
from asched.bus.jetstream.connection import RETRY_PAUSE_S, retrying
from asched.bus.jetstream.errors import FencedError, GapError, RefusedError, RewoundError, UnavailableError
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Message, info, message_at, skip_to
from asched.bus.messages import Output, decision_message, notice_message
from asched.bus.names import Names
from asched.bus.signal import Signal, clock
from asched.bus.store import Store
from asched.state.outputs import Decision, Notice, Outputs, T
from asched.state.records import Renumber
from asched.state.state import Head

logger = logging.getLogger("asched.outbox")

_BATCH = 512
_IDLE_S = 0.5
_MOST_REFUSALS = 20


class _Stored(Output, frozen=True):
    """What tells one output from another with its sequence."""

    kind: str
    reason: str = ""


_decode = msgspec.json.Decoder(_Stored).decode


def _identity(subject: str, data: bytes) -> tuple[int, tuple[str, ...]] | None:
    """With its sequence. None for the message of a stranger, which permissions should have kept out."""
    with suppress(msgspec.DecodeError, KeyError, ValueError):
        output = _decode(data)
        return output.sequence, (subject, output.metadata.name, output.metadata.uid, output.reason)
    return None


class Divergence(NamedTuple):
    """LOG has lost the entries from which some published outputs came."""

    renumber: Renumber
    messages: list[Message]
    """Those outputs."""


class Outbox(Generic[T]):
    def __init__(
        self,
        store: Store,
        log: Follower,
        stream: str,
        kept: Callable[[Outputs], deque[T]],
        derived: Callable[[Outputs | Head], int],
        render: Callable[[T, Names], tuple[str, bytes]],
    ) -> None:
        """`kept` and `derived` say which outputs of a fold are this stream's, and how many it has made."""
        self.stream = stream
        self.wake = Signal()
        """Set it when there are new outputs."""
        self._store = store
        self._log = log
        self._kept: Callable[[Outputs], deque[T]] = kept
        self._derived = derived
        self._render: Callable[[T, Names], tuple[str, bytes]] = render
        self._unpublished: deque[T] = kept(log.state.outputs)
        self._copier = Copier(store.connection, store.names) if stream == store.names.decision_stream else None

    @property
    def published(self) -> int:
        return self._derived(self._log.state.outputs) - len(self._unpublished)

    async def divergence(self) -> Divergence | None:
        """Compares each stored output that LOG does not know to be published with the fold's of that sequence.

        Counts would not do: a LOG that has lost its tail soon derives as many outputs again.
        """
        known = self.published
        stored = await retrying(self._messages_after, known)
        await self._log.reach(await self._log.end())
        known = self.published
        ours = iter(self._unpublished)
        found = [(each, message) for message in stored if (each := _identity(message.subject, message.data))]
        for index, (identity, _) in enumerate(found):
            if (sequence := identity[0]) > known:
                own = next((each for each in ours if each.sequence == sequence), None)
                if own is None or _identity(*self._render(own, self._store.names)) != identity:
                    agreed = min(sequence - 1, self._derived(self._log.state.outputs))
                    of_events = self.stream == self._store.names.event_stream
                    return Divergence(Renumber(of_events, agreed, found[-1][0][0]), [each for _, each in found[index:]])
        return None

    async def run(self) -> None:
        """Raises RewoundError if LOG has lost its tail since `divergence` found none."""
        async with AsyncExitStack() as stack:
            if self._copier:
                await stack.enter_async_context(aclosing(await self._copier.listen(self.wake.set)))
            await self._keep_publishing()

    async def _keep_publishing(self) -> None:
        refused_at = deque[int](maxlen=_MOST_REFUSALS)
        while True:
            end = -1
            try:
                reconnects = self._store.connection.reconnects
                end, published = await self._resume()
                await self._publish_after(end, published, reconnects)
            except (UnavailableError, FencedError) as error:
                refused_at.append(end if isinstance(error, FencedError) else -1)
                if end >= 0 and refused_at.count(end) == _MOST_REFUSALS:  # As on nats-server 2.9 after `skip_to`.
                    raise RefusedError(f"nats-server is wrong about where {self.stream} ends: restart it") from None
                logger.info("Resuming %s: %s", self.stream, error)
                await anyio.sleep(RETRY_PAUSE_S)

    async def _publish_after(self, end: int, published: int, reconnects: int) -> None:
        """The stream's message `end` is output `published`. It returns once NATS has been away."""
        sent_at = -inf
        while self._store.connection.reconnects == reconnects:
            if self._copier:
                await self._copier.answer(published)
            # If a stranger's message came meanwhile, only the first of a chain is refused. Alone, it is sent again.
            size = _BATCH if clock() < sent_at + _IDLE_S else 1
            if not (batch := list(islice(self._unpublished, size))):
                await self.wake.wait(clock() + 1)
                continue
            if batch[0].sequence != published + 1:  # Chained to `end`, its tail could land behind a successor's.
                raise FencedError("another binder has published meanwhile")
            end = await self._publish(end, batch)
            published = batch[-1].sequence
            sent_at = clock()
            self._drop_through(published)

    async def _publish(self, end: int, batch: Sequence[T]) -> int:
        messages = [self._render(each, self._store.names) for each in batch]
        if self._copier:
            await self._copier.copy(batch[0].sequence, messages)
        return await publish_chain(self._store.connection, self.stream, end, messages, atomic=True)

    async def _resume(self) -> tuple[int, int]:
        """Drop what the stream already has. Returns its last sequence, and that of the last output published."""
        await self._log.check()
        await self._store.ensure()
        known = self.published
        end = (await info(self._store.connection, self.stream)).last
        stored = await self._last_stored(end)
        await self._log.reach(await self._log.end())
        if stored is None:  # All have aged out.
            stored = min(end, known)
        if stored > (derived := self._derived(self._log.state.outputs)):
            raise RewoundError(f"{self.stream} holds output {stored}, but LOG accounts only for {derived}")
        if stored < known:
            end = await self._publish_again(end, stored, known)
        self._drop_through(stored)
        published = max(stored, known)
        if end < published:  # Followers count on a message's position being no lower than its sequence.
            logger.critical("%s has lost outputs that LOG no longer has, so its followers must list again", self.stream)
            await skip_to(self._store.connection, self.stream, end := published)
        return end, published

    async def _publish_again(self, end: int, stored: int, known: int) -> int:
        """Derives the outputs that the stream has lost, if LOG reaches back so far. Returns the stream's new end."""
        state = await restore(self._store, keep_outputs=True, suits=lambda head: self._derived(head) <= stored)
        state.outputs.forgets = False
        with suppress(GapError):
            await Follower(self._store, state, nodes_only=False).catch_up()
        lost = [each for each in self._kept(state.outputs) if stored < each.sequence <= known]
        if len(lost) < known - stored:
            return end
        logger.error("Publishing outputs %d to %d again, since %s has lost its tail", stored + 1, known, self.stream)
        return await self._publish(end, lost)

    async def _messages_after(self, sequence: int) -> list[Message]:
        messages: list[Message] = []
        kept = await info(self._store.connection, self.stream)
        if kept.messages and kept.last > sequence:
            async with Reader(self._store.connection, self.stream, sequence, lossy=True) as reader:
                while not messages or (reader.pending and reader.cursor < kept.last):
                    messages += await reader.read()
        return messages

    async def _last_stored(self, end: int) -> int | None:
        while message := await message_at(self._store.connection, self.stream, end):
            if identity := _identity(message.subject, message.data):
                return identity[0]
            logger.error("Message %d of %s is not from asched", end, self.stream)
            end -= 1
        return None

    def _drop_through(self, sequence: int) -> None:
        while self._unpublished and self._unpublished[0].sequence <= sequence:
            self._unpublished.popleft()


def outboxes(store: Store, log: Follower) -> tuple[Outbox[Decision], Outbox[Notice]]:
    """`log` must keep its outputs."""
    names = store.names
    return (
        Outbox(store, log, names.decision_stream, lambda of: of.decisions, lambda of: of.decided, decision_message),
        Outbox(store, log, names.event_stream, lambda of: of.notices, lambda of: of.noticed, notice_message),
    )
