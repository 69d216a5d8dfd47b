"""A connection to NATS that outlasts its servers: it replaces each lost client and renews the subscriptions."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import ParamSpec, TypeVar

import anyio
import msgspec
import nats.errors
from nats.aio.msg import Msg as Msg  # Subscribers need not import nats-py.
from nats.aio.subscription import Subscription as NatsSubscription
from nats.js import JetStreamContext
from nats.js.errors import APIError

from asched.bus.jetstream.access import Access, Endpoint, endpoints
from asched.bus.jetstream.checks import Headers, check_filter
from asched.bus.jetstream.client import CLOSED_SOCKET, TIMEOUT_S, NatsClient, open_client
from asched.bus.jetstream.errors import BusError, RefusedError, UnavailableError
from asched.bus.jetstream.replies import Ack, acknowledgement, failure

logger = logging.getLogger("asched.bus")
P = ParamSpec("P")
T = TypeVar("T")
Window = Sequence[tuple[str, bytes]]

WINDOW_MESSAGES = 1000  # Current servers shed messages when too many wait to be stored.
WINDOW_BYTES = 4 * 2**20
UNSENT_BYTES = 256 * 2**10
_WINDOW_TIMEOUT_S = 5
_SYNC_S = 0.05
RECONNECT_PAUSE_S = 0.2
RETRY_PAUSE_S = 0.1
FAREWELL_S = 1
FAILURES_PER_NOTICE = 150


def window_timeout_s(messages: int) -> float:
    """A server may wait for a slow disk after each of the messages."""
    return _WINDOW_TIMEOUT_S + messages * _SYNC_S


def windows(messages: Window) -> Iterator[Window]:
    """Cuts messages into runs that are safe to have in flight at once."""
    start = size = 0
    for end, (_, data) in enumerate(messages, 1):
        size += len(data)
        if end - start == WINDOW_MESSAGES or size >= WINDOW_BYTES or end == len(messages):
            yield messages[start:end]
            start = end
            size = 0


class Subscription:
    def __init__(self, active: set["Subscription"], subject: str, callback: Callable[[Msg], None], queue: str) -> None:
        self._active = active
        self._interest = (subject, callback, queue)
        self._current: NatsSubscription | None = None
        active.add(self)

    async def _attach(self, client: NatsClient) -> None:
        with suppress(UnavailableError):
            self._current = await client.listen(*self._interest)

    async def aclose(self) -> None:
        """Never waits, so it also works in a cancelled scope."""
        self._active.discard(self)
        if self._current:
            with suppress(nats.errors.Error, *CLOSED_SOCKET):  # The subscription or its client is closed already.
                await self._current.unsubscribe()


class Connection:
    """Made by `connect`. Calls raise UnavailableError while NATS is away, and RefusedError once it is over."""

    def __init__(self, access: Access, name: str) -> None:
        self.reconnects = 0
        self._access = access
        self._name = name
        self._endpoints = deque(endpoints(access))
        self._client: NatsClient | None = None
        self._trouble = f"cannot reach NATS at {access.where}: no answer"
        self._ending: str | None = None
        self._settled = asyncio.Event()
        self._subscriptions: set[Subscription] = set()

    @property
    def connected(self) -> bool:
        return self._client is not None and not self._client.lost.done()

    @property
    def server_version(self) -> tuple[int, ...]:
        """Such as (2, 15)."""
        return self.client().version

    @property
    def syncs_batches_once(self) -> bool:
        """Servers have atomic batches from 2.12 on, but sync each message of one before 2.15."""
        return self.server_version >= (2, 15)

    @property
    def max_payload(self) -> int:
        return self.client().max_payload

    def client(self) -> NatsClient:
        """The live nats-py client, for the primitives of this package."""
        if self._ending:
            raise RefusedError(self._ending)
        if self._client is None or self._client.lost.done():
            raise UnavailableError(self._trouble)
        return self._client

    @contextmanager
    def jetstream(self, timeout_s: float = TIMEOUT_S, *, writing_to: str = "") -> Iterator[JetStreamContext]:
        """nats-py's JetStream API, with its errors turned into ours. A full stream `writing_to` raises FullError."""
        try:
            yield self.client().jetstream(timeout=timeout_s)
        except APIError as error:
            raise failure(error.err_code or 0, error.description or "", writing_to) from None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise UnavailableError("something other than JetStream answered a request to its API") from None

    async def publish(self, subject: str, data: bytes, *, headers: Headers = None, reply: str = "") -> None:
        """Best effort. It waits only when the socket is backed up."""
        client = self.client()
        await client.send(subject, data, headers, reply)
        if client.pending_data_size > UNSENT_BYTES:
            await anyio.lowlevel.checkpoint()  # nats-py writes meanwhile, if the socket has room.
            if client.pending_data_size > UNSENT_BYTES and isinstance(error := await client.ping(), UnavailableError):
                raise error

    async def request(
        self, subject: str, data: bytes, *, headers: Headers = None, timeout_s: float = TIMEOUT_S
    ) -> bytes:
        return (await self.client().request(subject, data, timeout_s, headers=headers)).data

    async def subscribe(self, subject: str, callback: Callable[[Msg], None], *, queue: str = "") -> Subscription:
        """In force on return, or as soon as NATS is back. `callback` must not block; its exceptions are logged."""
        check_filter(subject, queue)
        subscription = Subscription(self._subscriptions, subject, callback, queue)
        try:
            with suppress(UnavailableError):
                client = self.client()
                await subscription._attach(client)
                await client.ping()
                client.check_allowed("subscription", subject)
        except BaseException:
            await subscription.aclose()
            raise
        return subscription

    async def flush(self) -> None:
        """Returns once the server has all that was published since the last reconnect."""
        if error := await self.client().ping():
            raise error

    async def store(self, subject: str, data: bytes, *, headers: Headers = None) -> int:
        """Publishes into a stream and returns the message's sequence."""
        return (await self.acknowledged(subject, data, headers=headers)).seq

    async def acknowledged(self, subject: str, data: bytes, *, headers: Headers = None) -> Ack:
        """Like `store`, with the whole acknowledgement."""
        return acknowledgement(await self.client().request(subject, data, headers=headers))

    async def store_many(self, messages: Window) -> list[int | Exception]:
        """Stores messages in order, many at a time. Gives each one's sequence, or what `store` would have raised."""
        outcomes: list[int | Exception] = []
        for window in windows(messages):
            answers: list[asyncio.Future[Msg | BusError] | Exception] = []
            for subject, data in window:
                try:
                    answers.append(await self.client().ask(subject, data, None, window_timeout_s(len(window))))
                except (BusError, ValueError) as error:
                    answers.append(error)
            for answer in answers:
                try:
                    outcomes.append(answer if isinstance(answer, Exception) else acknowledgement(await answer).seq)
                except BusError as error:
                    outcomes.append(error)
        return outcomes

    async def _keep_connected(self) -> None:
        failures = 0
        try:
            while not self._ending:
                endpoint = self._endpoints[0]
                self._endpoints.rotate(-1)
                try:
                    client = await open_client(self._access, endpoint, self._name)
                except UnavailableError as error:
                    self._trouble = str(error)
                    failures += 1
                    if failures % FAILURES_PER_NOTICE == 1:
                        logger.info("Waiting: %s", error)
                else:
                    await self._use(client, endpoint)
                await asyncio.sleep(RECONNECT_PAUSE_S / len(self._endpoints))
        except RefusedError as error:
            self._ending = str(error)
            if self._client:
                logger.error("Giving up: %s", error)
        finally:
            self._ending = self._ending or "the connection to NATS is closed"
            self._settled.set()

    async def _use(self, client: NatsClient, endpoint: Endpoint) -> None:
        try:
            if self._ending:  # Before Python 3.12, a handshake that is just ending can swallow a cancellation.
                return
            self.reconnects += self._client is not None
            self._client = client
            for subscription in self._subscriptions:
                await subscription._attach(client)
            self._settled.set()
            version = client.connected_server_version
            logger.info("Connected to NATS %d.%d.%d at %s", version.major, version.minor, version.patch, endpoint.url)
            self._trouble = f"lost NATS at {endpoint.url}"
            self._trouble += f": {await client.watch()}"
            logger.warning("Reconnecting: %s", self._trouble)
        finally:
            await client.stop()
        self._learn([url.netloc for url in client.discovered_servers], endpoint)

    def _learn(self, addresses: list[str], teller: Endpoint) -> None:
        """Keeps the configured servers, and adds those that the last one named as its cluster."""
        known = {endpoint.url: endpoint for endpoint in endpoints(self._access)}
        scheme = teller.url.partition(":")[0]
        for address in addresses:
            url = f"{scheme}://{address}"
            known.setdefault(url, msgspec.structs.replace(teller, url=url))
        self._endpoints = deque(sorted(known.values(), key=lambda endpoint: endpoint.url == teller.url))


@asynccontextmanager
async def connect(access: Access, *, name: str, patience_s: float | None = None) -> AsyncIterator[Connection]:
    """Waits for NATS to come up, for ever or for `patience_s`. Once connected it reconnects without limit."""
    try:
        check_filter(f"{access.inbox_prefix}.>")
    except ValueError:
        raise RefusedError(f"{access.inbox_prefix!r} is no valid inbox prefix") from None
    connection = Connection(access, name)
    # Not a task group, which would wrap every exception of the caller's block in an ExceptionGroup.
    keeper = asyncio.create_task(connection._keep_connected())
    try:
        with anyio.move_on_after(patience_s):
            await connection._settled.wait()
        if connection._client is None:
            connection.client()  # Raises the cause.
        yield connection
    finally:
        with anyio.move_on_after(FAREWELL_S, shield=True), suppress(BusError):
            await connection.flush()
        connection._ending = connection._ending or "the connection to NATS is closed"
        keeper.cancel()
        with anyio.move_on_after(FAREWELL_S, shield=True):
            await asyncio.wait([keeper])


async def retrying(call: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
    """Repeats `call` for as long as NATS is unavailable. Bound it with a cancel scope."""
    while True:
        try:
            return await call(*args, **kwargs)
        except UnavailableError:
            await anyio.sleep(RETRY_PAUSE_S)
