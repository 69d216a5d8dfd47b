"""Times pods through the services and NATS, from publish to binding."""

import math
import time
from dataclasses import dataclass

from benchmarks.audit import audit
from benchmarks.deployment import Deployment, deploy
from benchmarks.manifests import Manifest, name_of
from benchmarks.wire import frame, publish, publish_paced
from benchmarks.workloads import Workload

RETRY_S = 3  # A pod that failed on a stale view gets this long to be bound after all.


@dataclass(frozen=True)
class ServicesResult:
    bound: int
    pods_per_s: float
    p50_ms: float
    p99_ms: float
    max_ms: float
    cpu_us_per_pod: dict[str, float]
    peak_mb: dict[str, float]
    faults: list[str]


def measure(work: Workload, workers: int = 1, *, list_size: int = 1, fsync: bool = False) -> ServicesResult:
    with deploy(work.cluster(), workers, fsync=fsync) as deployment:
        return drive(deployment, work, list_size=list_size)


def drive(deployment: Deployment, work: Workload, per_s: float | None = None, *, list_size: int = 1) -> ServicesResult:
    """Send the pending pods and the changes, all at once or `per_s` messages a second, and wait for the answers."""
    pods, outcomes = work.pending, deployment.outcomes
    events: list[Manifest] = []
    carriers = []  # The place of each pod's message among the events.
    for start in range(0, len(pods), list_size):
        items = pods[start : start + list_size]
        events += [change for place in range(start, start + len(items)) for change in work.changes.get(place, ())]
        carriers += [len(events)] * len(items)
        events.append({"kind": "List", "items": items} if list_size > 1 else items[0])
    frames = [frame(event) for event in events]
    cpu_before = deployment.cpu_seconds()
    sent = publish_paced(deployment.port, frames, per_s) if per_s else publish(deployment.port, frames)
    began, sent = sent[0], [sent[place] for place in carriers]
    deployment.wait_for_answers(pods)
    cpu_s = {name: now - cpu_before[name] for name, now in deployment.cpu_seconds().items()}
    if len(outcomes.bound_at) < len(pods):
        time.sleep(RETRY_S)
    answered = [outcomes.answered_at(name_of(each)) for each in pods]
    waits_ms = sorted(1e3 * (end - start) for start, end in zip(sent, answered, strict=True))
    return ServicesResult(
        bound=len(outcomes.bound_at),
        pods_per_s=len(pods) / (max(answered) - began),
        p50_ms=percentile(waits_ms, 50),
        p99_ms=percentile(waits_ms, 99),
        max_ms=waits_ms[-1],
        cpu_us_per_pod={name: 1e6 * seconds / len(pods) for name, seconds in cpu_s.items()},
        peak_mb=deployment.peak_mb(),
        faults=audit(work, list(outcomes.bindings)),
    )


def percentile(ascending: list[float], percent: int) -> float:
    return ascending[math.ceil(len(ascending) * percent / 100) - 1]
