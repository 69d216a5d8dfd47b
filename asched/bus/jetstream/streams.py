"""Creating, inspecting and trimming streams."""

import asyncio
import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from asched.bus.jetstream.connection import Connection
from asched.bus.jetstream.errors import ApiError, RefusedError, RewoundError, UnavailableError
from asched.bus.jetstream.replies import NO_MESSAGE, NO_STREAM
from asched.bus.jetstream.wire import parse_headers

__all__ = [
    "Info",
    "Message",
    "Stream",
    "check_reaches",
    "ensure",
    "info",
    "last_message",
    "message_at",
    "nanoseconds",
    "next_message",
    "provide",
    "purge",
    "skip_to",
    "subjects_in",
    "trim",
    "update",
]

SLOW_TIMEOUT_S = 10  # For requests that make the server create or rewrite files.
_NEW_LEADER_S = 0.2
_NO_PEERS = 10005
_NO_STORAGE = frozenset({10002, 10023, 10047})


class Message(Struct, gc=False):
    """A stored message."""

    sequence: int
    subject: str
    data: bytes
    header_block: bytes = b""
    stamp: int = 0
    """When the server stored it, in nanoseconds. It tells two messages apart that were given one sequence."""

    @property
    def headers(self) -> dict[str, str]:
        return parse_headers(self.header_block)


class Stream(Struct, frozen=True):
    """A stream on disk. When full it refuses new messages if `discard_new`, and otherwise drops the oldest."""

    name: str
    subjects: tuple[str, ...]
    max_bytes: int
    max_age_s: float = 0
    discard_new: bool = True
    replicas: int = 1
    max_consumers: int = 1_000_000  # Left unlimited, current servers stop at 1,000.
    duplicate_window_s: float = 120
    atomic: bool = False
    """It takes atomic batches, on a server that has them."""


class Info(Struct, frozen=True):
    """It has no first sequence, because 2.9 servers misreport that after a trim."""

    last: int
    messages: int
    bytes: int
    max_bytes: int
    subjects: tuple[str, ...]
    created: str


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


async def ensure(connection: Connection, stream: Stream) -> None:
    """Creates the stream unless it exists, in which case its subjects and limits stay as they are."""
    fixed = {"name": stream.name, "num_replicas": stream.replicas, "max_consumers": stream.max_consumers}
    atomic = {"allow_atomic": True} if stream.atomic and connection.syncs_batches_once else {}
    config = await provide(connection, fixed | _adjustable(stream) | atomic)
    if atomic and not config.get("allow_atomic"):
        await connection.api(f"STREAM.UPDATE.{stream.name}", config | atomic, timeout_s=SLOW_TIMEOUT_S)


async def provide(connection: Connection, config: dict[str, Any]) -> dict[str, Any]:
    """`ensure` for a configuration in JetStream's own terms. Returns the configuration in force."""
    server, name = connection.link().info, config["name"]
    if config["num_replicas"] > 1 and connection.server_version < (2, 10):
        raise RefusedError(
            f"replicas need nats-server 2.10 or later: on {server['version']} two rival writers can both succeed"
        )
    try:
        return await _config(connection, name) or await _create(connection, config)
    except (UnavailableError, RefusedError):
        if connection.connected and not server.get("jetstream") and not server.get("cluster"):
            raise RefusedError("this NATS server has no JetStream: start it with --jetstream") from None
        raise


async def update(connection: Connection, stream: Stream) -> None:
    """Sets an existing stream's subjects and limits. Its replicas and `max_consumers` stay."""
    config = (await _describe(connection, stream.name))["config"] | _adjustable(stream)
    try:
        await connection.api(f"STREAM.UPDATE.{stream.name}", config, timeout_s=SLOW_TIMEOUT_S)
    except ApiError as error:
        raise _refusal(config, error) from None


async def info(connection: Connection, name: str) -> Info:
    answer = await _describe(connection, name)
    config, state = answer["config"], answer["state"]
    return Info(
        last=state["last_seq"],
        messages=state["messages"],
        bytes=state["bytes"],
        max_bytes=config["max_bytes"],
        subjects=tuple(config.get("subjects", ())),
        created=answer["created"],
    )


async def subjects_in(connection: Connection, name: str, pattern: str) -> dict[str, int]:
    """How many messages each subject that matches `pattern` holds, for up to 100,000 subjects."""
    return (await _describe(connection, name, {"subjects_filter": pattern}))["state"].get("subjects") or {}


async def last_message(connection: Connection, name: str, subject: str) -> Message | None:
    return await _get(connection, name, {"last_by_subj": subject})


async def message_at(connection: Connection, name: str, sequence: int) -> Message | None:
    return await _get(connection, name, {"seq": sequence}) if sequence > 0 else None


async def next_message(connection: Connection, name: str, subject: str, after: int) -> Message | None:
    return await _get(connection, name, {"seq": after + 1, "next_by_subj": subject})


async def check_reaches(connection: Connection, name: str, sequence: int, stamp: int = 0) -> int:
    """Returns the stream's last sequence. Raises RewoundError if it has lost the message that was read at `sequence`.

    With that message's `stamp`, this holds even once later messages have taken the lost ones' sequences.
    """
    for _ in range(2):  # A new leader may be a moment behind the replica that was read.
        try:
            last = (await info(connection, name)).last
        except ApiError as error:
            if error.code != NO_STREAM:
                raise
            last = 0
        if last >= sequence:
            break
        await asyncio.sleep(_NEW_LEADER_S)
    else:
        raise RewoundError(f"stream {name} ends at {last}, but was read up to {sequence}")
    if stamp and (message := await message_at(connection, name, sequence)) and message.stamp != stamp:
        raise RewoundError(f"message {sequence} of stream {name} is not the one that was read")
    return last


async def skip_to(connection: Connection, name: str, last: int) -> None:
    """Empties a stream that ends before `last`, and has it go on from there. To readers, all of it has aged out."""
    await purge(connection, name, {"seq": last + 1})
    # A live consumer would pass over the gap unawares. Its reader makes a new one, and looks at the stream then.
    consumers: list[str] = []
    while page := (await connection.api(f"CONSUMER.NAMES.{name}", {"offset": len(consumers)})).get("consumers"):
        consumers += page
    for consumer in consumers:
        with suppress(ApiError):  # It has gone by itself.
            await connection.api(f"CONSUMER.DELETE.{name}.{consumer}")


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
        await purge(connection, name, {"filter": cover, "seq": before})


async def purge(connection: Connection, name: str, request: dict[str, Any]) -> None:
    """Unguarded: for a stream that has readers, use `trim`."""
    await connection.api(f"STREAM.PURGE.{name}", request, timeout_s=SLOW_TIMEOUT_S)


def _adjustable(stream: Stream) -> dict[str, Any]:
    return {
        "subjects": stream.subjects,
        "max_bytes": stream.max_bytes,
        "max_age": nanoseconds(stream.max_age_s),
        "discard": "new" if stream.discard_new else "old",
        "duplicate_window": nanoseconds(min(stream.duplicate_window_s, stream.max_age_s or stream.duplicate_window_s)),
    }


async def _describe(connection: Connection, name: str, options: dict[str, Any] | None = None) -> dict[str, Any]:
    answer = await connection.api(f"STREAM.INFO.{name}", options)
    if answer["config"]["num_replicas"] > 1 and not answer.get("cluster", {}).get("leader"):
        raise UnavailableError(f"stream {name} has no leader")  # What a follower says may be stale.
    return answer


async def _config(connection: Connection, name: str) -> dict[str, Any] | None:
    try:
        return dict((await _describe(connection, name))["config"])
    except ApiError as error:
        if error.code != NO_STREAM:
            raise
        return None


async def _create(connection: Connection, config: dict[str, Any]) -> dict[str, Any]:
    name = config["name"]
    try:
        answer = await connection.api(f"STREAM.CREATE.{name}", config | {"storage": "file"}, timeout_s=SLOW_TIMEOUT_S)
        return dict(answer["config"])
    except ApiError as error:
        # Losing a race shows as a name in use, overlapping subjects or a lack of storage.
        if existing := await _config(connection, name):
            return existing
        if error.code == _NO_PEERS and "storage" not in error.description:
            raise UnavailableError(f"stream {name} waits for servers: {error.description}") from None
        raise _refusal(config, error) from None


def _refusal(config: dict[str, Any], error: ApiError) -> RefusedError:
    if error.code in _NO_STORAGE and config.get("max_bytes", 0) > 0:
        return RefusedError(
            f"NATS has too little storage to reserve {config['max_bytes']:,} bytes for stream {config['name']}: "
            "lower the stream's limit, or raise the server's max_file_store"
        )
    return RefusedError(f"NATS refuses stream {config['name']}: {error}")


async def _get(connection: Connection, name: str, query: dict[str, Any]) -> Message | None:
    try:
        found = (await connection.api(f"STREAM.MSG.GET.{name}", query))["message"]
    except ApiError as error:
        if error.code != NO_MESSAGE:
            raise
        return None
    data, header_block = b64decode(found.get("data", "")), b64decode(found.get("hdrs", ""))
    return Message(found["seq"], found["subject"], data, header_block, _stamp(found["time"]))


def _stamp(time: str) -> int:
    """`datetime` would cut the nanoseconds off."""
    fraction = re.search(r"\.(\d+)", time)
    seconds = int(datetime.fromisoformat(time).replace(microsecond=0).timestamp())
    return seconds * 10**9 + (int(fraction[1].ljust(9, "0")) if fraction else 0)


def _covers(cover: str, subject: str) -> bool:
    for wide, narrow in zip_longest(cover.split("."), subject.split(".")):
        if wide == ">":
            return narrow is not None
        if narrow in (None, ">") or wide not in ("*", narrow):
            return False
    return True
