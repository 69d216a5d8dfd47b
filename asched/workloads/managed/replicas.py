"""Deployments and DaemonSets, whose tasks are meant to run for ever and are replaced a few at a time."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from asched.objects.node import Node
from asched.objects.quantity import count_of
from asched.objects.selectors import matches, selects_node
from asched.workloads import templates
from asched.workloads.controllers import allows
from asched.workloads.fields import Manifest, merged
from asched.workloads.managed.rows import Strategy, Task
from asched.workloads.managed.status import WorkloadStatus
from asched.workloads.managed.workload import MOST_AT_ONCE, Managed, Verdict, is_leaving, least_needed
from asched.workloads.schema import Amount

_STABLE_S = 600
"""A task that has run for so long starts the backoff anew."""


class _Replicas(Managed):
    def _after(self, task: Task, verdict: Verdict, now: float) -> None:
        if is_leaving(task):
            self._move(task, "past")
        elif verdict is Verdict.DISRUPTED:
            self._retry(task, now)
        else:
            task.failures = 1 if now - task.since >= _STABLE_S else task.failures + 1
            self._retry(task, now, task.failures)

    def _is_available(self, task: Task, now: float) -> bool:
        is_running = task.phase == "Running" and not is_leaving(task)
        return is_running and self._is_due(task.since + self.definition.rules.min_ready_seconds, now)

    def _is_current(self, task: Task) -> bool:
        return task.revision == self.progress.revision

    def _retire(self, waiting: Iterable[Task]) -> None:
        for task in list(waiting):
            self._move(task, "past")

    def _counts(self, now: float) -> tuple[int, int]:
        """How many are updated, and how many available."""
        staying = self._staying()
        updated = sum(task.revision == self.definition.latest for task in staying)
        return updated, sum(self._is_available(task, now) for task in staying)


class Deployment(_Replicas):
    def _reconcile(self, now: float) -> None:
        rules = self.definition.rules
        if not rules.paused:
            self.progress.revision = self.definition.latest
        replicas = (1 if rules.replicas is None else rules.replicas) if self.progress.revision else 0
        self._retire(task for task in self.waiting.values() if not self._is_current(task))
        staying = self._staying()
        counted = staying if rules.paused else list(filter(self._is_current, staying))
        missing = replicas - len(counted) - len(self.waiting)
        if missing < 0:
            self._retire(list(self.waiting.values())[:-missing])
            self._stop(least_needed(counted)[: max(0, len(counted) - replicas)])
        if not rules.paused and not all(map(self._is_current, self.active.values())):
            missing = min(missing, self._roll(replicas, now))
        for task in list(self.waiting.values()):
            if self._is_due(task.retry_at, now):
                self._make(0, now, task)
        if missing > MOST_AT_ONCE:
            self.wake_at = now
        for _ in range(min(missing, MOST_AT_ONCE)):
            self._make(0, now)

    def _roll(self, replicas: int, now: float) -> int:
        """Stops the old tasks that can be spared, and returns how many new ones there is room for."""
        strategy = self.definition.rules.strategy or Strategy()
        staying = self._staying()
        old = [task for task in staying if not self._is_current(task)]
        if strategy.type == "Recreate":
            self._stop(old)
            return 0
        surge = _scaled(strategy.rolling_update.max_surge, "25%", replicas, round_up=True)
        unavailable = _scaled(strategy.rolling_update.max_unavailable, "25%", replicas, round_up=False)
        unavailable = unavailable or int(not surge)
        is_available = partial(self._is_available, now=now)
        spare = sum(map(is_available, staying)) - (replicas - unavailable)
        self._stop(task for task in old if not is_available(task))
        self._stop(least_needed(filter(is_available, old))[: max(0, spare)])
        return replicas + surge - len(self.active) - len(self.waiting)  # One that is stopping still runs.

    def _status(self, now: float) -> WorkloadStatus:
        updated, available = self._counts(now)
        return WorkloadStatus(replicas=len(self._staying()), updated_replicas=updated, available_replicas=available)


class DaemonSet(_Replicas):
    _judged: tuple[dict[str, Node] | None, int] = (None, 0)
    _wanted: frozenset[str] = frozenset()
    """The nodes that get a task."""
    _selected: frozenset[str] = frozenset()
    """The nodes that may keep theirs. A taint alone does not take it away, unless the scheduler evicts it."""

    def pod_of(self, task: Task) -> Manifest:
        return merged(templates.pinned(super().pod_of(task), "", str(task.slot)), {"metadata": {"name": task.name}})

    def _could_run_elsewhere(self, task: Task) -> bool:
        return False

    def _reconcile(self, now: float) -> None:
        if self._shared.nodes is None:
            return
        self.progress.revision = self.definition.latest
        self._judge_nodes(self._shared.nodes)
        self._retire(
            task for task in self.waiting.values() if task.slot not in self._wanted or not self._is_current(task)
        )
        self._stop(task for task in self.active.values() if task.slot not in self._selected)
        by_node = defaultdict[int | str, list[Task]](list)
        for task in (*self.active.values(), *self.waiting.values()):
            by_node[task.slot].append(task)
        if (strategy := self.definition.rules.update_strategy or Strategy()).type == "RollingUpdate":
            self._roll(strategy, by_node, now)
        for task in list(self.waiting.values()):
            if self._is_due(task.retry_at, now):
                self._make(task.slot, now, task)
        for node in sorted(self._wanted - by_node.keys()):
            self._make(node, now)

    def _roll(self, strategy: Strategy, by_node: dict[int | str, list[Task]], now: float) -> None:
        is_available = partial(self._is_available, now=now)
        old = [task for task in self._staying() if not self._is_current(task)]
        self._stop(task for task in old if not is_available(task))
        old = list(filter(is_available, old))
        if surge := _scaled(strategy.rolling_update.max_surge, 0, len(self._wanted), round_up=True):
            relieved = {task.slot for task in self._staying() if self._is_current(task) and is_available(task)}
            self._stop(task for task in old if task.slot in relieved)
            room = surge - sum(len(tasks) > 1 for tasks in by_node.values())
            alone = [task for task in old if len(by_node[task.slot]) == 1 and task.slot in self._wanted]
            for task in alone[: max(0, room)]:
                self._make(task.slot, now)
        else:
            allowed = _scaled(strategy.rolling_update.max_unavailable, 1, len(self._wanted), round_up=True)
            unserved = sum(not any(map(is_available, by_node.get(node, ()))) for node in self._wanted)
            self._stop([task for task in old if task.slot in self._wanted][: max(0, allowed - unserved)])

    def _judge_nodes(self, nodes: dict[str, Node]) -> None:
        if self._judged[0] is not nodes or self._judged[1] != self.progress.revision:
            self._judged = nodes, self.progress.revision
            spec = self._model().shape.spec
            self._wanted = frozenset(name for name, node in nodes.items() if allows(spec, node))
            self._selected = frozenset(
                name
                for name, node in nodes.items()
                if matches(spec.node_selector, node.labels) and selects_node(spec.node_affinity, name, node.labels)
            )

    def _status(self, now: float) -> WorkloadStatus:
        updated, available = self._counts(now)
        return WorkloadStatus(
            desired_number_scheduled=len(self._wanted), updated_number_scheduled=updated, number_available=available
        )


def _scaled(given: Amount | None, default: Amount, total: int, *, round_up: bool) -> int:
    return count_of(default if given is None else given, total, round_up=round_up)
