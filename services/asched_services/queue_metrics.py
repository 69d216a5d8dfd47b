"""The active queue's metrics of queues and gangs.

A scrape comes on another thread, which must not read the state. So it gets what the event loop last worked out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

import anyio
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from asched.bus.follower import Follower
from asched.explain.queues import balances
from asched.objects.quantity import CPU, MEMORY, PODS
from asched.objects.queues import Queue
from asched.queue.accounts import Accounts
from asched.queue.fairness import Fairness
from asched.state.lifecycle import Change
from asched.state.queue_tree import ROOT, Source, source_of
from asched.state.records import BINDER, Bind, Entry, Outcome, Preempt
from asched.state.state import State
from asched_services.queries.sharing import is_waiting, queues_below
from asched_services.runtime import metrics
from asched_services.runtime.buckets import Buckets

MOST_QUEUES = 200
MOST_RESOURCES = 10
_INTERVAL_S = 2
_WAITS_S = [0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 24 * 3600.0]
_AMOUNTS = {
    "used": "What a queue's placed pods request.",
    "share": "A queue's fair share.",
    "pending": "What a queue's pending pods request.",
    "quota": "What a queue is guaranteed.",
    "limit": "What a queue may use at most.",
}


async def export_queues(log: Follower, fairness: Fairness) -> None:
    """Until cancelled."""
    meter = QueueMeter(log.state)
    log.observers.append(meter.observe)
    try:
        position = None
        while True:
            if position != log.state.position:
                position = log.state.position
                metrics.SHARING.families = meter.families(fairness.accounts)
            await anyio.sleep(_INTERVAL_S)
    finally:
        log.observers.remove(meter.observe)
        metrics.SHARING.families = []


class QueueMeter:
    """Each queue's figures include those of the queues below it."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._waits = defaultdict[str, Buckets](lambda: Buckets(_WAITS_S))
        self._reclaimed = Counter[str]()

    def observe(self, entry: Entry, _: list[Change]) -> None:
        state = self._state
        if entry.writer != BINDER or not state.catalog.queues:
            return
        path_of = state.catalog.queue_tree.path_of
        waits = defaultdict[Source, list[float]](list)
        for step in (step for record in entry.records if isinstance(record, Outcome) for step in record.steps):
            if isinstance(step, Bind) and (pod := state.pods.get(step.key)) and pod.binding:  # Else it was void.
                waits[source_of(pod.shape)].append(max(entry.wall_time - pod.arrived, 0))
            elif isinstance(step, Preempt):
                for key in step.reclaimed:
                    if (victim := state.pods.get(key)) and victim.preemptor == step.uid:
                        self._reclaimed.update(path_of(source_of(victim.shape)))
        for source, seconds in waits.items():
            for name in path_of(source):
                self._waits[name].add(seconds)

    def families(self, accounts: Accounts | None) -> list[Metric]:
        """`accounts` is None if there is no Queue."""
        catalog = self._state.catalog
        waiting = sum(map(is_waiting, catalog.gangs.by_key.values()))
        gangs = GaugeMetricFamily("asched_waiting_gangs", "Gangs that wait to start, or to be whole again.", waiting)
        tree = catalog.queue_tree
        for counts in self._waits, self._reclaimed:
            for name in counts.keys() - tree.queues.keys():
                del counts[name]
        if accounts is None:
            return [gangs]
        queues = sorted(queues_below(ROOT, tree), key=lambda each: len(tree.paths[each.key]))[:MOST_QUEUES]
        return [gangs, *_amounts(accounts, queues), *self._events(queues)]

    def _events(self, queues: Sequence[Queue]) -> list[Metric]:
        labels = ["queue", "parent"]
        waits = HistogramMetricFamily("asched_queue_wait_seconds", "From intake to the binding.", labels=labels)
        reclaimed = CounterMetricFamily(
            "asched_queue_reclaimed_pods", "Pods that a queue lost because it was over its quota.", labels=labels
        )
        for queue in queues:
            buckets = self._waits[queue.key]
            counts = zip([*map(str, map(float, _WAITS_S)), "+Inf"], accumulate(buckets.counts), strict=True)
            waits.add_metric([queue.key, queue.parent], list(counts), buckets.total)
            reclaimed.add_metric([queue.key, queue.parent], self._reclaimed[queue.key])
        return [waits, reclaimed]


def _amounts(accounts: Accounts, queues: Sequence[Queue]) -> Iterator[Metric]:
    named = {resource for queue in queues for resource in (*queue.quota, *queue.limit)}
    found = balances(accounts, queues)
    known = {CPU, MEMORY, *(resource for balance in found.values() for resource in balance.used)}
    resources = sorted(known, key=lambda each: (each not in (CPU, MEMORY, PODS), each not in named, each))
    resources = resources[:MOST_RESOURCES]
    allocatable = GaugeMetricFamily("asched_allocatable", "What all nodes offer.", labels=["resource"])
    for resource in resources:
        allocatable.add_metric([resource], accounts.capacity[resource] / 1000)
    yield allocatable
    for name, documentation in _AMOUNTS.items():
        family = GaugeMetricFamily(f"asched_queue_{name}", documentation, labels=["queue", "parent", "resource"])
        for queue in queues:
            amounts = getattr(queue if name in ("quota", "limit") else found[queue.key], name)
            for resource in resources:
                if resource in amounts:
                    family.add_metric([queue.key, queue.parent, resource], amounts[resource] / 1000)
        yield family
