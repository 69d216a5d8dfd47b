"""How entries, checkpoints and the services' own messages are encoded: one byte of version, then MessagePack."""

from typing import Generic, TypeVar

import msgspec
from msgspec import msgpack

from asched.bus.jetstream.errors import BusError, DamagedError
from asched.cluster.records import load_shape, store_shape

T = TypeVar("T")

VERSION = 1
_MARK = bytes([VERSION])

pack = msgpack.Encoder(enc_hook=store_shape).encode
"""Without the version, for parts that are then embedded as `msgspec.Raw`."""


class NewerFormatError(BusError):
    """A later release wrote it."""


def encode(value: object) -> bytes:
    return _MARK + pack(value)


class Format(Generic[T]):
    def __init__(self, schema: type[T], what: str) -> None:
        self._decode, self._what = msgpack.Decoder(schema, dec_hook=load_shape).decode, what

    def decode(self, data: bytes) -> T:
        if data[:1] > _MARK:
            raise NewerFormatError(
                f"{self._what} has format {data[0]}, and this release reads up to format {VERSION}: upgrade asched"
            )
        try:
            return self._decode(memoryview(data)[1:])
        except msgspec.DecodeError as error:
            raise DamagedError(f"{self._what} is damaged: {error}") from None
