"""The dashboard's process. Unlike a service's, it creates no stream, and is at work before NATS is there."""

import asyncio
import concurrent.futures
import logging
import signal

import anyio

from asched.bus.client import BusError
from asched_services.dashboard import web
from asched_services.dashboard.source import Source
from asched_services.runtime import endpoints, metrics
from asched_services.runtime.settings import Settings

logger = logging.getLogger("asched.dashboard")

_STALLED_AFTER_S = 10


def run(settings: Settings) -> int:
    """Returns the exit status."""
    status = 0
    try:
        anyio.run(_serve, settings)
    except* (BusError, OSError) as errors:
        logger.critical("Stopping: %s", errors.exceptions[0])
        status = 1
    else:
        logger.info("Stopped")
    return status


async def _serve(settings: Settings) -> None:
    source, loop = Source(settings.access, settings.names.prefix), asyncio.get_running_loop()

    def is_alive() -> bool:
        turn = asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop)
        return bool(concurrent.futures.wait([turn], _STALLED_AFTER_S).done)

    checks = {"/healthz": is_alive, "/readyz": lambda: source.connected}
    with (
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals,
        endpoints.serving(settings.metrics_host, settings.metrics_port, checks) as metrics_port,
    ):
        logger.info("Starting", extra={"metrics_port": metrics_port, "prefix": settings.names.prefix})
        async with (
            web.serving(source, settings.dashboard) as url,
            anyio.create_task_group() as tasks,
        ):
            logger.info("Serving the dashboard", extra={"url": url})
            metrics.ACTIVE.set(1)
            tasks.start_soon(source.run)
            await anext(signals)
            tasks.cancel_scope.cancel()
