"""All services as child processes of this one, with a nats-server unless one is named."""

import ctypes
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

from asched.bus.names import SINGLETONS

_MOST_CRASHES, _CRASH_WINDOW_S = 5, 60
_STOP_S = 5
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PR_SET_PDEATHSIG = 1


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
            "or https://github.com/nats-io/nats-server/releases), or use `asched up --nats` with a running one"
        )
    return program


def _ignore_signals() -> None:
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _tie_to_this_process() -> Callable[[], object] | None:
    """A `preexec_fn` after which Linux ends the child when this process goes, even by `kill -9`."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM)


class _Child:
    def __init__(self, name: str, command: Sequence[str], **options: Any) -> None:
        """`options` are those of `Popen`."""
        self.name = name
        self.crashes = deque[float](maxlen=_MOST_CRASHES)
        self._command, self._options = command, options
        self.start()

    def start(self) -> None:
        # It stays in our process group, so whatever ends the group ends it too.
        self.process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, preexec_fn=_tie_to_this_process(), **self._options
        )


class Supervisor:
    """A context manager. Its children end with it, and within it SIGTERM and SIGHUP act as Ctrl-C does."""

    def __init__(self, options: Mapping[str, object], output: IO[bytes] | None = None, *, inherit: bool = True) -> None:
        """`options` are those of `asched run`, by variable name less `ASCHED_`: a command line would show secrets.

        With `inherit`, this process's variables give the others.
        """
        given = {f"ASCHED_{name.upper()}": str(value) for name, value in options.items() if value is not None}
        kept = {name: value for name, value in os.environ.items() if inherit or not name.startswith("ASCHED_")}
        self._environment, self._output = kept | given, {"stdout": output, "stderr": output}
        self._cleanup = ExitStack()
        self._servers: list[_Child] = []
        self._services: list[_Child] = []

    def __enter__(self) -> Self:
        for each in _SIGNALS:
            self._cleanup.callback(signal.signal, each, signal.getsignal(each))
            if signal.getsignal(each) == signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
                signal.signal(each, _interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        _ignore_signals()  # Another would cut this short, and leave children behind.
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
        self._cleanup.close()

    def start_nats(self, data: Path, port: int) -> str:
        """On loopback. Returns its URL, which the services started from now on use."""
        try:
            port = free_port(port)
        except SupervisorError as error:
            raise SupervisorError(f"{error}; use a NATS server there with --nats, or choose another --port") from None
        try:
            data.mkdir(parents=True, exist_ok=True)
            (data / "nats.log").touch()
            # nats-server takes no lock, and two on one folder would write over each other's streams.
            lock = self._cleanup.enter_context((data / "lock").open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SupervisorError(f"another `asched up` keeps its data in {data}; stop it, or give --data") from None
        except OSError as error:
            raise SupervisorError(f"cannot keep data in {data}: {error.strerror}") from None
        where = ["--addr", "127.0.0.1", "--port", str(port), "--store_dir", str(data), "--log", str(data / "nats.log")]
        command = [_nats_server(), "--jetstream", *where]
        name = f"nats-server (see {data / 'nats.log'})"
        # The server shares the lock, since it may outlive a `kill -9` of this process.
        self._servers.append(_Child(name, command, pass_fds=[lock.fileno()], **self._output))
        self._environment["ASCHED_NATS"] = f"nats://127.0.0.1:{port}"
        return self._environment["ASCHED_NATS"]

    def start_service(self, service: str, *options: str) -> None:
        command = [sys.executable, "-m", "asched_services", "run", service, "--metrics-port", "0", *options]
        self._services.append(_Child(service, command, env=self._environment, **self._output))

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
