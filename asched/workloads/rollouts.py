"""Replacing the pods of an older revision. A pod counts as available as soon as it has a node."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from asched.objects.quantity import count_of
from asched.workloads import controllers, templates
from asched.workloads.controllers import Change
from asched.workloads.fields import Manifest, is_active, name_of
from asched.workloads.schema import Workload


class Rollout(NamedTuple):
    """One in which old pods wait for new ones, so that it needs a scheduler and may stall."""

    workload: Workload
    old: Sequence[Manifest]
    """In the order in which they go."""
    successors: Callable[[], Iterator[Manifest]]
    wanted: int
    """How many successors there are."""
    surge: int
    unavailable: int


def of_deployment(
    workload: Workload, replicas: int, pods: Sequence[Manifest], old: Sequence[Manifest]
) -> tuple[Change, Rollout | None]:
    """What happens at once, and what follows."""
    revision = templates.revision_of(workload)
    name = templates.revision_name(workload)
    current = without(list(filter(is_active, pods)), old)
    missing = max(0, replicas - len(current))

    def successors() -> Iterator[Manifest]:
        return templates.deployment_pods(workload, controllers.free_names(workload, pods, missing), name, revision)

    new_set = templates.replica_set(workload.with_spec(replicas=replicas), name, revision)
    extra = controllers.surplus(current, replicas)
    if workload.spec.strategy.type == "Recreate":
        return Change(missing, chain([new_set], successors()), [*old, *extra]), None
    surge = controllers.surge(workload, replicas)
    unavailable = count_of(workload.spec.strategy.rolling_update.max_unavailable, replicas, round_up=False)
    rollout = Rollout(workload, controllers.surplus(old, 0), successors, missing, surge, unavailable or int(not surge))
    return Change(missing, [new_set], extra), rollout


def of_daemon_set(workload: Workload, nodes: Sequence[str], old: Sequence[Manifest]) -> Rollout:
    """With a surge, each new daemon starts beside the old one. `nodes` are those that have an old one and keep one."""
    daemon = partial(templates.pinned, templates.unpinned_daemon(workload), templates.revision_name(workload))
    return Rollout(workload, old, lambda: map(daemon, nodes), len(nodes), len(nodes), 0)


def surges(daemon_set: Workload) -> bool:
    return daemon_set.spec.update_strategy.rolling_update.max_surge not in (0, "0%")


def due(workload: Workload, old: Sequence[Manifest]) -> list[Manifest]:
    """Those of the outdated pods that the controller replaces by itself."""
    spec = workload.spec
    if spec.paused or spec.update_strategy.type == "OnDelete":
        return []
    if workload.kind == "StatefulSet":
        first = spec.ordinals.start + spec.update_strategy.rolling_update.partition
        return [pod for pod in old if (controllers.ordinal_of(pod, workload.name) or 0) >= first]
    return list(old) if workload.kind in ("Deployment", "DaemonSet") else []


def without(pods: Sequence[Manifest], others: Sequence[Manifest]) -> list[Manifest]:
    names = set(map(name_of, others))
    return [pod for pod in pods if name_of(pod) not in names]
