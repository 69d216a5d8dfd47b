"""One term of office of one of LOG's writers."""

import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Self

import anyio
from msgspec import Raw
from msgspec.structs import replace

from asched.bus import checkpoints
from asched.bus.follower import ENTRY
from asched.bus.formats import MARK, encode
from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.errors import FencedError, FullError
from asched.bus.jetstream.fence import Fence
from asched.bus.jetstream.streams import Message, info, message_at
from asched.bus.signal import clock
from asched.bus.store import Store
from asched.cluster.records import BINDER, Entry, Record

logger = logging.getLogger("asched.log")

IDLE_S = 10
"""An idle writer appends this often: LOG is never trimmed past any writer's last entry."""
# The rest is kept for empty entries, without which trimming could not go on. Outcomes get more room than input, so that
# what was accepted can still be decided.
_INPUT_SHARE, _OUTCOME_SHARE = 0.8, 0.9
_FULL_PAUSE_S, _PAUSES_PER_WARNING = 0.5, 60


class Writer:
    """Its `append` raises FencedError once a successor has appended."""

    def __init__(self, store: Store, role: str) -> None:
        self.last = Entry(role, secrets.token_hex(6), 0, [])
        """The last entry appended, without its records."""
        self._store = store
        self._fence = Fence(store.connection, store.names.log_stream, store.names.log + role)
        self._share = _OUTCOME_SHARE if role == BINDER else _INPUT_SHARE
        self._appended_at = 0.0
        self._allowance_bytes = 0.0

    @classmethod
    async def open(cls, store: Store, role: str) -> Self:
        """Fence out the predecessor, and take over its positions."""
        self = cls(store, role)
        await checkpoints.check_log_reaches(store)
        while True:
            if message := await self._last_entry(await self._fence.open()):
                self.last = replace(ENTRY.decode(message.data), author=self.last.author, records=[])
            with suppress(FencedError):  # The predecessor got one more in.
                await self._append(self.last, ())
                return self

    async def _last_entry(self, end: Message | None) -> Message | None:
        """`end` is the subject's last message, which a stranger may have published."""
        message, store = end, self._store
        while end and message and not (message.subject == end.subject and message.data.startswith(MARK)):
            message = await retrying(
                partial(message_at, store.connection, store.names.log_stream, message.sequence - 1)
            )
        return message

    @property
    def position(self) -> int:
        return self._fence.last

    @property
    def idle_deadline(self) -> float:
        return self._appended_at + IDLE_S

    async def append(self, records: Sequence[Record | Raw], **positions: int | str) -> int:
        """`positions` are fields of the entry. Those not given stay as they were. It waits while LOG is too full."""
        if self._allowance_bytes <= 0:
            await self._wait_for_room()
        await self._append(replace(self.last, **positions), records)
        return self.position

    async def _append(self, entry: Entry, records: Sequence[Record | Raw]) -> None:
        # The time always moves on, so that no two entries of one author are equal.
        entry = replace(entry, time=max(time.time(), self.last.time + 1e-6))
        data = encode(replace(entry, records=records))
        while True:
            try:
                await self._fence.append(data)
                break
            except FullError:
                logger.error("LOG is full")
                await anyio.sleep(_FULL_PAUSE_S)
        self.last, self._appended_at = entry, clock()
        self._allowance_bytes -= len(data)

    async def _wait_for_room(self) -> None:
        for pauses in count():
            log = await retrying(partial(info, self._store.connection, self._store.names.log_stream))
            if log.max_bytes <= 0 or log.bytes < self._share * log.max_bytes:
                self._allowance_bytes = log.max_bytes / 64 if log.max_bytes > 0 else float("inf")
                return
            if pauses % _PAUSES_PER_WARNING == 0:
                logger.warning("Pausing until LOG is trimmed: it holds %d of %d bytes", log.bytes, log.max_bytes)
            await anyio.sleep(_FULL_PAUSE_S)
            # Only when it lets trimming go on: a long pause must not use up the room that a returning writer needs.
            if self.position <= max(await checkpoints.positions(self._store), default=0):
                await self._append(self.last, ())
