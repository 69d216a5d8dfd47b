"""Large values in JetStream's Object Store, written and read one chunk at a time.

nats-py's ObjectStore writes and describes them. Its `get` and `list` are not used: their consumers wait for ever for
what was deleted meanwhile, and `get` buffers without bound and cannot stop after the first chunks.
"""

import hashlib
import io
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from typing import Any

from nats.js.api import DiscardPolicy, ObjectInfo, ObjectMeta, ObjectMetaOptions, StreamConfig
from nats.js.errors import BadObjectMetaError, ObjectNotFoundError
from nats.js.object_store import ObjectStore

from asched.bus.jetstream.connection import Connection
from asched.bus.jetstream.errors import DamagedError
from asched.bus.jetstream.replies import check_bucket_exists
from asched.bus.jetstream.streams import SLOW_TIMEOUT_S, next_message, provide, purge, subjects_in


class _ChunkFile(io.BufferedIOBase):
    """A file that gives one chunk for each read. ObjectStore stores each read as one message."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)

    def readinto(self, buffer: Any) -> int:
        chunk = next(self._chunks, b"")
        buffer[: len(chunk)] = chunk  # The buffer is a bytearray, which grows to fit.
        return len(chunk)


class Blobs:
    """Every call raises UnavailableError while NATS is away, and may then be made again from the start."""

    def __init__(self, connection: Connection, bucket: str, *, replicas: int = 1) -> None:
        self._connection = connection
        self._bucket = bucket
        self._stream = f"OBJ_{bucket}"
        self._chunks = f"$O.{bucket}.C."
        self._descriptions = f"$O.{bucket}.M."
        self._replicas = replicas
        self._puts = 0

    async def ensure(self) -> None:
        config = StreamConfig(
            name=self._stream,
            subjects=[f"{self._chunks}>", f"{self._descriptions}>"],
            num_replicas=self._replicas,
            discard=DiscardPolicy.NEW,
            allow_rollup_hdrs=True,
            allow_direct=True,
        )
        await provide(self._connection, config)

    async def put(self, name: str, chunks: Iterable[bytes]) -> None:
        """Stores a blob, in place of any of that name. `chunks` is iterated in another thread; empty ones are left out.

        Raises DamagedError if another process swept the blob meanwhile.
        """
        if not await self._describe(name):
            await self._purge(self._subject_of(name))  # ObjectStore would fail on an unreadable description.
        meta = ObjectMeta(options=ObjectMetaOptions(max_chunk_size=self._connection.max_payload))
        self._puts += 1
        try:
            with self._connection.jetstream(SLOW_TIMEOUT_S, writing_to=self._stream) as jetstream:
                blob = await ObjectStore(self._bucket, self._stream, jetstream).put(name, _ChunkFile(chunks), meta)
        finally:
            self._puts -= 1
        if not await self._has_chunks(blob):
            await self.delete(name)
            raise DamagedError(f"chunks of {name} were removed while it was being stored")

    async def read(self, name: str) -> AsyncGenerator[bytes, None]:
        """Yields the chunks as they were put. The digest is checked after the last one."""
        blob = await self._describe(name)
        if blob is None:
            raise DamagedError(f"{name} is not in {self._bucket}")
        digest = hashlib.sha256()
        sequence = 0
        for _ in range(blob.chunks or 0):
            chunk = await next_message(self._connection, self._stream, self._chunks + blob.nuid, sequence)
            if chunk is None:
                raise DamagedError(f"chunks of {name} are missing")
            sequence = chunk.sequence
            digest.update(chunk.data)
            yield chunk.data
        if "SHA-256=" + urlsafe_b64encode(digest.digest()).decode() != blob.digest:
            raise DamagedError(f"{name} does not match its digest")

    async def names(self) -> list[str]:
        """The complete blobs, sorted."""
        return sorted(blob.name for blob in await self._describe_all())

    async def delete(self, name: str) -> None:
        """Does nothing if there is no such blob. Unlike ObjectStore it leaves no tombstone: those would pile up."""
        blob = await self._describe(name)
        await self._purge(self._subject_of(name))
        if blob:
            await self._purge(self._chunks + blob.nuid)

    async def sweep(self) -> None:
        """Removes what failed `put`s left, and another process's unfinished one. Does nothing during one of ours."""
        stray = set(await subjects_in(self._connection, self._stream, f"{self._chunks}>"))
        if self._puts:
            return
        for blob in await self._describe_all():
            # ObjectStore purges the chunks if the description gets no answer, though it may have been stored.
            if await self._has_chunks(blob):
                stray.discard(self._chunks + blob.nuid)
            else:
                await self._purge(self._subject_of(blob.name))
        for subject in stray:
            await self._purge(subject)

    def _subject_of(self, name: str) -> str:
        if not name:
            raise ValueError("a blob needs a name")
        return self._descriptions + urlsafe_b64encode(name.encode()).decode()

    async def _has_chunks(self, blob: ObjectInfo) -> bool:
        counts = await subjects_in(self._connection, self._stream, self._chunks + blob.nuid)
        return sum(counts.values()) >= (blob.chunks or 0)

    async def _describe(self, name: str) -> ObjectInfo | None:
        """A description that is unreadable counts as none."""
        with self._connection.jetstream() as jetstream, suppress(BadObjectMetaError):
            try:
                return await ObjectStore(self._bucket, self._stream, jetstream).get_info(name)
            except ObjectNotFoundError as error:
                check_bucket_exists(error)
        return None

    async def _describe_all(self) -> list[ObjectInfo]:
        names = []
        for subject in await subjects_in(self._connection, self._stream, f"{self._descriptions}>"):
            with suppress(ValueError):
                names.append(urlsafe_b64decode(subject.removeprefix(self._descriptions)).decode())
        return [blob for name in names if (blob := await self._describe(name))]

    async def _purge(self, subject: str) -> None:
        await purge(self._connection, self._stream, subject=subject)
