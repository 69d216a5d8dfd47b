"""Like for like: asched with its bridge, and kube-scheduler, each through a fresh API server with the same objects.

One observer times both, from outside. The clock starts with the process, since asched decides while its bridge is still
publishing. It is read at the last binding and again at the last event, since the bridge puts bindings ahead of events
and kube-scheduler writes both as it goes.
"""

import http.client
import json
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from benchmarks import peer, usage, workloads
from benchmarks.audit import audit
from benchmarks.deployment import deploy
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_least
from benchmarks.workloads import Workload
from conformance import programs
from conformance.control_plane import CLIENT_LIMITS, ControlPlane, control_plane, loopback_tls

TARGET = 2
SILENCE_S = 120
EVENTS_END_S = 3  # kube-scheduler may drop events, so this long without a new one ends the wait.
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


@dataclass(frozen=True)
class Run:
    pods_per_s: float
    with_events_per_s: float
    first_binding_s: float
    events: int
    cpu_us_per_pod: dict[str, float]


def like_for_like(scale: Scale) -> Findings:
    """asched with its bridge against kube-scheduler, each binding through an API server."""
    return Findings.merge(
        _compare(name, workloads.build(name, scale(5000), scale(10_000))) for name in ("basic", "mixed")
    )


def _compare(name: str, work: Workload) -> Findings:
    (ours, faults), (theirs, their_faults) = _asched(work), _kube_scheduler(work)
    figures = []
    for scheduler, run in (("asched", ours), ("kube-scheduler", theirs)):
        figures += [
            Figure(f"{name}: {scheduler}", run.pods_per_s, "pods/s"),
            Figure("  until the last event", run.with_events_per_s, "pods/s"),
            Figure("  until the first binding", run.first_binding_s, "s"),
            Figure("  events stored", run.events, ""),
            *(Figure(f"  CPU of {process}", cost, "µs a pod") for process, cost in run.cpu_us_per_pod.items()),
        ]
    figures += [
        at_least(f"{name}: ratio", ours.pods_per_s / theirs.pods_per_s, "times", TARGET),
        at_least("  until the last event", ours.with_events_per_s / theirs.with_events_per_s, "times", TARGET),
    ]
    return Findings(figures, [f"{name}: {fault}" for fault in faults + their_faults])


def _asched(work: Workload) -> tuple[Run, list[str]]:
    with control_plane(programs.find()) as plane:
        peer.create(plane, work)
        configuration = plane.dir / "asched.json"
        head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
        configuration.write_text(json.dumps(head | {"clientConnection": CLIENT_LIMITS}))
        options = [
            f"--kubeconfig={plane.kubeconfig}",
            f"--config={configuration}",
            "--scheduler-name=default-scheduler",
        ]
        with deploy([]) as deployment:
            run = _observe(plane, work, lambda: deployment.start("bridge", "bridge", *options), deployment.cpu_seconds)
            decided = list(deployment.outcomes.bindings)
        stored = peer.stored_bindings(plane, work)
    faults = audit(work, decided) + [f"{pod} on {node} was not decided" for pod, node in set(stored) - set(decided)]
    if run.events < len(work.pending):
        faults.append(f"only {run.events} events were stored")
    return run, faults


def _kube_scheduler(work: Workload) -> tuple[Run, list[str]]:
    with control_plane(programs.find()) as plane:
        peer.create(plane, work)
        run = _observe(plane, work, plane.start_scheduler, dict)
        faults = audit(work, peer.stored_bindings(plane, work), exact_order=False)
    return run, [f"kube-scheduler: {fault}" for fault in faults]


def _observe(
    plane: ControlPlane, work: Workload, start: Callable[[], object], other_cpu: Callable[[], dict[str, float]]
) -> Run:
    def cpu_seconds() -> dict[str, float]:
        return other_cpu() | {name: usage.cpu_seconds(pid) for name, pid in plane.processes.pids.items()}

    pods = len(work.pending)
    version = plane.request("GET", f"{peer.PODS}?limit=1")[1]["metadata"]["resourceVersion"]
    cpu_before, started = cpu_seconds(), time.monotonic()
    start()
    with closing(_binding_times(plane, version)) as times:
        bound_at = list(islice(times, pods))
    events, ended = _last_event(plane, pods)
    return Run(
        pods_per_s=pods / (bound_at[-1] - started),
        with_events_per_s=pods / (ended - started),
        first_binding_s=bound_at[0] - started,
        events=events,
        cpu_us_per_pod={name: 1e6 * (now - cpu_before.get(name, 0)) / pods for name, now in cpu_seconds().items()},
    )


def _binding_times(plane: ControlPlane, version: str) -> Generator[float]:
    """A pod enters this watch when it is bound, and with no kubelet nothing changes it after that."""
    headers = {"Authorization": f"Bearer {plane.token}", "Accept": METADATA_ONLY}
    while True:  # The server ends a watch that falls behind.
        connection = http.client.HTTPSConnection("127.0.0.1", plane.port, context=loopback_tls(), timeout=SILENCE_S)
        with closing(connection):
            path = f"{peer.PODS}?watch=true&fieldSelector=spec.nodeName!%3D&resourceVersion={version}"
            connection.request("GET", path, headers=headers)
            for line in connection.getresponse():
                if not line.endswith(b"\n"):
                    break
                if (event := json.loads(line)).get("type") != "ADDED":
                    raise RuntimeError(f"the watch of bindings gave {line[:300]!r}")
                version = event["object"]["metadata"]["resourceVersion"]
                yield time.monotonic()


def _last_event(plane: ControlPlane, pods: int) -> tuple[int, float]:
    """How many events were stored in the end, and when that number was first seen."""
    events, seen_at = -1, time.monotonic()
    while True:
        asked_at, page = time.monotonic(), plane.request("GET", "/api/v1/namespaces/default/events?limit=1")[1]
        if (count := len(page["items"]) + page["metadata"].get("remainingItemCount", 0)) > events:
            events, seen_at = count, asked_at
        if events >= pods or asked_at > seen_at + EVENTS_END_S:
            return events, seen_at
        time.sleep(0.1)
