"""One queue, one worker and one binder around one state."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import cast

from msgspec.structs import replace

from asched.commit.binder import Binder
from asched.commit.worker import Worker
from asched.config.configuration import Configuration
from asched.objects.base import Deletion, Object
from asched.objects.pod import SCHEDULER_ERROR, Pod
from asched.queue.queue import Queue
from asched.state.outputs import Decision
from asched.state.records import BINDER, INTAKE, Entry, Fail, Outcome, Record, WorkerHeartbeat
from asched.state.state import State


class Simulator:
    """Victims leave at once. Taints evict nobody."""

    def __init__(self, configuration: Configuration) -> None:
        self.now = 0.0
        self.state = State(keep_outputs=True)
        self.worker = Worker(self.state, configuration, "worker")
        self.bindings: list[Pod] = []
        self.evictions: list[Decision] = []
        self._binder = Binder(self.state, configuration)
        self._queue = Queue(self.state, configuration, "queue", self.now)
        self._uids = (f"simulated-{number}" for number in count(1))

    def apply(self, records: Iterable[Object]) -> None:
        """Objects and deletions as `asched.objects.parse` gives them. Nothing is scheduled until `settle`."""
        named = [replace(r, uid=next(self._uids)) if isinstance(r, Pod) and not r.uid else r for r in records]
        self._append(INTAKE, cast(list[Record], named))

    def pending(self) -> list[Pod]:
        return [pod for pod in self.state.pods.values() if pod.pending]

    def settle(self, progress: Callable[[int], None] = lambda _: None) -> None:
        """Run until only a change from outside could place another pod. `progress` is told how many are undecided."""
        while True:
            self._queue.heard(WorkerHeartbeat(self.worker.name), self.now)
            if loans := self._queue.lend(self.now):
                for loan in loans:
                    self._append(BINDER, list(self._binder.judge([self.worker.propose(loan)])))
                progress(self._queue.sizes()["active"])
            elif self._queue.sizes()["backoff"] > self._broken():
                self.now = self._queue.deadline()
            else:
                return

    def _broken(self) -> int:
        """Pods on which a plugin raises are in backoff for ever."""
        return sum(pod.failure is not None and pod.failure.reason == SCHEDULER_ERROR for pod in self.pending())

    def _append(self, writer: str, records: list[Record]) -> None:
        entry = Entry(writer, "", self.now, records)
        changes = self.state.apply(self.state.position + 1, entry)
        self.worker.observe(entry, changes)
        self._binder.observe(entry, changes)
        self._queue.observe(entry, changes, self.now)
        outputs = self.state.outputs
        self.bindings += [each.pod for each in outputs.decisions if not each.cause]
        outputs.forget(outputs.decided, outputs.noticed)
        # Not from the decisions: a victim that was already terminating gets no eviction, but must leave too.
        steps = (step for record in records if isinstance(record, Outcome) for step in record.steps)
        keys = dict.fromkeys(key for step in steps if isinstance(step, Fail) for key, _ in step.victims)
        if victims := [self.state.pods[key] for key in keys]:
            self.evictions += [Decision(outputs.decided, victim, "Preempted") for victim in victims]
            self._append(INTAKE, [Deletion(victim.key, victim.uid, "Pod") for victim in victims])
