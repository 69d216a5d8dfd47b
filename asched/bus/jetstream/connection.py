"""A connection to NATS that outlasts its servers: it replaces each lost link and renews the subscriptions."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import msgspec

from asched.bus.jetstream.access import Access, Endpoint, endpoints
from asched.bus.jetstream.errors import BusError, RefusedError, UnavailableError
from asched.bus.jetstream.handshake import handshake
from asched.bus.jetstream.link import Link, Request
from asched.bus.jetstream.replies import Ack, acknowledgement, result
from asched.bus.jetstream.wire import Msg, check_filter, header_block, publication, windows

__all__ = ["Access", "Connection", "Msg", "Subscription", "connect", "retrying"]

logger = logging.getLogger("asched.bus")
T = TypeVar("T")
Headers = Mapping[str, str] | None

TIMEOUT_S = 2
_WINDOW_TIMEOUT_S = 5
_SYNC_S = 0.05
RECONNECT_PAUSE_S = 0.2
RETRY_PAUSE_S = 0.1
FAREWELL_S = 1
FAILURES_PER_NOTICE = 150


def window_timeout_s(messages: int) -> float:
    """A server may wait for a slow disk after each of the messages."""
    return _WINDOW_TIMEOUT_S + messages * _SYNC_S


class Subscription:
    def __init__(self, active: set["Subscription"], subject: str, callback: Callable[[Msg], None], queue: str) -> None:
        self._active = active
        self._interest = (subject, callback, queue)
        self._place: tuple[Link, bytes] | None = None
        active.add(self)

    def _attach(self, link: Link) -> None:
        self._place = (link, link.subscribe(*self._interest))

    async def close(self) -> None:
        """Never waits, so it also works in a cancelled scope."""
        self._active.discard(self)
        if self._place:
            link, sid = self._place
            link.unsubscribe(sid)


class Connection:
    """Made by `connect`. Calls raise UnavailableError while NATS is away, and RefusedError once it is over."""

    def __init__(self, access: Access, name: str) -> None:
        self.reconnects = 0
        self._access = access
        self._name = name
        self._endpoints = deque(endpoints(access))
        self._link: Link | None = None
        self._trouble = f"cannot reach NATS at {access.where}: no answer"
        self._ending: str | None = None
        self._settled = asyncio.Event()
        self._subscriptions: set[Subscription] = set()

    @property
    def connected(self) -> bool:
        return self._link is not None and not self._link.lost.done()

    @property
    def server_version(self) -> tuple[int, ...]:
        """Such as (2, 15)."""
        return tuple(map(int, self.link().info["version"].split(".")[:2]))

    @property
    def syncs_batches_once(self) -> bool:
        """Servers have atomic batches from 2.12 on, but sync each message of one before 2.15."""
        return self.server_version >= (2, 15)

    def link(self) -> Link:
        """The live link, for the primitives of this package."""
        if self._ending:
            raise RefusedError(self._ending)
        if self._link is None or self._link.lost.done():
            raise UnavailableError(self._trouble)
        return self._link

    async def publish(self, subject: str, data: bytes, *, headers: Headers = None, reply: str = "") -> None:
        """Best effort. It waits only when the socket is backed up."""
        link = self.link()
        link.send(publication(subject, reply, header_block(headers), data, link.max_payload))
        if link.congested:
            await link.drain()

    async def request(
        self, subject: str, data: bytes, *, headers: Headers = None, timeout_s: float = TIMEOUT_S
    ) -> bytes:
        return (await self._ask(subject, data, headers, timeout_s)).data

    async def subscribe(self, subject: str, callback: Callable[[Msg], None], *, queue: str = "") -> Subscription:
        """In force on return, or as soon as NATS is back. `callback` must not block; its exceptions are logged."""
        check_filter(subject, queue)
        subscription = Subscription(self._subscriptions, subject, callback, queue)
        try:
            with suppress(UnavailableError):
                link = self.link()
                subscription._attach(link)
                await link.ping()
                link.check_allowed("subscription", subject)
        except BaseException:
            await subscription.close()
            raise
        return subscription

    async def flush(self) -> None:
        """Returns once the server has all that was published since the last reconnect."""
        if error := await self.link().ping():
            raise error

    async def api(
        self, endpoint: str, body: Mapping[str, Any] | None = None, *, timeout_s: float = TIMEOUT_S
    ) -> dict[str, Any]:
        data = b"" if body is None else msgspec.json.encode(body)
        return result(await self.request(f"$JS.API.{endpoint}", data, timeout_s=timeout_s))

    async def store(self, subject: str, data: bytes, *, headers: Headers = None) -> int:
        """Publishes into a stream and returns the message's sequence."""
        return (await self.acknowledged(subject, data, headers=headers)).seq

    async def acknowledged(self, subject: str, data: bytes, *, headers: Headers = None) -> Ack:
        """Like `store`, with the whole acknowledgement."""
        return acknowledgement(await self._ask(subject, data, headers, TIMEOUT_S))

    async def store_many(self, messages: Sequence[tuple[str, bytes]]) -> list[int | Exception]:
        """Stores messages in order, many at a time. Gives each one's sequence, or what `store` would have raised."""
        outcomes: list[int | Exception] = []
        for window in windows(messages):
            try:
                outcomes += await _store_window(self.link(), window)
            except BusError as error:
                outcomes += [error] * len(window)
        return outcomes

    async def _ask(self, subject: str, data: bytes, headers: Headers, timeout_s: float) -> Msg:
        link = self.link()
        request = link.prepare(subject, data, header_block(headers))
        link.send(request.frame)
        link.write()
        [answer] = await link.answers([request], timeout_s)
        if isinstance(answer, BusError):
            raise answer
        return answer

    async def _keep_linked(self) -> None:
        failures = 0
        try:
            while not self._ending:
                endpoint = self._endpoints[0]
                self._endpoints.rotate(-1)
                try:
                    link = Link(await handshake(self._access, endpoint, self._name), self._access.inbox_prefix)
                except UnavailableError as error:
                    self._trouble = str(error)
                    failures += 1
                    if failures % FAILURES_PER_NOTICE == 1:
                        logger.info("Waiting: %s", error)
                else:
                    await self._use(link, endpoint)
                await asyncio.sleep(RECONNECT_PAUSE_S / len(self._endpoints))
        except RefusedError as error:
            self._ending = str(error)
            if self._link:
                logger.error("Giving up: %s", error)
        finally:
            self._ending = self._ending or "the connection to NATS is closed"
            self._settled.set()

    async def _use(self, link: Link, endpoint: Endpoint) -> None:
        try:
            if self._ending:  # Before Python 3.12, a handshake that is just ending can swallow a cancellation.
                return
            self.reconnects += self._link is not None
            self._link = link
            for subscription in self._subscriptions:
                subscription._attach(link)
            self._settled.set()
            logger.info("Connected to NATS %s at %s", link.info["version"], endpoint.url)
            await asyncio.wait([link.lost])
        finally:
            link.abort("it was closed")
        self._trouble = f"lost NATS at {endpoint.url}: {link.lost.result()}"
        logger.warning("Reconnecting: %s", self._trouble)
        self._learn(link.info.get("connect_urls") or [], endpoint)

    def _learn(self, addresses: list[str], teller: Endpoint) -> None:
        """Keeps the configured servers, and adds those that the last one named as its cluster."""
        known = {endpoint.url: endpoint for endpoint in endpoints(self._access)}
        scheme = teller.url.partition(":")[0]
        for address in addresses:
            url = f"{scheme}://{address}"
            known.setdefault(url, msgspec.structs.replace(teller, url=url))
        self._endpoints = deque(sorted(known.values(), key=lambda endpoint: endpoint.url == teller.url))


async def _store_window(link: Link, window: Sequence[tuple[str, bytes]]) -> list[int | Exception]:
    requests: dict[int, Request] = {}
    outcomes: dict[int, int | Exception] = {}
    timeout_s = window_timeout_s(len(window))
    for index, (subject, data) in enumerate(window):
        try:
            requests[index] = link.prepare(subject, data)
            link.send(requests[index].frame)
        except ValueError as error:
            outcomes[index] = error
    for index, answer in zip(requests, await link.answers(list(requests.values()), timeout_s), strict=True):
        try:
            outcomes[index] = acknowledgement(answer).seq
        except BusError as error:
            outcomes[index] = error
    return [outcomes[index] for index in range(len(window))]


@asynccontextmanager
async def connect(access: Access, *, name: str, patience_s: float | None = None) -> AsyncIterator[Connection]:
    """Waits for NATS to come up, for ever or for `patience_s`. Once connected it reconnects without limit."""
    try:
        check_filter(f"{access.inbox_prefix}.>")
    except ValueError:
        raise RefusedError(f"{access.inbox_prefix!r} is no valid inbox prefix") from None
    connection = Connection(access, name)
    # Not a task group, which would wrap every exception of the caller's block in an ExceptionGroup.
    keeper = asyncio.create_task(connection._keep_linked())
    try:
        with anyio.move_on_after(patience_s):
            await connection._settled.wait()
        if connection._link is None:
            connection.link()  # Raises the cause.
        yield connection
    finally:
        with anyio.move_on_after(FAREWELL_S, shield=True), suppress(BusError):
            await connection.flush()
        connection._ending = connection._ending or "the connection to NATS is closed"
        keeper.cancel()
        with anyio.move_on_after(FAREWELL_S, shield=True):
            await asyncio.wait([keeper])


async def retrying(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats `call` for as long as NATS is unavailable. Bound it with a cancel scope."""
    while True:
        try:
            return await call()
        except UnavailableError:
            await anyio.sleep(RETRY_PAUSE_S)
