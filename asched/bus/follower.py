"""Keeps a state up to date with LOG."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from asched.bus.checkpoints import check_log_reaches, restore
from asched.bus.errors import NeedsRecoveryError
from asched.bus.formats import MARK, decode_entry
from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.errors import DamagedError, GapError, RewoundError
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Message, check_reaches, info
from asched.bus.signal import clock
from asched.bus.store import Store
from asched.state.lifecycle import Change
from asched.state.records import INTAKE, NODES, Entry
from asched.state.state import State

logger = logging.getLogger("asched.log")

_BATCH = 32
_YIELD_INTERVAL_S = 0.02
_TRUST_S = 0.05

Observer = Callable[[Entry, list[Change]], None]


class Follower:
    def __init__(self, store: Store, state: State, *, nodes_only: bool) -> None:
        self.state = state
        self.observers: list[Observer] = []
        """Each is called after the state has applied an entry."""
        self.read_bytes = 0
        self._store = store
        self._subject = store.names.log + NODES if nodes_only else None
        self._advanced = asyncio.Event()
        self._inboxes_checked_at = -1

    async def reach(self, position: int) -> None:
        while self.state.position < position:
            await self._advanced.wait()

    async def reach_if_real(self, position: int) -> bool:
        """For a position that a message names: one past LOG's end would never come."""
        if self.state.position < position:
            with anyio.move_on_after(_TRUST_S):
                await self.reach(position)
            if self.state.position < position and await self.end() < position:
                return False
            await self.reach(position)
        return True

    async def end(self) -> int:
        """LOG's last position now."""
        return (await retrying(info, self._store.connection, self._store.names.log_stream)).last

    async def check(self) -> None:
        """Raises RewoundError if LOG has lost an entry that the state includes."""
        store, state = self._store, self.state
        await retrying(check_reaches, store.connection, store.names.log_stream, state.position, state.stamp)

    async def cursors_hold(self) -> bool:
        """False while an inbox has lost its tail and its writer has yet to go back. Then a cursor covers too much."""
        connection = self._store.connection
        names = self._store.names
        state = self.state
        if (reconnects := connection.reconnects) != self._inboxes_checked_at:
            for writer, stream in (INTAKE, names.pod_inbox), (NODES, names.node_inbox):
                inbox = state.inboxes[writer]
                try:
                    await check_reaches(connection, stream, state.cursors[writer] + bool(inbox.skip), inbox.stamp)
                except RewoundError:
                    return False
            self._inboxes_checked_at = reconnects
        return True

    async def catch_up(self) -> None:
        """For one that is not running: read LOG to where it ends now. Raises as `run` does."""
        async with running(self):
            await self.reach(await self.end())

    async def run(self) -> None:
        """Raises GapError if LOG was trimmed past the state, and RewoundError if it has lost part of it."""
        anchor = self.state.position, self.state.stamp
        connection = self._store.connection
        stream = self._store.names.log_stream
        async with Reader(connection, stream, self.state.position, batch=_BATCH, anchor=anchor) as reader:
            while True:
                messages = await reader.read()
                yield_at = clock() + _YIELD_INTERVAL_S
                for message in messages:
                    self._apply(message)
                    self._advanced.set()
                    self._advanced.clear()
                    if message is not messages[-1] and clock() >= yield_at:
                        await anyio.lowlevel.cancel_shielded_checkpoint()
                        yield_at = clock() + _YIELD_INTERVAL_S

    def _apply(self, message: Message) -> None:
        self.read_bytes += len(message.data)
        self.state.stamp = message.stamp
        if not (ours := message.data.startswith(MARK)):
            logger.error("Passing over message %d of LOG: it is not from asched", message.sequence)
        if not ours or self._subject not in (None, message.subject):
            self.state.position = message.sequence
            return
        try:
            entry = decode_entry(message.data)
        except DamagedError as error:
            raise DamagedError(f"at position {message.sequence}, {error}") from None
        changes = self.state.apply(message.sequence, entry)
        for observer in self.observers:
            observer(entry, changes)


async def load(store: Store, *, keep_outputs: bool = False, nodes_only: bool = False) -> Follower:
    """A follower that has read the newest checkpoint, and LOG to where it ended a moment ago."""
    while True:
        await check_log_reaches(store)
        checkpoints = await retrying(store.checkpoints.names)
        state = await retrying(restore, store, keep_outputs=keep_outputs, with_pods=not nodes_only)
        follower = Follower(store, state, nodes_only=nodes_only)
        try:
            await follower.catch_up()
        except GapError as gap:
            if checkpoints == await retrying(store.checkpoints.names):
                raise NeedsRecoveryError(f"{gap}, and no whole checkpoint covers them") from None
        else:
            return follower


@asynccontextmanager
async def running(follower: Follower) -> AsyncIterator[None]:
    """Follows LOG during the block. The first error, of either, is raised as it is."""
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(follower.run)
            yield
            tasks.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
