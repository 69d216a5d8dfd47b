"""Real `asched run` processes on a server of tests/support/nats.py.

Each is forked from a process that has done the imports, which are nearly all of a start's cost. So a test can have a
deployment of its own, on a server that it shares:

    with Deployment(server, config=QUICK) as deployment:
        deployment.start_all()
        deployment.outside.send(node("a"), pod("web"))
        assert deployment.outside.node_of("web") == "a"

Or tests can share the deployment too. They then take the fixture `deployment` of tests/conftest.py.
"""

import json
import multiprocessing
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from asched.queue import lender
from benchmarks import metrics
from tests.support.manifests import configuration
from tests.support.outside import Outside

SERVICES = ("intake", "nodes", "queue", "worker", "binder")
PATIENCE_S = 60
QUICK = configuration(podInitialBackoffSeconds=0.05, podMaxBackoffSeconds=0.2)
"""Short backoffs. Like any file, it has the one profile `default-scheduler`."""

_SHOWN_CHARACTERS = 4000
_FORKS = multiprocessing.get_context("forkserver")


def preload(*others):
    """Before the first process starts: has the core services and these modules imported once for all."""
    services = (f"asched_services.{each}" for each in ("cli.run", *SERVICES))
    # A child imports its parent's main script, which may be pytest's.
    _FORKS.set_forkserver_preload(["pytest", "uvloop", *services, *others])


preload()


def _run(arguments, environment, path, patch, fresh):
    with path.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    if fresh:
        os.execv(sys.executable, [sys.executable, "-m", "asched_services", *arguments])
    if patch:
        patch()
    import_module("asched_services.cli").main(arguments)


def _keep_loans_open():
    lender.LOAN_DEADLINE_S = lender.SILENCE_S = PATIENCE_S / 2


class Process:
    def __init__(self, service, arguments, environment, path, patch, fresh):
        self.service, self.name = service, path.stem
        self.paused = False
        self.supervised = True
        """While it is set, the end of this process fails any wait. Clear it to expect that end."""
        self._path, self._printed, self._port = path, 0, None
        path.touch()
        self._process = _FORKS.Process(target=_run, args=(arguments, environment, path, patch, fresh))
        self._process.start()
        self.pid = self._process.pid

    @property
    def status(self):
        """None while it runs."""
        return self._process.exitcode

    @property
    def log(self):
        return self._path.read_text(errors="replace")

    def logged(self, text):
        """The log's records whose event holds `text`."""
        lines = self.log.split("\n")[:-1]
        return [record for line in lines if line[:1] == "{" and text in (record := json.loads(line))["event"]]

    def get(self, path):
        """The body, or None unless the answer is 200."""
        self._port = self._port or next((record["metrics_port"] for record in self.logged("Starting")), None)
        return metrics.get(self._port, path) if self._port and not self.paused and self.status is None else None

    def metric(self, name, label=""):
        """The sum of its series, or of those that carry `label`, such as 'queue="backoff"'."""
        return metrics.total(self.get("/metrics") or "", name, label)

    @property
    def ready(self):
        return self.get("/readyz") is not None

    @property
    def active(self):
        return self.metric("asched_active") == 1

    @property
    def frozen(self):
        """For one that sends itself SIGSTOP: until then, `resume` would come too early."""
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2].startswith("T")

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self._signal(how)
        self.resume()
        return self.wait_for_end()

    def kill(self):
        self.stop(signal.SIGKILL)

    def pause(self):
        self._signal(signal.SIGSTOP)
        self.paused = True

    def resume(self):
        self._signal(signal.SIGCONT)
        self.paused = False

    def wait_for_end(self):
        """Returns the exit status."""
        self.supervised = False
        self._process.join(PATIENCE_S)
        assert self.status is not None, f"{self.name} is still running"
        return self.status

    def cause_of_end(self, status=1):
        """Waits for it to fail by itself, with a message and no traceback."""
        assert self.wait_for_end() == status
        assert "Traceback" not in self.log
        return self.logged("Stopping")[0]["event"]

    def unprinted(self):
        log = self.log
        news, self._printed = log[self._printed :], len(log)
        return f"--- {self.name}\n{news[-_SHOWN_CHARACTERS:]}" if news else ""

    def _signal(self, which):
        if self.status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, which)


class Deployment:
    """As a context manager it ends its processes, and prints their logs.

    `server` is a Server or a Cluster, which several deployments can share: each has a `prefix` of its own.
    `options` are for every `asched run`, and so is `config`, a KubeSchedulerConfiguration.
    A `patient` queue takes no loan back from a worker that is merely slow, so that attempts can be counted.
    """

    def __init__(self, server, *options, config=None, prefix=None, storage_mb=64, patient=False):
        self.server, self.prefix = server, prefix or f"t{secrets.token_hex(4)}"
        self.processes = []
        self.outside = Outside(server, self.prefix, self.wait)
        self.connection_options = ["--nats", server.url, "--prefix", self.prefix]
        """What any other `asched` command needs to reach this deployment."""
        self._options, self._config = ["--storage-mb", storage_mb, *options], config
        self._patches = {"queue": _keep_loans_open} if patient else {}
        self._directory = Path(tempfile.mkdtemp(prefix="asched-"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.outside.close()
        for process in self.processes:
            process.kill()
        self.print_logs()
        shutil.rmtree(self._directory, ignore_errors=True)

    def start(self, service, *options, config=None, environment=None, patch=None, fresh=False):
        """Does not wait until it is ready.

        `patch`, a function that can be pickled, is called in the process first. `fresh` starts a new interpreter.
        """
        path = self._directory / f"{service}-{len(self.processes)}.log"
        command = ["run", service, *self.connection_options, *self._options, *options]
        if config := config or self._config:
            path.with_suffix(".json").write_text(json.dumps(config))
            command += ["--config", path.with_suffix(".json")]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ASCHED_")}
        patch = patch or self._patches.get(service)
        process = Process(service, list(map(str, command)), inherited | (environment or {}), path, patch, fresh)
        self.processes.append(process)
        return process

    def start_all(self, *, workers=1, standbys=0):
        """Returns the deployment, once all are ready."""
        for service in SERVICES:
            for _ in range(workers if service == "worker" else 1 + standbys):
                self.start(service)
        self.wait_until_ready()
        return self

    def running(self, service=None):
        return [each for each in self.processes if each.status is None and service in (None, each.service)]

    def active(self, service):
        """Waits until just one process thinks that it does the service's work. Of workers, it gives any."""

        def find():
            found = [process for process in self.running(service) if process.active]
            return found[0] if len(found) == 1 or (found and service == "worker") else None

        return self.wait(f"an active {service}", find)

    def metric(self, service, name, label=""):
        """The sum over the service's processes."""
        return sum(process.metric(name, label) for process in self.running(service))

    def wait_until_ready(self):
        for process in self.running():
            self.wait(f"{process.name} to be ready", lambda process=process: process.ready)

    def wait_for_binder(self):
        """Until its first entry, proposals are lost. That entry voids all loans."""
        query = {"last_by_subj": f"{self.prefix}.log.binder"}
        self.wait("the binder's first entry", lambda: "message" in self.outside.api("MSG.GET", "LOG", query))

    def lengthen_leases(self):
        """From now on no lease lapses, however slow its holder."""
        config = self.wait("the leases", lambda: self.outside.api("INFO", "LEASES").get("config"))
        config["max_age"] = 3600 * 10**9
        self.wait("longer leases", lambda: "config" in self.outside.api("UPDATE", "LEASES", config))

    def wait(self, what, condition, patience_s=PATIENCE_S):
        """Returns the first true value of `condition()`."""
        deadline = time.monotonic() + patience_s
        while not (value := condition()):
            self.check()
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {patience_s} s for {what}")
            time.sleep(0.02)
        return value

    def check(self):
        for process in self.processes:
            if process.supervised and process.status is not None:
                process.supervised = False
                raise RuntimeError(f"{process.name} ended with {process.status}:\n{process.log[-_SHOWN_CHARACTERS:]}")

    def forget_logs(self):
        """What they have logged so far is not printed."""
        for process in self.processes:
            process.unprinted()

    def print_logs(self):
        """What they logged since the last call."""
        print("".join(process.unprinted() for process in self.processes), end="")
