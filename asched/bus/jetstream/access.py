"""Where NATS is and how to prove who we are. No text made here holds a secret."""

import base64
import re
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import nkeys  # type: ignore[import-untyped]
from msgspec import Struct

from asched.bus.jetstream.errors import RefusedError

DEFAULT_PORT = 4222
DEFAULT_URL = f"nats://127.0.0.1:{DEFAULT_PORT}"
_NEXT_URL = re.compile(r",\s*(?=\w+://)")  # Any other comma may belong to a password.
_URL = re.compile(r"(?:(?P<scheme>\w+)://)?(?:(?P<login>.*)@)?(?P<hosts>[^@]*)", re.DOTALL)
_HOST = re.compile(r"(?P<host>[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:.]+\])(?::(?P<port>[0-9]{1,5}))?/?")
_JWT = re.compile(r"^\s*(eyJ[\w-]+\.[\w-]+\.[\w-]+)\s*$", re.MULTILINE)
_SEED = re.compile(r"^\s*(SU[A-Z2-7]{56})\s*$", re.MULTILINE)


class Access(Struct, frozen=True):
    """`url` lists one or more servers, with commas. `credentials` is a `.creds` file or a file with an nkey seed."""

    url: str
    user: str | None = None
    password: str | None = None
    token: str | None = None
    credentials: str | Path | None = None
    tls_ca: str | Path | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    inbox_prefix: str = "_INBOX"
    tls_ca_data: str | None = None
    """An authority's certificate itself, as DER in base64."""

    @property
    def where(self) -> str:
        """The URL without its secrets."""
        try:
            return ",".join(endpoint.url for endpoint in endpoints(self))
        except RefusedError:
            return "<invalid URL>"  # There is no telling which part of it is secret.

    def __repr__(self) -> str:
        return f"Access({self.where!r})"

    def __rich_repr__(self) -> Iterator[Any]:  # type: ignore[override]
        yield self.where


class Endpoint(Struct, frozen=True):
    """One server. `login` is what stood before the `@` of its URL, and `tls_name` what its certificate must say."""

    url: str
    login: str
    tls_name: str

    def __repr__(self) -> str:
        return f"Endpoint({self.url!r})"


def endpoints(access: Access) -> list[Endpoint]:
    found = []
    for url in _NEXT_URL.split(access.url.strip()):
        parts = _URL.fullmatch(url)
        assert parts, "the pattern matches any text"
        scheme = (parts["scheme"] or "nats").lower()
        for host in parts["hosts"].split(","):
            address = _HOST.fullmatch(host.strip())
            port = int(address["port"] or DEFAULT_PORT) if address else 0
            if not address or scheme not in ("nats", "tls") or not 0 < port < 2**16:
                raise RefusedError("the NATS URL is invalid: expected nats://HOST:PORT or tls://HOST:PORT")
            name = address["host"]
            found.append(Endpoint(f"{scheme}://{name}:{port}", parts["login"] or "", name.strip("[]")))
    return found


def client_options(access: Access, endpoint: Endpoint) -> dict[str, Any]:
    """The options for nats-py's `connect`. Files are read on each call, so renewed ones count at a reconnect."""
    options = _login(access, endpoint) | {"servers": [endpoint.url], "tls_hostname": endpoint.tls_name}
    if access.credentials:
        options |= _credentials(Path(access.credentials))
    if access.tls_ca or access.tls_ca_data or access.tls_cert or access.tls_key:
        options["tls"] = _tls(access)
    return options


def _login(access: Access, endpoint: Endpoint) -> dict[str, Any]:
    if access.password and not access.user:
        raise RefusedError("a NATS password was given without a user")
    if access.user:
        return {"user": access.user, "password": access.password or ""}
    if access.token:
        return {"token": access.token}
    user, colon, password = endpoint.login.partition(":")
    if colon:
        return {"user": unquote(user), "password": unquote(password)}
    return {"token": unquote(user)} if user else {}


def _credentials(path: Path) -> dict[str, Any]:
    # Read here because nats-py loops for ever on a file that holds no JWT. The path stays out of
    # the messages because people put the file's content in its place.
    try:
        text = path.read_text(errors="replace")
    except OSError as error:
        raise RefusedError(f"cannot read the NATS credentials file: {error.strerror}") from None
    seed = _SEED.search(text)
    jwt = _JWT.search(text)
    if not seed:
        raise RefusedError("the NATS credentials file holds no user nkey seed")
    try:
        nkeys.from_seed(bytearray(seed[1].encode()))
    except nkeys.NkeysError:
        raise RefusedError("the nkey seed in the NATS credentials file is damaged") from None
    return {"nkeys_seed_str": seed[1], "user_jwt_cb": jwt[1].encode if jwt else None}


def _authority(access: Access) -> bytes | None:
    try:
        return base64.b64decode(access.tls_ca_data, validate=True) if access.tls_ca_data else None
    except ValueError:
        raise RefusedError("the TLS CA data is not base64; it may have been cut when it was copied") from None


def _tls(access: Access) -> ssl.SSLContext:
    if access.tls_key and not access.tls_cert:
        raise RefusedError("a TLS key was given without its certificate")
    try:
        context = ssl.create_default_context(cafile=access.tls_ca or None, cadata=_authority(access))
    except OSError as error:
        raise RefusedError(f"cannot load the TLS CA {'file' if access.tls_ca else 'data'}: {error.strerror}") from None
    if access.tls_cert:
        try:
            # The empty password keeps OpenSSL from prompting for an encrypted key.
            context.load_cert_chain(access.tls_cert, access.tls_key or None, password="")
        except OSError as error:
            raise RefusedError(f"cannot load the TLS certificate and key: {error.strerror}") from None
    return context
