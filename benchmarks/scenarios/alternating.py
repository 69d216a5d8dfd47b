"""Workloads that take turns on the services, each against the first."""

from collections.abc import Callable, Mapping
from statistics import median

from benchmarks import services
from benchmarks.isolation import in_fresh_process
from benchmarks.scenarios.figures import ROUNDS, Figure, Findings, at_most
from benchmarks.workloads import Workload


def against_the_first(builds: Mapping[str, Callable[[], Workload]], most_times: float) -> Findings:
    """The time from the first publish to the last binding, and the CPU of all processes meanwhile."""
    results: dict[str, list[services.ServicesResult]] = {name: [] for name in builds}
    for _ in range(ROUNDS):
        for name, build in builds.items():
            results[name].append(in_fresh_process(services.measure, build))
    us = {name: median(1e6 / each.pods_per_s for each in runs) for name, runs in results.items()}
    cpu_us = {name: median(sum(each.cpu_us_per_pod.values()) for each in runs) for name, runs in results.items()}
    first, *others = builds
    figures = [Figure(f"{first} (median of {ROUNDS})", us[first], "µs a pod")]
    for name in others:
        figures += [
            at_most(name, us[name] / us[first], "times as long", most_times),
            Figure("    CPU of all processes", cpu_us[name] / cpu_us[first], "times as much"),
        ]
    return Findings(figures, [fault for runs in results.values() for each in runs for fault in each.faults])
