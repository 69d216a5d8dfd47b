"""Schedules objects as the services would, with one worker and a virtual clock."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple, cast

from msgspec.structs import replace

from asched.commit.committer import Expiry
from asched.config.configuration import Configuration
from asched.objects.base import Deletion, Object
from asched.objects.pod import SCHEDULER_ERROR, Pod
from asched.objects.reports import PodReport
from asched.simulation.machines import Machines
from asched.state.lifecycle import Change
from asched.state.records import BINDER, INTAKE, NODES, Entry, Expire, Outcome, Preempt, Record, WorkerHeartbeat


class Eviction(NamedTuple):
    pod: Pod
    cause: str
    time: float


class Simulator(Machines):
    """Evicted pods leave at once. Taints evict nobody, and a pod runs until the caller ends it."""

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        self.worker = self.start_worker("worker")
        self.bindings: list[Pod] = []
        self.evictions: list[Eviction] = []
        self.observers: list[Callable[[list[Change]], None]] = []
        self._committer = self.start_binder(Expiry(at_deadlines=False))
        self._lender = self.start_lender("queue")
        self._uids = (f"simulated-{number}" for number in count(1))

    def apply(self, records: Iterable[Object]) -> None:
        """Objects and deletions as `asched.objects.parse` gives them. Nothing is scheduled until `settle`."""
        named = [replace(r, uid=next(self._uids)) if isinstance(r, Pod) and not r.uid else r for r in records]
        if named:
            self._append(INTAKE, cast(list[Record], named))

    def succeed(self, pods: Iterable[Pod]) -> None:
        self._append(NODES, [PodReport(pod.key, pod.uid, pod.node, "Succeeded") for pod in pods])

    def expire(self, pod: Pod) -> None:
        """For a pod that has reached its deadline."""
        self._append(BINDER, [Expire(pod.key, pod.uid, pod.node)])
        self._remove([pod.key])

    def pending(self) -> list[Pod]:
        return [pod for pod in self.state.pods.values() if pod.pending]

    def settle(self, progress: Callable[[int], None] = lambda _: None) -> None:
        """Run until only a change from outside could place another pod. `progress` is told how many are undecided."""
        queue = self._lender.queue
        while True:
            if self.step():
                progress(queue.sizes()["active"])
            elif queue.is_catching_up or queue.sizes()["backoff"] > self._broken():
                self.now = max(self.now, self._lender.deadline())
            else:
                return

    def step(self) -> bool:
        """Tries the pods that are ready now. Returns whether there were any."""
        lender, committer = self._lender, self._committer
        lender.heard(WorkerHeartbeat(self.worker.name), self.now)
        loans = lender.lend(self.now)
        for loan in loans:
            committer.receive(self.worker.propose(loan))
            while committer.next_proposal:
                self._commit(list(committer.records(self.now, self.now)))
        return bool(loans)

    def deadline(self) -> float:
        """When `step` next has work, if nothing happens before."""
        return self._lender.queue.deadline()

    def _broken(self) -> int:
        """Pods on which a plugin raises are in backoff for ever."""
        return sum(pod.failure is not None and pod.failure.reason == SCHEDULER_ERROR for pod in self.pending())

    def _commit(self, records: list[Record]) -> None:
        self._append(BINDER, records)
        # Not from the decisions: a victim that was already terminating gets no eviction, but must leave too.
        steps = (step for record in records if isinstance(record, Outcome) for step in record.steps)
        self._remove(dict.fromkeys(key for step in steps if isinstance(step, Preempt) for key, _ in step.victims))

    def _remove(self, keys: Iterable[str]) -> None:
        victims = [self.state.pods[key] for key in keys]
        self.evictions += [Eviction(pod, pod.reason if pod.evicted else "Preempted", self.now) for pod in victims]
        self.apply(Deletion(victim.key, victim.uid, "Pod") for victim in victims)

    def _append(self, writer: str, records: list[Record]) -> None:
        changes = self.read(Entry(writer, "", self.now, records))
        outputs = self.state.outputs
        self.bindings += [each.pod for each in outputs.decisions if not each.cause]
        outputs.forget(outputs.decided, outputs.noticed)
        for observe in self.observers:
            observe(changes)
