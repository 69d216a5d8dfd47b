"""Publishes many messages for the price of one round trip, with no gap and no repeat.

Each message names the sequence that the stream must end with, so one refusal makes all that follow fail, and the
last stored message is a true place to resume from. Rivals that publish the same messages in the same order are
safe. A stranger's message takes the slot of one of ours, which only permissions can prevent.

A server that syncs every write would sync each message of a chain. So where it can, a long chain goes as one atomic
batch, which is synced once.
"""

import secrets

from asched.bus.jetstream.checks import check_message
from asched.bus.jetstream.client import NatsClient
from asched.bus.jetstream.connection import Connection, Msg, Window, window_timeout_s, windows
from asched.bus.jetstream.errors import ApiError, BusError, FencedError, UnavailableError
from asched.bus.jetstream.replies import BATCH_REFUSED, CONFLICTS, acknowledgement

_EXPECT = "Nats-Expected-Last-Sequence"
_HEADER_BYTES = 128  # The most that a chain adds to a message.
_LEAST_BATCH = 24
"""The server stages a batch in files of its own, which costs about as much as so many syncs."""


async def publish_chain(
    connection: Connection, stream: str, after: int, messages: Window, *, atomic: bool = False
) -> int:
    """Stores `messages` right behind sequence `after`, and returns the new last sequence.

    After UnavailableError or FencedError some may be stored: read the stream's last message and resume from it.
    Give `atomic` for a stream that was made so.
    """
    for window in windows(messages):
        client = connection.client()
        client.check_open()
        max_payload = client.max_payload
        for subject, data in window:
            check_message(subject, "", _HEADER_BYTES + len(data), max_payload)
        as_batch = atomic and len(window) >= _LEAST_BATCH and connection.syncs_batches_once
        await (_publish_batch if as_batch else _publish_window)(client, stream, after, window)
        after += len(window)
    return after


async def _publish_window(client: NatsClient, stream: str, after: int, window: Window) -> None:
    ends = (after, after + len(window) - 1)
    answers = {}
    for previous, (subject, data) in enumerate(window, after):
        headers = {_EXPECT: str(previous)}
        if previous in ends:
            answers[previous + 1] = await client.ask(subject, data, headers, window_timeout_s(len(window)))
        else:
            await client.publish(subject, data, headers=headers)
    # Both answers come first, so that nothing is in flight when the caller looks where to resume.
    for sequence, answer in [(sequence, await answer) for sequence, answer in answers.items()]:
        _check(answer, stream, sequence)


async def _publish_batch(client: NatsClient, stream: str, after: int, window: Window) -> None:
    name = secrets.token_hex(8)
    for place, (subject, data) in enumerate(window, 1):
        headers = {"Nats-Batch-Id": name, "Nats-Batch-Sequence": str(place)}
        if place == 1:
            headers[_EXPECT] = str(after)
        if place < len(window):
            await client.publish(subject, data, headers=headers)
        else:
            answer = await client.ask(subject, data, headers | {"Nats-Batch-Commit": "1"}, window_timeout_s(0))
            _check(await answer, stream, after + len(window))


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
