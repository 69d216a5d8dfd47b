"""Publishes many messages for the price of one round trip, with no gap and no repeat.

Each message names the sequence that the stream must end with, so one refusal makes all that follow fail, and the
last stored message is a true place to resume from. Rivals that publish the same messages in the same order are
safe. A stranger's message takes the slot of one of ours, which only permissions can prevent.

A server that syncs every write would sync each message of a chain. So where it can, a long chain goes as one atomic
batch, which is synced once.
"""

import secrets
from collections.abc import Sequence

from asched.bus.jetstream.connection import Connection, window_timeout_s
from asched.bus.jetstream.errors import ApiError, BusError, FencedError, UnavailableError
from asched.bus.jetstream.link import Link, Request
from asched.bus.jetstream.replies import BATCH_REFUSED, CONFLICTS, acknowledgement
from asched.bus.jetstream.wire import Msg, publication, windows

__all__ = ["publish_chain"]

_EXPECT = b"NATS/1.0\r\nNats-Expected-Last-Sequence: %d\r\n\r\n"
_IN_BATCH = b"NATS/1.0\r\nNats-Batch-Id: %b\r\nNats-Batch-Sequence: %d\r\n%b\r\n"
_LEAST_BATCH = 24
"""The server stages a batch in files of its own, which costs about as much as so many syncs."""

Window = Sequence[tuple[str, bytes]]


async def publish_chain(
    connection: Connection, stream: str, after: int, messages: Window, *, atomic: bool = False
) -> int:
    """Stores `messages` right behind sequence `after`, and returns the new last sequence.

    After UnavailableError or FencedError some may be stored: read the stream's last message and resume from it.
    Give `atomic` for a stream that was made so.
    """
    for window in windows(messages):
        as_batch = atomic and len(window) >= _LEAST_BATCH and connection.syncs_batches_once
        await (_publish_batch if as_batch else _publish_window)(connection.link(), stream, after, window)
        after += len(window)
    return after


async def _publish_window(link: Link, stream: str, after: int, window: Window) -> None:
    ends = (after, after + len(window) - 1)
    requests: dict[int, Request] = {}
    frames = []
    for previous, (subject, data) in enumerate(window, after):
        if previous in ends:
            request = requests[previous + 1] = link.prepare(subject, data, _EXPECT % previous)
            frames.append(request.frame)
        else:
            frames.append(publication(subject, "", _EXPECT % previous, data, link.max_payload))
    link.send(b"".join(frames))
    link.write()
    answers = await link.answers(list(requests.values()), window_timeout_s(len(window)))
    for sequence, answer in zip(requests, answers, strict=True):
        _check(answer, stream, sequence)


async def _publish_batch(link: Link, stream: str, after: int, window: Window) -> None:
    name, frames = secrets.token_hex(8).encode(), []
    for place, (subject, data) in enumerate(window[:-1], 1):
        condition = b"Nats-Expected-Last-Sequence: %d\r\n" % after if place == 1 else b""
        frames.append(publication(subject, "", _IN_BATCH % (name, place, condition), data, link.max_payload))
    commit = link.prepare(*window[-1], _IN_BATCH % (name, len(window), b"Nats-Batch-Commit: 1\r\n"))
    link.send(b"".join([*frames, commit.frame]))
    link.write()
    [answer] = await link.answers([commit], window_timeout_s(0))
    _check(answer, stream, after + len(window))


def _check(answer: Msg | BusError, stream: str, sequence: int) -> None:
    try:
        ack = acknowledgement(answer)
    except ApiError as error:
        if error.code in BATCH_REFUSED:
            raise UnavailableError(f"stream {stream} dropped a batch: {error.description}") from None
        if error.code not in CONFLICTS:
            raise
        raise FencedError(f"stream {stream} did not end at {sequence - 1}: {error.description}") from None
    if (ack.stream, ack.seq) != (stream, sequence):
        raise FencedError(f"message {sequence} of {stream} was stored as {ack.seq} of {ack.stream}")
