"""Whether memory and disk follow the size of the cluster, and not its history."""

import json
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks import usage
from benchmarks.audit import audit
from benchmarks.deployment import Deployment, deploy
from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import Manifest, deletion, name_of, node, pod
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_most
from benchmarks.wire import ACKS, publish
from benchmarks.workloads import Workload

ROUNDS = 100
# What is kept for a stated time is kept briefly, so that the run is many times as long.
OPTIONS = ("--remember-uids", "2", "--keep-finished", "2", "--retention", "5")
STREAMS = ("ASCHED_LOG", "OBJ_ASCHED_CHECKPOINTS", "ASCHED_PODS", "ASCHED_NODES")

Ending = Callable[[Deployment, list[Manifest]], None]


def churn(scale: Scale) -> Findings:
    """Memory and disk while 500,000 pods come and go over 20,000."""
    measure = partial(_measure, each_round=scale(5000), end=_delete, options=())
    return in_fresh_process(measure, partial(_steady, scale(2000), scale(20_000)))


def jobs(scale: Scale) -> Findings:
    """Memory and disk while 50,000 short jobs run and report their end."""
    measure = partial(_measure, each_round=scale(500), end=_finish, options=("--checkpoint-mb", "2"))
    return in_fresh_process(measure, partial(_steady, scale(100), 0))


def _steady(nodes: int, pods: int) -> Workload:
    running = [pod(f"old-{i}", "old", nodeName=f"node-{i % nodes:06}") for i in range(pods)]
    return Workload([node(i) for i in range(nodes)], [], running)


def _delete(deployment: Deployment, pods: list[Manifest]) -> None:
    deployment.store(map(deletion, pods))


def _finish(deployment: Deployment, pods: list[Manifest]) -> None:
    frames = []
    for name, at in deployment.outcomes.bindings[-len(pods) :]:
        ended = {"kind": "Pod", "metadata": {"name": name}, "status": {"phase": "Succeeded"}}
        body = json.dumps({"type": "STATUS", "object": ended})
        frames.append(f"PUB asched.reports.{at} {ACKS} {len(body)}\r\n{body}\r\n".encode())
    publish(deployment.port, frames)


def _measure(work: Workload, each_round: int, end: Ending, options: tuple[str, ...]) -> Findings:
    samples, faults = [], []
    with deploy(work.cluster(), options=OPTIONS + options) as deployment:
        for turn in range(ROUNDS):  # Labels never come back, so nothing may be kept for each one seen.
            pods = [pod(f"job-{turn}-{i}", f"app-{turn}-{i // 50}") for i in range(each_round)]
            deployment.store(pods)
            deployment.wait("the bindings", lambda pods=pods: name_of(pods[-1]) in deployment.outcomes.bound_at)
            deployment.wait_for_answers(pods)
            if turn % 10 == 9:
                faults += audit(Workload(work.nodes, pods, work.running), deployment.outcomes.bindings[-len(pods) :])
            samples.append(_sizes_mb(deployment))
            end(deployment, pods)
    figures = []
    for name in samples[0]:
        before, after = ([each[name] for each in samples[start : start + ROUNDS // 3]] for start in (33, 67))
        figures += _growth(f"{name}, most", max(before), max(after))
        if name == "nats":  # Go's collector swings its memory by half from round to round, so the most is chance.
            figures += _growth(f"{name}, median", median(before), median(after))
    return Findings(figures, faults)


def _growth(what: str, before_mb: float, after_mb: float) -> list[Figure]:
    return [
        Figure(f"{what} in the middle third", before_mb, "MB"),
        at_most(f"{what} in the last third", after_mb, "MB", round(1.1 * before_mb + 2)),
    ]


def _sizes_mb(deployment: Deployment) -> dict[str, float]:
    sizes = {name: usage.resident_mb(pid) for name, pid in deployment.processes.pids.items()}
    return sizes | {"streams other than outputs": sum(map(deployment.stream_bytes, STREAMS)) / 1e6}
