"""Runs one service until it is told to stop.

A service is a coroutine that builds all its state from JetStream. So whenever that state can no longer be trusted,
because a successor has taken over or LOG has moved on without it, the coroutine is simply started again.
"""

import gc
import logging
import os
import secrets
import signal
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.util import find_spec
from typing import TypeVar

import anyio

from asched.bus.formats import Format
from asched.bus.jetstream.connection import Msg, connect
from asched.bus.jetstream.errors import BusError, FencedError, GapError, LeaseLostError, UnavailableError
from asched.bus.store import Store
from asched_services.runtime import endpoints, metrics
from asched_services.runtime.settings import Settings

logger = logging.getLogger("asched.service")
T = TypeVar("T")

_STALLED_AFTER_S = 60
_RESTART_PAUSE_S = 0.3
_WARNING_INTERVAL_S = 10


class Context:
    """What one start of a service is given."""

    def __init__(self, service: str, store: Store, settings: Settings) -> None:
        self.service, self.store, self.settings = service, store, settings
        self.connection, self.names = store.connection, store.names
        host = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in socket.gethostname())
        self.name = f"{host[:32]}-{os.getpid()}-{secrets.token_hex(3)}"
        """Never used before, and valid as a token of a subject."""
        self.ready = False
        """It could do its work now. A standby is ready too."""

    @asynccontextmanager
    async def leading(self) -> AsyncIterator[None]:
        """Stand by until this process is the active one of its service."""
        self.ready = True
        async with self.store.leases.hold(self.service, self.name):
            logger.info("Active", extra={"process_name": self.name})
            metrics.ACTIVE.set(1)
            yield

    @asynccontextmanager
    async def listening(self, subject: str, callback: Callable[[Msg], None], *, queue: str = "") -> AsyncIterator[None]:
        subscription = await self.connection.subscribe(subject, callback, queue=queue)
        try:
            yield
        finally:
            await subscription.close()

    def receiving(
        self, subject: str, form: Format[T], callback: Callable[[T, int], None]
    ) -> AbstractAsyncContextManager[None]:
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

        return self.listening(subject, decode)


Body = Callable[[Context], Awaitable[None]]


def run(service: str, body: Body, settings: Settings) -> int:
    """Returns the exit status."""
    # Stored objects form no cycles, and a full collection of a large cluster's would stall a batch for no gain.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    metrics.export(service)
    try:
        anyio.run(_Runner(service, body, settings).run, backend_options={"use_uvloop": bool(find_spec("uvloop"))})
    except Exception as failure:
        for error in _leaves(failure):
            expected = isinstance(error, BusError | OSError)
            logger.critical("Stopping: %s", error, exc_info=None if expected else error)
        return 1
    logger.info("Stopped")
    return 0


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


class _Runner:
    def __init__(self, service: str, body: Body, settings: Settings) -> None:
        self._service, self._body, self._settings = service, body, settings
        self._context: Context | None = None
        self._ticked_at = time.monotonic()

    async def run(self) -> None:
        host, checks = self._settings.metrics_host, {"/healthz": self._is_alive, "/readyz": self._is_ready}
        with (
            anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals,
            endpoints.serving(host, self._settings.metrics_port, checks) as port,
        ):
            logger.info("Starting", extra={"metrics_port": port, "prefix": self._settings.names.prefix})
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._tick)
                tasks.start_soon(self._serve)
                await anext(signals)
                tasks.cancel_scope.cancel()

    def _is_alive(self) -> bool:
        return time.monotonic() < self._ticked_at + _STALLED_AFTER_S

    def _is_ready(self) -> bool:
        return (context := self._context) is not None and context.ready and context.connection.connected

    async def _tick(self) -> None:
        while True:
            self._ticked_at = time.monotonic()
            await anyio.sleep(2)

    async def _serve(self) -> None:
        settings = self._settings
        async with connect(settings.access, name=f"asched-{self._service}") as connection:
            store = Store(connection, settings.names, settings.storage)
            while True:
                try:
                    await store.ensure()
                    self._context = Context(self._service, store, settings)
                    await self._body(self._context)
                except* (LeaseLostError, FencedError, GapError, UnavailableError) as errors:
                    logger.warning("Starting again: %s", next(_leaves(errors)))
                self._context = None
                metrics.reset()
                await anyio.sleep(_RESTART_PAUSE_S)
                gc.collect()  # The old state, before a new one is loaded beside it.
