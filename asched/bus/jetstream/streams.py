"""Creating, inspecting and trimming streams."""

from base64 import b64decode
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from asched.bus.jetstream.connection import Connection
from asched.bus.jetstream.errors import ApiError, RefusedError, UnavailableError
from asched.bus.jetstream.replies import NO_MESSAGE, NO_STREAM
from asched.bus.jetstream.wire import parse_headers

__all__ = [
    "Info",
    "Message",
    "Stream",
    "ensure",
    "info",
    "last_message",
    "message_at",
    "nanoseconds",
    "next_message",
    "provide",
    "purge",
    "subjects_in",
    "trim",
    "update",
]

SLOW_TIMEOUT_S = 10  # For requests that make the server create or rewrite files.
_NO_PEERS = 10005
_NO_STORAGE = frozenset({10002, 10023, 10047})


class Message(Struct, gc=False):
    """A stored message."""

    sequence: int
    subject: str
    data: bytes
    header_block: bytes = b""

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
    """Creates the stream unless it exists, in which case it stays as it is."""
    fixed = {"name": stream.name, "num_replicas": stream.replicas, "max_consumers": stream.max_consumers}
    await provide(connection, fixed | _adjustable(stream))


async def provide(connection: Connection, config: dict[str, Any]) -> dict[str, Any]:
    """`ensure` for a configuration in JetStream's own terms. Returns the configuration in force."""
    server, name = connection.link().info, config["name"]
    if config["num_replicas"] > 1 and [int(part) for part in server["version"].split(".")[:2]] < [2, 10]:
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
    return Message(found["seq"], found["subject"], b64decode(found.get("data", "")), b64decode(found.get("hdrs", "")))


def _covers(cover: str, subject: str) -> bool:
    for wide, narrow in zip_longest(cover.split("."), subject.split(".")):
        if wide == ">":
            return narrow is not None
        if narrow in (None, ">") or wide not in ("*", narrow):
            return False
    return True
