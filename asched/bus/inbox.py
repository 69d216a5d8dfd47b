"""Moves an inbox into LOG. Each entry says how far it covers the inbox, so a successor resumes exactly."""

import logging
from collections.abc import Iterable
from functools import partial

import anyio
from msgspec import Raw

from asched.bus.formats import pack
from asched.bus.jetstream.connection import RETRY_PAUSE_S, retrying
from asched.bus.jetstream.errors import GapError, UnavailableError
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Message, trim
from asched.bus.messages import DISOWN_HEADER, OWNER_HEADER, Reference, Rejection, encode
from asched.bus.signal import Breather, Signal, clock
from asched.bus.store import Store
from asched.bus.writer import Writer
from asched.cluster.records import NodeChange
from asched.objects import limits
from asched.objects.base import Deletion, Object
from asched.objects.errors import InvalidError, quote
from asched.objects.parse import Refusal
from asched.objects.reports import NodeReport, PodReport, Release, Spare

logger = logging.getLogger("asched.inbox")

_ENTRY_BYTES = 256 << 10  # An entry ends with the object that takes it past this.
_REJECTIONS_AT_ONCE = 1024
_THREAD_BYTES = 64 << 10  # A larger message may take a second to read, and the lease must be renewed meanwhile.
_TRIM_INTERVAL_S = 5


def _identity(item: Object) -> dict[str, str]:
    kind = item.kind if isinstance(item, Deletion) else "Node" if isinstance(item, NodeReport) else type(item).__name__
    return {"kind": kind, "namespace": item.namespace, "name": item.name}


class Inbox:
    """Subclasses say how a message is read."""

    def __init__(self, store: Store, stream: str, writer: Writer, gather_s: float) -> None:
        """An entry costs every service a round of work, so a trickle is gathered. The first message never waits."""
        self._store, self._stream, self._writer, self._gather_s = store, stream, writer, gather_s
        self._wanted, self._hurried = 0, Signal()
        self._records: list[Raw] = []
        self._rejections: list[bytes] = []
        self._size_bytes = 0
        self._owner = writer.last.owner

    def parse(self, message: Message) -> Iterable[Object | Refusal]:
        """It may be called in a thread."""
        raise NotImplementedError

    def news(self, record: Object) -> Object | NodeChange | None:
        """What to append for it, if anything. Called once for each record that is valid, in order."""
        return record

    async def positions(self, *, whole: bool) -> dict[str, int]:
        """More fields for the entry that is about to be appended. `whole` if it ends with the end of a message."""
        return {}

    async def tick(self) -> float:
        """Called between batches. Returns when to call it again at the latest."""
        return float("inf")

    def counted(self, accepted: int, rejected: int) -> None:
        """For metrics."""

    def hurry(self, sequence: int) -> None:
        """Somebody waits for this message, so stop gathering."""
        self._wanted = sequence
        if sequence > self._writer.last.cursor:
            self._hurried.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._trim)
            while True:
                try:
                    await self._read()
                except GapError as gap:
                    await self._flush(gap.found - 1, 0)  # It is refused if a successor has read and trimmed them.
                    logger.critical("Acknowledged input was lost, and producers must send it again: %s", gap)

    async def _read(self) -> None:
        writer = self._writer
        async with Reader(self._store.connection, self._stream, writer.last.cursor) as reader:
            while True:
                messages: list[Message] = []
                with anyio.CancelScope(deadline=min(await self.tick(), writer.idle_deadline)):
                    messages = await reader.read()
                if messages:
                    next_at = clock() + self._gather_s
                    await self._take(messages)
                    if not reader.pending and reader.cursor >= self._wanted and clock() < next_at:
                        self._hurried = Signal()
                        await self._hurried.wait(next_at)
                elif clock() >= writer.idle_deadline:
                    await writer.append(())

    async def _take(self, messages: list[Message]) -> None:
        skip, breather = self._writer.last.skip, Breather()
        for message in messages:
            if len(message.data) > _THREAD_BYTES:
                items = await anyio.to_thread.run_sync(self._parsed, message)
            else:
                items = self._parsed(message)
            if message.header_block or self._owner:
                items = self._check_owner(message.headers, items)
            for index, item in enumerate(items):
                if index >= skip:
                    self._add(message, index, item)
                    if self._size_bytes >= _ENTRY_BYTES or len(self._rejections) >= _REJECTIONS_AT_ONCE:
                        await self._flush(message.sequence - 1, index + 1)
            skip = 0
            if len(message.data) > 4096:
                await breather.breathe()
        await self._flush(messages[-1].sequence, 0)

    def _parsed(self, message: Message) -> Iterable[Object | Refusal]:
        try:
            return self.parse(message)
        except Exception as error:  # A fault of ours. The message would be read again by every successor.
            logger.exception("Cannot read message %d of %s", message.sequence, self._stream)
            return [Refusal(InvalidError("", f"asched could not read the message: {type(error).__name__}"), {})]

    def _check_owner(self, headers: dict[str, str], items: Iterable[Object | Refusal]) -> Iterable[Object | Refusal]:
        """An owner deletes what it does not know, so the input of others is rejected rather than lost later."""
        sender = headers.get(OWNER_HEADER, "")[: limits.TEXT]
        if headers.get(DISOWN_HEADER) == self._owner:
            self._owner = ""
        self._owner = self._owner or sender
        if sender == self._owner:
            return items
        error = InvalidError("", f"this prefix takes input only from its owner, {quote(self._owner, 100)}")
        return [
            item if isinstance(item, Refusal | PodReport | Release | Spare) else Refusal(error, _identity(item))
            for item in items
        ]

    def _add(self, message: Message, index: int, item: Object | Refusal) -> None:
        if not isinstance(item, Refusal):
            if len(packed := pack(item)) <= limits.OBJECT_BYTES:
                if (news := self.news(item)) is not None:
                    packed = packed if news is item else pack(news)
                    self._records.append(Raw(packed))
                    self._size_bytes += len(packed)
                return
            cause = f"what placement reads of it has {len(packed)} bytes; the limit is {limits.OBJECT_BYTES}"
            item = Refusal(InvalidError("", cause), _identity(item))
        field, cause = item.error.field[: limits.TEXT], item.error.cause
        names = self._store.names
        subject = names.pods if message.subject == names.side_door else message.subject
        rejection = Rejection(subject, message.sequence, index, Reference(**item.object), field, cause)
        self._rejections.append(encode(rejection))

    async def _flush(self, cursor: int, skip: int) -> None:
        """Rejections are stored before the position moves past them."""
        self.counted(len(self._records), len(self._rejections))
        while self._rejections:
            subject = self._store.names.rejected
            outcomes = await self._store.connection.store_many([(subject, each) for each in self._rejections])
            failed = [
                (data, why) for data, why in zip(self._rejections, outcomes, strict=True) if not isinstance(why, int)
            ]
            self._rejections = [data for data, _ in failed]
            for _, error in failed[:1]:
                if not isinstance(error, UnavailableError):
                    raise error
                await anyio.sleep(RETRY_PAUSE_S)
        more = await self.positions(whole=not skip)
        await self._writer.append(self._records, cursor=cursor, skip=skip, owner=self._owner, **more)
        self._records, self._size_bytes = [], 0

    async def _trim(self) -> None:
        """What LOG covers need not be kept, and manifests may hold secrets."""
        trimmed = 0
        while True:
            await anyio.sleep(_TRIM_INTERVAL_S)
            if (cursor := self._writer.last.cursor) > trimmed:
                cover = self._store.names.everything
                await retrying(partial(trim, self._store.connection, self._stream, cursor + 1, cover))
                trimmed = cursor
