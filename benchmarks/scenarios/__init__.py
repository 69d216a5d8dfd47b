"""Measurements beside the comparison, each against a target of its own."""

from collections.abc import Callable

from benchmarks.scenarios import (
    agents,
    bystanders,
    dump,
    footprint,
    fsync,
    full_fleet,
    gangs,
    kubernetes,
    latency,
    preemption,
    queues,
    scale_out,
    shapes,
    sharing,
    size,
    tasks,
    turnover,
)
from benchmarks.scenarios.figures import Findings, Scale

__all__ = ["SCENARIOS", "Scale"]

SCENARIOS: dict[str, Callable[[Scale], Findings]] = {
    "kubernetes": kubernetes.like_for_like,
    "latency": latency.plain,
    "latency-hopeless": latency.hopeless,
    "latency-statuses": latency.statuses,
    "fsync": fsync.fsync,
    "bystanders": bystanders.bystanders,
    "agents": agents.agents,
    "shapes": shapes.shapes,
    "large": size.large,
    "growth": size.growth,
    "workers": size.workers,
    "scale-out": scale_out.scale_out,
    "preemption": preemption.preemption,
    "fleet-short": full_fleet.short,
    "fleet-urgent": full_fleet.urgent,
    "fleet-large": full_fleet.large,
    "fleet-backlog": full_fleet.backlog,
    "fleet-hopeless": full_fleet.hopeless,
    "gang": gangs.large,
    "gangs": gangs.many,
    "queues": queues.queues,
    "memory": footprint.memory,
    "sharing": sharing.sharing,
    "churn": turnover.churn,
    "jobs": turnover.jobs,
    "tasks": tasks.tasks,
    "idle": footprint.idle,
    "dump": dump.simulate,
}
