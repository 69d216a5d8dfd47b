"""Answers that take more than one reply, kept for the requests that continue them."""

import secrets
from collections import OrderedDict
from typing import Generic, NamedTuple, TypeVar

from asched_services.queries.desk import QueryError

T = TypeVar("T")

KEPT_S = 60
_MOST = 4096


class _Kept(NamedTuple):
    subject: str
    size: int
    expires: float


class Shelf(Generic[T]):
    """A token is a name and an offset, so asking twice gives the same part. The least recently used goes first."""

    def __init__(self, capacity: int) -> None:
        self._values: dict[str, T] = {}
        self._kept = OrderedDict[str, _Kept]()
        self._room = capacity

    def put(self, subject: str, value: T, size: int, now: float) -> str:
        """Returns its name. Only requests on `subject` will find it, since permissions go by subject."""
        while self._kept and (size > self._room or len(self._kept) >= _MOST):
            self._drop_oldest()
        name = secrets.token_hex(12)
        self._values[name], self._kept[name] = value, _Kept(subject, size, now + KEPT_S)
        self._room -= size
        return name

    def find(self, subject: str, token: str, now: float) -> tuple[str, T, int]:
        """The name, the value and the offset that a token stands for."""
        name, _, offset = token.partition(".")
        if not (offset.isascii() and offset.isdigit() and len(offset) < 12):
            raise QueryError("BadRequest", "continue: is not a token from an earlier reply")
        if (kept := self._kept.get(name)) is None or kept.subject != subject:
            raise QueryError("Expired", "the continue token has expired: ask again without it")
        self._kept[name] = kept._replace(expires=now + KEPT_S)
        self._kept.move_to_end(name)
        return name, self._values[name], int(offset)

    def tidy(self, now: float) -> None:
        while self._kept and next(iter(self._kept.values())).expires <= now:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        name, kept = self._kept.popitem(last=False)
        del self._values[name]
        self._room += kept.size
