"""What other pods' anti-affinity costs a pod that it does not concern."""

from functools import partial
from statistics import median

from benchmarks import engine, services, workloads
from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import HOST, node_name, pod, required
from benchmarks.scenarios.figures import ROUNDS, Figure, Findings, Scale, at_most
from benchmarks.workloads import Workload


def bystanders(scale: Scale) -> Findings:
    """`basic` beside 1,000 unrelated anti-affinity pods."""
    figures, faults = [], []
    for name, measure, cost_us in (
        ("engine", engine.measure, lambda result: result.us_per_pod),
        ("services", services.measure, lambda result: 1e6 / result.pods_per_s),
    ):
        costs_us: dict[int, list[float]] = {0: [], scale(1000): []}
        for _ in range(ROUNDS):
            for count, costs in costs_us.items():
                result = in_fresh_process(measure, partial(_workload, scale, count))
                costs.append(cost_us(result))
                faults += result.faults
        alone, beside = map(median, costs_us.values())
        figures += [
            Figure(f"{name}, alone (median of {ROUNDS})", alone, "µs a pod"),
            Figure(f"{name}, beside them", beside, "µs a pod"),
            at_most(f"{name}, slower by", 100 * (beside / alone - 1), "%", 10),
        ]
    return Findings(figures, faults)


def _workload(scale: Scale, count: int) -> Workload:
    """Each has a selector of its own, the most work for an index."""
    work = workloads.build("basic", scale(5000), scale(10_000))
    for i in range(count):
        app = f"loner-{i}"
        work.running.append(pod(app, app, nodeName=node_name(i), **required("podAntiAffinity", app, HOST)))
    return work
