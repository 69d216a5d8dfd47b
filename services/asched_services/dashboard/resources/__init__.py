"""What the page asks for under `api/`. Each resource makes JSON from the source and the address's parameters."""

from collections.abc import Awaitable, Callable, Mapping

from asched_services.dashboard.resources import jobs, nodes, overview, pods, sharing
from asched_services.dashboard.source import Source

Resource = Callable[[Source, Mapping[str, str]], Awaitable[bytes]]

RESOURCES: dict[str, Resource] = {
    "alive": overview.alive,
    "overview": overview.overview,
    "nodes": nodes.nodes,
    "node": nodes.node,
    "pending": pods.pending,
    "pod": pods.pod,
    "queues": sharing.queues,
    "gangs": sharing.gangs,
    "jobs": jobs.jobs,
    "job": jobs.job,
}
