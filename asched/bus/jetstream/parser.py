"""nats-py's parser, guarded against what a producer can send.

A server passes on any subject and any header block. nats-py stops reading at a truncated block, and at a subject that
is not UTF-8 or holds a form feed. A stream would deliver such a message again after every reconnect.
"""

import asyncio
import re
from collections.abc import Callable

from nats.aio.client import Client
from nats.protocol.parser import Parser

# The line of a message that needs no repair. Its last number is the size of what follows.
_SOUND = re.compile(rb"(?:MSG|HMSG(?=[ -~]* \d\d+ \d+\r\nNATS/1\.0\r\n))[ -~]* (\d+)\r\n")
_BLANKS = str.maketrans("\v\f", "\ufffd\ufffd")
_ASCII = bytes(range(128)) + b"?" * 128
_PLAIN_HEADERS = b"NATS/1.0\r\n"


class GuardedParser(Parser):
    """Hands nats-py whole frames, and first repairs those that it could not parse."""

    def __init__(self, client: Client, on_error: Callable[[str], None]) -> None:
        """`on_error` gets the server's errors, which nats-py would put in lower case or take as fatal."""
        super().__init__(client)
        self.silent_intervals = 0
        self.task: asyncio.Task[None] | None = None
        """nats-py's read loop."""
        self._on_error = on_error
        self._unread = bytearray()

    async def parse(self, data: bytes = b"") -> None:
        self.silent_intervals = 0
        self.task = self.task or asyncio.current_task()
        unread = self._unread
        unread += data
        while True:
            end = 0
            while (sound := _SOUND.match(unread, end)) and (stop := sound.end() + int(sound[1]) + 2) <= len(unread):
                end = stop
            if end:
                await super().parse(bytes(unread[:end]))
                del unread[:end]
            if sound or (frame := self._take_repaired()) is None:
                return
            await super().parse(frame)

    def _take_repaired(self) -> bytes | None:
        """Takes the next frame, if all of it has arrived."""
        if (start := self._unread.find(b"\r\n") + 2) < 2:
            return None
        line = self._unread[: start - 2].decode(errors="replace").translate(_BLANKS)
        operation, *words = line.split(" ")
        end = start + int(words[-1]) + 2 if operation in ("MSG", "HMSG") else start
        if end > len(self._unread):
            return None
        body = bytes(self._unread[start:end])
        del self._unread[:end]
        if operation == "-ERR":
            self._on_error(" ".join(words))
            return b""
        if operation == "HMSG" and not body.startswith(_PLAIN_HEADERS, 0, size := int(words[-2])):
            block = body[:size].translate(_ASCII).ljust(len(_PLAIN_HEADERS))
            body = block + body[size:]
            line = " ".join([operation, *words[:-2], str(len(block)), str(len(body) - 2)])
        return line.encode() + b"\r\n" + body
