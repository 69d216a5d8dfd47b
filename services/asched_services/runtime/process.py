"""What every `asched run` process has around its work: signals, health checks, metrics and an exit status."""

import gc
import logging
import signal
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Protocol

import anyio

from asched.bus.errors import NeedsRecoveryError
from asched.bus.jetstream.errors import BusError
from asched_services.runtime import endpoints, metrics
from asched_services.runtime.background import Pulse
from asched_services.runtime.settings import Settings

logger = logging.getLogger("asched.service")

NEEDS_RECOVERY = 3
"""The exit status of a service that will stop again at each start, until somebody recovers the streams."""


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
        return NEEDS_RECOVERY if any(isinstance(error, NeedsRecoveryError) for error in leaves(failure)) else 1
    logger.info("Stopped")
    return 0


def leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error


async def _until_signalled(program: Program, settings: Settings) -> None:
    pulse = Pulse()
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
