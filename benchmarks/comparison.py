"""Runs each workload on asched's engine, asched's services and kube-scheduler, one after the other."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

from benchmarks import workloads
from benchmarks.engine import EngineResult
from benchmarks.isolation import in_fresh_process
from benchmarks.peer import PeerResult
from benchmarks.services import ServicesResult

# How many times kube-scheduler's speed asched aims for: the engine, and the services.
TARGETS = {
    "basic": (100, 60),
    "mixed": (50, 45),
    "unique": (30, 35),
    "anti-affinity": (100, 80),
    "pod-affinity": (100, 80),
    "charts": (20, 15),
}
USUAL_TARGET = (30, 25)


@dataclass
class Row:
    """One workload's results. A run that was skipped, or that failed, is None."""

    workload: str
    engine: EngineResult | None = None
    services: ServicesResult | None = None
    peer: PeerResult | None = None
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def targets(self) -> tuple[int, int]:
        return TARGETS.get(self.workload, USUAL_TARGET)

    @property
    def engine_ratio(self) -> float | None:
        return self.peer.algorithm_us_per_pod / self.engine.us_per_pod if self.engine and self.peer else None

    @property
    def services_ratio(self) -> float | None:
        return self.services.pods_per_s / self.peer.pods_per_s if self.services and self.peer else None

    @property
    def faults(self) -> list[str]:
        runs = {"engine": self.engine, "services": self.services, "peer": self.peer}
        return [f"{name}: {fault}" for name, run in runs.items() if run for fault in run.faults]


def compare(
    names: list[str], runs: dict[str, Callable[..., Any]], nodes: int, pods: int, openb: Path | None
) -> Iterator[Row]:
    """A run that fails is noted in its row, so that it does not cost the others."""
    columns = SpinnerColumn(), "{task.description:28}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=1) as progress:
        task = progress.add_task("", total=len(names) * len(runs))
        for name in names:
            row = Row(name)
            for run, measure in runs.items():
                progress.update(task, description=f"{name}: {run}")
                try:
                    setattr(row, run, in_fresh_process(measure, partial(workloads.build, name, nodes, pods, openb)))
                except Exception as error:
                    row.errors[run] = "".join(traceback.format_exception_only(error))
                outcome = f"failed: {row.errors[run]}" if run in row.errors else "done"
                progress.console.print(f"{name}: {run} {outcome}", markup=False, highlight=False)
                progress.advance(task)
            yield row
