"""Messages as bytes on a NATS socket. Whatever a producer sent is readable, and nothing we send ends the session."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

__all__ = ["Msg", "check_filter", "header_block", "parse_headers", "publication", "windows"]

MAX_SUBJECT_BYTES = 3900  # Subject and reply together: a server hangs up on a line of more than 4,096 bytes.
WINDOW_MESSAGES = 1000  # Current servers shed messages when too many wait to be stored.
WINDOW_BYTES = 4 * 2**20
_BLANK = re.compile(r"[\x00-\x20\x7f]")
_HEADER = re.compile(r"[!-9;-~]+: [^\r\n]*")
_STATUS = re.compile(rb"NATS/1\.0 (\d{3})")


class Msg(Struct, gc=False):
    """A message as a subscriber gets it. `reply` is empty if the sender wants none."""

    subject: str
    reply: str
    data: bytes
    header_block: bytes

    @property
    def headers(self) -> dict[str, str]:
        return parse_headers(self.header_block)

    @property
    def status(self) -> int:
        """The code of a notice from the server, or 0. A stored message has a reply, so it cannot pose as one."""
        found = not self.reply and not self.data and _STATUS.match(self.header_block)
        return int(found[1]) if found else 0


def parse_headers(block: bytes) -> dict[str, str]:
    """Skips what is malformed: servers store and deliver header blocks unchecked."""
    lines = (line.partition(":") for line in block.decode(errors="replace").split("\r\n")[1:])
    return {name: value.strip() for name, colon, value in lines if colon}


def header_block(headers: Mapping[str, str] | None) -> bytes:
    if not headers:
        return b""
    lines = [f"{name}: {value}" for name, value in headers.items()]
    for name, line in zip(headers, lines, strict=True):
        if not _HEADER.fullmatch(line):
            raise ValueError(f"header {name!r} has a character that NATS does not allow")
    return "\r\n".join(["NATS/1.0", *lines, "", ""]).encode()


def publication(subject: str, reply: str, block: bytes, data: bytes, max_payload: int) -> bytes:
    """The frame that publishes one message."""
    if not subject or _BLANK.search(subject + reply):
        raise ValueError(f"subject {subject[:100]!r} or its reply is empty or has a space or control character")
    route = f"{subject} {reply}".encode()
    if len(route) > MAX_SUBJECT_BYTES:
        raise ValueError(f"a subject of {len(route):,} bytes with its reply is over the limit of {MAX_SUBJECT_BYTES:,}")
    size = len(block) + len(data)
    if size > max_payload:
        raise ValueError(f"a message of {size:,} bytes with its headers is over NATS's max_payload of {max_payload:,}")
    if block:
        return b"HPUB %b %d %d\r\n%b%b\r\n" % (route, len(block), size, block, data)
    return b"PUB %b %d\r\n%b\r\n" % (route, size, data)


def check_filter(subject: str, queue: str = "") -> None:
    """Raises ValueError unless a server would accept a subscription to `subject`."""
    tokens, text = subject.split("."), subject + queue
    if not all(tokens) or ">" in tokens[:-1] or _BLANK.search(text) or len(text.encode()) > MAX_SUBJECT_BYTES:
        raise ValueError(f"{subject[:100]!r} is no valid subject to subscribe to")


def windows(messages: Sequence[tuple[str, bytes]]) -> Iterator[Sequence[tuple[str, bytes]]]:
    """Cuts messages into runs that are safe to have in flight at once."""
    start = size = 0
    for end, (_, data) in enumerate(messages, 1):
        size += len(data)
        if end - start == WINDOW_MESSAGES or size >= WINDOW_BYTES or end == len(messages):
            yield messages[start:end]
            start, size = end, 0
