"""Schedules objects as the services would, with one worker and a virtual clock."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import cast

from msgspec.structs import replace

from asched.commit.committer import Expiry
from asched.config.configuration import Configuration
from asched.objects.base import Deletion, Object
from asched.objects.pod import SCHEDULER_ERROR, Pod
from asched.simulation.machines import Machines
from asched.state.outputs import Decision
from asched.state.records import BINDER, INTAKE, Entry, Outcome, Preempt, Record, WorkerHeartbeat


class Simulator(Machines):
    """Victims leave at once. Taints evict nobody."""

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        self.worker = self.start_worker("worker")
        self.bindings: list[Pod] = []
        self.evictions: list[Decision] = []
        self._committer = self.start_binder(Expiry())
        self._lender = self.start_lender("queue")
        self._uids = (f"simulated-{number}" for number in count(1))

    def apply(self, records: Iterable[Object]) -> None:
        """Objects and deletions as `asched.objects.parse` gives them. Nothing is scheduled until `settle`."""
        named = [replace(r, uid=next(self._uids)) if isinstance(r, Pod) and not r.uid else r for r in records]
        self._append(INTAKE, cast(list[Record], named))

    def pending(self) -> list[Pod]:
        return [pod for pod in self.state.pods.values() if pod.pending]

    def settle(self, progress: Callable[[int], None] = lambda _: None) -> None:
        """Run until only a change from outside could place another pod. `progress` is told how many are undecided."""
        lender, committer = self._lender, self._committer
        while True:
            lender.heard(WorkerHeartbeat(self.worker.name), self.now)
            if loans := lender.lend(self.now):
                for loan in loans:
                    committer.receive(self.worker.propose(loan))
                    while committer.next_proposal:
                        self._append(BINDER, list(committer.records(self.now, self.now)))
                progress(lender.queue.sizes()["active"])
            elif lender.queue.is_catching_up or lender.queue.sizes()["backoff"] > self._broken():
                self.now = max(self.now, lender.deadline())
            else:
                return

    def _broken(self) -> int:
        """Pods on which a plugin raises are in backoff for ever."""
        return sum(pod.failure is not None and pod.failure.reason == SCHEDULER_ERROR for pod in self.pending())

    def _append(self, writer: str, records: list[Record]) -> None:
        self.read(Entry(writer, "", self.now, records))
        outputs = self.state.outputs
        self.bindings += [each.pod for each in outputs.decisions if not each.cause]
        outputs.forget(outputs.decided, outputs.noticed)
        # Not from the decisions: a victim that was already terminating gets no eviction, but must leave too.
        steps = (step for record in records if isinstance(record, Outcome) for step in record.steps)
        keys = dict.fromkeys(key for step in steps if isinstance(step, Preempt) for key, _ in step.victims)
        if victims := [self.state.pods[key] for key in keys]:
            self.evictions += [Decision(outputs.decided, victim, "Preempted") for victim in victims]
            self._append(INTAKE, [Deletion(victim.key, victim.uid, "Pod") for victim in victims])
