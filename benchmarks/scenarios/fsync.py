"""What it costs that nats-server syncs each write."""

from functools import partial
from statistics import median

from benchmarks import services, workloads
from benchmarks.isolation import in_fresh_process
from benchmarks.scenarios.figures import ROUNDS, Figure, Findings, Scale, at_least

RUNS = {
    "lists of 100, not synced": partial(services.measure, list_size=100),
    "lists of 100, synced": partial(services.measure, list_size=100, fsync=True),
    "one pod a message, synced": partial(services.measure, fsync=True),
}


def fsync(scale: Scale) -> Findings:
    """`basic` with and without a sync of each write."""
    rates: dict[str, list[float]] = {name: [] for name in RUNS}
    faults = []
    for _ in range(ROUNDS):
        for name, measure in RUNS.items():
            result = in_fresh_process(measure, partial(workloads.build, "basic", scale(5000), scale(10_000)))
            rates[name].append(result.pods_per_s)
            faults += result.faults
    figures = [Figure(f"{name} (median of {ROUNDS})", median(each), "pods/s") for name, each in rates.items()]
    unsynced, synced, _ = figures
    share = at_least("lists of 100, synced over not synced", 100 * synced.value / unsynced.value, "%", 70)
    return Findings([*figures, share], faults)
