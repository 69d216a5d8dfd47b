"""Checks of what is sent. nats-py lets through messages that make a server hang up."""

import re
from collections.abc import Mapping

Headers = Mapping[str, str] | None

MAX_SUBJECT_BYTES = 3900  # Subject and reply together: a server hangs up on a line of more than 4,096 bytes.
_BLANK = re.compile(r"[\x00-\x20\x7f]")
_HEADER = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+: [^\r\n]*")


def header_bytes(headers: Headers) -> int:
    """The size of the headers on the wire."""
    if not headers:
        return 0
    return len("NATS/1.0\r\n\r\n") + len(": \r\n") * len(headers) + len("".join([*headers, *headers.values()]).encode())


def check_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not _HEADER.fullmatch(f"{name}: {value}"):
            raise ValueError(f"header {name!r} has a character that NATS does not allow")


def check_message(subject: str, reply: str, size: int, max_payload: int) -> None:
    """Raises ValueError unless a server would accept a message of `size` bytes, headers included."""
    route = subject + reply
    if not subject or _BLANK.search(route):
        raise ValueError(f"subject {subject[:100]!r} or its reply is empty or has a space or control character")
    if (length := len(route.encode())) > MAX_SUBJECT_BYTES:
        raise ValueError(f"a subject of {length:,} bytes with its reply is over the limit of {MAX_SUBJECT_BYTES:,}")
    if size > max_payload:
        raise ValueError(f"a message of {size:,} bytes with its headers is over NATS's max_payload of {max_payload:,}")


def check_filter(subject: str, queue: str = "") -> None:
    """Raises ValueError unless a server would accept a subscription to `subject`."""
    tokens = subject.split(".")
    text = subject + queue
    if not all(tokens) or ">" in tokens[:-1] or _BLANK.search(text) or len(text.encode()) > MAX_SUBJECT_BYTES:
        raise ValueError(f"{subject[:100]!r} is no valid subject to subscribe to")
