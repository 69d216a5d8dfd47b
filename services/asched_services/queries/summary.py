"""The answer on `query.status`."""

from collections import Counter
from heapq import nlargest

from asched.bus.signal import clock
from asched.bus.summary import Latency, NodeCounts, PendingGroup, PodCounts, Positions, Summary, Totals, Work
from asched.objects import limits
from asched.objects.pod import Pod
from asched.queue.lender import Lender, worker_of
from asched.state.records import BINDER, INTAKE, NODES, Bind, Entry, Outcome
from asched.state.state import State
from asched_services.queries.sharing import held_room, is_waiting
from asched_services.queries.time_share import slices
from asched_services.queries.views import readiness, scheduled
from asched_services.runtime.buckets import Buckets

_GROUPS = 50
_EXAMPLES = 5
_NAMESPACES = 1000
_BOUNDS_S = [round(0.001 * 2 ** (step / 2), 4) for step in range(45)]
_NOTHING = Work(0, 0, 0)
_REMEMBERED_WORKERS = 4096


class Tally:
    """Running totals of what the binder commits. Rates are the differences between two answers."""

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

    async def summarise(self, name: str, *, accepting: bool) -> Summary:
        # All is taken before the first yield point, so that the figures agree with each other.
        state = self._state
        cursors, outputs = state.cursors, state.outputs
        positions = Positions(state.position, cursors[INTAKE], cursors[NODES], outputs.decided, outputs.noticed)
        sizes = self._lender.queue.sizes()
        workers = self._lender.workers
        lost_workers = self._lender.lost_workers(clock())
        totals = self.totals()
        all_pods = list(state.pods.values())
        all_nodes = list(state.nodes.values())
        queue_objects = len(state.catalog.queues)
        waiting_gangs = sum(map(is_waiting, state.catalog.gangs.by_key.values()))

        phases = Counter[str]()
        reasons = Counter[str]()
        namespaces = Counter[str]()
        causes = Counter[tuple[str, str]]()
        examples: dict[tuple[str, str], list[str]] = {}
        reservers: list[Pod] = []
        async for pods in slices(all_pods):
            phases.update([pod.phase for pod in pods])
            for pod in [pod for pod in pods if not pod.node and pod.pending]:
                condition = scheduled(pod)
                reasons[condition.reason] += 1
                namespaces[pod.shape.namespace] += 1
                causes[cause := (condition.reason, condition.message)] += 1
                if causes[cause] <= _EXAMPLES:
                    examples.setdefault(cause, []).append(pod.key)
                if pod.reserves:
                    reservers.append(pod)
        ready = cordoned = 0
        async for nodes in slices(all_nodes):
            ready += sum(readiness(node) == "True" for node in nodes)
            cordoned += sum(node.unschedulable for node in nodes)

        pending = reasons.total()
        succeeded = phases["Succeeded"]
        failed = phases["Failed"]
        return Summary(
            queue=name,
            queues=sizes,
            workers=workers,
            accepting=accepting,
            positions=positions,
            pods=PodCounts(pending, len(all_pods) - pending - succeeded - failed, succeeded, failed),
            nodes=NodeCounts(len(all_nodes), ready, cordoned),
            reasons=dict(reasons),
            pending=[
                PendingGroup(cause[0], cause[1][: limits.TEXT], causes[cause], examples[cause])
                for cause in nlargest(_GROUPS, causes, key=causes.__getitem__)
            ],
            totals=totals,
            owner=state.owner,
            namespaces=dict(namespaces.most_common(_NAMESPACES)),
            lost_workers=lost_workers,
            queue_objects=queue_objects,
            waiting_gangs=waiting_gangs,
            held=held_room(reservers, state.lifecycle.now),
        )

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
