"""`asched agent`."""

import logging
import os
import pwd
import signal
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import anyio
import click

from asched.bus.client import BusError
from asched.bus.jetstream.access import Access
from asched.bus.names import Names
from asched.objects.errors import InvalidError
from asched.objects.parse import parse_manifest
from asched_services.agent import machine
from asched_services.agent.engine import ENGINES
from asched_services.agent.folders import Folders
from asched_services.agent.hiding import hidden_paths, hide_own_login, login_files
from asched_services.agent.node import serve
from asched_services.agent.orders import refusal_to_hide
from asched_services.agent.settings import AgentSettings
from asched_services.cli import terminal
from asched_services.cli.connection import Seconds, connection_options, data_option
from asched_services.cli.pairs import pairs_option
from asched_services.logins import SECRETS
from asched_services.runtime import logs

logger = logging.getLogger("asched.agent")

_MIB = 1 << 20
_SIZE: dict[str, Any] = {"type": click.IntRange(1), "metavar": "N", "show_default": True}
_OPTIONS_BY_FIELD = {
    "status.allocatable[cpu]": "--cpu",
    "status.allocatable[memory]": "--memory",
    "metadata.name": "NAME",
}


@click.command()
@click.argument("name", required=False)
@click.option("--cpu", metavar="N", help="The cores that it offers.  [default: all]")
@click.option("--memory", metavar="QUANTITY", help="Such as 64Gi.  [default: all]")
@click.option("--gpus", type=click.IntRange(0, 1024), metavar="N", help="[default: those that nvidia-smi lists]")
@pairs_option("--label", "Of the node, when it is first made.")
@click.option("--runtime", type=click.Choice(["auto", *ENGINES, "none"]), default="auto", help="What runs images.")
@click.option("--run-as", metavar="USER", help="Run tasks as this user. The agent must then be root.")
@click.option("--no-isolation", is_flag=True, help="Let processes use sudo, and read the logins kept here.")
@click.option("--address", metavar="HOST", help="Where a gang's other ranks reach it.  [default: as NATS does]")
@click.option("--output-mb", default=10, help="How much of each task's latest output it keeps.", **_SIZE)
@click.option("--all-output-mb", default=2048, help="The same for all ended tasks together.", **_SIZE)
@click.option("--keep-output", type=Seconds(0), default="7d", show_default=True, metavar="TIME", help="And how long.")
@click.option("--log-level", default="info", type=click.Choice(["debug", "info", "warning", "error"]))
@click.option("--log-format", default="auto", type=click.Choice(["auto", "json", "text"]), help="auto: JSON if piped.")
@data_option("Where it keeps its tasks' records and output, and where `asched up` keeps its logins.")
@connection_options(with_data=False)
def command(name: str | None, access: Access, names: Names, data: Path, **options: Any) -> None:
    """Make this machine a node, named after the host unless NAME is given, and run what is bound to it.

    Whoever may submit may run commands here, as this user. Tasks outlive the agent, and the next one with the same
    name and --data takes them over.
    """
    hide_own_login()
    name = name or machine.default_name()
    try:
        gpus = machine.gpus(options["gpus"])
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    node = _node(name, len(gpus), options)
    run_as = _user(options["run_as"])
    root = data.resolve() / "agents" / names.prefix / name
    try:
        folders = Folders(root)
        (data / SECRETS).mkdir(0o700, exist_ok=True)  # Only what exists can be hidden, and `asched up` may come later.
    except BlockingIOError:
        raise terminal.Failed(f"another agent of this name runs here, with its data in {root}") from None
    except OSError as error:
        raise terminal.Failed(f"cannot keep data in {root}: {error.strerror}") from None
    logs.configure("agent", options["log_level"], options["log_format"])
    hidden = hidden_paths(data, access)
    exposed = [] if run_as else login_files(data, access)
    settings = AgentSettings(
        access=access,
        names=names,
        name=name,
        node=node,
        gpus=gpus,
        runtime=options["runtime"],
        address=options["address"],
        run_as=run_as,
        hidden=hidden,
        isolates=not options["no_isolation"] and _can_isolate(hidden, exposed),
        output_bytes=options["output_mb"] * _MIB,
        all_output_bytes=options["all_output_mb"] * _MIB,
        keep_output_s=options["keep_output"],
    )
    try:
        anyio.run(_until_signalled, settings, folders, backend_options={"use_uvloop": bool(find_spec("uvloop"))})
    except* (BusError, OSError) as errors:
        raise terminal.Failed(str(_first(errors))) from None


def _node(name: str, gpus: int, options: dict[str, Any]) -> dict[str, Any]:
    allocatable = {"cpu": options["cpu"] or machine.cpu(), "memory": options["memory"] or machine.memory()}
    allocatable |= {machine.GPU: str(gpus)} if gpus else {}
    metadata = {"name": name, "labels": machine.labels() | options["label"]}
    node = {"kind": "Node", "metadata": metadata, "status": {"allocatable": allocatable}}
    try:
        parse_manifest("Node", node, as_kubelet=True)  # A node cannot read the rejections.
    except InvalidError as error:
        raise click.BadParameter(error.cause, param_hint=_OPTIONS_BY_FIELD.get(error.field, "--label")) from None
    return node


def _user(name: str | None) -> pwd.struct_passwd | None:
    if name is None:
        return None
    if os.geteuid() != 0:
        raise click.UsageError("--run-as needs an agent that runs as root")
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise click.BadParameter(f"there is no user {name!a}", param_hint="--run-as") from None


def _can_isolate(hidden: list[Path], exposed: list[Path]) -> bool:
    """`exposed` are the logins that a task could otherwise read."""
    if not (cause := refusal_to_hide(hidden)):
        return True
    fault = f"this machine gives tasks no mount namespace ({cause})"
    if exposed:
        raise terminal.Failed(
            f"{fault}, so they could read {exposed[0]}. Allow user namespaces, run the agent as root with --run-as, or "
            "accept that with --no-isolation (ASCHED_NO_ISOLATION=1)"
        )
    logger.warning("Tasks are not isolated: %s", fault)
    return False


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _until_signalled(settings: AgentSettings, folders: Folders) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(serve, settings, folders)
            await anext(signals)
            tasks.cancel_scope.cancel()
    logger.info("Stopped. Any tasks go on")
