"""The HTTP side: the page's files, its JSON resources, and who may have them."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import anyio
from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler
from yarl import URL

from asched.bus.client import BusError, NotFoundError
from asched_services.dashboard.resources import RESOURCES, Resource
from asched_services.dashboard.source import NoNatsError, Source
from asched_services.runtime.settings import DashboardSettings

_ASSETS = Path(__file__).parent / "assets"
_HEADERS = {
    # With no trusted type allowed, the browser itself refuses to turn any string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_FAREWELL_S = 0.2


@asynccontextmanager
async def serving(source: Source, settings: DashboardSettings) -> AsyncIterator[str]:
    """Gives the page's URL."""
    host = settings.host
    port = settings.port

    @web.middleware
    async def check_visitor(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A site that points its own name at 127.0.0.1 could otherwise read this one through a visitor's browser.
        if not is_welcome(request.headers.get("Host", ""), settings, [address[0] for address in runner.addresses]):
            raise web.HTTPForbidden(text="Open the dashboard as localhost, or give --dashboard-allow-host this name.\n")
        if settings.password and not _knows(settings.password, request.headers.get("Authorization", "")):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="asched", charset="UTF-8"'})
        return await handler(request)

    app = web.Application(middlewares=[check_visitor])
    app.on_response_prepare.append(_add_headers)
    app.add_routes(
        [
            *(_route(path, resource, source) for path, resource in RESOURCES.items()),
            web.get("/", _page),
            web.static("/", _ASSETS),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_FAREWELL_S)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise OSError(f"cannot listen on {host}:{port}: {cause}; see --dashboard-host, --dashboard-port") from None
        address, port = runner.addresses[0][:2]
        yield str(URL.build(scheme="http", host=address, port=port))
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()


def is_welcome(header: str, settings: DashboardSettings, addresses: list[str]) -> bool:
    """Judges a Host header, for a server that listens on `addresses`. Any port will do: a tunnel may change it."""
    if not settings.allowed_hosts and not all(map(_is_loopback, addresses)):
        return True
    name, colon, port = header.lower().rpartition(":")
    if not (colon and port.isdigit()):
        name = header.lower()
    known = [each.lower() for each in ("localhost", settings.host, *settings.allowed_hosts)]
    return name in known or _is_loopback(name.removeprefix("[").removesuffix("]"))


def _knows(password: str, authorization: str) -> bool:
    """Any user name will do."""
    with suppress(ValueError):
        return secrets.compare_digest(BasicAuth.decode(authorization, "utf-8").password.encode(), password.encode())
    return False


def _is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return False


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_ASSETS / "index.html")


def _route(path: str, resource: Resource, source: Source) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            return _failure(403, "Another site may not put the scheduler to work", "open the dashboard itself")
        try:
            return web.Response(body=await resource(source, request.query), content_type="application/json")
        except ValueError as error:
            return _failure(400, "That is not valid", error)
        except NotFoundError as error:
            return _failure(404, "Not found", error)
        except NoNatsError as error:
            return _failure(503, "NATS is away", error)
        except BusError as error:
            return _failure(503, "The services do not answer", error)

    return web.get(f"/api/{path}", handle)


def _failure(status: int, title: str, cause: object) -> web.Response:
    return web.json_response({"title": title, "cause": str(cause)}, status=status)
