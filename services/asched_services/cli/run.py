"""`asched run`."""

import os
from importlib import import_module
from typing import Any

import click

from asched.bus.jetstream.access import Access
from asched.bus.names import Names
from asched.bus.store import Storage
from asched.commit.committer import Expiry
from asched_services.cli.configuration import config_option, read_configuration
from asched_services.cli.connection import FILE, connection_options
from asched_services.runtime import logs, process
from asched_services.runtime.service import Service
from asched_services.runtime.settings import BridgeSettings, DashboardSettings, Settings

_MIB = 1 << 20
_SECONDS = {"type": click.FloatRange(0, 10 * 365 * 86400, min_open=True), "metavar": "SECONDS", "show_default": True}
_COUNT = {"type": click.IntRange(1), "metavar": "N", "show_default": True}
_PORT = {"type": click.IntRange(0, 65535), "metavar": "PORT"}
_NAMES = {"multiple": True, "metavar": "NAME", "show_default": True}
_SERVICES = click.Choice(["intake", "nodes", "queue", "worker", "binder", "controller", "bridge", "dashboard"])
_LEVELS = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)

_OPTIONS: dict[str, dict[str, Any]] = {
    "--metrics-host": {"default": "127.0.0.1", "show_default": True, "help": "Serves /metrics, /healthz and /readyz."},
    "--metrics-port": {**_PORT, "default": 0, "help": "0, the default, picks a free one."},
    "--log-level": {"default": "info", "type": _LEVELS, "show_default": True},
    "--log-format": {"default": "auto", "type": click.Choice(["auto", "json", "text"]), "help": "auto: JSON if piped."},
    "--replicas": {"default": 1, "type": click.IntRange(1, 5), "help": "Of each new stream, in a NATS cluster."},
    "--storage-mb": {**_COUNT, "default": 4096, "type": click.IntRange(64), "help": "What new streams reserve in all."},
    "--retention": {**_SECONDS, "default": 7 * 86400, "help": "For new streams' outputs, and ended Jobs."},
    "--heartbeat-grace": {**_SECONDS, "default": 40, "help": "nodes: the silence after which a node is tainted."},
    "--max-pending": {**_COUNT, "default": 1_000_000, "help": "queue: past this many pending pods, refuse more."},
    "--max-pending-mb": {**_COUNT, "default": 1024, "help": "queue: the same for their size."},
    "--node-lost-after": {**_SECONDS, "default": 300, "help": "binder: how long pods stay on a node that is down."},
    "--evict/--no-evict": {"default": True, "help": "binder: evict for taints and lost nodes, if no bridge runs."},
    "--keep-finished": {**_SECONDS, "default": 3600, "help": "binder: how long a finished pod can be queried."},
    "--remember-uids": {**_SECONDS, "default": 600, "help": "binder: how long a uid that went stays dead."},
    "--checkpoint-mb": {**_COUNT, "default": 32, "help": "binder: the least growth of LOG between checkpoints."},
    "--kubeconfig": {"type": FILE, "help": "bridge: how to reach Kubernetes. In a pod, its ServiceAccount serves."},
    "--scheduler-name": {**_NAMES, "default": ["asched"], "help": "bridge: whose pods to place; may be repeated."},
    "--preempt-others": {"is_flag": True, "help": "bridge: let other schedulers' pods be victims too."},
    "--dry-run": {"is_flag": True, "help": "bridge: write nothing to Kubernetes, and log where pods would go."},
    "--dashboard-host": {"default": "127.0.0.1", "show_default": True, "help": "dashboard: where it listens."},
    "--dashboard-password": {"help": "dashboard: demand this password. Prefer the variable."},
    "--dashboard-port": {**_PORT, "default": 8080, "show_default": True, "help": "dashboard: 0 picks a free one."},
    "--dashboard-allow-host": {**_NAMES, "help": "dashboard: answer only to localhost and this; may be repeated."},
}  # fmt: skip


@click.command()
@click.argument("name", metavar="SERVICE", type=_SERVICES)
@connection_options()
@config_option
def command(name: str, access: Access, names: Names, config: str | None, **options: Any) -> None:
    """Run one service: intake, nodes, queue, worker, binder, controller, the bridge to Kubernetes, or the dashboard.

    They start in any order, before NATS too, and create what they need. More workers share the work; a second of any
    other service stands by.
    """
    if name == "bridge" and not (options["kubeconfig"] or os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise click.UsageError("outside a Kubernetes pod, the bridge needs --kubeconfig")
    settings = Settings(
        access=access,
        names=names,
        storage=Storage(options["storage_mb"] * _MIB, options["retention"], options["replicas"]),
        configuration=read_configuration(config),
        metrics_host=options["metrics_host"],
        metrics_port=options["metrics_port"],
        heartbeat_grace_s=options["heartbeat_grace"],
        expiry=Expiry(
            options["node_lost_after"] if options["evict"] else None, options["keep_finished"], options["remember_uids"]
        ),
        checkpoint_bytes=options["checkpoint_mb"] * _MIB,
        max_pending=options["max_pending"],
        max_pending_bytes=options["max_pending_mb"] * _MIB,
        dashboard=DashboardSettings(
            options["dashboard_host"],
            options["dashboard_port"],
            options["dashboard_allow_host"],
            options["dashboard_password"],
        ),
        bridge=BridgeSettings(
            options["kubeconfig"], frozenset(options["scheduler_name"]), options["preempt_others"], options["dry_run"]
        ),
    )
    logs.configure(name, options["log_level"], options["log_format"])
    raise SystemExit(process.run(name, _program(name, settings), settings))


command.params += [click.Option([name], **details) for name, details in _OPTIONS.items()]


def _program(name: str, settings: Settings) -> process.Program:
    """Imported late, so that a process loads only its own service."""
    if name == "dashboard":
        from asched_services.dashboard import Dashboard

        return Dashboard(settings)
    return Service(name, import_module(f"asched_services.{name}").serve, settings)
