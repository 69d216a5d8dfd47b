"""What a task must not see, though it runs as the same user as the agent and perhaps as the services."""

import ctypes
import os
import re
import sys
from pathlib import Path

from asched.bus.jetstream.access import Access
from asched_services.logins import LOGINS_FILE, SECRETS, default_data

_PR_SET_DUMPABLE = 4
_ARGUMENT_BOUNDS = slice(45, 47)  # Among the fields of /proc/PID/stat that follow the name.
_LOGIN_IN_ARGUMENTS = re.compile(rb"(?:--password[\0=]|--token[\0=])([^\0]+)|://([^\0/,]+)@")


def hidden_paths(data: Path, access: Access) -> list[Path]:
    """Logins, the streams and the tasks' records. Those of an `asched up` in the usual place count too."""
    own = [folder / name for folder in (data, default_data()) for name in (SECRETS, "jetstream", "agents")]
    return _reachable(*own, access.credentials, access.tls_key)


def login_files(data: Path, access: Access) -> list[Path]:
    return _reachable(data / LOGINS_FILE, default_data() / LOGINS_FILE, access.credentials, access.tls_key)


def hide_own_login() -> None:
    """Blanks it in this process's command line, and keeps other processes of its user from its variables and memory."""
    if sys.platform == "linux":
        start, end = map(int, Path("/proc/self/stat").read_bytes().rpartition(b") ")[2].split()[_ARGUMENT_BOUNDS])
        for match in _LOGIN_IN_ARGUMENTS.finditer(ctypes.string_at(start, end - start)):
            first, last = match.span(match.lastindex or 0)
            ctypes.memset(start + first, ord("x"), last - first)
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def _reachable(*paths: Path | str | None) -> list[Path]:
    return sorted({Path(path).resolve() for path in paths if path and os.access(path, os.F_OK)})
