"""A nats-py client that lasts for one socket, and whose calls fail as soon as that is lost or permission is denied.

nats-py's own reconnecting is off, because it sends to the next server what was published for the last.
"""

import asyncio
import itertools
import logging
import re
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from asched.bus.jetstream.access import Access, Endpoint, client_options
from asched.bus.jetstream.checks import Headers, check_headers, check_message, header_bytes
from asched.bus.jetstream.errors import BusError, RefusedError, UnavailableError
from asched.bus.jetstream.parser import GuardedParser

logger = logging.getLogger("asched.bus")
T = TypeVar("T")

# The way that nats-py starts TLS makes asyncio log this harmless warning at the end of each such connection.
logging.getLogger("asyncio").addFilter(lambda record: "returning true from eof_received()" not in str(record.msg))

TIMEOUT_S = 2
PING_INTERVAL_S = 1
SILENT_INTERVALS = 3  # Counted, not timed, so that a pause of our own is not blamed on the server.
GRACE_S = 0.1
CLOSED_SOCKET = (OSError, RuntimeError)
"""What a write raises if the socket has closed before nats-py has read that it has. uvloop's is the RuntimeError."""
_LOGIN_RETRIES = 2
_LOGIN_PAUSE_S = 0.15
_NEVER_S = 86_400
_DENIAL = re.compile(r'Permissions Violation for (Publish|Subscription) to "(.*?)"', re.IGNORECASE)
_OPTIONS: dict[str, Any] = {
    "allow_reconnect": False,
    "connect_timeout": TIMEOUT_S,
    "ping_interval": _NEVER_S,  # nats-py takes a server for dead whose PONG waits behind a backlog.
    "skip_subject_validation": True,
    # With either limit, `publish` may wait, and swallows a cancellation while it does.
    "pending_size": 0,
    "flusher_queue_size": 0,
}


class NatsClient(Client):
    """Made by `open_client`. Nothing but `request` and `ping` waits, so the rest also works in a cancelled scope."""

    def __init__(self) -> None:
        super().__init__()
        # The one private member that asched touches. It is why nats-py's version is pinned.
        self._ps = self._guard = GuardedParser(self, self._on_server_error)
        self._loop = asyncio.get_running_loop()
        self.lost: asyncio.Future[str] = self._loop.create_future()
        """Resolves to the cause. Wait for it with `asyncio.wait`, which never cancels it."""
        self._numbers = itertools.count()
        self._requests: dict[str, tuple[str, asyncio.Future[Msg | BusError]]] = {}
        self._pings: dict[asyncio.Future[BusError | None], str] = {}
        self._denials: deque[tuple[str, str]] = deque(maxlen=64)
        self._last_subject = ""

    async def start(self, options: dict[str, Any]) -> None:
        """Connects, and subscribes to the answers of requests."""
        try:
            await self.connect(error_cb=self._on_client_error, **_OPTIONS, **options)
            self.version = (self.connected_server_version.major, self.connected_server_version.minor)
            self._inbox = self.new_inbox()
            await self.listen(f"{self._inbox}.*", self._on_reply)
            await asyncio.sleep(0)  # nats-py writes the subscription, so the flush learns of a denial.
            await self.flush(TIMEOUT_S)
            if not self._guard.task or not self.is_connected:
                raise ConnectionResetError("the server hung up")
            self._guard.task.add_done_callback(self._on_end_of_task)
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        """Closes the client without waiting for a frozen server."""
        self._lose("it was closed")
        closing = asyncio.gather(self.close(), return_exceptions=True)
        with anyio.CancelScope(shield=True):
            await asyncio.wait([closing], timeout=GRACE_S)

    async def watch(self) -> str:
        """Waits until the server is lost or silent, and returns the cause."""
        while self._guard.silent_intervals <= SILENT_INTERVALS and not self.lost.done():
            self._guard.silent_intervals += 1
            with suppress(TimeoutError):
                async with asyncio.timeout(PING_INTERVAL_S):
                    if self._guard.silent_intervals > 1:
                        await self.ping()
                    await asyncio.wait([self.lost])
        self._lose("the server stopped answering")
        return self.lost.result()

    async def send(self, subject: str, data: bytes, headers: Headers = None, reply: str = "") -> None:
        """`publish`, after the checks that keep the server from hanging up."""
        if headers:
            check_headers(headers)
        check_message(subject, reply, header_bytes(headers) + len(data), self.max_payload)
        self.check_open()
        self._last_subject = subject
        await self.publish(subject, data, reply, dict(headers) if headers else None)

    async def publish(
        self, subject: str, payload: bytes = b"", reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        try:
            await super().publish(subject, payload, reply, headers)
        except CLOSED_SOCKET as error:
            self._lose(str(error))
            raise self._loss() from None

    async def listen(self, subject: str, callback: Callable[[Msg], None], queue: str = "") -> Subscription:
        """`subscribe`, with a plain function as the callback."""
        self.check_open()
        try:
            return await self.subscribe(subject, queue, future=_Delivery(callback))
        except CLOSED_SOCKET as error:
            self._lose(str(error))
            raise self._loss() from None

    def new_reply(self) -> str:
        return f"{self._inbox}.{next(self._numbers)}"

    async def ask(
        self, subject: str, data: bytes, headers: Headers, timeout_s: float
    ) -> asyncio.Future[Msg | BusError]:
        """Sends a request. Many can be in flight, in order, without a task for each."""
        self.check_allowed("subscription", f"{self._inbox}.*")
        reply = self.new_reply()
        await self.send(subject, data, headers, reply)
        answer: asyncio.Future[Msg | BusError] = self._loop.create_future()

        def expire() -> None:
            # After a blocked event loop, timers fire before the answers that came meanwhile are read.
            error = UnavailableError(f"no answer on {subject} within {timeout_s} s")
            self._loop.call_later(GRACE_S, _settle, answer, error)

        def forget(_: object) -> None:
            timer.cancel()
            del self._requests[reply]

        timer = self._loop.call_later(timeout_s, expire)
        self._requests[reply] = subject, answer
        answer.add_done_callback(forget)
        return answer

    async def request(
        self,
        subject: str,
        payload: bytes = b"",
        timeout: float = TIMEOUT_S,
        old_style: bool = False,
        headers: Headers = None,
    ) -> Msg:
        """In place of nats-py's, which waits out its timeout after a loss or a denial. JetStream's calls use it too."""
        answer = await (await self.ask(subject, payload, headers, timeout))
        if isinstance(answer, BusError):
            raise answer
        return answer

    async def ping(self) -> BusError | None:
        """Waits until the server has handled all that was sent. Returns an error if it denied any of it, or is lost."""

        async def flush() -> None:
            with suppress(nats.errors.Error, *CLOSED_SOCKET):  # `lost` will tell.
                if self.pending_data_size:  # nats-py's PING overtakes what it has not written yet.
                    await self.flush(_NEVER_S)
                await self.flush(_NEVER_S)
                _settle(outcome, None)

        if self.lost.done():
            return self._loss()
        outcome: asyncio.Future[BusError | None] = self._loop.create_future()
        self._pings[outcome] = self._last_subject
        flushing = asyncio.create_task(flush())
        try:
            return await outcome
        finally:
            flushing.cancel()
            del self._pings[outcome]

    def check_allowed(self, action: str, subject: str) -> None:
        """Raises RefusedError if the server has lately denied this "publish" or "subscription"."""
        if (action, subject) in self._denials:
            raise _denied(action, subject)

    async def lacks_jetstream(self) -> bool:
        """Whether the server greets as one without JetStream and cluster. nats-py does not show the greeting."""
        url = self.connected_url
        tls = {"ssl": self.ssl_context, "server_hostname": self.options["tls_hostname"]}
        with suppress(OSError, ValueError), anyio.move_on_after(TIMEOUT_S):
            if url:
                first = self.options["tls_handshake_first"]
                reader, writer = await asyncio.open_connection(url.hostname, url.port, **(tls if first else {}))
                try:
                    info = msgspec.json.decode((await reader.readline()).removeprefix(b"INFO"))
                finally:
                    writer.transport.abort()
                return not info.get("jetstream") and not info.get("cluster")
        return False

    def check_open(self) -> None:
        """Raises UnavailableError once the socket is lost."""
        if self.is_closed:
            self._lose(str(self.last_error or "the server hung up"))
        if self.lost.done():
            raise self._loss()

    def _loss(self) -> UnavailableError:
        return UnavailableError(f"the connection to NATS was lost: {self.lost.result()}")

    def _lose(self, cause: str) -> None:
        _settle(self.lost, cause)
        for _, answer in self._requests.values():
            _settle(answer, self._loss())
        for outcome in self._pings:
            _settle(outcome, self._loss())

    def _on_end_of_task(self, task: asyncio.Task[None]) -> None:
        """nats-py calls no callback if its read loop fails, or if a task of its own fails to close a dead socket."""
        error = None if task.cancelled() else task.exception()
        self._lose(str(error or self.last_error or "the server hung up"))

    async def _on_client_error(self, error: Exception) -> None:
        if not self.is_connected and not self.is_closed:
            raise error  # Or `connect` would try again.
        if isinstance(error, OSError | nats.errors.UnexpectedEOF):
            self._lose(str(error) if isinstance(error, OSError) else "the server hung up")
            if task := asyncio.current_task():  # It goes on to close the socket.
                task.add_done_callback(self._on_end_of_task)

    def _on_reply(self, message: Msg) -> None:
        if request := self._requests.get(message.subject):
            subject, answer = request
            unheard = not message.data and message.headers and message.headers.get("Status") == "503"
            _settle(answer, UnavailableError(f"nothing answers on {subject}") if unheard else message)

    def _on_server_error(self, text: str) -> None:
        logger.warning("NATS reports %s", text)
        if denial := _DENIAL.search(text):
            action = denial[1].lower()
            subject = denial[2]
            self._denials.append((action, subject))
            if action == "publish":
                waiting: list[asyncio.Future[Any]] = [answer for to, answer in self._requests.values() if to == subject]
                waiting = waiting or [ping for ping, after in self._pings.items() if after == subject]
                for each in waiting or list(self._pings)[:1]:
                    _settle(each, _denied(action, subject))


class _Delivery(asyncio.Future[Msg]):
    """Takes every message of a subscription as it is read. nats-py's `cb` has a queue, which drops when it is full."""

    def __init__(self, callback: Callable[[Msg], None]) -> None:
        super().__init__()
        self._callback = callback

    def set_result(self, message: Msg) -> None:
        try:
            self._callback(message)
        except Exception:
            logger.exception("A subscriber failed on a message to %r", message.subject)


async def open_client(access: Access, endpoint: Endpoint, name: str) -> NatsClient:
    """Raises UnavailableError or RefusedError.

    A server that reloads its configuration refuses every client that is just logging in. So a login gets a few tries.
    """
    options = client_options(access, endpoint) | {"name": name, "inbox_prefix": access.inbox_prefix}
    for _ in range(_LOGIN_RETRIES if options.keys() & {"user", "token", "nkeys_seed_str"} else 0):
        try:
            return await _open_once(options, endpoint)
        except _LoginError:
            await asyncio.sleep(_LOGIN_PAUSE_S)
    return await _open_once(options, endpoint)


class _LoginError(RefusedError):
    pass


async def _open_once(options: dict[str, Any], endpoint: Endpoint) -> NatsClient:
    try:
        try:
            await (client := NatsClient()).start(options)
        except (TimeoutError, nats.errors.Error):
            # A server with `handshake_first` says nothing until the client has begun TLS, and soon hangs up.
            if client.connected_server_version.major or not ("tls" in options or endpoint.url.startswith("tls:")):
                raise
            await (client := NatsClient()).start(options | {"tls_handshake_first": True})
    except (OSError, ValueError, RuntimeError, nats.errors.Error) as error:
        raise _explain(error, endpoint.url) from None
    return client


def _explain(error: Exception, url: str) -> BusError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return RefusedError(f"the TLS certificate of NATS at {url} is not trusted: {error.verify_message}")
    if isinstance(error, ssl.SSLError) and "ALERT" in (error.reason or ""):
        return RefusedError(f"NATS at {url} refused the TLS handshake; check the client certificate: {error.reason}")
    if isinstance(error, nats.errors.SecureConnWantedError):
        return RefusedError(f"NATS at {url} does not offer TLS")
    if "authorization violation" in str(error).lower():
        return _LoginError(f"NATS at {url} refused the credentials: authorization violation")
    return UnavailableError(f"cannot reach NATS at {url}: {str(error) or 'no answer'}")


def _denied(action: str, subject: str) -> RefusedError:
    return RefusedError(f"NATS permissions do not allow this user a {action} to {subject}")


def _settle(future: asyncio.Future[T], outcome: T) -> None:
    if not future.done():
        future.set_result(outcome)
