"""Large values in JetStream's Object Store format, so that the usual NATS tools can list and fetch them.

A blob is its chunks and then a description, which makes it visible. Chunks are fetched by request, one at a time:
a consumer would wait for ever for chunks that were deleted, and deleting one blob can move the readers of another.
"""

import hashlib
import secrets
from base64 import urlsafe_b64encode
from collections.abc import AsyncGenerator, AsyncIterable

import msgspec

from asched.bus.jetstream.connection import Connection
from asched.bus.jetstream.errors import DamagedError
from asched.bus.jetstream.streams import last_message, next_message, provide, purge, subjects_in

__all__ = ["Blobs", "DamagedError"]


class _Description(msgspec.Struct):
    name: str
    bucket: str
    nuid: str
    size: int = 0
    chunks: int = 0
    digest: str = ""
    deleted: bool = False


class Blobs:
    """Every call raises UnavailableError while NATS is away, and may then be made again from the start."""

    def __init__(self, connection: Connection, bucket: str, *, replicas: int = 1) -> None:
        self._connection = connection
        self._bucket = bucket
        self._stream = f"OBJ_{bucket}"
        self._chunks = f"$O.{bucket}.C."
        self._descriptions = f"$O.{bucket}.M."
        self._replicas = replicas
        self._being_put: set[str] = set()

    async def ensure(self) -> None:
        config = {
            "name": self._stream,
            "subjects": [f"{self._chunks}>", f"{self._descriptions}>"],
            "num_replicas": self._replicas,
            "discard": "new",
            "allow_rollup_hdrs": True,
            "allow_direct": True,
        }
        await provide(self._connection, config)

    async def put(self, name: str, chunks: AsyncIterable[bytes]) -> None:
        """Stores a blob, in place of any of that name. Raises DamagedError if another process swept it meanwhile."""
        blob = _Description(name, self._bucket, nuid=secrets.token_hex(11))
        subject = self._chunks + blob.nuid
        digest = hashlib.sha256()
        self._being_put.add(subject)
        try:
            async for chunk in chunks:
                await self._connection.store(subject, chunk)
                digest.update(chunk)
                blob.size += len(chunk)
                blob.chunks += 1
            blob.digest = _digest_text(digest.digest())
            if (await subjects_in(self._connection, self._stream, subject)).get(subject, 0) != blob.chunks:
                raise DamagedError(f"chunks of {name} were removed while it was being stored")
            replaced = await self._describe(self._subject_of(name))
            await self._connection.store(
                self._subject_of(name), msgspec.json.encode(blob), headers={"Nats-Rollup": "sub"}
            )
        finally:
            self._being_put.remove(subject)
        if replaced:
            await self._purge(self._chunks + replaced.nuid)

    async def read(self, name: str) -> AsyncGenerator[bytes, None]:
        """Yields the chunks as they were put. It needs no clean-up; the digest is checked after the last one."""
        blob = await self._describe(self._subject_of(name))
        if blob is None:
            raise DamagedError(f"{name} is not in {self._bucket}")
        digest = hashlib.sha256()
        sequence = 0
        for _ in range(blob.chunks):
            chunk = await next_message(self._connection, self._stream, self._chunks + blob.nuid, sequence)
            if chunk is None:
                raise DamagedError(f"chunks of {name} are missing")
            sequence = chunk.sequence
            digest.update(chunk.data)
            yield chunk.data
        if _digest_text(digest.digest()) != blob.digest:
            raise DamagedError(f"{name} does not match its digest")

    async def names(self) -> list[str]:
        """The complete blobs, sorted."""
        return sorted(blob.name for blob in await self._describe_all())

    async def delete(self, name: str) -> None:
        """Does nothing if there is no such blob. It leaves no tombstone, since those would pile up."""
        blob = await self._describe(self._subject_of(name))
        await self._purge(self._subject_of(name))
        if blob:
            await self._purge(self._chunks + blob.nuid)

    async def sweep(self) -> None:
        """Removes chunks that belong to no blob, those of another process's unfinished `put` included."""
        stray = set(await subjects_in(self._connection, self._stream, f"{self._chunks}>")) - self._being_put
        for subject in stray - {self._chunks + blob.nuid for blob in await self._describe_all()}:
            await self._purge(subject)

    def _subject_of(self, name: str) -> str:
        if not name:
            raise ValueError("a blob needs a name")
        return self._descriptions + urlsafe_b64encode(name.encode()).decode()

    async def _describe(self, subject: str) -> _Description | None:
        """A description that is unreadable counts as none."""
        message = await last_message(self._connection, self._stream, subject)
        try:
            blob = msgspec.json.decode(message.data, type=_Description) if message else None
        except ValueError:
            return None
        return None if blob is None or blob.deleted else blob

    async def _describe_all(self) -> list[_Description]:
        subjects = await subjects_in(self._connection, self._stream, f"{self._descriptions}>")
        return [blob for subject in subjects if (blob := await self._describe(subject))]

    async def _purge(self, subject: str) -> None:
        await purge(self._connection, self._stream, {"filter": subject})


def _digest_text(digest: bytes) -> str:
    return "SHA-256=" + urlsafe_b64encode(digest).decode()
