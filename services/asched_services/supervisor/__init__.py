"""All services as child processes of this one, with a nats-server unless one is named."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Self

from asched.bus.jetstream.access import Access
from asched.bus.names import SINGLETONS
from asched_services.logins import Logins, user_of
from asched_services.supervisor.admission import Roles
from asched_services.supervisor.children import Child, SupervisorError, Tell, free_port, stop
from asched_services.supervisor.server import Server

__all__ = ["Roles", "Supervisor", "SupervisorError", "free_port"]

_FIRST_WORKER_OFFSET = 10
# Without -P, a file or folder in the working directory could stand in for one of asched's modules.
_ASCHED = (sys.executable, "-P", "-m", "asched_services")
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _ignore_signals() -> None:
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _variables(access: Access) -> dict[str, str]:
    values = {"NATS": access.url, "USER": access.user, "PASSWORD": access.password, "TLS_CA": access.tls_ca}
    return {f"ASCHED_{name}": str(value) for name, value in values.items() if value}


class Supervisor:
    """A context manager. Its children end with it, and within it SIGTERM and SIGHUP act as Ctrl-C does."""

    def __init__(self, options: Mapping[str, object], output: IO[bytes] | None = None, *, inherit: bool = True) -> None:
        """`options` are those of `asched run`, by variable name less `ASCHED_`: a command line would show secrets.

        With `inherit`, this process's variables give the others.
        """
        given = {f"ASCHED_{name.upper()}": str(value) for name, value in options.items() if value is not None}
        inherited = {name: value for name, value in os.environ.items() if inherit or not name.startswith("ASCHED_")}
        self._environment = inherited | given
        self._output = output
        self._cleanup = ExitStack()
        self._server: Server | None = None
        self._services: list[Child] = []
        self._first_metrics_port = int(self._environment.get("ASCHED_METRICS_PORT") or 0)
        self.metrics_ports: list[tuple[str, int]] = []
        """Each process's service and port, if the option `metrics_port` gives the first. It keeps that port."""

    def __enter__(self) -> Self:
        for each in _SIGNALS:
            self._cleanup.callback(signal.signal, each, signal.getsignal(each))
            if signal.getsignal(each) == signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
                signal.signal(each, _interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        _ignore_signals()  # Another would cut this short, and leave children behind.
        with self._cleanup:
            stop(self._services)  # First, so that they hand back their leases while NATS is still there.

    def start_nats(
        self, data: Path, port: int, login: dict[str, str], *, fsync: bool, roles: Roles | None = None
    ) -> str:
        """Returns its URL, which the services started from now on use."""
        self._server = Server(data, port, login, self._cleanup, fsync=fsync, roles=roles)
        self._cleanup.callback(stop, [self._server])
        self._environment |= _variables(self._server.access)
        self._environment["ASCHED_DATA"] = str(data)
        if self.logins:
            self._environment.setdefault("ASCHED_DASHBOARD_PASSWORD", self.logins.password)
        return self._server.access.url

    @property
    def logins(self) -> Logins | None:
        """Those that its own server keeps."""
        return self._server.admission.logins if self._server and self._server.admission else None

    def start_service(self, service: str, *options: str) -> None:
        port = str(self._next_metrics_port(service))
        command = [*_ASCHED, "run", service, "--metrics-port", port, *options]
        self._services.append(Child(service, command, env=self._environment, stdout=self._output, stderr=self._output))

    def start_agent(self, name: str, data: Path) -> None:
        """On its own server it logs in as that node, and no more."""
        environment = self._environment | {"ASCHED_DATA": str(data)}
        if self._server and self._server.admission:
            environment |= _variables(self._server.admission.access(user_of("node", name)))
        environment.pop("ASCHED_DASHBOARD_PASSWORD", None)
        self._services.append(
            Child("agent", [*_ASCHED, "agent", name], env=environment, stdout=self._output, stderr=self._output)
        )

    def _next_metrics_port(self, service: str) -> int:
        """Workers count from a port of their own, so that their number moves no other process."""
        if not self._first_metrics_port:
            return 0
        is_worker = service == "worker"
        earlier = sum((each == "worker") == is_worker for each, _ in self.metrics_ports)
        port = self._first_metrics_port + _FIRST_WORKER_OFFSET * is_worker + earlier
        if port > 65535:
            raise SupervisorError(f"--metrics-port leaves no port for the {service}: choose a lower one")
        self.metrics_ports.append((service, free_port(port)))
        return port

    def start_all(self, workers: int) -> None:
        for service in (*SINGLETONS, *["worker"] * workers):
            self.start_service(service)

    def revive(self, tell: Tell) -> None:
        """Start again whatever has ended, unless it keeps doing so. It waits for as long as the disk is full."""
        if self._server:
            self._server.outlast_a_full_disk(tell)
            self._server.revive(tell)
            self._server.follow_logins(tell)
        for service in self._services:
            service.revive(tell)
