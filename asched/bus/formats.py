"""How entries, checkpoints and the services' own messages are encoded: a mark, a version byte, MessagePack."""

from typing import Generic, TypeVar

import msgspec
from msgspec import msgpack

from asched.bus.jetstream.errors import BusError, DamagedError
from asched.state import format_1
from asched.state.records import Entry, load_shape, store_shape

T = TypeVar("T")

VERSION = 2
MARK = b"\xa5ASC"
"""Tells a stranger's message, which is passed over, from one of a later release, which must not be."""
_HEAD = MARK + bytes([VERSION])

pack = msgpack.Encoder(enc_hook=store_shape).encode
"""Without the version, for parts that are then embedded as `msgspec.Raw`."""


class NewerFormatError(BusError):
    """A later release wrote it."""


def encode(value: object) -> bytes:
    return _HEAD + pack(value)


class Format(Generic[T]):
    def __init__(self, schema: type[T], what: str) -> None:
        self._decode = msgpack.Decoder(schema, dec_hook=load_shape).decode
        self._what = what

    def decode(self, data: bytes) -> T:
        if not data.startswith(MARK) or len(data) < len(_HEAD):
            raise DamagedError(f"{self._what} is not from asched")
        if data[len(MARK)] > VERSION:
            raise NewerFormatError(
                f"{self._what} has format {data[len(MARK)]}, and this release reads up to format {VERSION}: "
                "upgrade asched"
            )
        try:
            return self._decode(memoryview(data)[len(_HEAD) :])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise DamagedError(f"{self._what} is damaged: {error}") from None


_ENTRY = Format(Entry, "an entry of LOG")
_ENTRY_1 = Format(format_1.Entry, "an entry of LOG")


def decode_entry(data: bytes) -> Entry:
    """Of any format up to today's."""
    return format_1.migrated(_ENTRY_1.decode(data)) if data.startswith(MARK + b"\x01") else _ENTRY.decode(data)
