"""The parent of an agent's tasks: it starts them, keeps their output and records how they end.

It outlives the agent, and ends with its last task. It reads one order a line, and writes back the folder of each that
it is done with. It runs as a script and imports only the standard library, so it starts fast and has no login.

Its arguments are the folder of all tasks' folders, and any paths that its tasks must not see.

A folder has these files. `folders.py` reads them.

    record      lines of JSON, which the keeper locks until the last is written
    alive       locked by the task's processes, which inherit it
    output-N    what the task wrote from byte N on
"""

import ctypes
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any

_CHUNK_BYTES = 64 << 10
_DRAIN_S = 1

_CLONE_NEWNS = 0x20000
_CLONE_NEWUSER = 0x10000000
_MS_RDONLY = 0x1
_MS_BIND = 0x1000
_MS_REC = 0x4000
_MS_SLAVE = 0x80000
_PR_CAPBSET_DROP = 24
_REVEALING_CAPABILITIES = {"DAC_READ_SEARCH": 2, "SYS_PTRACE": 19, "SYS_ADMIN": 21, "PERFMON": 38}


def main(root: str, *hidden: str) -> None:
    tasks = Path(f"/proc/self/fd/{os.open(root, os.O_RDONLY)}")  # This path still leads there once it is hidden.
    try:
        if hidden:
            _isolate(hidden)
    except OSError as error:
        sys.exit(error.strerror)
    for each in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(each, signal.SIG_DFL)  # Under nohup the tasks would ignore them too.
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):  # An agent may die in the middle of an order.
            threading.Thread(target=_keep, args=[tasks, json.loads(line)]).start()
    for thread in threading.enumerate():  # Once this function has returned, no thread could start another.
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()


def _isolate(hidden: tuple[str, ...]) -> None:
    """Covers these paths in a mount namespace, which the tasks inherit.

    Linux then also keeps them from the variables, memory and files that /proc shows of the agent, the services and this
    process: each of those is in an outer user namespace, or has a capability that the tasks lack.
    """
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    user, group = os.geteuid(), os.getegid()
    check(libc.unshare(_CLONE_NEWNS | (_CLONE_NEWUSER if user else 0)))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    check(libc.mount(None, b"/", None, _MS_REC | _MS_SLAVE, None))  # The machine's later mounts come in. None go out.
    for path in map(Path, hidden):
        if path.is_dir():
            check(libc.mount(b"tmpfs", bytes(path), b"tmpfs", _MS_RDONLY, None))
        elif path.exists():
            check(libc.mount(b"/dev/null", bytes(path), None, _MS_BIND, None))
    for capability in _REVEALING_CAPABILITIES.values():
        if capability <= int(Path("/proc/sys/kernel/cap_last_cap").read_text()):
            check(libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0))


def _keep(tasks: Path, order: dict[str, Any]) -> None:
    folder = tasks / order["folder"]
    error = ""
    try:
        with ExitStack() as files:
            record = _claim(folder, order["about"], files)
            _note(record, _run(order, folder, record))
    except OSError as failure:
        error = str(failure)
    finally:
        with suppress(BrokenPipeError):
            os.write(1, json.dumps({"folder": folder.name, "error": error[:200]}).encode() + b"\n")


def _claim(folder: Path, about: dict[str, Any], files: ExitStack) -> FileIO:
    """The folder is why nothing starts twice. It appears only once, locked, and is on disk before the start."""
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=folder.parent))
    try:
        record = files.enter_context(FileIO(draft / "record", "a"))
        fcntl.flock(record, fcntl.LOCK_EX)
        _note(record, about)  # Later lines fit the same block, so they are written even on a full disk.
        draft.rename(folder)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    parent = os.open(folder.parent, os.O_RDONLY)
    try:
        os.fsync(parent)
    finally:
        os.close(parent)
    return record


def _run(order: dict[str, Any], folder: Path, record: FileIO) -> dict[str, Any]:
    try:
        with FileIO(folder / "alive", "w") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)
            process = subprocess.Popen(
                order["arguments"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[alive.fileno()],
                start_new_session=True,
                **order["options"],
            )
    except (OSError, ValueError) as error:
        return {"error": f"{error.strerror}: {error.filename!a}" if isinstance(error, OSError) else str(error)}
    with suppress(OSError):
        _note(record, {"pid": process.pid})
    copier = threading.Thread(target=_copy, args=[process.stdout, folder, order["outputBytes"] // 2], daemon=True)
    copier.start()
    status = process.wait()
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)  # Its room goes to another pod, so nothing of it may go on.
    copier.join(_DRAIN_S)  # A process that has left the group may hold the pipe for ever.
    return {"status": status}


def _copy(pipe: BufferedReader, folder: Path, part_bytes: int) -> None:
    """Keeps the two newest parts. It goes on reading when the disk is full, or the task would block."""
    size = 0
    with pipe:
        while chunk := pipe.read1(min(_CHUNK_BYTES, part_bytes - size % part_bytes)):
            start = size - size % part_bytes
            with suppress(OSError):
                if size == start:
                    (folder / f"output-{start - 2 * part_bytes}").unlink(missing_ok=True)
                with FileIO(folder / f"output-{start}", "a") as part:
                    part.write(chunk)
            size += len(chunk)


def _note(record: FileIO, facts: dict[str, Any]) -> None:
    record.write(json.dumps(facts).encode() + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
