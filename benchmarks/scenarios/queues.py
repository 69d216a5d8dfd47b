"""What a large tree of queues costs a cluster that has room for all."""

from functools import partial

from benchmarks import workloads
from benchmarks.manifests import QUEUE_LABEL, labelled, queue
from benchmarks.scenarios.alternating import against_the_first
from benchmarks.scenarios.figures import Findings, Scale
from benchmarks.workloads import Workload

TEAMS_PER_DEPARTMENT = 49


def queues(scale: Scale) -> Findings:
    """`mixed` with 1,000 queues, against `mixed` with none."""
    size = scale(5000), scale(10_000)
    by_app = {
        "mixed": partial(workloads.mixed, *size),
        "  each app in one queue": partial(in_queues, *size, scale(20), by_app=True),
    }
    by_pod = {  # Pods with unequal labels cost more, with or without queues.
        "mixed, each pod with the next team's label": partial(in_teams, *size, scale(20)),
        "  each pod in the next queue": partial(in_queues, *size, scale(20), by_app=False),
    }
    return Findings.merge(against_the_first(builds, most_times=1.25) for builds in (by_app, by_pod))


def in_teams(nodes: int, pods: int, departments: int) -> Workload:
    work = workloads.mixed(nodes, pods)
    teams = departments * TEAMS_PER_DEPARTMENT
    work.pending = [labelled(each, "team", f"team-{place % teams}") for place, each in enumerate(work.pending)]
    return work


def in_queues(nodes: int, pods: int, departments: int, *, by_app: bool) -> Workload:
    """Every queue has a quota, and a limit that is checked but never reached."""
    work = workloads.mixed(nodes, pods)
    limit = {"cpu": str(pods)}
    teams = departments * TEAMS_PER_DEPARTMENT
    work.objects += [queue(f"department-{i}", quota={"cpu": "200"}, limit=limit) for i in range(departments)]
    work.objects += [
        queue(f"team-{i}", parent=f"department-{i % departments}", weight=1 + i % 3, quota={"cpu": "4"}, limit=limit)
        for i in range(teams)
    ]
    for place, each in enumerate(work.pending):
        number = int(each["metadata"]["labels"]["app"].removeprefix("app-")) if by_app else place
        work.pending[place] = labelled(each, QUEUE_LABEL, f"team-{number % teams}")
    return work
