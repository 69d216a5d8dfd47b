"""Creating, inspecting and trimming streams."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from typing import Any

from msgspec import Struct
from nats.js.api import DiscardPolicy, StorageType, StreamConfig, StreamInfo

from asched.bus.jetstream.connection import Connection
from asched.bus.jetstream.errors import ApiError, RefusedError, RewoundError, UnavailableError
from asched.bus.jetstream.replies import NO_MESSAGE, NO_STREAM, ignoring

SLOW_TIMEOUT_S = 10  # For requests that make the server create or rewrite files.
_NEW_LEADER_S = 0.2
_EPOCH = datetime.fromtimestamp(0, UTC)
_MAX_CONSUMERS = 1_000_000  # Left unlimited, current servers stop at 1,000.
_DUPLICATE_WINDOW_S = 120
_NO_PEERS = 10005
_NO_STORAGE = frozenset({10002, 10023, 10047})


class Message(Struct, gc=False):
    """A stored message."""

    sequence: int
    subject: str
    data: bytes
    headers: Mapping[str, str]
    stamp: int
    """When the server stored the message, in nanoseconds. It tells two messages apart that were given one sequence.

    Only a reader gets the last three digits: nats-py cuts them off a message that is fetched singly.
    """


class Stream(Struct, frozen=True):
    """A stream on disk. When full it refuses new messages if `discard_new`, and otherwise drops the oldest."""

    name: str
    subjects: tuple[str, ...]
    max_bytes: int
    max_age_s: float = 0
    discard_new: bool = True
    replicas: int = 1
    atomic: bool = False
    """The stream takes atomic batches, on a server that has them."""


class Info(Struct, frozen=True):
    """The state of a stream. It has no first sequence, because 2.9 servers misreport that after a trim."""

    last: int
    messages: int
    bytes: int
    max_bytes: int
    subjects: tuple[str, ...]


async def ensure(connection: Connection, stream: Stream) -> None:
    """Creates the stream unless it exists, in which case its subjects and limits stay as they are."""
    atomic = stream.atomic and connection.syncs_batches_once
    wanted = StreamConfig(
        name=stream.name,
        subjects=list(stream.subjects),
        max_bytes=stream.max_bytes,
        max_age=stream.max_age_s,
        discard=DiscardPolicy.NEW if stream.discard_new else DiscardPolicy.OLD,
        duplicate_window=min(_DUPLICATE_WINDOW_S, stream.max_age_s or _DUPLICATE_WINDOW_S),
        num_replicas=stream.replicas,
        max_consumers=_MAX_CONSUMERS,
        allow_atomic=atomic or None,
    )
    config = await provide(connection, wanted)
    if atomic and not config.allow_atomic:
        with connection.jetstream(SLOW_TIMEOUT_S) as jetstream:
            await jetstream.update_stream(config, allow_atomic=True)


async def provide(connection: Connection, config: StreamConfig) -> StreamConfig:
    """`ensure` for a configuration in nats-py's terms. Returns the configuration in force."""
    client = connection.client()
    if config.num_replicas != 1 and client.version < (2, 10):
        raise RefusedError("replicas need nats-server 2.10 or later: before that, two rival writers can both succeed")
    try:
        return await _config(connection, str(config.name)) or await _create(connection, config)
    except (UnavailableError, RefusedError):
        if await client.lacks_jetstream():
            raise RefusedError("this NATS server has no JetStream: start it with --jetstream") from None
        raise


async def set_subjects(connection: Connection, name: str, subjects: list[str]) -> None:
    config = (await _describe(connection, name)).config
    if config.subjects == subjects:
        return
    try:
        with connection.jetstream(SLOW_TIMEOUT_S) as jetstream:
            await jetstream.update_stream(config, subjects=subjects)
    except ApiError as error:
        raise _refusal(config, error) from None


async def info(connection: Connection, name: str) -> Info:
    found = await _describe(connection, name)
    return Info(
        last=found.state.last_seq,
        messages=found.state.messages,
        bytes=found.state.bytes,
        max_bytes=found.config.max_bytes or -1,
        subjects=tuple(found.config.subjects or ()),
    )


async def subjects_in(connection: Connection, name: str, pattern: str) -> dict[str, int]:
    """How many messages each subject that matches `pattern` holds, for up to 100,000 subjects."""
    return (await _describe(connection, name, pattern)).state.subjects or {}


async def last_message(connection: Connection, name: str, subject: str) -> Message | None:
    return await _get(connection, name, subject=subject)


async def message_at(connection: Connection, name: str, sequence: int) -> Message | None:
    return await _get(connection, name, seq=sequence) if sequence > 0 else None


async def next_message(connection: Connection, name: str, subject: str, after: int) -> Message | None:
    return await _get(connection, name, seq=after + 1, subject=subject, next=True)


async def check_reaches(connection: Connection, name: str, sequence: int, stamp: int = 0) -> int:
    """Returns the stream's last sequence. Raises RewoundError if it has lost the message that was read at `sequence`.

    With that message's `stamp`, this holds even once later messages have taken the lost ones' sequences.
    """
    for _ in range(2):  # A new leader may be a moment behind the replica that was read.
        last = 0
        with ignoring(NO_STREAM):
            last = (await info(connection, name)).last
        if last >= sequence:
            break
        await asyncio.sleep(_NEW_LEADER_S)
    else:
        raise RewoundError(f"stream {name} ends at {last}, but was read up to {sequence}")
    if stamp and (message := await message_at(connection, name, sequence)) and message.stamp != stamp - stamp % 1000:
        raise RewoundError(f"message {sequence} of stream {name} is not the one that was read")
    return last


async def skip_to(connection: Connection, name: str, last: int) -> None:
    """Empties a stream that ends before `last`, and has it go on from there. To readers, all of it has aged out."""
    await purge(connection, name, before=last + 1)
    # A live consumer would pass over the gap unawares. Its reader makes a new one, and looks at the stream then.
    consumers: list[str] = []
    with connection.jetstream() as jetstream:
        while page := await jetstream.consumers_info(name, offset=len(consumers)):
            consumers += [consumer.name for consumer in page]
    for consumer in consumers:
        with suppress(ApiError), connection.jetstream() as jetstream:  # The consumer may have gone by itself.
            await jetstream.delete_consumer(name, consumer)


async def trim(connection: Connection, name: str, before: int, cover: str, *, keep: Iterable[str] = ()) -> None:
    """Removes the messages below `before`, but never the stream's last, nor the last of a subject in `keep`.

    `cover` must match every subject of the stream. With no filter or `>`, a 2.9 server that crashes meanwhile
    loses later messages too; with a narrower one it moves readers past messages that are still there.
    A fence rests on its subject's last message, so name fenced subjects in `keep`.
    """
    state = await info(connection, name)
    if cover == ">" or not all(_covers(cover, subject) for subject in state.subjects):
        raise ValueError(f"{cover!r} must match all of {', '.join(state.subjects)}, and not be '>'")
    before = min(before, state.last)  # A 2.9 server that crashes with the stream empty starts again from 1.
    for subject in keep:
        if last := await last_message(connection, name, subject):
            before = min(before, last.sequence)
    if before > 1:  # A server takes a lower bound to mean everything.
        await purge(connection, name, subject=cover, before=before)


async def purge(connection: Connection, name: str, *, subject: str | None = None, before: int | None = None) -> None:
    """Unguarded: for a stream that has readers, use `trim`."""
    with connection.jetstream(SLOW_TIMEOUT_S) as jetstream:
        await jetstream.purge_stream(name, seq=before, subject=subject)


async def _describe(connection: Connection, name: str, subjects: str | None = None) -> StreamInfo:
    with connection.jetstream() as jetstream:
        found = await jetstream.stream_info(name, subjects)
    if found.config.num_replicas != 1 and not (found.cluster and found.cluster.leader):
        raise UnavailableError(f"stream {name} has no leader")  # What a follower says may be stale.
    return found


async def _config(connection: Connection, name: str) -> StreamConfig | None:
    with ignoring(NO_STREAM):
        return (await _describe(connection, name)).config
    return None


async def _create(connection: Connection, config: StreamConfig) -> StreamConfig:
    try:
        with connection.jetstream(SLOW_TIMEOUT_S) as jetstream:
            return (await jetstream.add_stream(config, storage=StorageType.FILE)).config
    except ApiError as error:
        # Losing a race shows as a name in use, overlapping subjects or a lack of storage.
        if existing := await _config(connection, str(config.name)):
            return existing
        if error.code == _NO_PEERS and "storage" not in error.description:
            raise UnavailableError(f"stream {config.name} waits for servers: {error.description}") from None
        raise _refusal(config, error) from None


def _refusal(config: StreamConfig, error: ApiError) -> RefusedError:
    if error.code in _NO_STORAGE and (config.max_bytes or 0) > 0:
        return RefusedError(
            f"NATS has too little storage to reserve {config.max_bytes:,} bytes for stream {config.name}: "
            "lower the stream's limit, or raise the server's max_file_store"
        )
    return RefusedError(f"NATS refuses stream {config.name}: {error}")


async def _get(connection: Connection, name: str, **query: Any) -> Message | None:
    with ignoring(NO_MESSAGE), connection.jetstream() as jetstream:
        found = await jetstream.get_msg(name, **query)
        assert found.seq and found.subject and found.time
        stamp = (found.time - _EPOCH) // timedelta(microseconds=1) * 1000
        return Message(found.seq, found.subject, found.data or b"", found.headers or {}, stamp)
    return None


def _covers(cover: str, subject: str) -> bool:
    for wide, narrow in zip_longest(cover.split("."), subject.split(".")):
        if wide == ">":
            return narrow is not None
        if narrow in (None, ">") or wide not in ("*", narrow):
            return False
    return True
