"""Moves an inbox into LOG. Each entry says how far it covers the inbox, so a successor resumes exactly.

An inbox that loses its tail gives the lost messages' sequences to new ones. So an entry also has the stamp of the last
message that it covers, and reading goes back to the first message that was stored after that one.
"""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress

import anyio
from msgspec import Raw

from asched.bus.errors import NeedsRecoveryError
from asched.bus.formats import pack
from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.errors import GapError, RewoundError
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Message, check_reaches, info, trim
from asched.bus.messages import DISOWN_HEADER, OWNER_HEADER, Reference, Rejection
from asched.bus.rejections import Rejections
from asched.bus.signal import Breather, Signal, clock
from asched.bus.store import Store
from asched.bus.writer import Writer
from asched.objects import limits
from asched.objects.base import Deletion, Object
from asched.objects.errors import InvalidError, quote
from asched.objects.parse import Refusal
from asched.objects.patches import Cancel, EvictionRequest, NodePatch, PodPatch
from asched.objects.reports import NodeReport, PodReport, Release, Spare
from asched.state.records import NodeChange

logger = logging.getLogger("asched.inbox")

_ENTRY_BYTES = 256 << 10  # An entry ends with the object that takes it past this.
_REJECTIONS_AT_ONCE = 1024
_THREAD_BYTES = 64 << 10  # A larger message may take a second to read, and the lease must be renewed meanwhile.
# An entry costs every service a round of work. Past a burst, those that no new pod waits for come at this interval.
_UNHURRIED_INTERVAL_S = 0.06
_UNHURRIED_BURST = 8
_TRIM_INTERVAL_S = 5
_WATCH_INTERVAL_S = 0.5
_KIND_CHANGED = {NodeReport: "Node", NodePatch: "Node", PodPatch: "Pod", Cancel: "Pod", EvictionRequest: "Pod"}


def _identity(item: Object) -> dict[str, str]:
    kind = item.kind if isinstance(item, Deletion) else _KIND_CHANGED.get(type(item), type(item).__name__)
    return {"kind": kind, "namespace": item.namespace, "name": item.name}


def checked_size(packed: bytes) -> bytes:
    if len(packed) > limits.OBJECT_BYTES:
        raise InvalidError(
            "", f"what placement reads of it has {len(packed)} bytes; the limit is {limits.OBJECT_BYTES}"
        )
    return packed


class Inbox:
    """Subclasses say how a message is read."""

    def __init__(self, store: Store, stream: str, writer: Writer, gather_s: float) -> None:
        """An entry costs every service a round of work, so a trickle is gathered. The first message never waits."""
        self._store = store
        self._stream = stream
        self._writer = writer
        self._gather_s = gather_s
        self._wanted = 0
        self._unhurried_from = 0.0
        self._hurried = Signal()
        self._records: list[Raw] = []
        self._rejections = Rejections(store, writer)
        self._accepted = 0
        self._size_bytes = 0
        self._owner = writer.last.owner

    def parse(self, message: Message) -> Iterable[Object | Refusal]:
        """It may be called in a thread."""
        raise NotImplementedError

    def news(self, record: Object) -> Object | NodeChange | None:
        """What to append for it, if anything. Called once for each record that is valid, in order.

        It may still refuse the record, with InvalidError.
        """
        return record

    def news_of_rejection(self, rejection: Rejection) -> Object | None:
        """What to append for it, if anything."""
        return None

    async def positions(self, *, whole: bool) -> dict[str, int]:
        """More fields for the entry that is about to be appended. `whole` if it ends with the end of a message."""
        return {}

    def is_urgent(self, message: Message) -> bool:
        """A guess, before it is parsed, at whether it holds a new pod. A wrong one only changes when it is appended."""
        return False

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
            tasks.start_soon(self._keep_trimming)
            tasks.start_soon(self._watch)
            while True:
                try:
                    await self._read()
                except GapError as gap:
                    await self._writer.append(())  # It is refused if a successor has read and trimmed them.
                    raise NeedsRecoveryError(f"{gap}, and LOG does not have them") from None
                except RewoundError as error:
                    await self._store.ensure()
                    cursor, stamp = await retrying(self._last_read_survivor)
                    await self._flush(cursor, 0, stamp)
                    logger.error("Going back to message %d, since the inbox has lost its tail: %s", cursor + 1, error)

    @property
    def _anchor(self) -> tuple[int, int]:
        last = self._writer.last
        return last.cursor + bool(last.skip), last.stamp

    async def _last_read_survivor(self) -> tuple[int, int]:
        """The sequence and stamp of the last message that LOG covers and the inbox has not lost."""
        connection = self._store.connection
        last = self._writer.last
        kept = await info(connection, self._stream)
        if not kept.messages:
            return min(kept.last, last.cursor), 0
        previous_stamp = 0
        async with Reader(connection, self._stream, 0, lossy=True) as reader:
            while True:
                for message in await reader.read():
                    # The server's clock may have been set back by the accident, so a step back marks a new one too.
                    if message.sequence > last.cursor or not previous_stamp <= message.stamp <= last.stamp:
                        return min(message.sequence - 1, last.cursor), previous_stamp
                    previous_stamp = message.stamp
                if not reader.pending:
                    return reader.cursor, previous_stamp

    async def _read(self) -> None:
        writer = self._writer
        async with Reader(self._store.connection, self._stream, writer.last.cursor, anchor=self._anchor) as reader:
            while True:
                messages: list[Message] = []
                with anyio.CancelScope(deadline=min(await self.tick(), writer.idle_deadline)):
                    messages = await reader.read()
                if messages:
                    if not (reader.pending or self._wanted > writer.last.cursor or any(map(self.is_urgent, messages))):
                        messages += await self._gather(reader)
                    next_at = clock() + self._gather_s
                    await self._take(messages)
                    if not reader.pending and reader.cursor >= self._wanted and clock() < next_at:
                        await self._pause(next_at)
                elif clock() >= writer.idle_deadline:
                    await self._flush(writer.last.cursor, writer.last.skip, writer.last.stamp)

    async def _gather(self, reader: Reader) -> list[Message]:
        """Waits until an entry that is in no hurry is due, and returns the messages that came meanwhile."""
        if clock() < self._unhurried_from:
            reader.on_arrival = self._hurry_if_urgent
            await self._pause(self._unhurried_from)
            reader.on_arrival = None
        earliest = clock() - _UNHURRIED_BURST * _UNHURRIED_INTERVAL_S
        self._unhurried_from = min(max(self._unhurried_from, earliest), clock()) + _UNHURRIED_INTERVAL_S
        return reader.arrived()

    def _hurry_if_urgent(self, message: Message) -> None:
        if self.is_urgent(message):
            self._hurried.set()

    async def _pause(self, until: float) -> None:
        self._hurried = Signal()
        await self._hurried.wait(until)

    async def _take(self, messages: list[Message]) -> None:
        skip = self._writer.last.skip
        breather = Breather()
        for message in messages:
            if len(message.data) > _THREAD_BYTES:
                items = await anyio.to_thread.run_sync(self._parsed, message)
            else:
                items = self._parsed(message)
            if message.headers or self._owner:
                from_tenant = self._store.names.tenant_of(message.subject)  # It may neither claim nor end a claim.
                items = self._check_owner({} if from_tenant else message.headers, items)
            for index, item in enumerate(items):
                if index >= skip:
                    self._add(message, index, item)
                    if self._size_bytes >= _ENTRY_BYTES or len(self._rejections) >= _REJECTIONS_AT_ONCE:
                        await self._flush(message.sequence - 1, index + 1, message.stamp)
            skip = 0
            if len(message.data) > 4096:
                await breather.breathe()
        await self._flush(messages[-1].sequence, 0, messages[-1].stamp)

    def _parsed(self, message: Message) -> Iterable[Object | Refusal]:
        try:
            return self.parse(message)
        except Exception as error:  # A fault of ours. The message would be read again by every successor.
            logger.exception("Cannot read message %d of %s", message.sequence, self._stream)
            return [Refusal(InvalidError("", f"asched could not read the message: {type(error).__name__}"), {})]

    def _check_owner(self, headers: Mapping[str, str], items: Iterable[Object | Refusal]) -> Iterable[Object | Refusal]:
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
            try:
                packed = checked_size(pack(item))
                if (news := self.news(item)) is not None:
                    self._append(packed if news is item else pack(news))
                    self._accepted += 1
                return
            except InvalidError as error:
                item = Refusal(error, _identity(item))
        field = item.error.field[: limits.TEXT]
        subject = self._store.names.as_sent(message.subject)
        rejection = Rejection(subject, message.sequence, index, Reference(**item.object), field, item.error.cause)
        self._rejections.add(rejection)
        if record := self.news_of_rejection(rejection):
            self._append(pack(record))

    def _append(self, packed: bytes) -> None:
        self._records.append(Raw(packed))
        self._size_bytes += len(packed)

    async def _flush(self, cursor: int, skip: int, stamp: int) -> None:
        """Rejections are stored before the position moves past them."""
        self.counted(self._accepted, len(self._rejections))
        self._accepted = 0
        await self._rejections.store()
        fields = {"cursor": cursor, "skip": skip, "stamp": stamp, "rejected": self._rejections.position}
        await self._writer.append(self._records, owner=self._owner, **fields, **await self.positions(whole=not skip))
        self._records = []
        self._size_bytes = 0

    async def _watch(self) -> None:
        """An idle writer too must notice soon what a server that was away has lost."""
        while True:
            await self._writer.confirm()
            await self._rejections.repair()
            await anyio.sleep(_WATCH_INTERVAL_S)

    async def _keep_trimming(self) -> None:
        """What LOG covers need not be kept, and a producer's manifests may hold secrets."""
        trimmed_at = (0, 0)
        while True:
            await anyio.sleep(_TRIM_INTERVAL_S)
            if self._anchor != trimmed_at:
                with suppress(RewoundError):  # The reader sees to it.
                    trimmed_at = await retrying(self._trim)

    async def _trim(self) -> tuple[int, int]:
        """The last message covered stays, for its stamp."""
        connection = self._store.connection
        anchor = self._anchor
        await check_reaches(connection, self._stream, *anchor)
        await self._writer.confirm()
        await trim(connection, self._stream, anchor[0], self._store.names.everything)
        return anchor
