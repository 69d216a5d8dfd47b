"""Measurements of asched alone, each against a target of its own."""

from collections.abc import Callable

from benchmarks.scenarios import bystanders, footprint, latency, preemption, size
from benchmarks.scenarios.figures import Findings, Scale

__all__ = ["SCENARIOS", "Findings", "Scale"]

SCENARIOS: dict[str, Callable[[Scale], Findings]] = {
    "latency": latency.plain,
    "latency-hopeless": latency.hopeless,
    "latency-statuses": latency.statuses,
    "bystanders": bystanders.bystanders,
    "large": size.large,
    "growth": size.growth,
    "workers": size.workers,
    "preemption": preemption.preemption,
    "memory": footprint.memory,
    "idle": footprint.idle,
}
