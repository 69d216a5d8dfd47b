"""All managed workloads. Tell it what happened, and then call `step` for what to store and to send.

Why no task starts twice: its row is stored before its pod is sent, and the row fixes the pod's uid. So a successor
that is unsure sends the same pod again, which the scheduler takes for a repeat. And a node gets a pod's command only
while its task is active, so a pod that a deposed controller sends late runs nothing.
"""

import uuid
from collections.abc import Iterable, Iterator
from math import inf

import msgspec
from msgspec.structs import replace

from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.workloads.fields import Key, Manifest, key_of, uid_of
from asched.workloads.managed.command import Command
from asched.workloads.managed.definition import define, updated
from asched.workloads.managed.job import kind_of_job
from asched.workloads.managed.replicas import DaemonSet, Deployment
from asched.workloads.managed.rows import Definition, Effects, Meeting, Progress, Row, Task
from asched.workloads.managed.workload import Managed, Shared

STATE_BYTES = 256 << 20
"""About the most that the rows may take. Past it the Jobs that ended first are forgotten, and then new ones refused."""
_TASK_BYTES = 512


class Controller:
    def __init__(self, rows: Iterable[Row], keep_s: float) -> None:
        """`keep_s` is how long an ended Job is kept, unless it has a `ttlSecondsAfterFinished`."""
        self.workloads: dict[str, Managed] = {}
        """By uid, oldest first. One that is being deleted is here until its tasks have ended."""
        self.meetings: dict[str, Meeting] = {}
        self._named: dict[Key, Managed] = {}
        self._bytes: dict[str, int] = {}
        self._shared = Shared(Effects())
        self._keep_s = keep_s
        self._changed: dict[str, Managed] = {}
        self._next_wake = inf
        """No workload needs waking before this."""
        rows = list(rows)
        progress = {row.uid: row for row in rows if isinstance(row, Progress)}
        for row in rows:
            if isinstance(row, Definition):
                self._add(row, progress[row.uid])
        for row in rows:
            if isinstance(row, Task):
                self.workloads[row.owner].adopt(row)
            elif isinstance(row, Meeting):
                self.meetings[row.uid] = row

    # What users ask

    def apply(self, manifest: Manifest, now: float) -> tuple[Managed, list[str]]:
        """Returns the workload, and its fields that have no effect. Raises InvalidError."""
        key = key_of(manifest)
        given = uid_of(manifest)
        old = self._named.get(key)
        if old and given not in ("", old.definition.uid):
            raise InvalidError("metadata.name", f"another {key[0]} has this name; delete it first")
        uid = old.definition.uid if old else given or str(uuid.uuid5(uuid.NAMESPACE_OID, f"{key}/{now}"))
        if not old and uid in self.workloads:
            raise InvalidError("metadata.uid", "is that of another workload, or of one that is being deleted")
        definition, idle = define(manifest, uid)
        definition = updated(old.definition, definition) if old else replace(definition, created=now)
        if old and definition == old.definition:
            return old, idle
        self._make_room(definition)
        if old:
            old.definition = definition
            self._bytes[uid] = _weight(definition)
        workload = self._touched(old or self._add(definition, Progress(uid)))
        self._shared.effects.save(definition)
        self._shared.effects.save(workload.progress)
        self._shared.effects.manifests += definition.companions
        return workload, idle

    def delete(self, key: Key, uid: str, now: float) -> Managed | None:
        """Its name is free at once. Its tasks get their grace period."""
        workload = self._named.get(key)
        if workload is None or uid not in ("", workload.definition.uid):
            return None
        del self._named[key]
        workload.definition.deleted = now
        self._shared.effects.save(workload.definition)
        self._shared.effects.manifests += [
            {"type": "DELETED", "object": each} for each in workload.definition.companions
        ]
        return self._touched(workload)

    def named(self, key: Key) -> Managed | None:
        return self._named.get(key)

    def task(self, pod: str) -> tuple[Managed, Task] | None:
        """By its pod's key."""
        task = self._shared.tasks.get(pod)
        return (self.workloads[task.owner], task) if task else None

    # What the scheduler tells. Each call ignores a pod that is no active task.

    def running(self, pod: str, uid: str, node: str, now: float) -> None:
        if (task := self._active(pod, uid)) and task.phase != "Running":
            task.phase = "Running"
            task.since = now
            task.node = node
            self._shared.effects.save(task)
            self._touched(self.workloads[task.owner])

    def evicted(self, pod: str, uid: str, cause: str) -> None:
        if task := self._active(pod, uid):
            self._touched(self.workloads[task.owner]).evicted(task, cause)

    def spared(self, pod: str, uid: str) -> None:
        if task := self._active(pod, uid):
            task.cause = ""
            self._shared.effects.save(task)
            self._touched(self.workloads[task.owner])

    def ended(
        self,
        pod: str,
        uid: str,
        now: float,
        *,
        succeeded: bool = False,
        node: str = "",
        reason: str = "",
        message: str = "",
    ) -> None:
        if task := self._active(pod, uid):
            task.phase = "Succeeded" if succeeded else "Failed"
            task.node = node or task.node
            task.reason = reason
            task.message = message
            self._touched(self.workloads[task.owner]).ended(task, now)

    def released(self, pod: str, uid: str) -> None:
        """Call `ended` next. The pod must go, or the scheduler would offer it to the same node again."""
        if task := self._active(pod, uid):
            self._shared.effects.manifests.append(self.workloads[task.owner].deletion(task))

    def see_nodes(self, nodes: dict[str, Node]) -> None:
        if nodes != self._shared.nodes:
            self._shared.nodes = nodes
            self._changed |= {uid: each for uid, each in self.workloads.items() if isinstance(each, DaemonSet)}

    # What agents ask

    def command(self, pod: str, uid: str, node: str) -> Command | None:
        task = self._active(pod, uid)
        return self.workloads[task.owner].command_of(task, node) if task else None

    def meet(self, meeting: Meeting) -> Meeting:
        """Rank 0's first word for a binding stands, since the other ranks may have heard it."""
        known = self.meetings.get(meeting.uid)
        if known and known.sequence == meeting.sequence:
            return known
        self.meetings.pop(meeting.uid, None)
        self.meetings[meeting.uid] = meeting
        self._shared.effects.save(meeting)
        while (oldest := next(iter(self.meetings.values()))).since < meeting.since - self._keep_s:
            self._shared.effects.drop(self.meetings.pop(oldest.uid))
        return meeting

    # For the shell

    def active_tasks(self) -> Iterator[tuple[str, Task]]:
        """Each with its pod's key."""
        for workload in self.workloads.values():
            yield from ((f"{workload.definition.namespace}/{task.name}", task) for task in workload.active.values())

    @property
    def follows_nodes(self) -> bool:
        return any(kind == "DaemonSet" for kind, _, _ in self._named)

    def rows(self) -> Iterator[Row]:
        for workload in self.workloads.values():
            yield workload.definition
            yield workload.progress
            yield from workload.tasks.values()
        yield from self.meetings.values()

    def resent(self) -> list[Manifest]:
        """What a predecessor may not have sent."""
        return [manifest for workload in self.workloads.values() for manifest in workload.unsure()]

    def deadline(self) -> float:
        return -inf if self._changed else self._next_wake

    def step(self, now: float) -> Effects:
        if now >= self._next_wake:
            self._changed |= {uid: each for uid, each in self.workloads.items() if self._wake_at(each) <= now}
            self._next_wake = min(
                (self._wake_at(each) for uid, each in self.workloads.items() if uid not in self._changed), default=inf
            )
        changed, self._changed = self._changed, {}
        for workload in changed.values():
            workload.reconcile(now)
            if self._expiry(workload) <= now or (workload.definition.deleted is not None and not workload.active):
                self._remove(workload)
            else:
                self._next_wake = min(self._next_wake, self._wake_at(workload))
        effects, self._shared.effects = self._shared.effects, Effects()
        return effects

    def _add(self, definition: Definition, progress: Progress) -> Managed:
        kinds = {"Deployment": Deployment, "DaemonSet": DaemonSet}
        kind = kinds.get(definition.kind) or kind_of_job(definition.revisions[definition.latest].pod)
        workload = self.workloads[definition.uid] = kind(definition, progress, self._shared)
        self._bytes[definition.uid] = _weight(definition)
        if definition.deleted is None:
            self._named[_key(definition)] = workload
        return self._touched(workload)

    def _remove(self, workload: Managed) -> None:
        definition = workload.definition
        workload.remove()
        del self.workloads[definition.uid], self._bytes[definition.uid]
        self._changed.pop(definition.uid, None)
        if definition.deleted is None:
            del self._named[_key(definition)]

    def _make_room(self, definition: Definition) -> None:
        excess = sum(self._bytes.values()) - self._bytes.get(definition.uid, 0) + _weight(definition) - STATE_BYTES
        if excess <= 0:
            return
        ended = [each for uid, each in self.workloads.items() if each.progress.ended and uid != definition.uid]
        if sum(self._bytes[each.definition.uid] for each in ended) < excess:
            raise InvalidError("", "the controller has too many unfinished tasks; wait for some, or delete them")
        for workload in sorted(ended, key=lambda each: each.progress.ended or 0):
            if excess > 0:
                excess -= self._bytes[workload.definition.uid]
                self._remove(workload)

    def _active(self, pod: str, uid: str) -> Task | None:
        task = self._shared.tasks.get(pod)
        return task if task and task.uid == uid and task.state == "active" else None

    def _touched(self, workload: Managed) -> Managed:
        self._changed[workload.definition.uid] = workload
        return workload

    def _expiry(self, workload: Managed) -> float:
        ttl_s = workload.definition.rules.ttl_seconds_after_finished
        ended = workload.progress.ended
        return inf if ended is None else ended + (self._keep_s if ttl_s is None else ttl_s)

    def _wake_at(self, workload: Managed) -> float:
        return min(workload.wake_at, self._expiry(workload))


def _key(definition: Definition) -> Key:
    return definition.kind, definition.namespace, definition.name


def _weight(definition: Definition) -> int:
    rules = definition.rules
    return len(msgspec.json.encode(definition)) + _TASK_BYTES * (
        rules.completions or rules.parallelism or rules.replicas or 1
    )
