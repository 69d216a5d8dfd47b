"""The controller's rows, in a stream that only the active controller can append to.

Each entry puts or removes rows, so reading the stream in order gives the state. Once the stream has doubled, all rows
are put again and what precedes them is trimmed. A step too large for one message counts only with its last entry.
"""

from collections.abc import Callable, Iterable, Mapping

import msgspec
from msgspec import Raw, Struct

from asched.bus.jetstream.connection import Connection, retrying
from asched.bus.jetstream.fence import Fence
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Stream, ensure, trim
from asched.bus.names import Names
from asched.workloads.managed.rows import Row

_ENTRY_BYTES = 128 << 10
_LEAST_GROWTH_BYTES = 8 << 20
_UNLIMITED = -1  # The controller bounds its rows, and a limit would have NATS reserve the room.
_REMOVED = Raw(b"null")


class _Entry(Struct):
    writer: str
    after: int
    """The sequence of the entry before, which makes each entry's bytes unique, as the fence needs."""
    rows: dict[str, Raw]
    position: int
    """The rows include every event up to this one."""
    more: bool


_encode = msgspec.json.Encoder().encode
_decode_entry = msgspec.json.Decoder(_Entry).decode
_decode_row = msgspec.json.Decoder(Row).decode


class Journal:
    def __init__(self, connection: Connection, names: Names, writer: str, replicas: int) -> None:
        self._connection = connection
        self._stream = Stream(names.journal_stream, (names.journal,), _UNLIMITED, replicas=replicas)
        self._fence = Fence(connection, names.journal_stream, names.journal)
        self._writer = writer
        self._bytes = 0
        self._live_bytes = 0
        """What all rows took when they were last put."""

    async def open(self) -> tuple[list[Row], int]:
        """Fences out any predecessor, and returns its rows and their position."""
        await retrying(ensure, self._connection, self._stream)
        last = await self._fence.open()
        rows, position = await self._read(last.sequence) if last else ({}, 0)
        self._live_bytes = sum(len(key) + len(row) for key, row in rows.items())
        await self._append({}, position)
        return [_decode_row(row) for row in rows.values()], position

    async def store(self, changed: Mapping[str, Row | None], position: int, every: Callable[[], Iterable[Row]]) -> None:
        """It encodes before it waits, so the caller may go on changing the rows. `every` gives all that exist."""
        encoded = {key: Raw(_encode(row)) for key, row in changed.items()}
        if self._bytes < 2 * self._live_bytes + _LEAST_GROWTH_BYTES:
            await self._append(encoded, position)
            return
        first = self._fence.last + 1
        self._bytes = 0
        await self._append({row.key: Raw(_encode(row)) for row in every()} | encoded, position)
        self._live_bytes = self._bytes
        await retrying(trim, self._connection, self._stream.name, first, self._stream.subjects[0])

    async def _append(self, rows: Mapping[str, Raw], position: int) -> None:
        part: dict[str, Raw] = {}
        size = 0
        for key, row in rows.items():
            if size + len(row) > _ENTRY_BYTES and part:
                await self._append_entry(part, position, more=True)
                part = {}
                size = 0
            part[key] = row
            size += len(key) + len(row)
        await self._append_entry(part, position, more=False)

    async def _append_entry(self, rows: dict[str, Raw], position: int, *, more: bool) -> None:
        data = _encode(_Entry(self._writer, self._fence.last, rows, position, more))
        await self._fence.append(data)
        self._bytes += len(data)

    async def _read(self, last: int) -> tuple[dict[str, Raw], int]:
        rows: dict[str, Raw] = {}
        step: dict[str, Raw] = {}
        position = 0
        writer = ""
        async with Reader(self._connection, self._stream.name, 0, batch=50, lossy=True) as reader:
            while reader.cursor < last:
                for message in await reader.read():
                    self._bytes += len(message.data)
                    entry = _decode_entry(message.data)
                    step = step | entry.rows if entry.writer == writer else entry.rows
                    writer = entry.writer
                    if not entry.more:
                        _fold(rows, step)
                        step = {}
                        position = entry.position
        return rows, position


def _fold(rows: dict[str, Raw], step: Mapping[str, Raw]) -> None:
    for key, row in step.items():
        if row == _REMOVED:
            rows.pop(key, None)
        else:
            rows[key] = row
