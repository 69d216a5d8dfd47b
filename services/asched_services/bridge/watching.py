"""Keeps one kind of the mirror current: list in pages, then watch from there."""

import logging
import random
from urllib.parse import urlencode

import anyio
import msgspec
from msgspec import Raw

from asched.bus.signal import clock
from asched.objects.errors import InvalidError
from asched.objects.parse import KINDS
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
_LOOK_AGAIN_S = 30
"""How often an optional kind that is not served is looked for."""
_OUT_OF_STEP = (404, 410, 504)  # The kind is gone, or our version is older or newer than any that the server has.


class _PageMetadata(Schema):
    resource_version: str
    next_page: str = msgspec.field(default="", name="continue")


class _Page(Schema):
    metadata: _PageMetadata
    items: list[Raw] | None = None


class _Event(Schema):
    type: str
    object: Raw


async def served_path(api: Api, kind: str) -> str | None:
    """The kind's collection, in the first version that the API server has. None for an optional kind that it lacks.

    It waits until the server answers and allows the listing.
    """
    entry = KINDS[kind]
    waits = pauses()
    while True:
        for api_version in entry.api_versions:
            path = paths.collection(kind, api_version=api_version)
            try:
                await api.send(Lane.READS, "GET", f"{path}?limit=1")
                return path
            except ApiServerError as error:
                if (refusal := error).status != 404:
                    break
        if entry.optional and refusal.status == 404:
            return None
        logger.warning("Cannot list %s yet: %s", kind, refusal)
        await anyio.sleep(next(waits))


class Watcher:
    def __init__(self, api: Api, kind: str, stripper: Stripper, mirror: Mirror) -> None:
        self._api = api
        self._kind = kind
        self._stripper = stripper
        self._mirror = mirror
        self._collection = ""
        self._version = ""
        self.listed = anyio.Event()

    async def run(self) -> None:
        waits = pauses()
        while True:
            began = clock()
            version = self._version
            try:
                if not self._version:
                    await self._find_collection()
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

    async def _find_collection(self) -> None:
        """Until the API server serves an optional kind, it counts as empty."""
        while (path := await served_path(self._api, self._kind)) is None:
            if self._collection or not self.listed.is_set():
                logger.info("The cluster does not serve %s, which counts as empty until it does", self._kind)
            self._collection = ""
            self._mirror.replace(self._kind, ())
            self.listed.set()
            await anyio.sleep(_LOOK_AGAIN_S)
        self._collection = path

    async def _list(self) -> None:
        """The list names no version, so it is never older than what an earlier bridge saw. The mirror gets it whole."""
        listed: list[Seen] = []
        query = {"limit": str(PAGE)}
        while True:
            page = msgspec.json.decode(await self._api.send(Lane.READS, "GET", self._path(query)), type=_Page)
            listed += [self._stripper.strip(self._kind, raw) for raw in page.items or ()]
            if not page.metadata.next_page:
                break
            query["continue"] = page.metadata.next_page
        self._mirror.replace(self._kind, listed)
        self._version = page.metadata.resource_version
        self.listed.set()
        metrics.LISTS.labels(self._kind).inc()

    def _on_event(self, line: bytes) -> None:
        event = msgspec.json.decode(line, type=_Event)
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
        return f"{self._collection}?{urlencode(query | _UNFINISHED if self._kind == 'Pod' else query)}"
