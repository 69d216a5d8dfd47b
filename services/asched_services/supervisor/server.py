"""The nats-server of `asched up` and `asched demo`.

After one failed write, as on a full disk, a stream takes nothing more until the server restarts. A current server logs
that. 2.9.10 logs nothing, and stops answering for the stream. So the server is stopped at either sign, and started
again once the disk takes a write.
"""

import fcntl
import os
import re
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event, Thread

import anyio

from asched.bus.jetstream.access import Access
from asched.bus.jetstream.connection import connect
from asched.bus.jetstream.errors import BusError, UnavailableError
from asched_services.logins import SECRETS, write_private
from asched_services.supervisor.admission import Admission, Roles
from asched_services.supervisor.children import LOOPBACK, Child, SupervisorError, Tell, free_port, stop
from asched_services.supervisor.programs import newest
from asched_services.supervisor.roles import quoted

_FAILED_WRITE = re.compile(rb"\[ERR\].*(critical write error|no space left|quota exceeded|out of .*(space|resources))")
_LOADED = re.compile(rb"Server is ready|Reloaded server configuration|Failed to reload")
_ROOM_BYTES = 4 << 20
_WARNING_INTERVAL_S = 10
_PROBE_INTERVAL_S = 5
_PROBE_TIMEOUT_S = 10
_CONFIGURATION = f"{SECRETS}/nats.conf"
_OWN_FILES = ("lock", "nats.log")
_OWN_FOLDERS = ("jetstream", SECRETS)
_OWN_NAMES = (*_OWN_FILES, *_OWN_FOLDERS, "agents", "nats.conf", "ocsp", "lost+found")

# The default max_file_store is a share of what is free at start, and a stream whose limit exceeds it is not loaded.
# The streams' own limits bound the use of the disk.
_STORAGE = """\
# Written by `asched up`.
jetstream {{
  store_dir: {store}
  max_file_store: 1024TB
  {sync}
}}
"""


class Server(Child):
    """A server on loopback that demands `login`, which has a `token`, or a `user` and a `password`, or nothing.

    With `roles` it keeps logins in `data` and has an account for each. `login` is then the operator's, if given.
    """

    def __init__(
        self,
        data: Path,
        port: int,
        login: dict[str, str],
        cleanup: ExitStack,
        *,
        fsync: bool,
        roles: Roles | None = None,
    ) -> None:
        self._program = newest(fsync=fsync)
        host = roles.listen if roles else LOOPBACK
        try:
            port = free_port(port, host)
        except SupervisorError as error:
            hint = (
                "choose another --listen or --port"
                if roles
                else "use a NATS server there with --nats, or choose another --port"
            )
            raise SupervisorError(f"{error}; {hint}") from None
        self.access = Access(f"nats://{LOOPBACK}:{port}", login.get("user"), login.get("password"), login.get("token"))
        self.admission: Admission | None = None
        self._data = data
        self._storage = _STORAGE.format(
            store=quoted(str(data.resolve())), sync="sync_interval: always" if fsync else ""
        )
        self._reloads: list[str] = []
        self._logins_fault = ""
        # A lone login reaches the server by variables, so that no file or command line holds it.
        variables = {} if roles else {f"LOGIN_{name}": quoted(value) for name, value in login.items()}
        fields = ", ".join(f"{name}: $LOGIN_{name}" for name in login)
        try:
            _make_private(data)
            # nats-server takes no lock, and two on one folder would write over each other's streams.
            lock = cleanup.enter_context((data / "lock").open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if roles:
                self.admission = cleanup.enter_context(closing(Admission(data, port, roles, login)))
                self.access = self.admission.access()
                self._configure(self.admission.configuration())
            else:
                self._configure(f"authorization {{ {fields} }}\n" if login else "")
        except BlockingIOError:
            raise SupervisorError(f"another `asched up` keeps its data in {data}; stop it, or give --data") from None
        except OSError as error:
            raise SupervisorError(f"cannot keep data in {data}: {error.strerror}") from None
        super().__init__(
            f"nats-server (see {data / 'nats.log'})",
            [self._program.path, "--config", str(data / _CONFIGURATION), "--addr", host, "--port", str(port)],
            if_orphaned=signal.SIGKILL,  # One that is stuck on a stream never ends on SIGTERM.
            env=os.environ | variables,
            pass_fds=[lock.fileno()],  # It shares the lock, since outside Linux it outlives a `kill -9` of ours.
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def start(self) -> None:
        super().start()
        self._write_failed = False
        self._has_loaded = Event()
        self._next_probe = time.monotonic() + _PROBE_INTERVAL_S
        self._logger = Thread(target=self._copy_log, args=[self.process.stdout], daemon=True)
        self._logger.start()

    def outlast_a_full_disk(self, tell: Tell) -> None:
        """Returns at once while the server can store, and otherwise when it has been started again."""
        if not (self._write_failed or self._hangs()):
            return
        tell(f"nats-server cannot store in {self._data}, as when the disk is full; stopping it until there is room")
        stop([self])
        self._logger.join()
        next_warning = 0.0
        while cause := _refusal_to_write(self._data):
            if time.monotonic() >= next_warning:
                next_warning = time.monotonic() + _WARNING_INTERVAL_S
                tell(f"nothing is scheduled: cannot write to {self._data}: {cause}. Make room, and it goes on")
            time.sleep(0.5)
        tell(f"{self._data} has room; starting nats-server again")
        self.start()

    def follow_logins(self, tell: Tell) -> None:
        """Has the server take up what `asched credentials` has changed."""
        if not (self.admission and self._has_loaded.is_set()):  # While it starts, SIGHUP might end it.
            return
        try:
            self._reloads = self.admission.reloads() or self._reloads
            while self._reloads:
                self._configure(self._reloads[0])
                self._has_loaded.clear()
                self.process.send_signal(signal.SIGHUP)
                self._has_loaded.wait(_PROBE_TIMEOUT_S)
                del self._reloads[0]
            self._logins_fault = ""
        except OSError as error:
            if error.strerror != self._logins_fault:
                tell(f"the server keeps its logins as they were: {error.strerror}")
            self._logins_fault = str(error.strerror)

    def _configure(self, admission: str) -> None:
        write_private(self._data / _CONFIGURATION, (self._storage + admission).encode())

    def _copy_log(self, lines: Iterable[bytes]) -> None:
        """The log comes through a pipe, since a file on the full disk would lack the line that matters."""
        for line in lines:
            if _FAILED_WRITE.search(line):
                self._write_failed = True
            if _LOADED.search(line):
                self._has_loaded.set()
            with suppress(OSError), (self._data / "nats.log").open("ab") as log:
                log.write(line)

    def _hangs(self) -> bool:
        if not self._program.is_old or time.monotonic() < self._next_probe:
            return False
        self._next_probe = time.monotonic() + _PROBE_INTERVAL_S
        return anyio.run(_leaves_a_request_unanswered, self.access) and self.process.poll() is None


async def _leaves_a_request_unanswered(access: Access) -> bool:
    with suppress(BusError):  # A server that takes no clients is starting, or has ended.
        async with connect(access, name="asched-up", patience_s=1) as connection:
            try:
                with connection.jetstream(_PROBE_TIMEOUT_S) as jetstream:
                    await jetstream.streams_info()
            except UnavailableError:
                return True
    return False


def _refusal_to_write(folder: Path) -> str | None:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(_ROOM_BYTES))  # Random, since a file system may compress.
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        return error.strerror
    return None


def _make_private(data: Path) -> None:
    """A folder that serves others too, such as /tmp, keeps its mode. What asched puts there is private all the same."""
    data.mkdir(0o700, parents=True, exist_ok=True)
    status = data.stat()
    has_other_files = any(each.name not in _OWN_NAMES for each in data.iterdir())
    if status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX and not has_other_files:
        data.chmod(0o700)
    for name in _OWN_FOLDERS:
        (data / name).mkdir(0o700, exist_ok=True)
        (data / name).chmod(0o700)
    for name in _OWN_FILES:
        (data / name).touch(0o600)
        (data / name).chmod(0o600)
