"""What more workers add. Each process is capped at an eighth of a core, so that two cores stand in for sixteen."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import workloads
from benchmarks.deployment import deploy
from benchmarks.isolation import in_fresh_process
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_least
from benchmarks.services import ServicesResult, drive
from benchmarks.workloads import Workload
from conformance.programs import SetupError

COUNTS = (1, 2, 4, 8)
ROUNDS = 3
SLOW_CORE = 1 / 8
NATS_CORES = 3
PERIOD_US = 16_000
CGROUPS = Path("/sys/fs/cgroup")


def scale_out(scale: Scale) -> Findings:
    """`mixed` with 1, 2, 4 and 8 workers, each process on a slow core of its own. It needs root."""
    if not os.access(CGROUPS, os.W_OK):
        raise SetupError(f"capping the processes needs root, and a writable {CGROUPS}")
    build = partial(workloads.build, "mixed", scale(5000), scale(20_000))
    rounds = [[in_fresh_process(partial(_measure, workers=count), build) for count in COUNTS] for _ in range(ROUNDS)]
    figures, rates = [], []
    for count, results in zip(COUNTS, zip(*rounds, strict=True), strict=True):
        rates.append(median(each.pods_per_s for each in results))
        figures.append(Figure(f"{count} worker{'s' * (count > 1)}", rates[-1], "pods/s"))
        if len(rates) > 1:
            figures.append(at_least("  against half as many", rates[-1] / rates[-2], "times", 1.5))
        figures.append(Figure("  the workers are busy", median(_busy(each, "worker") / count for each in results), "%"))
        figures.append(Figure("  the binder is busy", median(_busy(each, "binder") for each in results), "%"))
    return Findings(figures, [fault for results in rounds for each in results for fault in each.faults])


def _measure(work: Workload, workers: int) -> ServicesResult:
    with _cgroups() as cap, deploy(work.cluster(), workers) as deployment:
        for name, pid in deployment.processes.pids.items():
            cap(pid, SLOW_CORE * (NATS_CORES if name == "nats" else 1))
        return drive(deployment, work)


def _busy(result: ServicesResult, service: str) -> float:
    """In percent of a slow core."""
    cpu_us = sum(us for name, us in result.cpu_us_per_pod.items() if name.startswith(service))
    return 100 * cpu_us / 1e6 * result.pods_per_s / SLOW_CORE


@contextmanager
def _cgroups() -> Iterator[Callable[[int, float], None]]:
    """Yields a function that caps a process at so many cores. The processes must end within the block."""
    is_v1 = (CGROUPS / "cpu").is_dir()

    def cap(pid: int, cores: float) -> None:
        group = CGROUPS / ("cpu" if is_v1 else "") / f"asched-benchmark-{pid}"
        group.mkdir()
        cleanup.callback(group.rmdir)
        quota_us = int(cores * PERIOD_US)
        v1 = {"cpu.cfs_period_us": PERIOD_US, "cpu.cfs_quota_us": quota_us}
        for name, value in {**(v1 if is_v1 else {"cpu.max": f"{quota_us} {PERIOD_US}"}), "cgroup.procs": pid}.items():
            (group / name).write_text(str(value))

    with ExitStack() as cleanup:
        yield cap
