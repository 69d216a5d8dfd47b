"""Opens a socket to one server. nats-py does the greeting, TLS and authentication, and then hands it over.

Its own loops are not used: they die on a producer's odd headers or subject, send after a reconnect what was
published before it, swallow cancellation, and hang when closed on a frozen server.
"""

import asyncio
import ssl
from typing import Any, NamedTuple, cast

import nats.errors
from nats.aio.client import Client
from nats.aio.transport import TcpTransport

from asched.bus.jetstream.access import Access, Endpoint, client_options
from asched.bus.jetstream.errors import BusError, RefusedError, UnavailableError

__all__ = ["Socket", "handshake"]

TIMEOUT_S = 2


class Socket(NamedTuple):
    """Give the transport a protocol before any await."""

    transport: asyncio.Transport
    unread: bytes
    """What the server sent after the greeting."""
    info: dict[str, Any]
    owner: object  # It holds the streams, which close the socket when they are collected.


class _Greeter(Client):
    async def _read_loop(self) -> None:
        pass

    async def _ping_interval(self) -> None:
        pass

    async def _flusher(self) -> None:
        pass

    async def greet(self, name: str, options: dict[str, Any]) -> Socket:
        async def give_up(error: Exception) -> None:
            raise error

        try:
            await self.connect(name=name, connect_timeout=TIMEOUT_S, error_cb=give_up, **options)
            streams = self._transport
            assert isinstance(streams, TcpTransport) and streams._io_reader and streams._io_writer
            reader, transport = streams._io_reader, cast(asyncio.Transport, streams._io_writer.transport)
            if not self.is_connected or reader.at_eof() or transport.is_closing():
                raise ConnectionResetError("the server hung up")
            reader.feed_eof()  # So the read does not wait.
            return Socket(transport, await reader.read(), self._server_info, streams)
        except BaseException:
            if isinstance(self._transport, TcpTransport) and self._transport._io_writer:
                self._transport._io_writer.transport.abort()
            raise


async def handshake(access: Access, endpoint: Endpoint, name: str) -> Socket:
    """Tries once; raises UnavailableError or RefusedError."""
    options = client_options(access, endpoint)
    try:
        try:
            return await _Greeter().greet(name, options)
        except TimeoutError:  # A server with `handshake_first` says nothing until the client has begun TLS.
            if not ("tls" in options or endpoint.url.startswith("tls:")):
                raise
            return await _Greeter().greet(name, options | {"tls_handshake_first": True})
    except (OSError, ValueError, nats.errors.Error) as error:
        raise _explain(error, endpoint.url) from None


def _explain(error: Exception, url: str) -> BusError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return RefusedError(f"the TLS certificate of NATS at {url} is not trusted: {error.verify_message}")
    if isinstance(error, ssl.SSLError) and "ALERT" in (error.reason or ""):
        return RefusedError(f"NATS at {url} refused the TLS handshake; check the client certificate: {error.reason}")
    if isinstance(error, nats.errors.SecureConnWantedError):
        return RefusedError(f"NATS at {url} does not offer TLS")
    if "authorization violation" in str(error).lower():
        return RefusedError(f"NATS at {url} refused the credentials: authorization violation")
    return UnavailableError(f"cannot reach NATS at {url}: {str(error) or 'no answer'}")
