"""Child processes that end with this one."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from asched_services.runtime.process import NEEDS_RECOVERY

LOOPBACK = "127.0.0.1"

_MOST_CRASHES = 5
_CRASH_WINDOW_S = 60
_STOP_S = 5
_RECOVERY_PAUSE_S = 5
_PR_SET_PDEATHSIG = 1

Tell = Callable[[str], None]


class SupervisorError(Exception):
    """The processes cannot run. The message says why."""


def free_port(wanted: int = 0, host: str = LOOPBACK) -> int:
    """`wanted` if nothing listens there, or with 0 any such port."""
    try:
        family, *_ = socket.getaddrinfo(host, wanted)[0]
        with socket.create_server((host, wanted), family=family) as probe:
            return int(probe.getsockname()[1])
    except (socket.gaierror, UnicodeError):
        raise SupervisorError(f"cannot listen on {host!a}, which is no address or known name") from None
    except OSError as error:
        raise SupervisorError(f"cannot listen on {host}:{wanted}: {os.strerror(error.errno or 0)}") from None


class Child:
    """A child stays in our process group, so whatever ends the group ends it too."""

    def __init__(self, name: str, command: Sequence[str], *, if_orphaned: int = signal.SIGTERM, **options: Any) -> None:
        """`options` are those of `Popen`."""
        if sys.platform == "linux":
            # Only the kernel can end a child after a `kill -9` of this process. Neither subprocess nor anyio has an
            # option that asks it to, and anyio takes no `preexec_fn`.
            options["preexec_fn"] = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, if_orphaned)
        self._name = name
        self._crashes = deque[float](maxlen=_MOST_CRASHES)
        self._popen = partial(subprocess.Popen, command, stdin=subprocess.DEVNULL, **options)
        self.start()

    def start(self) -> None:
        self.process = self._popen()
        self._started_at = time.monotonic()

    def revive(self, tell: Tell) -> None:
        """Start the child again if it has ended, unless it keeps doing so."""
        if (status := self.process.poll()) is None:
            return
        if status == NEEDS_RECOVERY:  # NATS must stay up for `asched recover`, so this is no reason to give up.
            if time.monotonic() >= self._started_at + _RECOVERY_PAUSE_S:
                tell(f"{self._name} stays stopped until `asched recover` has run; trying it again")
                self.start()
            return
        self._crashes.append(time.monotonic())
        if len(self._crashes) == _MOST_CRASHES and self._crashes[-1] - self._crashes[0] < _CRASH_WINDOW_S:
            raise SupervisorError(f"{self._name} keeps ending, last with status {status}")
        tell(f"{self._name} ended with status {status}; starting it again")
        self.start()


def stop(children: Sequence[Child]) -> None:
    """By hand, because `Popen` as a context manager sends no signal and waits without limit."""
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + _STOP_S
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(max(deadline - time.monotonic(), 0))
        child.process.kill()
        child.process.wait()
