"""nats-py's parser, guarded against what a producer can send.

A server passes on any subject and any header block. nats-py stops reading at a truncated block, and at a subject that
is not UTF-8 or holds a form feed. A stream would deliver such a message again after every reconnect.
"""

import asyncio
import re
from collections.abc import Callable

from nats.aio.client import Client
from nats.protocol.parser import AWAITING_CONTROL_LINE, Parser

__all__ = ["GuardedParser"]

_UNSAFE = re.compile(rb"[\v\f\x80-\xff]")
_BLANKS = str.maketrans("\v\f", "\ufffd\ufffd")
_ASCII = bytes(range(128)) + b"?" * 128
_PLAIN_HEADERS = b"NATS/1.0\r\n"


class GuardedParser(Parser):
    """Repairs each control line and each header block before nats-py parses it."""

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
        unread, parse = self._unread, super().parse
        unread += data
        while True:
            is_line = self.state == AWAITING_CONTROL_LINE
            end = unread.find(b"\r\n") if is_line else self.needed
            if not 0 <= end <= len(unread) - 2:
                return
            piece = bytes(unread[: end + 2])
            del unread[: end + 2]
            if not is_line:
                await parse(self._repair_headers(piece) if self.header_needed else piece)
            elif piece.startswith(b"-ERR"):
                self._on_error(piece[4:].decode(errors="replace").strip())
            elif _UNSAFE.search(piece):
                await parse(piece.decode(errors="replace").translate(_BLANKS).encode())
            else:
                await parse(piece)

    def _repair_headers(self, body: bytes) -> bytes:
        size = self.header_needed
        if body.startswith(_PLAIN_HEADERS, 0, size):
            return body
        block = body[:size].translate(_ASCII).ljust(len(_PLAIN_HEADERS))
        self.header_needed = len(block)
        self.needed += len(block) - size
        return block + body[size:]
