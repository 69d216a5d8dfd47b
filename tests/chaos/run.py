"""One run: load and faults together, then a wait for quiet, then the audit."""

import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.wire import Wire
from tests.chaos.agents import Agents
from tests.chaos.audit import Audit
from tests.chaos.delays import delay_gangs
from tests.chaos.faults import Faults
from tests.chaos.load import Load
from tests.chaos.tails import HoldingTrims, Tails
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
    counts: dict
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
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(4) as pool,
    ):
        log, heard = StoredLog(recorder), set()
        flag = Path(scratch, "hold-trims")
        faults = Faults(deployment, log, Random(f"{seed} faults"), HoldingTrims(flag, [patch, delay_gangs]))
        faults.restore()
        load = Load(producer, Random(f"{seed} load"))
        calm, over = threading.Event(), threading.Event()
        tails, loading_turn, recording_turn = (
            Tails(deployment, faults, log, load, flag),
            threading.Lock(),
            threading.Lock(),
        )
        loading = pool.submit(_repeat, load.step, calm, loading_turn)
        recording = pool.submit(_repeat, log.read, over, recording_turn)
        listening = pool.submit(_repeat, lambda: _listen(recorder.ports[0], deployment.prefix, heard, over), over)
        agents = Agents(server.url, deployment.prefix)
        following = pool.submit(agents.run, over)
        try:
            while (done := faults.counts.total()) < faults_wanted and not any(
                each.done() for each in (loading, recording, following)
            ):
                progress(done)
                faults.strike()
                if replicas == 1:  # In a cluster, the other servers would fill the tail in again.
                    with loading_turn, recording_turn:
                        tails.cut()
            calm.set()
            loading.result()
            audit, findings = _settle(deployment, load, log, heard, tails, agents)
        finally:
            calm.set()
            over.set()
        recording.result(), listening.result(), following.result()
        if log.missed:
            raise RuntimeError(f"the audit cannot be trusted: {log.missed} entries were trimmed before it read them")
        checkpoints = sum(len(process.logged("Checkpoint saved")) for process in deployment.processes)
        kept = deployment.outside.state("LOG")["messages"]
        if not any(findings.values()):
            deployment.forget_logs()
        return Result(faults, findings, len(load.pods), audit.counts, checkpoints, len(log.entries), kept)


def _repeat(action, stop, turn=None):
    while not stop.wait(0.1):
        with turn or nullcontext():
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


def _settle(deployment, load, log, heard, tails, agents):
    """What is only late clears up, so findings count once they have stood for a while."""
    outside, deadline = deployment.outside, time.monotonic() + _SETTLE_S
    while True:
        deployment.check()
        time.sleep(2)
        outside.forget()
        decisions = [(subject, data) for _, subject, data in outside.stored("DECISIONS")]
        explained = {each["involvedObject"]["uid"] for each in outside.outputs("EVENTS", reason="FailedScheduling")}
        audit = Audit(load, tails.lost_histories)
        audit.follow(list(log.entries))
        findings = audit.findings(decisions, heard.copy(), explained, agents.readings)
        if not any(findings.values()) or time.monotonic() > deadline:
            return audit, findings
        load.delete(audit.victims())  # Until they end, room is held for the pods that evicted them.
