"""What the commands that talk to running services share: their options, a client, and its errors in one line."""

import logging
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import anyio
import click
from click.core import ParameterSource

from asched.bus.client import BusError, Client, UnavailableError
from asched.bus.jetstream.access import Access
from asched.bus.names import Names
from asched_services.cli import terminal
from asched_services.cli.connection import connection_options, timeout_option

T = TypeVar("T")

_PATIENCE_S = 10
_QUIET = logging.NullHandler()


class Live(NamedTuple):
    """Where the services are."""

    access: Access
    names: Names
    timeout_s: float
    tenant: str = ""

    def run(self, work: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
        logging.getLogger("asched").addHandler(_QUIET)  # The error that ends the command says it all.
        return anyio.run(self._run, work)

    async def _run(self, work: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
        hint = "start it with `asched up`, or name another with --nats"
        try:
            async with Client(
                self.access, prefix=self.names.prefix, tenant=self.tenant, timeout=self.timeout_s
            ) as client:
                hint = f"are the services running with the prefix {self.names.prefix}?"
                return await work(client)
        except UnavailableError as error:
            raise terminal.Failed(f"{error}; {hint}") from None
        except BusError as error:
            raise terminal.Failed(str(error)) from None
        except ValueError as error:
            raise terminal.BadInput(str(error)) from None


def live_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command `live`. For a tenant, its option `namespace` defaults to the tenant's."""
    return _with_live(command, timeout_option(_PATIENCE_S, "How long to wait while nothing moves."))


def waiting_options(default_s: int, text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`live_options` for a command that waits for the cluster. It gets `timeout` too, which may be 0."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_timeout(*, live: Live, **others: Any) -> Any:
            patient = live._replace(timeout_s=max(live.timeout_s, _PATIENCE_S))
            return command(live=patient, timeout=live.timeout_s, **others)

        return _with_live(with_timeout, timeout_option(default_s, text, zero=True))

    return decorate


def _with_live(
    command: Callable[..., Any], with_timeout: Callable[[Callable[..., Any]], Callable[..., Any]]
) -> Callable[..., Any]:
    @connection_options()
    @click.option("--tenant", default="", metavar="NAMESPACE", help="Use only that tenant's subjects.")
    @with_timeout
    @wraps(command)
    def with_live(*, access: Access, names: Names, timeout: float, tenant: str, **others: Any) -> Any:
        if tenant and click.get_current_context().get_parameter_source("namespace") is ParameterSource.DEFAULT:
            others["namespace"] = tenant
        return command(live=Live(access, names, timeout, tenant), **others)

    return with_live
