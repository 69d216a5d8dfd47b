"""Reads what an output stream holds now, and then stops."""

from asched.bus.client.session import Session
from asched.bus.jetstream.consumer import Consumer
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Message


async def count_after(session: Session, stream: str, subject: str, cursor: int) -> int:
    """A new consumer counts what lies ahead of it, and making one needs no permission beyond a reader's."""
    consumer = Consumer(session.connection, stream, batch=1)
    ahead = await consumer.create(cursor + 1, subject)
    await consumer.delete()
    return ahead


async def read_between(session: Session, stream: str, subject: str, cursor: int, last: int) -> list[Message]:
    """The messages after `cursor` and through `last`, which the stream has reached. `subject` may be empty."""
    messages: list[Message] = []
    if subject and not await count_after(session, stream, subject, cursor):
        return messages
    async with Reader(session.connection, stream, cursor, subject=subject, lossy=True) as reader:
        while reader.cursor < last and (not subject or not messages or reader.pending):
            messages += await reader.read()
    return [each for each in messages if each.sequence <= last]
