"""Child processes that share a scratch folder, and end together."""

import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")

LOG_TAIL_CHARACTERS = 1500


def free_port() -> int:
    """A closed connection lingers on it, so for a minute the kernel gives it only to a server that asks by number."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def wait_for(what: str, poll: Callable[[], T | None], limit_s: float = 60, every_s: float = 0.002) -> T:
    """Poll until the answer is true, and return it."""
    deadline = time.monotonic() + limit_s
    while not (result := poll()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {limit_s:g} s for {what}")
        time.sleep(every_s)
    return result


class Processes:
    def __init__(self, parent: Path | None = None) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="asched-", dir=parent))
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self._running)):
            self.stop(name)
        shutil.rmtree(self.dir, ignore_errors=True)

    @property
    def pids(self) -> dict[str, int]:
        return {name: process.pid for name, process in self._running.items()}

    def start(self, name: str, command: list[str], environment: Mapping[str, str] | None = None) -> None:
        with self.log(name).open("wb") as log:
            self._running[name] = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    def stop(self, name: str) -> None:
        process = self._running.pop(name)
        process.kill()
        process.wait()

    def log(self, name: str) -> Path:
        return self.dir / f"{name}.log"

    def log_tail(self, name: str) -> str:
        return self.log(name).read_text(errors="replace")[-LOG_TAIL_CHARACTERS:]

    def check(self) -> None:
        """Fail at once if a process has ended, so that no one waits for it in vain."""
        for name, process in self._running.items():
            if process.poll() is not None:
                raise RuntimeError(f"{name} ended with status {process.returncode}:\n{self.log_tail(name)}")
