"""Reads what an output stream holds now, and then stops."""

from contextlib import suppress

import anyio

from asched.bus.client.following import read_event
from asched.bus.client.session import Session
from asched.bus.jetstream.consumer import count_after
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Message
from asched.bus.messages import Event

_PUBLISHING_S = 1


async def read_between(session: Session, stream: str, subject: str, cursor: int, last: int) -> list[Message]:
    """The messages after `cursor` and through `last`, which the stream has reached. `subject` may be empty."""
    messages: list[Message] = []
    if subject and not await count_after(session.connection, stream, subject, cursor):
        return messages
    async with Reader(session.connection, stream, cursor, subject=subject, lossy=True) as reader:
        while reader.cursor < last and (not subject or not messages or reader.pending):
            messages += await reader.read()
    return [each for each in messages if each.sequence <= last]


async def recent_events(session: Session, subject: str, made: int, most: int) -> list[Event]:
    """All of `subject` if they are at most `most`, and else those among the stream's last `most`.

    `made` counts the events so far. The binder gets a moment to publish them.
    """
    stream = session.names.event_stream
    kept = await session.info(stream)
    with anyio.move_on_after(_PUBLISHING_S):
        while kept.last < made:
            await anyio.sleep(_PUBLISHING_S / 20)
            kept = await session.info(stream)

    async def read() -> list[Message]:
        if not (count := await count_after(session.connection, stream, subject, 0)):
            return []
        return await read_between(session, stream, subject, max(kept.last - most, 0) if count > most else 0, kept.last)

    events: dict[int, Event] = {}
    for message in await session.patiently(read, f"{stream} could not be read"):
        with suppress(ValueError, KeyError):  # It is not from asched.
            event = read_event(message)
            events.setdefault(event.sequence, event)
    return list(events.values())
