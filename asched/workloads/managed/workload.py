"""What the three kinds share: making, stopping and remembering tasks, and judging how one ended."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from enum import Enum, auto
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from asched.objects.devices import WHOLE, resource_of
from asched.objects.node import Node
from asched.objects.parse import parse_as
from asched.objects.parse.selectors import REQUIRED
from asched.objects.pod import Pod, Spec
from asched.objects.quantity import PODS
from asched.workloads.controllers import allows
from asched.workloads.fields import Manifest, mappings, merged
from asched.workloads.managed.command import LOST, START_ERROR, Command, referenced
from asched.workloads.managed.rows import Definition, Effects, Progress, State, Task
from asched.workloads.managed.status import TaskView, WorkloadMeta, WorkloadStatus, WorkloadView, moment

DEADLINE_EXCEEDED = "DeadlineExceeded"
DELETED = "Deleted"
NODE_LOST = "NodeLost"
REJECTED = "Rejected"
"""The scheduler refused the task's pod."""

MOST_AT_ONCE = 500
"""New tasks of one workload in one step, so that a large one does not hold up the others."""
_FIRST_BACKOFF_S = 1
_LONGEST_BACKOFF_S = 360
_MOST_AVOIDED = 3
_SPARE_HISTORY = 100
_NAME_STEM_CHARS = 50


class Verdict(Enum):
    SUCCEEDED = auto()
    FAILED = auto()
    DISRUPTED = auto()
    """Preempted, lost or not started, through no fault of its own."""
    STOPPED = auto()
    """Somebody asked for its end."""


class Shared(Struct):
    """What all workloads of a controller read and write."""

    effects: Effects
    tasks: dict[str, Task] = {}
    """By their pods' keys."""
    nodes: dict[str, Node] | None = None
    """None until they have been listed."""


class Managed(ABC):
    def __init__(self, definition: Definition, progress: Progress, shared: Shared) -> None:
        self.definition = definition
        self.progress = progress
        self.tasks: dict[str, Task] = {}
        """By uid and oldest first, as are the next three."""
        self.active: dict[str, Task] = {}
        self.waiting: dict[str, Task] = {}
        self._past: dict[str, Task] = {}
        self.wake_at = inf
        """When the passing of time alone will call for `reconcile`."""
        self._shared = shared

    @abstractmethod
    def _reconcile(self, now: float) -> None: ...

    @abstractmethod
    def _after(self, task: Task, verdict: Verdict, now: float) -> None:
        """Gives a task that has ended its next state."""

    @abstractmethod
    def _status(self, now: float) -> WorkloadStatus: ...

    def index_of(self, task: Task) -> int | None:
        return None

    def reconcile(self, now: float) -> None:
        before = replace(self.progress)
        self.wake_at = inf
        if self.definition.deleted is None:
            self._reconcile(now)
        else:
            self._stop(self.active.values())
        if self.progress != before:
            self._shared.effects.save(self.progress)
        self._forget_unused_revisions()

    def adopt(self, task: Task) -> None:
        self.tasks[task.uid] = self._shared.tasks[self._key(task.name)] = task
        self._by_state(task)[task.uid] = task

    def evicted(self, task: Task, cause: str) -> None:
        task.cause = task.cause or cause
        self._shared.effects.save(task)

    def ended(self, task: Task, now: float) -> None:
        """The task has its last phase, reason and message."""
        verdict = self._judge(task)
        if verdict is Verdict.FAILED:
            where = f"{task.name} on {task.node}" if task.node else task.name
            self.progress.last_failure = ": ".join(filter(None, (where, task.reason, task.message)))
        self._after(task, verdict, now)
        task.since = now
        self._shared.effects.save(self.progress)

    def unsure(self) -> list[Manifest]:
        """What its rows call for, and nothing shows to have been sent. A repeat changes nothing."""
        tasks = [task for task in self.active.values() if task.phase == "Pending" or task.stopping]
        companions = self.definition.companions if self.definition.deleted is None else []
        return [*companions, *map(self.pod_of, tasks)]

    def remove(self) -> None:
        """Once no task is active."""
        effects = self._shared.effects
        if self.definition.deleted is not None:  # The scheduler forgets the pods of an expired Job by itself.
            effects.manifests += map(self.deletion, self.tasks.values())
        for task in list(self.tasks.values()):
            self._forget(task)
        effects.drop(self.progress)
        effects.drop(self.definition)

    def pod_of(self, task: Task) -> Manifest:
        pod = self.definition.revisions[task.revision].pod
        metadata = {"name": task.name, "uid": task.uid}
        if task.stopping:
            metadata["deletionTimestamp"] = moment(task.since).isoformat()
        return merged(_avoiding(pod, task.avoid), {"metadata": metadata})

    def deletion(self, task: Task) -> Manifest:
        metadata = {"namespace": self.definition.namespace, "name": task.name, "uid": task.uid}
        return {"type": "DELETED", "object": {"kind": "Pod", "metadata": metadata}}

    def command_of(self, task: Task, node: str) -> Command:
        revision = self.definition.revisions[task.revision]
        pod = merged(self.pod_of(task), {"spec": {"nodeName": node}})
        env = revision.command.env | {name: referenced(pod, path) for name, path in revision.references.items()}
        if (index := self.index_of(task)) is not None:
            env["JOB_COMPLETION_INDEX"] = str(index)
        return replace(revision.command, env=env)

    def view(self, now: float) -> WorkloadView:
        each = self.definition
        deleted = None if each.deleted is None else moment(each.deleted)
        metadata = WorkloadMeta(
            each.namespace, each.name, each.uid, moment(each.created), each.labels, each.annotations, deleted
        )
        version = "batch/v1" if each.kind == "Job" else "apps/v1"
        return WorkloadView(version, each.kind, metadata, each.rules, self._status(now))

    def task_view(self, task: Task) -> TaskView:
        identity = (self.definition.namespace, task.name, task.uid)
        index = self.index_of(task)
        return TaskView(*identity, task.phase, index, task.node, task.reason, task.message, task.state == "past")

    # For the kinds

    def _make(self, slot: int | str, now: float, predecessor: Task | None = None) -> None:
        while True:
            self.progress.tasks_made += 1
            seed = f"{self.definition.uid}/{self.definition.created}/{self.progress.tasks_made}"
            task = Task(
                str(uuid.uuid5(uuid.NAMESPACE_OID, seed)), self.definition.uid, "", slot, self.progress.revision
            )
            index = self.index_of(task)
            stem = self.definition.name[:_NAME_STEM_CHARS].rstrip(".-")
            task.name = f"{stem}-{task.uid[:5]}" if index is None else f"{stem}-{index}-{task.uid[:5]}"
            if self._key(task.name) not in self._shared.tasks:  # A pod replaces any other of its name.
                break
        task.since = now
        if predecessor:
            task.failures = predecessor.failures
            task.avoid = predecessor.avoid
            self._move(predecessor, "past")
        self.adopt(task)
        self._shared.effects.save(task)
        self._shared.effects.manifests.append(self.pod_of(task))

    def _stop(self, tasks: Iterable[Task]) -> None:
        """Each holds its room until its node reports the end."""
        for task in tasks:
            if not task.stopping:
                task.stopping = True
                self._shared.effects.save(task)
                self._shared.effects.manifests.append(self.pod_of(task))

    def _retry(self, task: Task, now: float, failures: int = 0) -> None:
        """Has the task wait for a successor, which after `failures` comes only after a backoff."""
        task.retry_at = now + backoff_s(failures)
        self._move(task, "waiting")

    def _staying(self) -> list[Task]:
        return [task for task in self.active.values() if not is_leaving(task)]

    def _is_due(self, when: float, now: float) -> bool:
        if when > now:
            self.wake_at = min(self.wake_at, when)
        return when <= now

    def _move(self, task: Task, state: State) -> None:
        self._by_state(task).pop(task.uid, None)
        task.state = state
        self._by_state(task)[task.uid] = task
        self._shared.effects.save(task)
        if len(self._past) > _SPARE_HISTORY + (self.definition.rules.completions or 0):
            self._forget(next(iter(self._past.values())))

    def _model(self) -> Pod:
        return parse_as(Pod, self.definition.revisions[self.definition.latest].pod)

    def _could_run_elsewhere(self, task: Task) -> bool:
        return self._room_without(task.avoid) > 0

    def _room_without(self, avoided: Collection[str]) -> int:
        """How many tasks the other nodes could hold if they were empty."""
        spec = self._model().shape.spec
        nodes = (node for name, node in (self._shared.nodes or {}).items() if name not in avoided)
        return sum(_room_on(node, spec) for node in nodes if not node.unschedulable and allows(spec, node))

    def _judge(self, task: Task) -> Verdict:
        if task.phase == "Succeeded":
            return Verdict.SUCCEEDED
        cause = task.reason if task.reason in (LOST, NODE_LOST) else task.cause
        if cause not in ("", DELETED, DEADLINE_EXCEEDED):
            return Verdict.DISRUPTED
        if cause == DELETED or (task.stopping and not cause):
            return Verdict.STOPPED
        if task.reason == START_ERROR and task.node:
            task.avoid += (task.node,)
            if len(task.avoid) <= _MOST_AVOIDED and self._could_run_elsewhere(task):
                return Verdict.DISRUPTED
            task.avoid = ()  # After the backoff, all nodes get another chance.
        return Verdict.FAILED

    def _by_state(self, task: Task) -> dict[str, Task]:
        return {"active": self.active, "waiting": self.waiting, "past": self._past}.get(task.state, {})

    def _key(self, name: str) -> str:
        return f"{self.definition.namespace}/{name}"

    def _forget(self, task: Task) -> None:
        self._by_state(task).pop(task.uid, None)
        del self.tasks[task.uid], self._shared.tasks[self._key(task.name)]
        self._shared.effects.drop(task)

    def _forget_unused_revisions(self) -> None:
        definition = self.definition
        if len(definition.revisions) > 1:
            used = {definition.latest, self.progress.revision, *(task.revision for task in self.active.values())}
            if definition.revisions.keys() - used:
                definition.revisions = {number: each for number, each in definition.revisions.items() if number in used}
                self._shared.effects.save(definition)


def backoff_s(failures: int) -> float:
    return min(_FIRST_BACKOFF_S << min(failures - 1, 16), _LONGEST_BACKOFF_S) if failures else 0


def is_leaving(task: Task) -> bool:
    return task.stopping or bool(task.cause)


def least_needed(tasks: Iterable[Task]) -> list[Task]:
    """In the order to stop them in: those that have not started, and then the newest."""
    return sorted(tasks, key=lambda task: (task.phase == "Running", -task.since))


def _room_on(node: Node, spec: Spec) -> int:
    has = node.status.allocatable
    bounds = [has.get(resource, 0) // amount for resource, amount in (spec.requests | {PODS: 1}).items()]
    if fraction := spec.fraction:
        bounds.append(has.get(resource_of(fraction.resource, has), 0) * (WHOLE // fraction.share))
    if spec.ports:
        bounds.append(1)
    return min(bounds)


def _avoiding(pod: Manifest, nodes: tuple[str, ...]) -> Manifest:
    if not nodes:
        return pod
    elsewhere = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes]
    terms = mappings(pod, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or [{}]
    terms = [term | {"matchFields": term.get("matchFields", []) + elsewhere} for term in terms]
    return merged(pod, {"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}})
