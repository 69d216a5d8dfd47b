"""Finding a nats-server."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from asched_services.supervisor.children import SupervisorError

_HOW_TO_GET_ONE = (
    "`make install` in asched's source folder, `brew install nats-server`, "
    "or a release from https://github.com/nats-io/nats-server/releases"
)


class Program(NamedTuple):
    version: tuple[int, ...]
    path: str

    @property
    def is_old(self) -> bool:
        return self.version < (2, 10)


def folders() -> list[str]:
    """Debian's is in /usr/sbin, and that of `make install` is beside the interpreter."""
    return [*os.get_exec_path(), str(Path(sys.executable).parent), "/usr/sbin"]


def newest(*, fsync: bool) -> Program:
    """The newest even without `fsync`, since an older server may not read what a newer one has stored."""
    paths = dict.fromkeys(shutil.which("nats-server", path=folder) for folder in folders())
    found = [Program(version, path) for path in paths if path and (version := _version(path))]
    if not found:
        raise SupervisorError(
            f"no working nats-server is on the PATH. Get one ({_HOW_TO_GET_ONE}), "
            "or use `asched up --nats` with a running one"
        )
    program = max(found, key=lambda each: each.version)
    if fsync and program.is_old:
        raise SupervisorError(
            f"{program.path} is version {'.'.join(map(str, program.version))}, which acknowledges a write before it is "
            f"on disk. Get 2.10 or later ({_HOW_TO_GET_ONE}), or pass --no-fsync and accept that a power cut loses data"
        )
    return program


def _version(path: str) -> tuple[int, ...] | None:
    try:
        printed = subprocess.run([path, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb"(\d+)\.(\d+)\.(\d+)", printed)
    return tuple(map(int, found.groups())) if found else None
