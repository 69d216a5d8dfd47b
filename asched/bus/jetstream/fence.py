"""Appends to a subject on condition that nobody else has.

Only a clean acknowledgement proves that an entry is ours. Timeouts, duplicates and sequence errors all also occur
when it was stored, so each is settled by reading the subject's last entry and comparing bodies.
"""

from collections.abc import Awaitable, Callable

import anyio

from asched.bus.jetstream.connection import RETRY_PAUSE_S, Connection, retrying
from asched.bus.jetstream.errors import ApiError, FencedError, FullError, UnavailableError
from asched.bus.jetstream.replies import CONFLICTS, ID_IN_FLIGHT, WRONG_SEQUENCE
from asched.bus.jetstream.streams import Message, last_message


class Fence:
    """One writer's hold on a subject. `last` is the sequence that it expects the subject to end with."""

    def __init__(self, connection: Connection, stream: str, subject: str) -> None:
        self.last = 0
        self._connection = connection
        self._stream = stream
        self._subject = subject

    async def open(self) -> Message | None:
        """Reads the subject's last entry and expects it. Waits for NATS if need be."""
        entry = await self._read_last()
        self.last = entry.sequence if entry else 0
        return entry

    async def append(self, data: bytes, guard: Callable[[], Awaitable[None]] | None = None) -> int:
        """Stores `data` exactly once and returns its sequence. No other writer may send the same bytes.

        After FencedError the entry may or may not precede the rival's. After a cancellation, append the same
        bytes again or `open` anew. `guard` is awaited before each try, and may raise to prevent it.
        """
        headers = {
            "Nats-Expected-Last-Subject-Sequence": str(self.last),
            "Nats-Msg-Id": f"{self._subject}:{self.last}",
        }
        in_doubt = False
        while True:
            if guard:
                await guard()
            code = 0
            full = None
            try:
                ack = await self._connection.acknowledged(self._subject, data, headers=headers)
                if not ack.duplicate:
                    self.last = ack.seq
                    return self.last
                code = ID_IN_FLIGHT
            except UnavailableError:
                in_doubt = True
            except FullError as error:
                if not in_doubt:
                    raise
                full = error
            except ApiError as error:
                if error.code not in CONFLICTS:
                    raise
                code = error.code
            if await self._landed(data, refused=code == WRONG_SEQUENCE):
                return self.last
            if full:
                raise full
            if code == ID_IN_FLIGHT:
                # The server remembers the id of an entry that it does not hold, and would for minutes.
                headers.pop("Nats-Msg-Id", None)
            await anyio.sleep(RETRY_PAUSE_S)

    async def check(self) -> None:
        """Raises FencedError if the stream has lost the last entry."""
        expected = self.last
        entry = await self._read_last()
        if (entry.sequence if entry else 0) < expected:
            raise FencedError(f"entry {expected}, the last of {self._subject}, is gone")

    async def _landed(self, data: bytes, *, refused: bool) -> bool:
        entry = await self._read_last()
        if entry and entry.sequence > self.last:
            if entry.data != data:
                raise FencedError(f"another writer has appended to {self._subject}, at {entry.sequence}")
            self.last = entry.sequence
            return True
        if refused and (entry.sequence if entry else 0) < self.last:
            raise FencedError(f"entry {self.last}, the last of {self._subject}, is gone")
        return False

    async def _read_last(self) -> Message | None:
        return await retrying(last_message, self._connection, self._stream, self._subject)
