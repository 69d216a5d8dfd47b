"""The options of every command that talks to NATS."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from asched.bus.jetstream.access import DEFAULT_URL, Access, endpoints
from asched.bus.jetstream.errors import RefusedError
from asched.bus.names import DEFAULT_PREFIX, Names

FILE = click.Path(exists=True, dir_okay=False)
_DURATION_PART = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h)"
_UNIT_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class _Seconds(click.FloatRange):
    """A number of seconds, or a duration as kubectl takes it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_PART})+", value):
            value = sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_DURATION_PART, value))
        return super().convert(value, param, ctx)


def timeout_option(
    default: int, text: str, *, zero: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    seconds = _Seconds(0, min_open=not zero)
    return click.option("--timeout", type=seconds, default=default, show_default=True, metavar="SECONDS", help=text)


def connection_options(default_url: str | None = DEFAULT_URL) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Gives the command `access` and `names`. With no default and no `--nats`, the URL is empty."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option("--nats", default=default_url, show_default=True, metavar="URL", help="Servers, with commas.")
        @click.option("--prefix", default=DEFAULT_PREFIX, show_default=True, help="Of every subject and stream.")
        @click.option("--user", help="The NATS user.")
        @click.option("--password", help="Its password. Prefer the variable: others can see a command line.")
        @click.option("--token", help="A NATS token.")
        @click.option("--credentials", type=FILE, help="A .creds file, or one with an nkey seed.")
        @click.option("--tls-ca", type=FILE, help="The authority that signed the server's certificate.")
        @click.option("--tls-cert", type=FILE, help="A client certificate.")
        @click.option("--tls-key", type=FILE, help="Its key.")
        @click.option("--inbox-prefix", default="_INBOX", help="Where replies go, if permissions confine them.")
        @wraps(command)
        def with_access(*, nats: str | None, prefix: str, **others: Any) -> Any:
            try:
                names = Names(prefix)
            except ValueError as error:
                raise click.BadParameter(str(error), param_hint="--prefix") from None
            login = {name: others.pop(name) for name in Access.__struct_fields__[1:]}
            access = Access(nats or "", **login)
            try:
                if nats:
                    endpoints(access)
            except RefusedError as error:
                raise click.BadParameter(str(error), param_hint="--nats") from None
            return command(access=access, names=names, **others)

        return with_access

    return decorate
