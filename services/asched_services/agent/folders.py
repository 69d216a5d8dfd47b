"""The folders in which keepers record tasks and keep their output. `keeper.py` describes the files."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from asched.bus.workloads import Output

_READ_BYTES = 256 << 10
_BLOCK_BYTES = 4096


class Record(Struct):
    grace: float = 0
    container: str = ""
    pid: int = 0
    stopped: str = ""
    """Why the agent signalled it."""
    status: int | None = None
    """Negative for a signal."""
    error: str = ""
    """Why it could not start."""
    settled: bool = False
    """Nothing of it runs any more, and no container is left."""


class Folder:
    """One binding's."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def is_kept(self) -> bool:
        """A keeper is not done with it. Locks tell, because after a restart a pid may be another process's."""
        return _is_locked(self.path / "record")

    @property
    def is_alive(self) -> bool:
        return _is_locked(self.path / "alive")

    def record(self) -> Record:
        facts: dict[str, object] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (self.path / "record").read_bytes().splitlines():
                with suppress(msgspec.DecodeError):  # A power cut may have torn it.
                    facts |= msgspec.json.decode(line, type=dict)
        return msgspec.convert(facts, Record)

    def note(self, **facts: object) -> None:
        with suppress(OSError), (self.path / "record").open("ab") as record:
            record.write(b"\n%b\n" % msgspec.json.encode(facts))  # The line before may be torn.

    def output(self, offset: int) -> Output:
        ended = not self.is_kept  # Asked first, so that nothing is written after a read that says so.
        while True:
            with suppress(FileNotFoundError):  # The keeper has just dropped a part.
                return self._output(offset, ended)

    def _output(self, offset: int, ended: bool) -> Output:
        parts = sorted((int(part.name.removeprefix("output-")), part) for part in self.path.glob("output-*"))
        ends = [start + part.stat().st_size for start, part in parts]
        for (start, part), end in zip(parts, ends, strict=True):
            if offset < end:
                offset = max(offset, start)
                with part.open("rb") as file:
                    file.seek(offset - start)
                    return Output(offset, file.read(min(_READ_BYTES, end - offset)), ends[-1], ended)
        return Output(offset, b"", max(ends, default=0), ended)


class Folders:
    """All of one node. Only one agent at a time can have them."""

    def __init__(self, root: Path) -> None:
        """Raises BlockingIOError if another agent has them."""
        root.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = (root / "lock").open("ab")
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.root = root / "tasks"
        self.root.mkdir(0o700, exist_ok=True)
        self._latest: dict[str, int] = {}
        """By pod, the last binding that has a folder."""
        self._ended: dict[str, tuple[float, int]] = {}
        """By the name of a folder that no longer changes, its time and size."""
        for path in self.root.iterdir():
            pod, _, sequence = path.name.partition("-")
            if not _is_draft(path) and sequence.isdecimal():
                self._latest[pod] = max(int(sequence), self._latest.get(pod, 0))

    def of_binding(self, pod: str, sequence: int) -> Folder:
        """`pod` is an `identity`. The folder need not exist."""
        self._latest[pod] = max(sequence, self._latest.get(pod, 0))
        return Folder(self.root / f"{pod}-{sequence}")

    def of_pod(self, pod: str) -> Folder | None:
        folder = Folder(self.root / f"{pod}-{self._latest.get(pod)}")
        return folder if folder.path.exists() else None

    def unsettled(self) -> Iterator[Folder]:
        folders = (Folder(path) for path in self.root.iterdir() if not _is_draft(path))
        return (folder for folder in folders if not folder.record().settled)

    def prune(self, in_use: Container[Path], keep_s: float, most_bytes: int) -> None:
        """Removes the folders that are too old, and then the oldest until the rest is small enough."""
        for path in self.root.iterdir():
            if path.name in self._ended or path in in_use:
                continue
            if _is_draft(path) or Folder(path).record().settled:
                with suppress(FileNotFoundError):
                    files = [each.stat() for each in os.scandir(path)]
                    size = sum(each.st_size + _BLOCK_BYTES for each in files)
                    self._ended[path.name] = max(each.st_mtime for each in files or [path.stat()]), size
        excess = sum(size for _, size in self._ended.values()) - most_bytes
        oldest_kept = time.time() - keep_s
        for name, (ended, size) in sorted(self._ended.items(), key=lambda item: item[1]):
            if (excess > 0 or ended < oldest_kept) and self.root / name not in in_use:
                excess -= size
                shutil.rmtree(self.root / name, ignore_errors=True)
                del self._ended[name]
                pod, _, sequence = name.partition("-")
                if str(self._latest.get(pod)) == sequence:
                    del self._latest[pod]


def identity(namespace: str, name: str, uid: str) -> str:
    """A digest, because a uid is a submitter's text and this goes into a path."""
    return hashlib.sha256(f"{namespace}/{name}/{uid}".encode()).hexdigest()[:24]


def _is_draft(path: Path) -> bool:
    """A keeper is making it, or died doing so."""
    return path.name.startswith("draft-")


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
