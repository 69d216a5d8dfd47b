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
_NOT_FAILED = {"fieldSelector": "status.phase!=Failed"}
"""A pod that fails is seen as deleted. One that succeeds may still count towards its gang."""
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


class _Resource(Schema):
    name: str


class _Resources(Schema):
    resources: list[_Resource] | None = None


async def served_path(api: Api, kind: str) -> str | ApiServerError | None:
    """The kind's collection, in the first version that the API server has. None for an optional kind that it lacks.

    It waits until the server answers and allows the listing. Only for an add-on does it return the refusal instead.
    """
    entry = KINDS[kind]
    waits = pauses()
    while True:
        try:
            return await _probe(api, kind)
        except ApiServerError as error:
            if entry.optional and error.status == 404:
                return None
            if entry.add_on and error.status == 403:  # Rights are checked first, so it may not even exist.
                return error if await _is_advertised(api, kind) else None
            logger.warning("Cannot list %s yet: %s", kind, error)
        await anyio.sleep(next(waits))


async def _probe(api: Api, kind: str) -> str:
    versions = KINDS[kind].api_versions
    for api_version in versions:
        path = paths.collection(kind, api_version=api_version)
        try:
            await api.send(Lane.READS, "GET", f"{path}?limit=1")
            break
        except ApiServerError as error:
            if error.status != 404 or api_version == versions[-1]:
                raise
    return path


async def _is_advertised(api: Api, kind: str) -> bool:
    """Whether discovery, which needs no right, has the kind. With no answer it may well have it."""
    entry = KINDS[kind]
    for api_version in entry.api_versions:
        try:
            answer = await api.send(Lane.READS, "GET", f"/apis/{api_version}")
        except ApiServerError as error:
            if error.status != 404:
                return True
        else:
            if any(each.name == entry.plural for each in msgspec.json.decode(answer, type=_Resources).resources or ()):
                return True
    return False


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
                is_add_on = KINDS[self._kind].add_on
                if not (is_add_on and error.status == 404):  # It was uninstalled, which the next search says.
                    logger.warning("Lost the watch of %s: %s", self._kind, error)
                if error.status in _OUT_OF_STEP or (is_add_on and error.status == 403):
                    self._version = ""
            except (msgspec.DecodeError, InvalidError) as error:
                logger.warning("Cannot read the watch of %s: %s", self._kind, error)
                self._version = ""
            if clock() > began + _STEADY_S:
                waits = pauses()
            await anyio.sleep(next(waits))

    async def _find_collection(self) -> None:
        """An optional kind counts as empty until it is served. One that is forbidden stays as it was last seen."""
        kind = self._kind
        while not isinstance(found := await served_path(self._api, kind), str):
            if found is None:
                await self._do_without()
                continue
            if kind not in self._mirror.forbidden:
                metrics.UNREADABLE.labels(kind).inc()
                logger.warning("The cluster has %s, but no change of it takes effect. Apply rbac.yaml: %s", kind, found)
                self._mirror.forbidden[kind] = {}
            self.listed.set()
            await anyio.sleep(_LOOK_AGAIN_S)
        if self.listed.is_set() and not self._collection:
            logger.info("The cluster now serves %s", kind)
        self._collection = found

    async def _do_without(self) -> None:
        """Returns when it is time to look again."""
        is_add_on = KINDS[self._kind].add_on
        if self._collection or not (self.listed.is_set() or is_add_on):
            logger.info("The cluster does not serve %s, which counts as empty until it does", self._kind)
        self._collection = ""
        self._mirror.replace(self._kind, ())
        self.listed.set()
        await anyio.sleep(_LOOK_AGAIN_S)
        while is_add_on and not await _is_advertised(self._api, self._kind):  # Refused lists would raise an alert.
            await anyio.sleep(_LOOK_AGAIN_S)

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
        return f"{self._collection}?{urlencode(query | _NOT_FAILED if self._kind == 'Pod' else query)}"
