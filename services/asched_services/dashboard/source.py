"""The dashboard's client, and the answers that all browsers share. Nothing is asked unless a browser is open."""

import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from math import inf
from typing import Any, Generic, TypeVar, TypeVarTuple

import anyio
from msgspec import Struct

from asched.bus.client import BusError, Client, Summary, UnavailableError
from asched.bus.jetstream.access import Access
from asched.bus.signal import clock
from asched_services.dashboard.history import History

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_TIMEOUT_S = 5
_INTERVAL_S = 1
_REST_PER_WORK = 10
_LEAST_REST_S = 0.9
_MOST_REST_S = 2
_MOST_COSTLY_REST_S = 15
_SHARED_ANSWERS = 256
_WATCHED_FOR_S = 90
"""A browser lets a hidden tab ask once a minute. After a longer silence, nobody is looking."""


class Shared(Generic[T]):
    """One answer for all browsers, cached for ten times what it took, so that a large cluster is asked less often."""

    def __init__(self, ask: Callable[[], Awaitable[T]], least_s: float, most_s: float) -> None:
        self._ask = ask
        self._least_s = least_s
        self._most_s = most_s
        self._turn = anyio.Lock()
        self._answer: T | BusError = UnavailableError()
        self._version: Hashable = None
        self._expires = -inf

    async def get(self, version: Hashable = None) -> T:
        """With a `version` of what the answer depends on, a good answer is also kept for as long as that stays."""
        async with self._turn:
            if (started := clock()) >= self._expires and (version is None or version != self._version):
                try:
                    self._answer = await self._ask()
                    self._version = version
                    rest_s = min(_REST_PER_WORK * (clock() - started), self._most_s)
                except BusError as error:
                    self._answer = error
                    self._version = None
                    rest_s = 0
                self._expires = clock() + max(rest_s, self._least_s)
        if isinstance(self._answer, BusError):
            raise self._answer.with_traceback(None)
        return self._answer


class NoNatsError(UnavailableError):
    """NATS itself is away, and not only the services."""


class Status(Struct):
    leaders: dict[str, str | None]
    summary: Summary
    now: float
    """On the clock of the history, which never jumps."""
    date: float
    """The same moment, in seconds since 1970."""


class Source:
    def __init__(self, access: Access, prefix: str) -> None:
        self.prefix = prefix
        self.history = History()
        self._access = access
        self._status = Shared(self._sample, _LEAST_REST_S, _MOST_REST_S)
        self._shared_for = lru_cache(_SHARED_ANSWERS)(self._share)
        self._watched_until = -inf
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
        """Raises RefusedError if NATS will not have the client."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_sampling)
            await self._keep_open()

    async def status(self) -> Status:
        self._watched_until = clock() + _WATCHED_FOR_S
        return await self._status.get()

    async def shared(
        self, ask: Callable[[Client, *Arguments], Awaitable[T]], *arguments: *Arguments, costly: bool = False
    ) -> T:
        """`ask(client, *arguments)`, once for all who want the same.

        A `costly` answer may be kept longer, and is not asked for again until LOG has grown.
        """
        version = None
        if costly:
            summary = (await self.status()).summary
            version = (summary.queue, summary.positions.log)
        answer: T = await self._shared_for(ask, arguments, _MOST_COSTLY_REST_S if costly else _MOST_REST_S).get(version)
        return answer

    def _share(self, ask: Callable[..., Awaitable[Any]], arguments: tuple[Any, ...], most_s: float) -> Shared[Any]:
        return Shared(lambda: ask(self._client(), *arguments), _LEAST_REST_S, most_s)

    async def _keep_open(self) -> None:
        while True:
            try:
                async with Client(self._access, prefix=self.prefix, timeout=_TIMEOUT_S) as client:
                    self._open = client
                    while True:
                        with suppress(UnavailableError):
                            client.check_connection()
                        await anyio.sleep(_INTERVAL_S)
            except UnavailableError as error:
                self._trouble = str(error)
            finally:
                self._open = None

    async def _keep_sampling(self) -> None:
        """The charts keep their detail however seldom a hidden tab asks for them."""
        while True:
            await anyio.sleep(_INTERVAL_S)
            if clock() < self._watched_until:
                with suppress(BusError):
                    await self._status.get()

    def _client(self) -> Client:
        if (client := self._open) is None:
            raise NoNatsError(self._trouble)
        try:
            client.check_connection()
        except UnavailableError as error:
            raise NoNatsError(str(error)) from None
        return client

    async def _sample(self) -> Status:
        try:
            leaders = await self._client().leaders()
            if not leaders["queue"]:
                raise UnavailableError(f"no queue is active under the prefix {self.prefix}")
            summary = await self._client().status()
        except BusError:
            self.history.interrupt()
            raise
        self.history.add(summary, now := clock())
        return Status(leaders, summary, now, time.time())
