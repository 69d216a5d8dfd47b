"""One run: load and faults together, then a wait for quiet, then the audit."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from random import Random

from benchmarks.wire import Wire
from tests.chaos.audit import Audit
from tests.chaos.faults import Faults
from tests.chaos.load import Load
from tests.support.log import StoredLog
from tests.support.nats import Cluster, Server
from tests.support.outside import Outside
from tests.support.services import QUICK, Deployment

_SETTLE_S = 30


@dataclass
class Result:
    faults: Faults
    findings: dict
    pods: int
    bindings: int
    checkpoints: int
    entries: int
    entries_kept: int


def run(seed, faults_wanted, replicas, patch=None, progress=lambda done: None):
    options = ("--replicas", replicas, "--checkpoint-mb", 1)
    with (
        Cluster() if replicas > 1 else Server() as server,
        Deployment(server, *options, config=QUICK, storage_mb=1024) as deployment,
        closing(Outside(server, deployment.prefix, deployment.wait)) as producer,
        closing(Outside(server, deployment.prefix, deployment.wait)) as recorder,
        ThreadPoolExecutor(3) as pool,
    ):
        log, heard = StoredLog(recorder), set()
        faults = Faults(deployment, log, Random(f"{seed} faults"), patch)
        faults.restore()
        load = Load(producer, Random(f"{seed} load"))
        calm, over = threading.Event(), threading.Event()
        loading = pool.submit(_repeat, load.step, calm)
        recording = pool.submit(_repeat, log.read, over)
        listening = pool.submit(_repeat, lambda: _listen(recorder.ports[0], deployment.prefix, heard, over), over)
        try:
            while (done := faults.counts.total()) < faults_wanted and not (loading.done() or recording.done()):
                progress(done)
                faults.strike()
            calm.set()
            loading.result()
            audit, findings = _settle(deployment, load, log, heard)
        finally:
            calm.set()
            over.set()
        recording.result(), listening.result()
        if log.missed:
            raise RuntimeError(f"the audit cannot be trusted: {log.missed} entries were trimmed before it read them")
        checkpoints = sum(len(process.logged("Checkpoint saved")) for process in deployment.processes)
        kept = deployment.outside.state("LOG")["messages"]
        if not any(findings.values()):
            deployment.forget_logs()
        return Result(faults, findings, len(load.pods), audit.bindings, checkpoints, len(log.entries), kept)


def _repeat(action, stop):
    while not stop.wait(0.1):
        action()


def _listen(port, prefix, heard, stop):
    """A live subscriber also sees what the stream refused."""
    with (
        suppress(OSError, ValueError),
        Wire(port, f"{prefix}.bindings.>", f"{prefix}.evictions.>", timeout_s=5) as wire,
    ):
        for subject, data in wire.messages():
            if data.endswith(b"}"):  # Else the server died in the middle of it.
                heard.add((subject.decode(), data))
            if stop.is_set():
                return


def _settle(deployment, load, log, heard):
    """What is only late clears up, so findings count once they have stood for a while."""
    outside, deadline = deployment.outside, time.monotonic() + _SETTLE_S
    while True:
        deployment.check()
        time.sleep(2)
        decisions = [(subject, data) for _, subject, data in outside.stored("DECISIONS")]
        explained = {each["involvedObject"]["uid"] for each in outside.outputs("EVENTS", reason="FailedScheduling")}
        audit = Audit(load)
        audit.follow(list(log.entries))
        findings = audit.findings(decisions, heard.copy(), explained)
        if not any(findings.values()) or time.monotonic() > deadline:
            return audit, findings
