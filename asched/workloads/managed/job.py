"""A Job has a slot for each completion, and runs tasks in a slot until one succeeds or a limit is passed."""

from collections.abc import Sequence
from functools import cached_property

from asched.objects.parse import parse_as
from asched.objects.pod import Pod
from asched.workloads.fields import Manifest, merged
from asched.workloads.managed.definition import INDEXES_ANNOTATION
from asched.workloads.managed.indexes import format_indexes, parse_indexes
from asched.workloads.managed.rows import State, Task
from asched.workloads.managed.status import WorkloadCondition, WorkloadStatus, moment
from asched.workloads.managed.workload import (
    DEADLINE_EXCEEDED,
    MOST_AT_ONCE,
    REJECTED,
    Managed,
    Verdict,
    backoff_s,
    least_needed,
)
from asched.workloads.templates import JOB_INDEX

_COMPLETE = "CompletionsReached"
_LONGEST_LIST_CHARS = 128 << 10  # So that a status fits a message. The tasks still tell.


class Job(Managed):
    @cached_property
    def _indexes(self) -> Sequence[int]:
        """By slot."""
        listed = self.definition.annotations.get(INDEXES_ANNOTATION)
        return parse_indexes(listed, "") if listed else range(self._slots)

    @property
    def _parallelism(self) -> int:
        return self.definition.rules.parallelism or 0

    @property
    def _slots(self) -> int:
        completions = self.definition.rules.completions
        return self._parallelism if completions is None else completions

    def index_of(self, task: Task) -> int | None:
        return self._indexes[int(task.slot)] if self.definition.rules.completion_mode == "Indexed" else None

    def pod_of(self, task: Task) -> Manifest:
        pod = super().pod_of(task)
        if (index := self.index_of(task)) is not None:
            pod = merged(pod, {"metadata": {"labels": {JOB_INDEX: str(index)}, "annotations": {JOB_INDEX: str(index)}}})
        return pod

    def _reconcile(self, now: float) -> None:
        rules = self.definition.rules
        progress = self.progress
        if progress.ended is not None:
            return
        progress.revision = self.definition.latest
        if not progress.outcome:
            # As in Kubernetes, the deadline counts anew after a suspension.
            progress.started = None if rules.suspend else now if progress.started is None else progress.started
            progress.outcome = self._outcome(now)
        if progress.outcome or rules.suspend:
            self._stop(self.active.values())
            if progress.outcome and not self.active:
                progress.ended = now
        elif len(self.active) > self._parallelism:
            staying = self._staying()
            self._stop(least_needed(staying)[: max(0, len(staying) - self._parallelism)])
        elif rules.completions is not None or not progress.succeeded:  # The first success ends a work queue.
            self._fill(now)

    def _outcome(self, now: float) -> str:
        rules = self.definition.rules
        progress = self.progress
        if rules.backoff_limit is not None and progress.failed > rules.backoff_limit:
            return "BackoffLimitExceeded"
        if rules.max_failed_indexes is not None and progress.failed_slots > rules.max_failed_indexes:
            return "MaxFailedIndexesExceeded"
        if rules.completions is None:
            if progress.succeeded and not self.active:
                return _COMPLETE
        elif progress.succeeded + progress.failed_slots >= rules.completions:
            return "FailedIndexes" if progress.failed_slots else _COMPLETE
        limit_s = rules.active_deadline_seconds
        if limit_s is not None and progress.started is not None and self._is_due(progress.started + limit_s, now):
            return DEADLINE_EXCEEDED
        return ""

    def _fill(self, now: float) -> None:
        due = [task for task in self.waiting.values() if self._is_due(task.retry_at, now)]
        room = self._parallelism - len(self.active)
        # With one limit for the whole Job, a failure holds back new slots too: they would likely fail as well.
        held = len(self.waiting) if self.definition.rules.backoff_limit_per_index is None else len(due)
        fresh = range(self.progress.slots_opened, self._slots)[: max(0, room - held)]
        del due[room:]
        if len(due) + len(fresh) > MOST_AT_ONCE:
            self.wake_at = now
        for task in due[:MOST_AT_ONCE]:
            self._make(task.slot, now, task)
        for slot in fresh[: max(0, MOST_AT_ONCE - len(due))]:
            self.progress.slots_opened += 1
            self._make(slot, now)

    def _after(self, task: Task, verdict: Verdict, now: float) -> None:
        progress = self.progress
        per_index = self.definition.rules.backoff_limit_per_index
        if verdict is Verdict.SUCCEEDED:
            progress.succeeded += 1
            self._move(task, "done")
        elif verdict is not Verdict.FAILED:
            self._retry(task, now)
        elif task.reason == REJECTED:
            progress.outcome = progress.outcome or REJECTED
            self._move(task, "given-up")
        else:
            progress.failed += 1
            task.failures += 1
            if per_index is not None and task.failures > per_index:
                progress.failed_slots += 1
                self._move(task, "given-up")
            else:
                self._retry(task, now, task.failures)

    def _status(self, now: float) -> WorkloadStatus:
        progress = self.progress
        staying = self._staying()
        return WorkloadStatus(
            active=len(staying),
            ready=sum(task.phase == "Running" for task in staying),
            terminating=len(self.active) - len(staying),
            succeeded=progress.succeeded,
            failed=progress.failed,
            completed_indexes=self._indexes_in("done"),
            failed_indexes=self._indexes_in("given-up"),
            start_time=None if progress.started is None else moment(progress.started),
            completion_time=None if progress.ended is None else moment(progress.ended),
            conditions=self._conditions(),
        )

    def _indexes_in(self, state: State) -> str:
        indexes = (self.index_of(task) for task in self.tasks.values() if task.state == state)
        listed = format_indexes(index for index in indexes if index is not None)
        return listed if len(listed) <= _LONGEST_LIST_CHARS else ""

    def _conditions(self) -> list[WorkloadCondition]:
        progress = self.progress
        if not progress.outcome:
            return [WorkloadCondition("Suspended", "True", "JobSuspended")] if self.definition.rules.suspend else []
        if progress.outcome == _COMPLETE:
            return [WorkloadCondition("Complete", "True", _COMPLETE)]
        message = "" if progress.outcome == DEADLINE_EXCEEDED else progress.last_failure
        return [WorkloadCondition("FailureTarget" if self.active else "Failed", "True", progress.outcome, message)]


class Gang(Job):
    """A Job whose tasks restart together.

    When one member goes, its peers often crash before the news of it comes. So a run is judged only once all members
    have ended, and counts as one failure only if none of them was disrupted.
    """

    def evicted(self, task: Task, cause: str) -> None:
        super().evicted(task, cause)
        self.progress.restarting = True
        self._shared.effects.save(self.progress)

    def unsure(self) -> list[Manifest]:
        redone = (task for task in self.tasks.values() if task.phase == "Succeeded" and task.state != "done")
        return [*map(self.deletion, redone), *super().unsure()]

    def _after(self, task: Task, verdict: Verdict, now: float) -> None:
        if verdict is Verdict.SUCCEEDED or task.reason == REJECTED:
            super()._after(task, verdict, now)
            return
        self.progress.restarting = True
        self.progress.member_failed |= verdict is Verdict.FAILED
        self.progress.member_disrupted |= verdict is Verdict.DISRUPTED
        self._retry(task, now)

    def _reconcile(self, now: float) -> None:
        if self.progress.restarting:
            self._stop(self.active.values())
            if not self.active:
                self._end_run(now)
        super()._reconcile(now)

    def _fill(self, now: float) -> None:
        if not self.progress.restarting:
            super()._fill(now)

    def _could_run_elsewhere(self, task: Task) -> bool:
        """The next run avoids what any member does, and starts only if all of them fit."""
        avoided = {node for member in (task, *self.waiting.values()) for node in member.avoid}
        return self._room_without(avoided) >= min(self._slots, self._parallelism)

    def _end_run(self, now: float) -> None:
        progress = self.progress
        has_failed = progress.member_failed and not progress.member_disrupted
        progress.failed += has_failed
        progress.restarting = progress.member_failed = progress.member_disrupted = False
        if not self.waiting or self._outcome(now):
            return
        if self._slots <= self._parallelism:  # The others cannot do without those that had succeeded.
            for task in [task for task in self.tasks.values() if task.state == "done"]:
                progress.succeeded -= 1
                self._move(task, "waiting")
                self._shared.effects.manifests.append(self.deletion(task))  # Or it would count as a member.
        avoid = tuple(dict.fromkeys(node for task in self.waiting.values() for node in task.avoid))
        for task in self.waiting.values():
            task.retry_at = now + backoff_s(progress.failed * has_failed)
            task.avoid = () if has_failed else avoid
            self._shared.effects.save(task)


def kind_of_job(pod: Manifest) -> type[Job]:
    return Gang if parse_as(Pod, pod).gang else Job
