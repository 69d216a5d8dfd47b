"""A fleet that is full, with jobs waiting: how busy it stays, in which order jobs start, and what that costs."""

import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from statistics import fmean, median

from benchmarks.deployment import Deployment
from benchmarks.fleet import Fleet, under_asched, under_kube_scheduler
from benchmarks.manifests import Manifest, manifest, name_of, node, node_name, pod
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_least, at_most
from benchmarks.services import percentile
from benchmarks.workloads import Workload

BATCH = {"schedulerName": "asched-batch"}
NODES, SLOTS = 10, 40
DURATION_S = 35
GUESTS_AT_S = 5
ENDS_PER_S = 200
PAST_RETRY_S = 70  # Unschedulable pods are tried again after 60 s, and that must fall inside the run.


def short(scale: Scale) -> Findings:
    """900 jobs of 1 to 3 s on 40 slots, beside kube-scheduler."""

    def measure(fleet: Fleet, _: Manifest) -> list[Figure]:
        seconds = DURATION_S * scale.factor
        _submit_jobs(fleet, random.Random(1), range(60 + round(24 * seconds)), {})
        busy = fmean(fleet.running for now in fleet.run(seconds) if now > 10 * scale.factor)
        return [at_least("slots busy", 100 * busy / SLOTS, "%", 97), _out_of_turn(fleet.started, 4)]

    return _beside_kube_scheduler(measure, {})


def urgent(scale: Scale) -> Findings:
    """Five jobs of high priority that may not preempt join a full fleet, beside kube-scheduler."""

    def measure(fleet: Fleet, _: Manifest) -> list[Figure]:
        guests = [pod(f"urgent-{i}", "urgent", {"cpu": "1"}, priorityClassName="urgent") for i in range(5)]
        _stream(fleet, scale, guests, {})
        return [_longest_wait(fleet, guests, 1), _out_of_turn(fleet.started, 4)]

    return _beside_kube_scheduler(measure, {})


def large(scale: Scale) -> Findings:
    """A job for a whole node among small ones: asched-batch beside kube-scheduler's default profile."""

    def measure(fleet: Fleet, spec: Manifest) -> list[Figure]:
        guests = [pod("large", "large", {"cpu": "4"}, **spec)]
        busy = _stream(fleet, scale, guests, spec)
        return [_longest_wait(fleet, guests, 10), at_least("slots busy", 100 * busy / SLOTS, "%", 93)]

    return _beside_kube_scheduler(measure, BATCH | {"activeDeadlineSeconds": 4})


def backlog(scale: Scale) -> Findings:
    """50,000 jobs of 5,000 sizes wait on 2,000 full nodes, while 200 end a second."""
    rng, work = random.Random(3), _full_nodes(scale)
    sizes = [{"cpu": "1", "memory": f"{500_000 + rng.randrange(5000)}Ki"} for _ in range(scale(50_000))]
    small: list[Manifest] = []
    with under_asched(work) as (fleet, deployment):

        def send_small_pod(now: float) -> None:
            if len(small) <= now:
                small.append(pod(f"small-{len(small)}", "small", {"cpu": "1m"}))
                fleet.submit(small[-1:])

        _line_up(fleet, deployment, [pod(f"job-{i}", "job", size) for i, size in enumerate(sizes)])
        refill = _refill(fleet, deployment, work, 30 * scale.factor, send_small_pod)
        figures = [
            at_most("slots idle at the end", refill.idle_slots, "", 20),
            at_most("median wait of a small pod", median(fleet.wait_s(name_of(each)) for each in small), "s", 0.1),
            at_most("CPU of all processes", refill.cpu_ms, "ms a binding", 2),
            _out_of_turn(fleet.started, 50),
        ]
    return Findings(figures, fleet.faults())


def hopeless(scale: Scale) -> Findings:
    """A fleet under asched-batch whose jobs come and go, with and without 20,000 pods that can never fit."""
    (alone, faults), (beside, more_faults) = _come_and_go(scale, 0), _come_and_go(scale, scale(20_000))
    figures = []
    for what, unit, without, with_them, bound in (
        ("median time that a slot is empty", "ms", alone.median_ms, beside.median_ms, 1.25),
        ("99th percentile of that", "ms", alone.p99_ms, beside.p99_ms, 2),
        ("CPU of all processes", "ms a binding", alone.cpu_ms, beside.cpu_ms, None),
    ):
        ratio = "  ratio", with_them / without, "times"
        figures += [Figure(what, without, unit), Figure("  beside them", with_them, unit)]
        figures.append(at_most(*ratio, bound) if bound else Figure(*ratio))
    return Findings(figures, faults + more_faults)


def _beside_kube_scheduler(measure: Callable[[Fleet, Manifest], list[Figure]], spec: Manifest) -> Findings:
    """`spec` is for asched's pods alone, as the targets are."""
    urgent_class = manifest("PriorityClass", "urgent", "scheduling.k8s.io/v1", value=1000, preemptionPolicy="Never")
    work = Workload([node(i, str(SLOTS // NODES)) for i in range(NODES)], [], objects=[urgent_class])
    with under_asched(work) as (ours, _):
        figures = [replace(each, what=f"asched: {each.what}") for each in measure(ours, spec)]
    with under_kube_scheduler(work) as theirs:
        figures += [Figure(f"kube-scheduler: {each.what}", each.value, each.unit) for each in measure(theirs, {})]
    return Findings(figures, ours.faults() + [f"kube-scheduler: {fault}" for fault in theirs.faults()])


def _submit_jobs(fleet: Fleet, rng: random.Random, numbers: range, spec: Manifest) -> None:
    fleet.submit([pod(f"job-{i}", "job", {"cpu": "1"}, **spec) for i in numbers], [rng.uniform(1, 3) for _ in numbers])


def _stream(fleet: Fleet, scale: Scale, guests: list[Manifest], spec: Manifest) -> float:
    """Jobs come a little faster than they end. Returns how many run on average once the guests have come."""
    rng, sent = random.Random(2), 0
    running: list[int] = []
    for now in fleet.run(DURATION_S * scale.factor):
        if sent < (due := 60 + int(22 * now)):
            _submit_jobs(fleet, rng, range(sent, due), spec)
            sent = due
        if now > GUESTS_AT_S * scale.factor:
            if not running:
                fleet.submit(guests, [1] * len(guests))
            running.append(fleet.running)
    return fmean(running)


def _longest_wait(fleet: Fleet, guests: list[Manifest], bound_s: float) -> Figure:
    names = [name_of(each) for each in guests]
    figure = at_most("longest wait", max(map(fleet.wait_s, names)), "s", bound_s)
    return figure if fleet.started.keys() >= set(names) else replace(figure, unit="s, and not over", met=False)


def _out_of_turn(started: Iterable[str], bound: int) -> Figure:
    """The most places by which a job started ahead of its turn."""
    numbers = [int(name.removeprefix("job-")) for name in started if name.startswith("job-")]
    places = max((number - place for place, number in enumerate(numbers)), default=0)
    return at_most("furthest out of turn", places, "places", bound)


@dataclass(frozen=True)
class Refill:
    idle_slots: int
    median_ms: float
    p99_ms: float
    cpu_ms: float


def _full_nodes(scale: Scale) -> Workload:
    """Each runs eight jobs of one CPU, and has a little to spare."""
    count = scale(2000)
    running = [pod(f"old-{i}", "old", {"cpu": "1"}, nodeName=node_name(i % count)) for i in range(8 * count)]
    return Workload([node(i, "8100m") for i in range(count)], [], running)


def _line_up(fleet: Fleet, deployment: Deployment, pods: list[Manifest]) -> None:
    fleet.submit(pods)
    deployment.wait_for_answers(pods)
    deployment.wait_until_quiet()


def _refill(
    fleet: Fleet, deployment: Deployment, work: Workload, seconds: float, meanwhile: Callable[[float], None]
) -> Refill:
    """Ends the old jobs at a steady rate. All slots are alike, so the nth job to start takes the nth that freed."""
    old = [name for each in work.running if (name := name_of(each)).startswith("old-")]
    random.Random(4).shuffle(old)
    freed_at: list[float] = []
    cpu_before = sum(deployment.cpu_seconds().values())
    for now in fleet.run(seconds):
        while len(freed_at) < ENDS_PER_S * now:
            freed_at.append(time.monotonic())
            fleet.end(old.pop())
        meanwhile(now)
    cpu_s = sum(deployment.cpu_seconds().values()) - cpu_before
    filled_at = [at for name, at in fleet.started.items() if name.startswith("job-")]
    idle_slots = len(freed_at) - len(filled_at)
    filled_at += [time.monotonic()] * idle_slots
    empty_ms = sorted(1e3 * (filled - freed) for freed, filled in zip(freed_at, filled_at, strict=False))
    return Refill(idle_slots, median(empty_ms), percentile(empty_ms, 99), 1e3 * cpu_s / max(len(fleet.started), 1))


def _come_and_go(scale: Scale, hopeless_count: int) -> tuple[Refill, list[str]]:
    """Jobs come as fast as they end, and 1,000 wait throughout. The hopeless pods are ahead of them all."""
    work, waiting = _full_nodes(scale), scale(1000)
    work.running += [_daemon(name_of(each)) for each in work.nodes]
    sent = 0

    def jobs_up_to(count: int) -> list[Manifest]:
        nonlocal sent
        numbers, sent = range(sent, count), count
        return [pod(f"job-{i}", "job", {"cpu": "1"}, **BATCH) for i in numbers]

    with under_asched(work) as (fleet, deployment):

        def send_jobs(now: float) -> None:
            for job in jobs_up_to(waiting + int(ENDS_PER_S * now)):
                fleet.submit([job])

        _line_up(fleet, deployment, [*map(_never_fitting, range(hopeless_count)), *jobs_up_to(waiting)])
        refill = _refill(fleet, deployment, work, PAST_RETRY_S * scale.factor, send_jobs)
    return refill, fleet.faults()


def _daemon(on: str) -> Manifest:
    daemon = pod(f"daemon-{on}", "daemon", {"cpu": "100m"}, nodeName=on)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "daemon", "uid": "daemon", "controller": True}
    daemon["metadata"]["ownerReferences"] = [owner]
    return daemon


def _never_fitting(number: int) -> Manifest:
    """Each has its own size. Every second one is larger than a node, and the others would fit but for the daemon."""
    requests = {"cpu": "9" if number % 2 else "8100m", "memory": f"{500_000 + number}Ki"}
    return pod(f"never-{number}", "never", requests, **BATCH)
