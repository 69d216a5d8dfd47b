"""A read-only web page of the cluster. It is a client like any other: it asks the queries, and only for a browser."""

import logging

from asched_services.dashboard import web
from asched_services.dashboard.source import Source
from asched_services.runtime import metrics
from asched_services.runtime.settings import Settings

logger = logging.getLogger("asched.dashboard")


class Dashboard:
    """A `Program`. Unlike a `Service`, it creates no stream, and is at work before NATS is there."""

    def __init__(self, settings: Settings) -> None:
        self._source = Source(settings.access, settings.names.prefix)
        self._settings = settings.dashboard

    def is_ready(self) -> bool:
        return self._source.connected

    async def run(self) -> None:
        async with web.serving(self._source, self._settings) as url:
            logger.info("Serving the dashboard", extra={"url": url})
            metrics.ACTIVE.set(1)
            await self._source.run()
