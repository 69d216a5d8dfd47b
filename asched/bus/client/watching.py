"""Follows a list of pods or nodes, by asking again and again for what has changed."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Generic, Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from asched.bus.jetstream.errors import UnavailableError
from asched.bus.queries import List, ListQuery, NodeView, PodView, Stored

T = TypeVar("T", PodView, NodeView)

_POLL_S = 2


class Change(NamedTuple, Generic[T]):
    """For `DELETED`, the object is as it was last seen. It is gone, or no longer passes the filters."""

    type: Literal["ADDED", "MODIFIED", "DELETED"]
    object: T


async def changes(
    ask: Callable[[ListQuery], Awaitable[List[T]]], query: ListQuery
) -> AsyncGenerator[list[Change[T]], None]:
    known: dict[str, T] = {}
    listing = await ask(replace(query, changed_since=0))
    yield _merge(known, listing)
    query = replace(query, after=Stored(), wait_seconds=_POLL_S)
    while True:
        news: list[Change[T]] = []
        with suppress(UnavailableError):  # It has tried for as long as a call does, and now tries again.
            listing = await ask(replace(query, changed_since=listing.metadata.position))
            news = _merge(known, listing)
        if news:
            yield news


def _merge(known: dict[str, T], listing: List[T]) -> list[Change[T]]:
    gone: Iterable[str] | None = listing.metadata.gone
    if gone is None:
        gone = sorted(known.keys() - {each.key for each in listing.items})
    news: list[Change[T]] = [Change("DELETED", known.pop(key)) for key in gone if key in known]
    for new in listing.items:
        old = known.get(new.key)
        known[new.key] = new
        if old and old.metadata.uid != new.metadata.uid:
            news += [Change("DELETED", old), Change("ADDED", new)]
        elif old != new:
            news.append(Change("MODIFIED" if old else "ADDED", new))
    return news
