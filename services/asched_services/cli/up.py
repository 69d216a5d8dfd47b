"""`asched up`."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from msgspec.structs import asdict

from asched.bus.jetstream.access import DEFAULT_PORT, Access
from asched.bus.names import Names
from asched_services.agent import machine
from asched_services.agent.hiding import hide_own_login
from asched_services.cli import terminal
from asched_services.cli.configuration import config_option, read_configuration
from asched_services.cli.connection import connection_options, data_option
from asched_services.logins import LOGINS_FILE, Logins, default_data
from asched_services.supervisor import Roles, Supervisor, SupervisorError, free_port

_PORT = click.IntRange(0, 65535)
_LOGIN_OPTIONS = ("user", "token", "credentials", "tls_cert")
_HOST = re.compile(r"[A-Za-z0-9.-]{1,253}|[0-9a-fA-F:.]+")
_BCRYPT = re.compile(r"\$2[abxy]\$")


@click.command()
@click.option("--workers", default=1, type=click.IntRange(1, 256), show_default=True, metavar="N")
@click.option("--agent", is_flag=True, help="Run jobs on this machine too. It implies --logins.")
@click.option("--logins", is_flag=True, help="Make logins, keep them in --data, and demand them from then on.")
@data_option("Where its own nats-server keeps the streams.")
@click.option("--listen", metavar="ADDRESS", help="Let other machines in there, with TLS. It implies --logins.")
@click.option("--advertise", metavar="HOST", help="The name by which they reach it, if that is another.")
@click.option("--port", default=DEFAULT_PORT, type=_PORT, show_default=True, help="Its own nats-server's.")
@click.option("--no-fsync", is_flag=True, help="Let that server acknowledge what a power cut can still lose.")
@click.option("--dashboard-port", default=8080, type=_PORT, show_default=True, help="0 picks a free one.")
@click.option("--dashboard/--no-dashboard", default=True, help="Serve the dashboard too.")
@click.option("--metrics-port", default=0, type=_PORT, help="The first of the processes' ports. 0 picks free ones.")
@config_option
@connection_options(default_url=None, with_data=False)
def command(access: Access, names: Names, config: str | None, **options: Any) -> None:
    """Start all services as supervised processes, with a loopback nats-server unless --nats names one.

    Any that ends is started again. Their other options (see `asched run --help`) are read from the environment.
    """
    if options["agent"]:
        hide_own_login()
    read_configuration(config)  # One clear error, and not one from each service.
    login = asdict(access)
    url = login.pop("url")
    secret = os.environ.get("ASCHED_DASHBOARD_PASSWORD") or access.token or access.password
    _refuse_idle_options(url, options)
    demanded = {} if url else _login_to_demand(login)
    roles = None if url else _roles(names, demanded, options)
    if url and options["agent"] and not (any(login[name] for name in _LOGIN_OPTIONS) or "@" in url):
        raise click.UsageError(f"--agent needs a login for the server that {_spelled('nats')} names")
    given = {"nats": url, "prefix": names.prefix, "config": config, "dashboard_password": secret}
    data = options["data"]
    try:
        with (
            suppress(KeyboardInterrupt),
            Supervisor({**login, **given, "metrics_port": options["metrics_port"]}) as supervisor,
        ):
            if url:
                where = access.where
            else:
                where = supervisor.start_nats(
                    data, options["port"], demanded, fsync=not options["no_fsync"], roles=roles
                )
            supervisor.start_all(options["workers"])
            supervisor.start_service("controller")
            terminal.say(f"NATS: {where}" + ("" if url else f", with its data in {data}"))
            if supervisor.logins:
                _tell_of_logins(supervisor.logins, data)
            if options["agent"]:
                supervisor.start_agent(machine.default_name(), data)
                terminal.say(f"Agent: this machine is the node {machine.default_name()}")
            if options["dashboard"]:
                _start_dashboard(supervisor, options["dashboard_port"])
            if ports := supervisor.metrics_ports:
                terminal.say(f"Metrics: {', '.join(f'{service} on {port}' for service, port in ports)}")
            terminal.say("Ctrl-C stops everything" + (" but the tasks that run." if options["agent"] else "."))
            while True:
                time.sleep(0.5)
                supervisor.revive(terminal.warn)
    except SupervisorError as error:
        raise terminal.Failed(str(error)) from None


def _spelled(name: str) -> str:
    return f"--{name.replace('_', '-')} (ASCHED_{name.upper()})"


def _refuse_idle_options(url: str, options: dict[str, Any]) -> None:
    source = click.get_current_context().get_parameter_source
    for name in ("port", "no_fsync", "logins", "listen", "advertise", *([] if options["agent"] else ["data"])):
        if url and source(name) is not ParameterSource.DEFAULT and options[name] is not False:
            raise click.UsageError(
                f"{_spelled(name)} is for the server that `asched up` starts; with {_spelled('nats')} it starts none"
            )
    if not options["dashboard"] and source("dashboard_port") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--dashboard-port has no use with --no-dashboard")


def _roles(names: Names, login: dict[str, str], options: dict[str, Any]) -> Roles | None:
    """A folder that has logins goes on demanding them, since its streams then belong to their account."""
    for name in ("listen", "advertise"):
        if options[name] is not None and not _HOST.fullmatch(options[name]):
            raise click.BadParameter(f"{options[name]!a} is no address or name of a host", param_hint=f"--{name}")
    if options["advertise"] and machine.is_loopback(options["listen"] or "localhost"):
        raise click.UsageError("--advertise needs a --listen that other machines can reach")
    has_logins = os.path.exists(options["data"] / LOGINS_FILE)  # noqa: PTH110 (Path raises if it may not look)
    if not (has_logins or options["agent"] or options["logins"] or options["listen"]):
        return None
    if "token" in login:
        raise click.UsageError(
            f"a server with roles cannot demand {_spelled('token')}; unset it, and `asched up` makes a password"
        )
    roles = Roles(names.prefix, advertise=options["advertise"], node=machine.default_name() if options["agent"] else "")
    return roles._replace(listen=options["listen"]) if options["listen"] else roles


def _tell_of_logins(logins: Logins, data: Path) -> None:
    finding = "" if data == default_data() else f" with ASCHED_DATA={data}"
    terminal.say(
        f"Logins: in {data / LOGINS_FILE}, where commands{finding} find them. The dashboard asks for its password"
    )
    if logins.public_url:
        terminal.say(f"Other machines: {logins.public_url}. `asched credentials node NAME` prints how one joins")


def _login_to_demand(options: dict[str, Any]) -> dict[str, str]:
    """Refuses whatever would leave its own server more open than these connection options say."""
    login = {}
    for name, value in options.items():
        if value is None:
            value = os.environ.get(f"ASCHED_{name.upper()}")  # click takes an empty variable for an absent one.
        if value is None or value is False or name == "inbox_prefix":
            continue
        if value == "":
            raise click.UsageError(f"{_spelled(name)} is empty; give it a value, or unset it")
        if name not in ("token", "user", "password"):
            raise click.UsageError(
                f"the server that `asched up` starts cannot demand {_spelled(name)}; "
                "use a token or a password, or run a server yourself and name it with --nats"
            )
        if value.encode(errors="replace").decode() != value:
            raise click.UsageError(f"{_spelled(name)} is not valid UTF-8")
        if name != "user" and _BCRYPT.match(value):
            raise click.UsageError(f"{_spelled(name)} starts like a bcrypt hash, and nats-server would take it for one")
        login[name] = value
    if set(login) not in (set(), {"token"}, {"user", "password"}):
        given = " and ".join(map(_spelled, login))
        raise click.UsageError(f"a login is --token alone, or --user with --password, but this has {given}")
    return login


def _start_dashboard(supervisor: Supervisor, port: int) -> None:
    try:
        port = free_port(port)
    except SupervisorError as error:  # Scheduling should not wait for a page to look at.
        terminal.warn(f"no dashboard: {error}; choose another with --dashboard-port")
        return
    supervisor.start_service("dashboard", "--dashboard-port", str(port))
    terminal.say(f"Dashboard: http://127.0.0.1:{port}")
