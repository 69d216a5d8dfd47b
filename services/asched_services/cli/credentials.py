"""`asched credentials`."""

import base64
import logging
import shlex
import ssl
from pathlib import Path
from typing import get_args

import anyio
import click

from asched.bus.client import RefusedError, UnavailableError
from asched.bus.jetstream.access import Access
from asched.bus.jetstream.connection import connect
from asched.bus.names import DEFAULT_PREFIX
from asched.objects.errors import InvalidError
from asched.objects.names import check_name, check_namespace
from asched_services.cli import terminal
from asched_services.cli.connection import data_option
from asched_services.logins import AUTHORITY_FILE, Logins, Role, changing_logins, new_password, read_logins, user_of

_RELOAD_S = 20
_PAUSE_S = 0.2


@click.command()
@click.argument("role", metavar="node|producer|tenant", type=click.Choice(get_args(Role)))
@click.argument("name")
@click.option("--revoke", is_flag=True, help="Remove that login, and disconnect whoever uses it.")
@data_option("That of `asched up`.")
def command(role: Role, name: str, revoke: bool, data: Path) -> None:
    """Add a login to the server of `asched up`, with no restart, and print how to use it.

    A node runs what is bound to it. A producer may submit anything, and so run commands on every agent. A tenant
    may send and read the pods of the one namespace NAME. Asked again, it prints the same login.
    """
    try:
        (check_namespace if role == "tenant" else check_name)(name, "")
    except InvalidError as error:
        raise click.BadParameter(error.cause, param_hint="NAME") from None
    user = user_of(role, name)
    try:
        if read_logins(data) is None:
            raise terminal.Failed(
                f"{data} has no logins. `asched up` makes them with --agent, --listen or --logins; "
                "if it has another --data, give that here too"
            )
        with changing_logins(data) as logins:
            if user == logins.user or (revoke and user not in logins.roles):
                raise terminal.Failed(f"{user} is {'the operator' if user == logins.user else 'no login'}")
            logins.roles.setdefault(user, new_password())
            access = logins.access(data, user)
            if revoke:
                del logins.roles[user]
        line = _how_to_log_in(data, logins, role, name, access)
    except OSError as error:
        raise terminal.Failed(f"cannot use the logins in {data}: {error.strerror}") from None
    logging.getLogger().addHandler(logging.NullHandler())
    if not anyio.run(_takes_effect, access, not revoke):
        terminal.warn("the server of `asched up` does not answer, so this takes effect at its next start")
    if revoke:
        terminal.say(f"Revoked {user}.")
        return
    terminal.note(f"Run this on {name}:" if role == "node" else "Run this in the shell that is to log in:")
    terminal.say(line)
    if not logins.public_url:
        terminal.note("Only this machine can reach the server. For others, start `asched up` with --listen ADDRESS.")


def _how_to_log_in(data: Path, logins: Logins, role: Role, name: str, access: Access) -> str:
    variables = {"NATS": logins.public_url or logins.url, "USER": access.user or "", "PASSWORD": access.password or ""}
    if logins.public_url:
        authority = ssl.PEM_cert_to_DER_cert((data / AUTHORITY_FILE).read_text())
        variables["TLS_CA_DATA"] = base64.b64encode(authority).decode()
    variables |= {"PREFIX": logins.prefix} if logins.prefix != DEFAULT_PREFIX else {}
    variables |= {"TENANT": name} if role == "tenant" else {}
    words = " ".join(f"ASCHED_{key}={shlex.quote(value)}" for key, value in variables.items())
    return f"{words} asched agent {name}" if role == "node" else f"export {words}"


async def _takes_effect(access: Access, is_valid: bool) -> bool:
    """Waits until the server agrees on whether the login is valid. False if the server is away."""
    with anyio.move_on_after(_RELOAD_S):
        while True:
            try:
                async with connect(access, name="asched-credentials", patience_s=2):
                    gets_in = True
            except RefusedError:
                gets_in = False
            except UnavailableError:
                return False
            if gets_in == is_valid:
                return True
            await anyio.sleep(_PAUSE_S)
    raise terminal.Failed(f"the server at {access.where} has not taken up the change; see the output of `asched up`")
