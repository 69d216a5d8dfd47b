"""Publishes many messages for the price of one round trip, with no gap and no repeat.

Each message names the sequence that the stream must end with, so one refusal makes all that follow fail, and the
last stored message is a true place to resume from. Rivals that publish the same messages in the same order are
safe. A stranger's message takes the slot of one of ours, which only permissions can prevent.
"""

from collections.abc import Sequence

from asched.bus.jetstream.connection import WINDOW_TIMEOUT_S, Connection
from asched.bus.jetstream.errors import ApiError, FencedError
from asched.bus.jetstream.link import Link, Request
from asched.bus.jetstream.replies import CONFLICTS, acknowledgement
from asched.bus.jetstream.wire import publication, windows

__all__ = ["publish_chain"]

_EXPECT = b"NATS/1.0\r\nNats-Expected-Last-Sequence: %d\r\n\r\n"


async def publish_chain(connection: Connection, stream: str, after: int, messages: Sequence[tuple[str, bytes]]) -> int:
    """Stores `messages` right behind sequence `after`, and returns the new last sequence.

    After UnavailableError or FencedError some may be stored: read the stream's last message and resume from it.
    """
    for window in windows(messages):
        await _publish_window(connection.link(), stream, after, window)
        after += len(window)
    return after


async def _publish_window(link: Link, stream: str, after: int, window: Sequence[tuple[str, bytes]]) -> None:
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
    for sequence, answer in zip(requests, await link.answers(list(requests.values()), WINDOW_TIMEOUT_S), strict=True):
        try:
            ack = acknowledgement(answer)
        except ApiError as error:
            if error.code not in CONFLICTS:
                raise
            raise FencedError(f"stream {stream} did not end at {sequence - 1}: {error.description}") from None
        if (ack.stream, ack.seq) != (stream, sequence):
            raise FencedError(f"message {sequence} of {stream} was stored as {ack.seq} of {ack.stream}")
