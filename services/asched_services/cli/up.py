"""`asched up`."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from asched.bus.jetstream.access import DEFAULT_PORT, Access
from asched.bus.names import Names
from asched_services.cli import terminal
from asched_services.cli.configuration import config_option, read_configuration
from asched_services.cli.connection import connection_options
from asched_services.supervisor import Supervisor, SupervisorError, free_port

_PORT = click.IntRange(0, 65535)


def _default_data() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "asched"


@click.command()
@click.option("--workers", default=1, type=click.IntRange(1, 256), show_default=True, metavar="N")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=_default_data,
    show_default="~/.local/share/asched",
    help="Where its own nats-server keeps the streams.",
)
@click.option("--port", default=DEFAULT_PORT, type=_PORT, show_default=True, help="Its own nats-server's, on loopback.")
@click.option("--dashboard-port", default=8080, type=_PORT, show_default=True, help="0 picks a free one.")
@click.option("--dashboard/--no-dashboard", default=True, help="Serve the dashboard too.")
@config_option
@connection_options(default_url=None)
def command(access: Access, names: Names, config: str | None, **options: Any) -> None:
    """Start all services as supervised processes, with a loopback nats-server unless --nats names one.

    Any that ends is started again. Their other options (see `asched run --help`) are read from the environment.
    """
    read_configuration(config)  # One clear error, and not one from each service.
    login = asdict(access)
    url = login.pop("url")
    try:
        with (
            suppress(KeyboardInterrupt),
            Supervisor({**login, "nats": url, "prefix": names.prefix, "config": config}) as supervisor,
        ):
            where = access.where if url else supervisor.start_nats(options["data"], options["port"])
            supervisor.start_all(options["workers"])
            terminal.say(f"NATS: {where}" + ("" if url else f", with its data in {options['data']}"))
            if options["dashboard"]:
                _start_dashboard(supervisor, options["dashboard_port"])
            terminal.say("Ctrl-C stops everything.")
            while True:
                time.sleep(0.5)
                supervisor.revive(terminal.warn)
    except SupervisorError as error:
        raise terminal.Failed(str(error)) from None


def _start_dashboard(supervisor: Supervisor, port: int) -> None:
    try:
        port = free_port(port)
    except SupervisorError as error:  # Scheduling should not wait for a page to look at.
        terminal.warn(f"no dashboard: {error}; choose another with --dashboard-port")
        return
    supervisor.start_service("dashboard", "--dashboard-port", str(port))
    terminal.say(f"Dashboard: http://127.0.0.1:{port}")
