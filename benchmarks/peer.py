"""Times the real kube-scheduler.

Every object is stored before it starts, and the clock runs from its first attempt until it has made one for each
pod, so neither creating pods nor starting up counts against it. The changes between pods are made as its
attempts reach them.
"""

import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from benchmarks import metrics, usage
from benchmarks.audit import audit
from benchmarks.manifests import Manifest, is_deletion, name_of
from benchmarks.workloads import Workload
from conformance.control_plane import ControlPlane, collection_url, control_plane, url
from conformance.processes import wait_for

LIMIT_S = 3600
PODS = "/api/v1/pods"


@dataclass(frozen=True)
class PeerResult:
    bound: int
    pods_per_s: float
    algorithm_us_per_pod: float
    cpu_us_per_pod: dict[str, float]
    peak_mb: float
    faults: list[str]


@dataclass(frozen=True)
class Sample:
    time_s: float
    attempts: float
    algorithm_s: float
    algorithm_runs: float
    cpu_s: dict[str, float]


def measure(work: Workload, programs: Path, score_all: bool = False) -> PeerResult:
    with control_plane(programs) as plane:
        create(plane, work)
        port = plane.start_scheduler({"percentageOfNodesToScore": 100} if score_all else None)
        first, last = _watch(plane, port, work)
        peak_mb = usage.peak_mb(plane.processes.pids["kube-scheduler"])
        bindings = stored_bindings(plane, work)
    attempts, runs = last.attempts - first.attempts, last.algorithm_runs - first.algorithm_runs
    if not attempts or not runs:
        raise RuntimeError("kube-scheduler finished before it could be timed: use more pods")
    return PeerResult(
        bound=len(bindings),
        pods_per_s=attempts / (last.time_s - first.time_s),
        algorithm_us_per_pod=1e6 * (last.algorithm_s - first.algorithm_s) / runs,
        cpu_us_per_pod={name: 1e6 * (now - first.cpu_s[name]) / attempts for name, now in last.cpu_s.items()},
        peak_mb=peak_mb,
        faults=audit(work, bindings, exact_order=False),
    )


def create(plane: ControlPlane, work: Workload) -> None:
    for each in work.cluster() + work.pending:
        _call(plane, "POST", collection_url(each), each)


def _watch(plane: ControlPlane, port: int, work: Workload) -> tuple[Sample, Sample]:
    """The first sample that shows an attempt, and the first that shows one for each pod."""
    first = last = wait_for("a first attempt", lambda: _sample(plane, port), LIMIT_S, every_s=0.05)
    pods, changes = len(work.pending), deque(sorted(work.changes.items()))
    pause_s = 0.05
    while last.attempts < pods:
        if time.monotonic() > first.time_s + LIMIT_S:
            raise TimeoutError(f"kube-scheduler tried {last.attempts:.0f} of {pods} pods in {LIMIT_S} s")
        resume_s = time.monotonic() + pause_s
        while changes and changes[0][0] <= last.attempts and time.monotonic() < resume_s:
            for change in changes.popleft()[1]:
                make(plane, change)
        time.sleep(max(0, resume_s - time.monotonic()))
        last = _sample(plane, port) or last
        # A scrape costs it CPU, and a late one adds to its time: look seldom, then often near the end.
        left_s = (pods - last.attempts) * (last.time_s - first.time_s) / max(1, last.attempts - first.attempts)
        pause_s = min(1.0, max(0.02, left_s / 4))
    return first, last


def make(plane: ControlPlane, change: Manifest) -> None:
    if is_deletion(change):
        _call(plane, "DELETE", url(change["object"]), {"gracePeriodSeconds": 0})  # No kubelet would confirm it.
    else:
        _call(plane, "POST", collection_url(change), change)


def _sample(plane: ControlPlane, port: int) -> Sample | None:
    plane.processes.check()
    text = metrics.get(port, "/metrics", tls=True) or ""
    sample = Sample(
        time_s=time.monotonic(),
        attempts=metrics.total(text, "scheduler_schedule_attempts_total"),
        algorithm_s=metrics.total(text, "scheduler_scheduling_algorithm_duration_seconds_sum"),
        algorithm_runs=metrics.total(text, "scheduler_scheduling_algorithm_duration_seconds_count"),
        cpu_s={name: usage.cpu_seconds(pid) for name, pid in plane.processes.pids.items()},
    )
    return sample if sample.attempts else None


def stored_bindings(plane: ControlPlane, work: Workload) -> list[tuple[str, str]]:
    """In the order stored: with no kubelet, its binding is the last write to a pod."""

    def all_answered() -> bool:
        unbound = _call(plane, "GET", f"{PODS}?fieldSelector=spec.nodeName%3D")["items"]
        return all(pod["status"].get("conditions") for pod in unbound)

    wait_for("every pod's binding or failure to be stored", all_answered, LIMIT_S, every_s=0.5)
    pods = sorted(_call(plane, "GET", PODS)["items"], key=lambda pod: int(pod["metadata"]["resourceVersion"]))
    timed = {name_of(pod) for pod in work.pending}
    return [(name_of(pod), node) for pod in pods if name_of(pod) in timed and (node := pod["spec"].get("nodeName"))]


def _call(plane: ControlPlane, method: str, path: str, body: Manifest | None = None) -> Manifest:
    status, reply = plane.request(method, path, body)
    if status >= 300:
        raise RuntimeError(f"{method} {path}: {reply.get('message')}")
    return reply
