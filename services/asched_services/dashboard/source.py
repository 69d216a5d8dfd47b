"""What the page shows, from the queries. Nothing is asked unless a browser asks."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

import anyio
from msgspec.structs import replace

from asched.bus.client import BusError, Client, NotFoundError, UnavailableError
from asched.bus.jetstream.access import Access
from asched.bus.messages import encode
from asched.bus.signal import clock
from asched.objects.names import check_name
from asched_services.dashboard.cells import cell_of
from asched_services.dashboard.history import History

T = TypeVar("T")

_TIMEOUT_S = 5
_CHECK_INTERVAL_S = 1
_REST_PER_WORK = 10


class Shared(Generic[T]):
    """One answer for all browsers, cached for ten times what it took, so that a large cluster is asked less often."""

    def __init__(self, ask: Callable[[], Awaitable[T]], least_s: float, most_s: float) -> None:
        self._ask = ask
        self._least_s = least_s
        self._most_s = most_s
        self._turn = anyio.Lock()
        self._answer: T | BusError = UnavailableError()
        self._expires = float("-inf")

    async def get(self) -> T:
        async with self._turn:
            if (started := clock()) >= self._expires:
                try:
                    self._answer = await self._ask()
                    rest_s = min(_REST_PER_WORK * (clock() - started), self._most_s)
                except BusError as error:
                    self._answer = error
                    rest_s = 0
                self._expires = clock() + max(rest_s, self._least_s)
        if isinstance(self._answer, BusError):
            raise self._answer
        return self._answer


class NoNatsError(UnavailableError):
    """NATS itself is away, and not only the services."""


class Source:
    def __init__(self, access: Access, prefix: str) -> None:
        self.overview = Shared(self._overview, 0.9, 3)
        self.nodes = Shared(self._nodes, 1.9, 15)
        self._access = access
        self._prefix = prefix
        self._history = History()
        self._open: Client | None = None
        self._trouble = f"connecting to {access.where}"

    @property
    def connected(self) -> bool:
        try:
            self._client()
        except BusError:
            return False
        return True

    async def run(self) -> None:
        """Keeps the client open. Raises RefusedError if NATS will not have it."""
        while True:
            try:
                async with Client(self._access, prefix=self._prefix, timeout=_TIMEOUT_S) as client:
                    self._open = client
                    while True:
                        with suppress(UnavailableError):
                            client.check_connection()
                        await anyio.sleep(_CHECK_INTERVAL_S)
            except UnavailableError as error:
                self._trouble = str(error)
            finally:
                self._open = None

    async def node(self, name: str) -> bytes:
        if not (found := (await self._client().nodes(name=check_name(name, "node"))).items):
            raise NotFoundError(f"node {name} not found")
        pods = (await self._client().pods(node=name)).items
        # A payload is for its node alone.
        pods = [replace(pod, metadata=replace(pod.metadata, annotations={})) for pod in pods]
        return encode({"node": found[0], "cell": cell_of(found[0]), "pods": pods})

    async def explanation(self, pod: str) -> bytes:
        return encode(await self._client().explain(pod))

    def _client(self) -> Client:
        if (client := self._open) is None:
            raise NoNatsError(self._trouble)
        try:
            client.check_connection()
        except UnavailableError as error:
            raise NoNatsError(str(error)) from None
        return client

    async def _overview(self) -> bytes:
        leaders = await self._client().leaders()
        if not leaders["queue"]:
            raise UnavailableError(f"no queue is active under the prefix {self._prefix}")
        summary = await self._client().status()
        self._history.add(summary, now := clock())
        overview: dict[str, Any] = {"prefix": self._prefix, "now": now, "leaders": leaders, "summary": summary}
        return encode(overview | {"history": list(self._history.samples), "workerRates": self._history.worker_rates})

    async def _nodes(self) -> bytes:
        return encode([cell_of(node) for node in (await self._client().nodes()).items])
