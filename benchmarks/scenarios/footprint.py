"""What the services take when they hold much, and when they do nothing."""

import time
from functools import partial

from benchmarks import workloads
from benchmarks.deployment import deploy
from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import name_of
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_most
from benchmarks.services import drive, measure
from benchmarks.workloads import Workload

SETTLE_S, IDLE_S = 5, 30


def memory(scale: Scale) -> Findings:
    """A worker's peak memory with 5,000 nodes and 150,000 pods."""
    result = in_fresh_process(measure, partial(_populated, scale(5000), scale(150_000)))
    figures = [
        at_most(f"peak of {name}", mb, "MB", 400) if name.startswith("worker") else Figure(f"peak of {name}", mb, "MB")
        for name, mb in result.peak_mb.items()
    ]
    return Findings(figures, result.faults)


def idle(scale: Scale) -> Findings:
    """Each service's CPU while nothing happens on 5,000 nodes."""
    build = partial(workloads.build, "basic", scale(5000), scale(10_000))
    return in_fresh_process(partial(_idle, duration_s=scale(IDLE_S)), build)


def _populated(nodes: int, pods: int) -> Workload:
    """Most pods run already, as apps of 30 replicas. The worker schedules the last fifteenth, to fill its caches."""
    work = workloads.build("basic", nodes, pods)
    timed = max(1, pods // 15)
    work.running, work.pending = work.pending[timed:], work.pending[:timed]
    for number, each in enumerate(work.running):
        each["metadata"]["labels"] = {"app": f"app-{number // 30}"}
        each["spec"]["nodeName"] = name_of(work.nodes[number % nodes])
    return work


def _idle(work: Workload, duration_s: float) -> Findings:
    with deploy(work.cluster()) as deployment:
        faults = drive(deployment, work).faults
        time.sleep(SETTLE_S)
        before, began = deployment.cpu_seconds(), time.monotonic()
        time.sleep(duration_s)
        deployment.processes.check()  # A service that died would look perfectly idle.
        after, elapsed_s = deployment.cpu_seconds(), time.monotonic() - began
    shares = {name: 100 * (after[name] - before[name]) / elapsed_s for name in after}
    broker = Figure("nats", shares.pop("nats"), "% of a core")
    return Findings([*(at_most(name, share, "% of a core", 2) for name, share in shares.items()), broker], faults)
