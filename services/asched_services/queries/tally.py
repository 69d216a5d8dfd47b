"""Running totals of what the binder commits, for `query.status`. Rates are the differences between two answers."""

from asched.bus.queries import Latency, Totals, Work
from asched.queue.lender import Lender, worker_of
from asched.state.records import BINDER, Bind, Entry, Outcome
from asched.state.state import State
from asched_services.runtime.buckets import Buckets

_BOUNDS_S = [round(0.001 * 2 ** (step / 2), 4) for step in range(45)]
_NOTHING = Work(0, 0, 0)
_REMEMBERED_WORKERS = 4096


class Tally:
    def __init__(self, state: State, lender: Lender) -> None:
        self._state = state
        self._lender = lender
        self._all = _NOTHING
        self._by_worker = dict[str, Work]()
        self._latencies = Buckets(_BOUNDS_S)

    def observe(self, entry: Entry) -> None:
        if entry.writer == BINDER:
            for record in entry.records:
                if isinstance(record, Outcome):
                    self._count(record, entry.wall_time)

    def totals(self) -> Totals:
        return Totals(self._all, self._of_present_workers(), Latency(_BOUNDS_S, list(self._latencies.counts)))

    def _count(self, outcome: Outcome, now: float) -> None:
        find = self._state.pods.get
        waits = [
            now - pod.arrived
            for step in outcome.steps
            if type(step) is Bind and (pod := find(step.key)) and pod.binding  # Else the commit was void.
        ]
        self._latencies.add(waits)
        work = Work(len(waits), outcome.tried, outcome.conflicts)
        self._all += work
        if len(self._by_worker) > _REMEMBERED_WORKERS:  # Not sooner: one that fell silent may be back.
            self._by_worker = self._of_present_workers()
        worker = worker_of(outcome.token)
        self._by_worker[worker] = self._by_worker.get(worker, _NOTHING) + work

    def _of_present_workers(self) -> dict[str, Work]:
        return {worker: self._by_worker.get(worker, _NOTHING) for worker in self._lender.workers}
