"""Requests to the API server. Each call is one attempt: the caller knows whether another still makes sense."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import aiohttp
import anyio
import msgspec
from yarl import URL

from asched.bus.signal import Signal, clock
from asched.objects import limits
from asched_services.bridge.credentials import Credentials, CredentialsError, Login
from asched_services.bridge.throttle import Lane, Throttle
from asched_services.runtime import metrics

logger = logging.getLogger("asched.bridge")

NO_ANSWER = 0
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)  # The server gives up after 60 s.
_WATCH_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=90)  # It sends a bookmark every minute.
_RELOAD_INTERVAL_S = 60
_PAUSE_S = 1
_LONGEST_PAUSE_S = 60


class Status(msgspec.Struct):
    """The body of a refusal."""

    code: int = 0
    message: str = ""


class ApiServerError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message[: limits.TEXT]} (HTTP {status})" if status else message)
        self.status = status

    @property
    def transient(self) -> bool:
        return self.status in (NO_ANSWER, 401, 408, 429) or self.status >= 500

    @property
    def outdated(self) -> bool:
        """The object has changed or is gone, as a watch is about to show."""
        return self.status in (404, 409)


class Api:
    def __init__(self, session: aiohttp.ClientSession, login: Login, throttle: Throttle) -> None:
        self._session = session
        self._login = login
        self._throttle = throttle
        self._refused = False
        self._reload = Signal()

    async def send(self, lane: Lane, method: str, path: str, body: object = None) -> bytes:
        """A PATCH is a strategic merge."""
        await self._throttle.acquire(lane)
        try:
            async with self._request(method, path, body, _REQUEST_TIMEOUT) as response:
                return await response.read()
        finally:
            self._throttle.release()

    async def watch(self, path: str, on_line: Callable[[bytes], None]) -> None:
        """Returns when the server ends the watch."""
        await self._throttle.acquire(Lane.READS)
        self._throttle.release()  # It counts as a request, but must not keep a place for minutes.
        async with self._request("GET", path, None, _WATCH_TIMEOUT) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    on_line(line)

    async def keep_logged_in(self, credentials: Credentials) -> None:
        """Tokens and certificates rotate: look for new ones regularly, and at once when ours are refused."""
        while True:
            await self._reload.wait(clock() + _RELOAD_INTERVAL_S)
            refused, self._refused = self._refused, False
            try:
                self._login = await credentials.load(afresh=refused)
            except CredentialsError as error:
                logger.error("Keeping the old credentials: %s", error)
            await anyio.sleep(_PAUSE_S)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: object, timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        login = self._login
        headers = list(login.headers)
        options: dict[str, Any] = {"ssl": login.tls, "server_hostname": login.tls_name, "proxy": login.proxy}
        if body is not None:
            form = "strategic-merge-patch+json" if method == "PATCH" else "json"
            headers.append(("Content-Type", f"application/{form}"))
            options["data"] = msgspec.json.encode(body)
        url = URL(login.server + path, encoded=True)
        request = self._session.request(method, url, headers=headers, timeout=timeout, allow_redirects=False, **options)
        try:
            async with request as response:
                await self._check(response)
                yield response
        except (aiohttp.ClientError, OSError) as error:
            metrics.API_REQUESTS.labels("<error>", method).inc()
            if isinstance(error, aiohttp.ClientConnectorError):  # No request would fare better.
                self._throttle.pause(_PAUSE_S)
            cause = str(error) or type(error).__name__
            raise ApiServerError(NO_ANSWER, f"no answer from {self._login.server}: {cause}") from None

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        status = response.status
        metrics.API_REQUESTS.labels(status, response.method).inc()
        if status < 300:
            return
        if status == 401:
            self._refused = True
            self._reload.set()
        wait = response.headers.get("Retry-After", "")
        if wait.isdecimal() and (status == 429 or status >= 500):
            self._throttle.pause(min(int(wait), _LONGEST_PAUSE_S))
        elif status in (401, 429):
            self._throttle.pause(_PAUSE_S)
        body = await response.read()
        try:
            message = msgspec.json.decode(body, type=Status).message
        except (msgspec.DecodeError, UnicodeDecodeError):
            message = body.decode(errors="replace").strip()
        raise ApiServerError(status, message)


@asynccontextmanager
async def connect(credentials: Credentials, qps: float, burst: int) -> AsyncIterator[Api]:
    login = await credentials.load()
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # The throttle is the limit.
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Accept": "application/json", "User-Agent": f"asched/{version('asched')}"},
    )
    try:
        api = Api(session, login, Throttle(qps, burst))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(api.keep_logged_in, credentials)
            yield api
            tasks.cancel_scope.cancel()
    finally:
        with anyio.move_on_after(_PAUSE_S, shield=True):
            await session.close()
