"""Keeps one service running on a connection and a store.

A service is a coroutine that builds all its state from JetStream. So whenever that state can no longer be trusted,
because a successor has taken over or LOG has moved on or back without it, the coroutine is simply started again.
"""

import gc
import logging
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import TypeVar

import anyio

from asched.bus.formats import Format
from asched.bus.jetstream.connection import Msg, connect
from asched.bus.jetstream.errors import BusError, FencedError, GapError, LeaseLostError, RewoundError, UnavailableError
from asched.bus.store import Store
from asched_services.runtime import metrics
from asched_services.runtime.background import holding_lease
from asched_services.runtime.process import leaves
from asched_services.runtime.settings import Settings

logger = logging.getLogger("asched.service")
T = TypeVar("T")

_RESTART_PAUSE_S = 0.3
_WARNING_INTERVAL_S = 10


class Context:
    """What one start of a service is given."""

    def __init__(self, service: str, store: Store, settings: Settings) -> None:
        self.service = service
        self.store = store
        self.settings = settings
        self.connection = store.connection
        self.names = store.names
        host = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in socket.gethostname())
        self.name = f"{host[:32]}-{os.getpid()}-{secrets.token_hex(3)}"
        """Never used before, and valid as a token of a subject."""
        self.ready = False
        """It could do its work now. A standby is ready too."""

    @asynccontextmanager
    async def leading(self) -> AsyncIterator[None]:
        """Stand by until this process is the active one of its service."""
        self.ready = True
        async with holding_lease(self.settings.access, self.store.leases, self.service, self.name):
            logger.info("Active", extra={"process_name": self.name})
            metrics.ACTIVE.set(1)
            yield

    @asynccontextmanager
    async def receiving(self, subject: str, form: Format[T], callback: Callable[[T, int], None]) -> AsyncIterator[None]:
        """For the services' own messages. `callback` gets each with its size, and may refuse it with a ValueError."""
        quiet_until = 0.0

        def decode(message: Msg) -> None:
            nonlocal quiet_until
            try:
                callback(form.decode(message.data), len(message.data))
            except (BusError, ValueError) as error:
                if time.monotonic() >= quiet_until:
                    quiet_until = time.monotonic() + _WARNING_INTERVAL_S
                    logger.warning("Ignoring a message on %s: %s", subject, error)

        async with aclosing(await self.connection.subscribe(subject, decode)):
            yield


Body = Callable[[Context], Awaitable[None]]


class Service:
    """A `Program` that starts `body` as often as it takes."""

    def __init__(self, service: str, body: Body, settings: Settings) -> None:
        self._service = service
        self._body = body
        self._settings = settings
        self._context: Context | None = None

    def is_ready(self) -> bool:
        return (context := self._context) is not None and context.ready and context.connection.connected

    async def run(self) -> None:
        settings = self._settings
        async with connect(settings.access, name=f"asched-{self._service}") as connection:
            store = Store(connection, settings.names, settings.storage)
            while True:
                try:
                    await store.ensure()
                    self._context = Context(self._service, store, settings)
                    await self._body(self._context)
                except* (LeaseLostError, FencedError, GapError, RewoundError, UnavailableError) as errors:
                    logger.warning("Starting again: %s", next(leaves(errors)))
                self._context = None
                metrics.reset()
                await anyio.sleep(_RESTART_PAUSE_S)
                gc.collect()  # The old state, before a new one is loaded beside it.
