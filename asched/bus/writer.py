"""One of LOG's writers, from when it takes over until a successor does."""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Self

import anyio
from msgspec import Raw
from msgspec.structs import asdict, replace

from asched.bus import checkpoints
from asched.bus.formats import MARK, decode_entry, encode
from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.errors import FencedError, FullError
from asched.bus.jetstream.fence import Fence
from asched.bus.jetstream.streams import Message, info, last_message, message_at
from asched.bus.signal import clock
from asched.bus.store import Store
from asched.state.records import BINDER, INTAKE, WRITERS, Entry, Record

logger = logging.getLogger("asched.log")

IDLE_S = 10
"""An idle writer appends this often: LOG is never trimmed past any writer's last entry."""
# The rest is kept for empty entries, without which trimming could not go on. Outcomes get more room than input, so that
# what was accepted can still be decided.
_INPUT_SHARE = 0.8
_OUTCOME_SHARE = 0.9
_FULL_PAUSE_S = 0.5
_PAUSES_PER_WARNING = 60

Check = Callable[[], Awaitable[None]]


class Writer:
    """Its `append` raises FencedError once a successor has appended, or LOG has lost its last entry."""

    def __init__(self, store: Store, role: str) -> None:
        self.last = Entry(role, secrets.token_hex(6), 0, [])
        """The last entry appended, without its records."""
        self._store = store
        self._fence = Fence(store.connection, store.names.log_stream, store.names.log + role)
        self._share = _OUTCOME_SHARE if role == BINDER else _INPUT_SHARE
        self._appended_at = 0.0
        self._allowance_bytes = 0.0
        self._checks: list[Check] = [partial(checkpoints.check_log_reaches, store), self._fence.check]
        self._checked_reconnects = -1
        self._clock_offset = 0.0

    @classmethod
    async def open(cls, store: Store, role: str, *checks: Check) -> Self:
        """Fence out the predecessor, and take over its positions. `checks` are made whenever NATS has been away."""
        self = cls(store, role)
        self._checks += checks
        await self._set_clock()
        while True:
            previous = await self._last_entry(await self._fence.open()) or await self._from_checkpoint()
            self.last = replace(previous, author=self.last.author, records=[])
            with suppress(FencedError):  # The predecessor got one more in.
                await self._append(self.last, ())
                return self

    @property
    def position(self) -> int:
        return self._fence.last

    @property
    def idle_deadline(self) -> float:
        return self._appended_at + IDLE_S

    def now(self, at_least: float = 0) -> float:
        """LOG's time. It goes on from `at_least` if another writer's clock has got further."""
        self._clock_offset = max(self._clock_offset, at_least - time.monotonic())
        return time.monotonic() + self._clock_offset

    async def append(self, records: Sequence[Record | Raw], **fields: int | str) -> int:
        """`fields` are those of the entry. Those not given stay as they were. It waits while LOG is too full."""
        if self._allowance_bytes <= 0:
            await self._wait_for_room()
        await self._append(replace(self.last, **fields), records)
        return self.position

    async def confirm(self) -> None:
        """Raises unless LOG still holds what this writer builds on. A server that was away may have lost its tail."""
        while (reconnects := self._store.connection.reconnects) != self._checked_reconnects:
            for check in self._checks:
                await check()
            self._checked_reconnects = reconnects

    async def last_entries(self) -> list[Entry]:
        """The last entry of each writer that has one."""
        connection, names = self._store.connection, self._store.names
        ends = [await retrying(last_message, connection, names.log_stream, names.log + each) for each in WRITERS]
        return [entry for end in ends if (entry := await self._last_entry(end))]

    async def _set_clock(self) -> None:
        """Go on from the last entries. The wall clock only says how long ago they were, and is trusted for seconds."""
        times = [
            entry.time + min(max(time.time() - (entry.wall_time or entry.time), 0), IDLE_S)
            for entry in await self.last_entries()
        ]
        self._clock_offset = max(times, default=time.time()) - time.monotonic()

    async def _last_entry(self, end: Message | None) -> Entry | None:
        """`end` is the subject's last message, which a stranger may have published."""
        message = end
        store = self._store
        while end and message and not (message.subject == end.subject and message.data.startswith(MARK)):
            message = await retrying(message_at, store.connection, store.names.log_stream, message.sequence - 1)
        return decode_entry(message.data) if message else None

    async def _from_checkpoint(self) -> Entry:
        """A recovery may have left LOG empty, and then the checkpoint has the positions."""
        if not (head := await retrying(checkpoints.newest_head, self._store)):
            return self.last
        role = self.last.writer
        after_nodes = head.after_nodes if role == INTAKE else 0
        inbox = asdict(head.inboxes[role]) if role in head.inboxes else {}
        owner = "" if role == BINDER else head.owner
        return replace(self.last, cursor=head.cursors[role], after_nodes=after_nodes, owner=owner, **inbox)

    async def _append(self, entry: Entry, records: Sequence[Record | Raw]) -> None:
        # The time always moves on, so that no two entries of one author are equal.
        entry = replace(entry, time=self.now(self.last.time + 1e-6), wall_time=time.time())
        data = encode(replace(entry, records=records))
        while True:
            try:
                await self._fence.append(data, self.confirm)
                break
            except FullError:
                logger.error("LOG is full")
                await anyio.sleep(_FULL_PAUSE_S)
        self.last = entry
        self._appended_at = clock()
        self._allowance_bytes -= len(data)

    async def _wait_for_room(self) -> None:
        for pauses in count():
            log = await retrying(info, self._store.connection, self._store.names.log_stream)
            if log.max_bytes <= 0 or log.bytes < self._share * log.max_bytes:
                self._allowance_bytes = log.max_bytes / 64 if log.max_bytes > 0 else float("inf")
                return
            if pauses % _PAUSES_PER_WARNING == 0:
                logger.warning("Pausing until LOG is trimmed: it holds %d of %d bytes", log.bytes, log.max_bytes)
            await anyio.sleep(_FULL_PAUSE_S)
            # Only when it lets trimming go on: a long pause must not use up the room that a returning writer needs.
            if self.position <= max(await checkpoints.positions(self._store), default=0):
                await self._append(self.last, ())
