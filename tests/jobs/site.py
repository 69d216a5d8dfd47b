"""`asched up` and agents as real processes, used as the manual says."""

import json
import os
import shlex
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from asched import Client
from asched_services.logins import read_logins
from conformance.processes import wait_for
from tests.support.commands import asched
from tests.support.processes import process_group
from tests.support.services import PATIENCE_S

ASCHED = [sys.executable, "-m", "asched_services"]
NOTE_START = 'echo "$POD_NAME $BINDING_SEQUENCE $$" >>"$0/starts"'
HOLD = 'for _ in $(seq 600); do [ -e "$0/go" -o -e "$0/$POD_NAME.go" ] && break; sleep 0.2; done'


def until(what, condition):
    return wait_for(what, condition, PATIENCE_S, every_s=0.05)


def processes(text):
    """The pids of those whose command line holds `text`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if text in (entry / "cmdline").read_text(errors="replace").replace("\0", " "):
                found.append(int(entry.name))
    return found


class Site:
    """As a context manager it ends its processes and their tasks, and prints their logs."""

    def __init__(self, folder):
        self.folder = folder
        self.data = folder / "data"
        self.started = {}
        self._stack = ExitStack()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ASCHED_")}
        self._environment = inherited | {"ASCHED_RUNTIME": "none", "ASCHED_STORAGE_MB": "256"}
        (folder / "starts").touch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()
        for _, _, pid in self._starts():
            if self._is_task(pid):
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)

    def start(self, name, *command, **variables):
        group = process_group(list(map(str, command)), self._environment | variables, self.folder / f"{name}.log")
        self.started[name] = self._stack.enter_context(group)
        return self.started[name]

    def up(self, *options, under=(), **variables):
        self.start(
            "up", *under, *ASCHED, "up", "--data", self.data, "--port", 0, "--no-dashboard", *options, **variables
        )
        self.logged("up", "Ctrl-C stops")

    def login(self, role, name):
        """The variables that `asched credentials` prints."""
        words = shlex.split(self.run("credentials", role, name).stdout)
        return dict(word.split("=", 1) for word in words if "=" in word)

    def join(self, name, *options, under=(), **variables):
        """Runs the printed command in a shell, with a data folder of its own."""
        printed = self.run("credentials", "node", name).stdout.strip()
        line = f'asched() {{ exec {shlex.join(ASCHED)} "$@"; }}; {printed} {shlex.join(map(str, options))}'
        self.start(name, *under, "bash", "-c", line, ASCHED_DATA=str(self.folder / name), **variables)

    def ready(self, *names):
        for name in names:
            self.logged(name, '"event": "Ready"')

    def kill(self, name):
        os.killpg(self.started[name].pid, signal.SIGKILL)
        self.started[name].wait()

    def child(self, text):
        """Of `asched up`."""
        [pid] = [pid for pid in processes(text) if self._is_in_group(pid, self.started["up"].pid)]
        return pid

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def logged(self, name, text):
        def is_there():
            has_ended = self.started[name].poll() is not None
            assert text in self.log(name) or not has_ended, self.log(name)
            return text in self.log(name)

        until(f"{name} to log {text!r}", is_there)

    def run(self, *arguments, status=0, **variables):
        env = {"ASCHED_DATA": str(self.data), "ASCHED_TIMEOUT": str(PATIENCE_S)} | variables
        return asched(*arguments, status=status, env=env)

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "-o", "json").stdout)

    def client(self):
        return Client(read_logins(self.data).access(self.data), timeout=PATIENCE_S)

    def script(self, text):
        """A command that notes its start, and has the site's folder as $0."""
        return ["sh", "-c", f"{NOTE_START}; {text}", str(self.folder)]

    def submit(self, name, script, *options, **more):
        return self.run("submit", "--name", name, *options, "--", *self.script(script), **more)

    def ended(self, job):
        """Its last condition."""

        def end():
            conditions = self.json("get", "jobs", job)["status"].get("conditions", [])
            return next((each for each in conditions if each["type"] in ("Complete", "Failed")), None)

        return wait_for(f"{job} to end", end, PATIENCE_S, every_s=0.2)

    def let_go(self, *pods):
        """With no names, all that are held."""
        for name in [f"{pod}.go" for pod in pods] or ["go"]:
            (self.folder / name).touch()

    def starts(self, stem=""):
        """The pod and the binding of each."""
        return [(name, sequence) for name, sequence, _ in self._starts() if name.startswith(stem)]

    def is_alive(self, pod):
        return any(self._is_task(pid) for name, _, pid in self._starts() if name == pod)

    def keeper_of(self, pod):
        [pid] = [pid for name, _, pid in self._starts() if name == pod]
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])

    def _is_task(self, pid):
        """Another process may have its number by now."""
        with suppress(OSError):
            return bytes(self.folder) in Path(f"/proc/{pid}/cmdline").read_bytes()
        return False

    def _is_in_group(self, pid, group):
        with suppress(ProcessLookupError):
            return os.getpgid(pid) == group
        return False

    def _starts(self):
        lines = (self.folder / "starts").read_text().split("\n")[:-1]
        return [(name, int(sequence), int(pid)) for name, sequence, pid in map(str.split, lines)]
