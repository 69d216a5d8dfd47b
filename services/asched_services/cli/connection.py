"""The options of every command that talks to NATS."""

import math
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from msgspec.structs import replace

from asched.bus.jetstream.access import DEFAULT_URL, Access, endpoints
from asched.bus.jetstream.errors import RefusedError
from asched.bus.names import DEFAULT_PREFIX, Names
from asched_services.logins import default_data, read_logins

FILE = click.Path(exists=True, dir_okay=False)
_DURATION_PART = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|d)"
_UNIT_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Seconds(click.FloatRange):
    """A number of seconds, or a duration as kubectl takes it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_PART})+", value):
            value = sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_DURATION_PART, value))
        seconds = super().convert(value, param, ctx)
        return self.fail("nan is no time", param, ctx) if math.isnan(seconds) else seconds


def timeout_option(
    default: int, text: str, *, zero: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    seconds = Seconds(0, min_open=not zero)
    return click.option("--timeout", type=seconds, default=default, show_default=True, metavar="SECONDS", help=text)


def data_option(text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    folder = click.Path(file_okay=False, readable=False, path_type=Path)
    return click.option("--data", type=folder, default=default_data, show_default="~/.local/share/asched", help=text)


def connection_options(
    default_url: str | None = DEFAULT_URL, *, with_data: bool = True
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Gives the command `access` and `names`. With no default and no `--nats`, the URL is empty.

    Without `with_data`, the command has a `data_option` of its own.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option("--nats", default=default_url, show_default=True, metavar="URL", help="Servers, with commas.")
        @click.option("--prefix", default=DEFAULT_PREFIX, show_default=True, help="Of every subject and stream.")
        @click.option("--user", help="The NATS user.")
        @click.option("--password", help="Its password. Prefer the variable: others can see a command line.")
        @click.option("--token", help="A NATS token.")
        @click.option("--credentials", type=FILE, help="A .creds file, or one with an nkey seed.")
        @click.option("--tls-ca", type=FILE, help="The authority that signed the server's certificate.")
        @click.option("--tls-ca-data", metavar="BASE64", help="The same, as `asched credentials` prints it.")
        @click.option("--tls-cert", type=FILE, help="A client certificate.")
        @click.option("--tls-key", type=FILE, help="Its key.")
        @click.option("--inbox-prefix", default="_INBOX", help="Where replies go, if permissions confine them.")
        @wraps(command)
        def with_access(*, nats: str | None, prefix: str, **others: Any) -> Any:
            login = {name: others.pop(name) for name in Access.__struct_fields__[1:]}
            access = Access(nats or "", **login)
            try:
                if nats:
                    endpoints(access)
            except RefusedError as error:
                raise click.BadParameter(str(error), param_hint="--nats") from None
            data = others.pop("data") if with_data else others["data"]
            if nats and default_url:
                access, prefix = _with_kept_login(access, prefix, data)
            try:
                names = Names(prefix)
            except ValueError as error:
                raise click.BadParameter(str(error), param_hint="--prefix") from None
            return command(access=access, names=names, **others)

        return data_option("Where `asched up` keeps its logins.")(with_access) if with_data else with_access

    return decorate


def _with_kept_login(access: Access, prefix: str, data: Path) -> tuple[Access, str]:
    """A command that is given no login takes the one that `asched up` keeps, but never to another server."""
    if access.user or access.password or access.token or access.credentials or access.tls_cert:
        return access, prefix
    source = click.get_current_context().get_parameter_source
    is_named = source("data") is not ParameterSource.DEFAULT
    try:
        logins = read_logins(data)
    except OSError as error:
        if isinstance(error, PermissionError) and not is_named:  # As under sudo, the home is another user's.
            return access, prefix
        raise click.ClickException(f"cannot read the logins in {data}: {error.strerror}") from None
    if not (logins and logins.url) or any(each.login for each in endpoints(access)):
        return access, prefix
    is_meant = source("nats") is ParameterSource.DEFAULT and (logins.running or is_named)
    own = {_address(url) for url in (logins.url, logins.public_url)}
    if not (is_meant or {_address(each.url) for each in endpoints(access)} <= own):
        return access, prefix
    kept = replace(logins.access(data), inbox_prefix=access.inbox_prefix)
    return kept, logins.prefix if source("prefix") is ParameterSource.DEFAULT else prefix


def _address(url: str) -> str:
    return url.partition("://")[2].replace("localhost:", "127.0.0.1:")
