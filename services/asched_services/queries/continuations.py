"""Answers that take more than one reply, kept for the requests that continue them."""

import secrets
from collections import OrderedDict
from typing import Generic, NamedTuple, TypeVar

from asched_services.queries.server import QueryError

T = TypeVar("T")

LIFETIME_S = 60
_MOST = 4096


class _Entry(NamedTuple, Generic[T]):
    subject: str
    value: T
    size: int
    expires: float


class Continuations(Generic[T]):
    """A cache of unfinished answers, which drops the least recently used first.

    A continue token is an answer's name and an offset, so asking twice gives the same part.
    """

    def __init__(self, capacity: int) -> None:
        self._entries = OrderedDict[str, _Entry[T]]()
        self._room = capacity

    def put(self, subject: str, value: T, size: int, now: float) -> str:
        """Returns the value's name. Only requests on `subject` find it, since permissions go by subject."""
        while self._entries and (size > self._room or len(self._entries) >= _MOST):
            self._drop_oldest()
        name = secrets.token_hex(12)
        self._entries[name] = _Entry(subject, value, size, now + LIFETIME_S)
        self._room -= size
        return name

    def find(self, subject: str, token: str, now: float) -> tuple[str, T, int]:
        """The name, the value and the offset that a token stands for."""
        name, _, offset = token.partition(".")
        if not (offset.isascii() and offset.isdigit() and len(offset) < 12):
            raise QueryError("BadRequest", "continue: is not a token from an earlier reply")
        if (entry := self._entries.get(name)) is None or entry.subject != subject:
            raise QueryError("Expired", "the continue token has expired: ask again without it")
        self._entries[name] = entry._replace(expires=now + LIFETIME_S)
        self._entries.move_to_end(name)
        return name, entry.value, int(offset)

    def tidy(self, now: float) -> None:
        while self._entries and next(iter(self._entries.values())).expires <= now:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        _, entry = self._entries.popitem(last=False)
        self._room += entry.size
