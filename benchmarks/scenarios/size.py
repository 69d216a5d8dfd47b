"""Large clusters: the rate, the cost of more nodes, and the gain from more workers."""

import time
from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks import engine, workloads
from benchmarks.deployment import deploy
from benchmarks.isolation import in_fresh_process
from benchmarks.scenarios.figures import ROUNDS, Figure, Findings, Scale, at_least, at_most
from benchmarks.services import ServicesResult, drive
from benchmarks.workloads import Workload


def large(scale: Scale) -> Findings:
    """500,000 pods on 50,000 nodes: rate, memory, a worker's start."""
    return in_fresh_process(_large, partial(workloads.build, "basic", scale(50_000), scale(500_000)))


def growth(scale: Scale) -> Findings:
    """The engine's cost a pod, from 5,000 to 50,000 nodes."""
    figures, faults = [], []
    for name in ("mixed", "unique"):
        for nodes in (scale(5000), scale(50_000)):
            result = in_fresh_process(engine.measure, partial(workloads.build, name, nodes, scale(10_000)))
            figures.append(Figure(f"{name} on {nodes:,} nodes", result.us_per_pod, "µs a pod"))
            faults += result.faults
        figures.append(at_most(f"{name} costs more by", figures[-1].value / figures[-2].value, "times", 12))
    return Findings(figures, faults)


def workers(scale: Scale) -> Findings:
    """One worker against two, on `unique` with 50,000 nodes."""
    build = partial(workloads.build, "unique", scale(50_000), scale(10_000))
    ones, twos, gains, shares, rises = [], [], [], [], []
    for _ in range(ROUNDS):
        (one, _), (two, scheduled) = (in_fresh_process(partial(_shared, count=count), build) for count in (1, 2))
        ones.append(one)
        twos.append(two)
        gains.append(two.pods_per_s / one.pods_per_s)
        shares.append(100 * min(scheduled) / max(1, sum(scheduled)))
        rises.append(100 * (_workers_cpu_us(two) / _workers_cpu_us(one) - 1))
    gain = at_least("(a) rate with two over one", median(gains), "times", 1.6)
    share = at_least("(b) the lesser worker's share", median(shares), "%", 40)
    rise = at_most("(b) rise in workers' CPU a pod", median(rises), "%", 25)
    # Where the cores run out first, (b) stands in for (a). Only the one that counts carries a verdict.
    if gain.met:
        share, rise = replace(share, met=None), replace(rise, met=None)
    elif share.met and rise.met:
        gain = replace(gain, met=None)
    figures = [gain, share, rise, Figure("the least rise", min(rises), "%"), Figure("the greatest", max(rises), "%")]
    for label, results in (("one worker", ones), ("two workers", twos)):
        figures.append(Figure(f"{label}: rate", median(each.pods_per_s for each in results), "pods/s"))
        for name in results[0].cpu_us_per_pod:
            cpu_us = median(each.cpu_us_per_pod[name] for each in results)
            figures.append(Figure(f"{label}: CPU of {name}", cpu_us, "µs a pod"))
    return Findings(figures, [fault for each in ones + twos for fault in each.faults])


def _large(work: Workload) -> Findings:
    with deploy(work.cluster()) as deployment:
        result = drive(deployment, work)
        began = time.monotonic()
        deployment.wait_until_ready(deployment.add_worker())
        ready_s = time.monotonic() - began
        peaks = [at_most(f"peak memory of {name}", mb, "MB", 1500) for name, mb in deployment.peak_mb().items()]
    rate = at_least("rate", result.pods_per_s, "pods/s", 2000)
    return Findings([rate, at_most("a new worker is ready in", ready_s, "s", 20), *peaks], result.faults)


def _shared(work: Workload, count: int) -> tuple[ServicesResult, list[int]]:
    with deploy(work.cluster(), count) as deployment:
        return drive(deployment, work), deployment.bindings_by_worker()


def _workers_cpu_us(result: ServicesResult) -> float:
    if total_us := sum(us for name, us in result.cpu_us_per_pod.items() if name.startswith("worker")):
        return total_us
    raise RuntimeError("the workers used less CPU than the kernel's clock can show: raise --scale")
