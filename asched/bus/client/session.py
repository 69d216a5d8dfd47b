"""An open connection, and single exchanges on it that are repeated until they succeed or time is up."""

import secrets
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, TypeVar

import anyio
import msgspec

from asched.bus import queries
from asched.bus.errors import ExpiredError, NotFoundError
from asched.bus.jetstream.checks import Headers
from asched.bus.jetstream.connection import Connection
from asched.bus.jetstream.errors import ApiError, BusError, FullError, RefusedError, UnavailableError
from asched.bus.jetstream.replies import ID_IN_FLIGHT, NO_STREAM
from asched.bus.jetstream.streams import Info, info
from asched.bus.names import Names

T = TypeVar("T")

_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 1
_ANSWER_S = 5
"""What a service may take beyond the time that it was asked to wait."""
_ERRORS: dict[str, type[Exception]] = {
    "BadRequest": ValueError,
    "NotFound": NotFoundError,
    "Expired": ExpiredError,
    "TooManyRequests": UnavailableError,
    "Timeout": UnavailableError,
}


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"it cannot be sent as JSON: {error}") from None


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(lambda reply: msgspec.json.Decoder(reply | queries.Status))


class Session:
    def __init__(self, connection: Connection, names: Names, timeout_s: float, tenant: str = "") -> None:
        self.connection = connection
        self.names = names
        self.timeout_s = timeout_s
        self.tenant = tenant
        self.rejected_filter = tenant and names.tenant_rejected + tenant
        self.max_payload = connection.max_payload
        self.server_version = connection.server_version

    def inbox(self, *, for_nodes: bool = False) -> str:
        """A tenant has the one subject, where a node is rejected like any other cluster-wide kind."""
        return self.names.nodes if for_nodes and not self.tenant else self.names.pods_of(self.tenant)

    def forbid_to_tenants(self, action: str) -> None:
        """The role would refuse it too, but could name only a subject."""
        if self.tenant:
            raise RefusedError(f"a tenant may not {action}: it is confined to the namespace {self.tenant}")

    async def patiently(self, call: Callable[[], Awaitable[T]], failure: str, timeout_s: float | None = None) -> T:
        """At the end, raises the last error with `failure` before it."""
        timeout_s = self.timeout_s if timeout_s is None else timeout_s
        last: BusError = UnavailableError("no answer")
        pause_s = _FIRST_PAUSE_S
        with anyio.move_on_after(timeout_s):
            while True:
                try:
                    return await call()
                except (UnavailableError, FullError) as error:
                    last = error
                except ApiError as error:
                    if error.code not in (NO_STREAM, ID_IN_FLIGHT):
                        raise
                    last = UnavailableError(error.description)
                await anyio.sleep(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        raise type(last)(f"{failure} within {round(timeout_s, 1):g} s: {last}")

    async def store(self, subject: str, data: bytes, timeout_s: float | None = None, headers: Headers = None) -> int:
        """Returns the sequence. The id makes JetStream drop a second copy whose first was stored unheard."""
        sent = {**(headers or {}), "Nats-Msg-Id": secrets.token_hex(12)}

        async def attempt() -> int:
            try:
                return await self.connection.store(subject, data, headers=sent)
            except FullError as error:
                sent["Nats-Msg-Id"] = secrets.token_hex(12)  # A server may remember the id of what it refused.
                raise FullError(f"the inbox is full: {str(error).partition(': ')[2]}") from None

        return await self.patiently(attempt, "asched did not take the input", timeout_s)

    async def info(self, stream: str, timeout_s: float | None = None) -> Info:
        return await self.patiently(lambda: info(self.connection, stream), f"asched has no {stream}", timeout_s)

    async def ask(self, topic: str, request: queries.Request, reply: type[T], timeout_s: float | None = None) -> T:
        if topic.partition(".")[0] not in queries.TENANT_TOPICS:
            self.forbid_to_tenants(f"ask about {topic}")
        subject = f"{self.names.tenant_query}{self.tenant}.{topic}" if self.tenant else self.names.query + topic
        service = "a worker" if topic.startswith(queries.EXPLAIN) else "the queue"
        return await self.exchange(subject, request, reply, service, request.wait_seconds, timeout_s)

    async def exchange(
        self, subject: str, request: object, reply: type[T], who: str, wait_s: float = 0, timeout_s: float | None = None
    ) -> T:
        """`wait_s` is how long the request lets `who` hold the answer."""
        data = to_json(request)

        async def attempt() -> T:
            raw = await self.connection.request(subject, data, timeout_s=wait_s + _ANSWER_S)
            try:
                answer: T | queries.Status = _decoder(reply).decode(raw)
            except msgspec.DecodeError as error:
                raise BusError(f"the answer on {subject} is not asched's: {error}") from None
            if isinstance(answer, queries.Status):
                raise _ERRORS.get(answer.reason, BusError)(answer.message)
            return answer

        return await self.patiently(attempt, f"no result from {who}", timeout_s)
