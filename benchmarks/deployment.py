"""A private nats-server and one process per service, all on loopback."""

import json
import os
import shutil
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks import metrics, usage
from benchmarks.manifests import Manifest, deletion, name_of, pod
from benchmarks.outcomes import Outcomes
from benchmarks.wire import Wire, frame, publish
from conformance.processes import Processes, free_port, wait_for
from conformance.programs import SetupError

SINGLE_SERVICES = ("intake", "nodes", "queue", "binder")
SCRIPTS = Path(sysconfig.get_path("scripts"))
LIMIT_S = 900


def nats_server() -> str:
    # An environment that is not activated is not on PATH, and neither is Debian's /usr/sbin.
    if found := shutil.which("nats-server", path=os.pathsep.join([str(SCRIPTS), *os.get_exec_path(), "/usr/sbin"])):
        return found
    raise SetupError("nats-server is not on PATH. Install it with your package manager.")


def start_nats(processes: Processes, *, fsync: bool) -> int:
    """Return its port once it answers."""
    port, store = free_port(), str(processes.dir / "jetstream")
    command = [nats_server(), "-js", "-a", "127.0.0.1", "-p", str(port), "-sd", store]
    if fsync:
        (configuration := processes.dir / "nats.conf").write_text("jetstream { sync_interval: always }\n")
        command += ["-c", str(configuration)]
    processes.start("nats", command)

    def answers() -> bool:
        processes.check()
        try:
            Wire(port, timeout_s=10).close()
        except OSError:
            return False
        return True

    wait_for("nats-server to answer", answers, every_s=0.02)
    return port


@contextmanager
def deploy(
    cluster: list[Manifest], workers: int = 1, options: Sequence[str] = (), *, fsync: bool = False
) -> Iterator["Deployment"]:
    """Run the services, caught up with `cluster`. An error inside carries the end of each log."""
    with Processes() as processes:
        port = start_nats(processes, fsync=fsync)
        try:
            with Outcomes(port) as outcomes:
                deployment = Deployment(processes, port, outcomes, options)
                for service in SINGLE_SERVICES:
                    deployment.start(service, service)
                for _ in range(workers):
                    deployment.add_worker()
                deployment.load(cluster)
                yield deployment
        except Exception as error:
            for name in processes.pids:
                error.add_note(f"--- {name}\n{processes.log_tail(name)}")
            raise


class Deployment:
    def __init__(self, processes: Processes, port: int, outcomes: Outcomes, options: Sequence[str] = ()) -> None:
        """`options` go to every service."""
        self._options = options
        self.processes, self.port, self.outcomes = processes, port, outcomes
        self.workers: list[str] = []
        self._metrics_ports: dict[str, int] = {}

    def start(self, name: str, service: str, *options: str) -> None:
        self._metrics_ports[name] = metrics_port = free_port()
        command = [str(SCRIPTS / "asched"), "run", service, *self._options, *options]
        command += ["--nats", f"nats://127.0.0.1:{self.port}", "--metrics-port", str(metrics_port)]
        # The caller's own ASCHED_PREFIX or ASCHED_CONFIG would change what is measured.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("ASCHED_")}
        self.processes.start(name, command, environment)

    def add_worker(self) -> str:
        name = f"worker-{len(self.workers)}"
        self.start(name, "worker")
        self.workers.append(name)
        return name

    def store(self, events: Iterable[Manifest]) -> None:
        self.processes.check()
        publish(self.port, [frame(event) for event in events])

    def load(self, cluster: list[Manifest]) -> None:
        """A pod is decided with all that was stored before it, so its answer shows that the services caught up."""
        for worker in self.workers:
            self.wait_until_ready(worker)
        probe = pod("probe", "probe", {"example.com/nowhere": "1"})
        self.store([*cluster, probe])
        self.wait_for_answers([probe])
        self.store([deletion(probe)])
        self.wait_until_quiet()

    def wait(self, what: str, done: Callable[[], object], every_s: float = 0.05) -> None:
        def poll() -> object:
            self.processes.check()
            self.outcomes.check()
            return done()

        wait_for(what, poll, LIMIT_S, every_s)

    def wait_for_answers(self, pods: list[Manifest]) -> None:
        unanswered = [name_of(each) for each in pods]

        def done() -> bool:
            while unanswered and self.outcomes.answered_at(unanswered[-1]):
                unanswered.pop()
            return not unanswered

        self.wait(f"an answer to each of {len(pods)} pods", done)

    def wait_until_ready(self, name: str) -> None:
        self.wait(f"{name} to be ready", lambda: metrics.get(self._metrics_ports[name], "/readyz") is not None)

    def metric(self, process: str, name: str, label: str = "") -> float:
        text = metrics.get(self._metrics_ports[process], "/metrics")
        if text is None:
            raise RuntimeError(f"{process} does not answer on /metrics")
        return metrics.total(text, name, label)

    def ask(self, subject: str) -> dict[str, Any]:
        with Wire(self.port, "_INBOX.answer", timeout_s=30) as wire:
            wire.send(f"PUB {subject} _INBOX.answer 0\r\n\r\n".encode())
            return json.loads(next(wire.messages())[1])

    def bindings_by_worker(self) -> list[int]:
        return [each["bindings"] for each in self.ask("asched.query.status")["totals"]["workers"].values()]

    def stream_bytes(self, name: str) -> int:
        return self.ask(f"$JS.API.STREAM.INFO.{name}")["state"]["bytes"]

    def cpu_seconds(self) -> dict[str, float]:
        return {name: usage.cpu_seconds(pid) for name, pid in self.processes.pids.items()}

    def peak_mb(self) -> dict[str, float]:
        return {name: usage.peak_mb(pid) for name, pid in self.processes.pids.items()}

    def wait_until_quiet(self) -> None:
        """One worker has answered; another may still be reading, which must not be timed."""
        readings = [0.0]

        def quiet() -> bool:
            readings.append(sum(self.cpu_seconds().values()))
            return readings[-1] - readings[-2] < 0.15

        self.wait("the services to fall quiet", quiet, every_s=0.5)
