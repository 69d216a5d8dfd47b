"""Keeps one kind of the mirror current: list in pages, then watch from there."""

import logging
import random
from urllib.parse import urlencode

import anyio
import msgspec
from msgspec import Raw

from asched.bus.signal import clock
from asched.objects.errors import InvalidError
from asched.objects.parse.schema import Schema
from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError, Status
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import Seen, Stripper, identify
from asched_services.bridge.throttle import Lane, pauses
from asched_services.runtime import metrics

logger = logging.getLogger("asched.bridge")

PAGE = 500
_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}  # One that ends is seen as deleted.
_WATCH_S = (300, 600)
_STEADY_S = 10
_OUT_OF_STEP = (410, 504)  # Our version is older than any that the server keeps, or newer than any that it has.


class _PageMetadata(Schema):
    resource_version: str
    next_page: str = msgspec.field(default="", name="continue")


class _Page(Schema):
    metadata: _PageMetadata
    items: list[Raw] | None = None


class _Event(Schema):
    type: str
    object: Raw


_decode_page, _decode_event = msgspec.json.Decoder(_Page).decode, msgspec.json.Decoder(_Event).decode


async def wait_for_access(api: Api, kind: str) -> None:
    for pause_s in pauses():
        try:
            await api.send(Lane.READS, "GET", f"{paths.collection(kind)}?limit=1")
        except ApiServerError as error:
            logger.warning("Cannot list %s yet: %s", kind, error)
            await anyio.sleep(pause_s)
        else:
            return


class Watcher:
    def __init__(self, api: Api, kind: str, stripper: Stripper, mirror: Mirror) -> None:
        self._api, self._kind, self._stripper, self._mirror = api, kind, stripper, mirror
        self._version = ""
        self.listed = anyio.Event()

    async def run(self) -> None:
        waits = pauses()
        while True:
            began, version = clock(), self._version
            try:
                if not self._version:
                    await self._list()
                await self._api.watch(self._watch_path(), self._on_event)
                if version not in ("", self._version):  # The server also ends a watch that is busy and falls behind.
                    continue
            except ApiServerError as error:
                logger.warning("Lost the watch of %s: %s", self._kind, error)
                if error.status in _OUT_OF_STEP:
                    self._version = ""
            except (msgspec.DecodeError, InvalidError) as error:
                logger.warning("Cannot read the watch of %s: %s", self._kind, error)
                self._version = ""
            if clock() > began + _STEADY_S:
                waits = pauses()
            await anyio.sleep(next(waits))

    async def _list(self) -> None:
        """It names no version, and so is never older than what a predecessor saw. The mirror gets it whole."""
        listed: list[Seen] = []
        query = {"limit": str(PAGE)}
        while True:
            page = _decode_page(await self._api.send(Lane.READS, "GET", self._path(query)))
            listed += [self._stripper.strip(self._kind, raw) for raw in page.items or ()]
            if not page.metadata.next_page:
                break
            query["continue"] = page.metadata.next_page
        self._mirror.replace(self._kind, listed)
        self._version = page.metadata.resource_version
        self.listed.set()
        metrics.LISTS.labels(self._kind).inc()

    def _on_event(self, line: bytes) -> None:
        event = _decode_event(line)
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=Status)
            raise ApiServerError(status.code, status.message)
        if event.type in ("ADDED", "MODIFIED"):
            self._mirror.put(self._kind, seen := self._stripper.strip(self._kind, event.object))
        else:
            seen = identify(event.object)  # A bookmark has nothing but a version.
            if event.type == "DELETED":
                self._mirror.remove(self._kind, seen.key)
        self._version = seen.version

    def _watch_path(self) -> str:
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": self._version}
        return self._path(query | {"timeoutSeconds": str(random.randint(*_WATCH_S))})

    def _path(self, query: dict[str, str]) -> str:
        return f"{paths.collection(self._kind)}?{urlencode(query | _UNFINISHED if self._kind == 'Pod' else query)}"
