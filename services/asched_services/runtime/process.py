"""What every `asched run` process has around its work: signals, health checks, metrics and an exit status."""

import gc
import logging
import signal
import time
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Protocol

import anyio

from asched.bus.jetstream.errors import BusError
from asched_services.runtime import endpoints, metrics
from asched_services.runtime.settings import Settings

logger = logging.getLogger("asched.service")

_STALLED_AFTER_S = 60


class Program(Protocol):
    async def run(self) -> None:
        """Until it is cancelled."""

    def is_ready(self) -> bool:
        """Asked from another thread."""


def run(name: str, program: Program, settings: Settings) -> int:
    """Returns the exit status."""
    # Stored objects form no cycles, and a full collection of a large cluster's would stall a batch for no gain.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    metrics.export(name)
    try:
        anyio.run(_until_signalled, program, settings, backend_options={"use_uvloop": bool(find_spec("uvloop"))})
    except Exception as failure:
        for error in leaves(failure):
            expected = isinstance(error, BusError | OSError)
            logger.critical("Stopping: %s", error, exc_info=None if expected else error)
        return 1
    logger.info("Stopped")
    return 0


def leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error


async def _until_signalled(program: Program, settings: Settings) -> None:
    pulse = _Pulse()
    checks = {"/healthz": pulse.is_alive, "/readyz": program.is_ready}
    with (
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals,
        endpoints.serving(settings.metrics_host, settings.metrics_port, checks) as port,
    ):
        logger.info("Starting", extra={"metrics_port": port, "prefix": settings.names.prefix})
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(pulse.beat)
            tasks.start_soon(program.run)
            await anext(signals)
            tasks.cancel_scope.cancel()


class _Pulse:
    """Tells another thread that the event loop still turns."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def is_alive(self) -> bool:
        return time.monotonic() < self._last + _STALLED_AFTER_S

    async def beat(self) -> None:
        while True:
            self._last = time.monotonic()
            await anyio.sleep(2)
