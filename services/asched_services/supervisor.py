"""All services as child processes of this one, with a nats-server unless one is named."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from asched.bus.names import SINGLETONS

_MOST_CRASHES, _CRASH_WINDOW_S = 5, 60
_STOP_S = 5


class SupervisorError(Exception):
    """The processes cannot run. The message says why."""


def free_port(wanted: int = 0) -> int:
    """`wanted` if nothing listens there on loopback, or with 0 any such port."""
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise SupervisorError(f"cannot listen on 127.0.0.1:{wanted}: {os.strerror(error.errno or 0)}") from None


def _nats_server() -> str:
    places = [os.environ.get("PATH", ""), "/usr/sbin", str(Path(sys.executable).parent)]
    if (program := shutil.which("nats-server", path=os.pathsep.join(places))) is None:
        raise SupervisorError(
            "nats-server is not on the PATH. Install it (apt-get install nats-server, brew install nats-server, "
            "or https://github.com/nats-io/nats-server/releases), or name a running one with --nats"
        )
    return program


class _Child:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str], output: IO[bytes] | None):
        self.name = name
        self.crashes = deque[float](maxlen=_MOST_CRASHES)
        self._command, self._environment, self._output = command, environment, output
        self.start()

    def start(self) -> None:
        # It stays in our process group, so whatever ends the group ends it too.
        self.process = subprocess.Popen(
            self._command, env=self._environment, stdin=subprocess.DEVNULL, stdout=self._output, stderr=self._output
        )


class Supervisor:
    """A context manager. Its children end with it."""

    def __init__(self, options: Mapping[str, object], output: IO[bytes] | None = None) -> None:
        """`options` are those of `asched run`, by variable name less `ASCHED_`: a command line would show secrets."""
        given = {f"ASCHED_{name.upper()}": str(value) for name, value in options.items() if value is not None}
        self._environment, self._output = os.environ | given, output
        self._servers: list[_Child] = []
        self._services: list[_Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for children in (self._services, self._servers):  # Services hand back their leases while NATS is still there.
            for child in children:
                child.process.terminate()
            deadline = time.monotonic() + _STOP_S
            for child in children:
                try:
                    child.process.wait(max(deadline - time.monotonic(), 0))
                except subprocess.TimeoutExpired:
                    child.process.kill()
                    child.process.wait()

    def start_nats(self, data: Path, port: int) -> str:
        """On loopback. Returns its URL, which the services started from now on use."""
        port = free_port(port)
        try:
            data.mkdir(parents=True, exist_ok=True)
            (data / "nats.log").touch()
        except OSError as error:
            raise SupervisorError(f"cannot keep data in {data}: {error.strerror}") from None
        where = ["--addr", "127.0.0.1", "--port", str(port), "--store_dir", str(data), "--log", str(data / "nats.log")]
        command = [_nats_server(), "--jetstream", *where]
        self._servers.append(_Child(f"nats-server (see {data / 'nats.log'})", command, os.environ, self._output))
        self._environment["ASCHED_NATS"] = f"nats://127.0.0.1:{port}"
        return self._environment["ASCHED_NATS"]

    def start_service(self, service: str, *options: str) -> None:
        command = [sys.executable, "-m", "asched_services", "run", service, "--metrics-port", "0", *options]
        self._services.append(_Child(service, command, self._environment, self._output))

    def start_all(self, workers: int) -> None:
        for service in (*SINGLETONS, *["worker"] * workers):
            self.start_service(service)

    def revive(self, tell: Callable[[str], None]) -> None:
        """Start again whatever has ended, unless it keeps doing so."""
        for child in self._servers + self._services:
            if (status := child.process.poll()) is not None:
                child.crashes.append(time.monotonic())
                if len(child.crashes) == _MOST_CRASHES and child.crashes[-1] - child.crashes[0] < _CRASH_WINDOW_S:
                    raise SupervisorError(f"{child.name} keeps ending, last with status {status}")
                tell(f"{child.name} ended with status {status}; starting it again")
                child.start()
