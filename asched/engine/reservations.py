"""Holds room for a pod or gang that fits nowhere until running pods end, and lets short pods backfill it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from heapq import heappop, heappush
from itertools import count, groupby
from math import inf

from msgspec.structs import replace

from asched.engine.filtering import suitable
from asched.engine.forecast import Forecast, forecast, most_promising
from asched.engine.limits import overrules
from asched.engine.plan import Filters
from asched.objects.pod import UNKNOWN_TIME, Pod, Reservation
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.queue_tree import source_of

_COMPARED_ROWS = 4
_MOST_MISSES = 256
_MOVES_PER_TURN = 3
"""After so many stalls the reservation lapses, so that the next pod in line has its turn."""
_REMEMBERED_NODES = 8
_MOST_DOUBLINGS = 20
_READY = Forecast(0, 0, 0)

Waiting = tuple[Pod, Filters]


def may_backfill(pod: Pod, holder: Pod, now: float) -> bool:
    ready_at = holder.reservation.ready_at if holder.reservation else 0
    return bool(pod.deadline_s) and now + pod.deadline_s <= ready_at < UNKNOWN_TIME


def backfilling(pod: Pod, snapshot: Snapshot, now: float, row: Row | None = None) -> AbstractContextManager[None]:
    """Without the reservations, on this row or on all, before whose start the pod will have ended."""
    holders = snapshot.held.against(row, pod.shape.priority) if row else snapshot.held.reserving.values()
    return _without([holder.key for holder in holders if may_backfill(pod, holder, now)], snapshot)


def overruled(pod: Pod, snapshot: Snapshot) -> list[str]:
    """The holders whose reservations yield to the pod's quota."""
    holders = snapshot.held.reserving if snapshot.catalog.queues else {}
    kinds = {(each.shape.spec_key, source_of(each.shape), each.unit): each for each in holders.values()}
    return list(holders) if kinds and all(overrules(pod, each, snapshot) for each in kinds.values()) else []


def overruling(pod: Pod, snapshot: Snapshot) -> AbstractContextManager[None]:
    return _without(overruled(pod, snapshot), snapshot)


@contextmanager
def _without(holders: Sequence[str], snapshot: Snapshot) -> Iterator[None]:
    with snapshot.transaction() if holders else nullcontext():
        for key in holders:
            snapshot.stop_holding(key)
        yield


def is_taken(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether it is the turn of another pod or gang to hold a reservation."""
    holders = snapshot.held.reserving.values()
    return any(holder.shape.priority >= pod.shape.priority and holder.unit != pod.unit for holder in holders)


def reserve(
    pods: Sequence[Waiting], need: int, snapshot: Snapshot, now: float, patience_s: float
) -> tuple[dict[str, str], Reservation | None]:
    """The nodes that `need` of the pods are to hold, by key, and on what terms. The pods are taken out."""
    holders = [(pod, filters) for pod, filters in pods if pod.reserves]
    old = next((pod.reservation for pod, _ in holders or pods if pod.reservation), None)
    stalls, stalled_on = (old.stalls, old.stalled_on) if old else (0, ())

    def terms(outlook: Forecast) -> Reservation:
        # Patience doubles, so that it comes to exceed the length of any job that has no deadline.
        start = max(outlook.ready_at, now) if outlook.ready_at < UNKNOWN_TIME else now
        return Reservation(*outlook, start + patience_s * 2 ** min(stalls, _MOST_DOUBLINGS), stalls, stalled_on)

    here = _as_held(holders, snapshot, now) if len(holders) == need else None
    if not (old and here):
        best = _best(pods, need, stalled_on, snapshot, now)
        return (best.nodes, terms(best.outlook)) if best else ({}, old)
    ready_at, shortfall, cost = here.outlook
    is_as_timed = ready_at == old.ready_at or min(ready_at, old.ready_at) >= UNKNOWN_TIME
    kept = terms(Forecast(ready_at, min(shortfall, old.shortfall), cost))
    if is_as_timed and shortfall >= old.shortfall:
        kept = replace(kept, lapses_at=old.lapses_at)
    if now < kept.lapses_at:
        other = _best(pods, need, stalled_on, snapshot, now)
        if other and other.outlook.rank < (cost, kept.shortfall) and other.busy.isdisjoint(stalled_on):
            return other.nodes, terms(other.outlook)
        return here.nodes, kept
    stalls += 1
    stalled_on = (*stalled_on, *sorted(here.busy))[-_REMEMBERED_NODES * need :]
    other = _best(pods, need, stalled_on, snapshot, now)
    if other and other.busy != here.busy and stalls % _MOVES_PER_TURN:
        return other.nodes, terms(other.outlook)
    return {}, terms(here.outlook)


class _Plan:
    """Nodes for some pods. It holds them as it goes, so make it within a transaction."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.nodes: dict[str, str] = {}
        self.busy: set[str] = set()
        """The nodes that are not ready."""
        self.outlook = _READY
        self._snapshot = snapshot

    def add(self, pod: Pod, row: Row, outlook: Forecast) -> None:
        self.nodes[pod.key] = row.name
        ready_at, shortfall, cost = self.outlook
        self.outlook = Forecast(max(ready_at, outlook.ready_at), shortfall + outlook.shortfall, max(cost, outlook.cost))
        if outlook != _READY:
            self.busy.add(row.name)
        if pod.gang:
            self._snapshot.hold(pod, row.name)


def _as_held(holders: Sequence[Waiting], snapshot: Snapshot, now: float) -> _Plan | None:
    """None if one of the nodes will no longer do."""
    plan = _Plan(snapshot)
    with snapshot.transaction():
        for pod, filters in holders:
            row = snapshot.live_row(pod.nominated)
            if row is None or (outlook := forecast(filters, row, snapshot, now)).ready_at == inf:
                return None
            plan.add(pod, row, outlook)
    return plan


def _best(
    pods: Sequence[Waiting], need: int, stalled_on: tuple[str, ...], snapshot: Snapshot, now: float
) -> _Plan | None:
    """Each pod takes the best node beside the pods before it."""
    plan = _Plan(snapshot)
    with snapshot.transaction():
        for _, equals in groupby(pods, lambda each: (each[0].shape.spec_key, each[0].claims)):
            waiting = list(equals)
            rows = _best_rows(waiting[0][1], stalled_on, snapshot, now)
            for (pod, _), (outlook, row) in zip(waiting, rows, strict=False):
                plan.add(pod, row, outlook)
                if len(plan.nodes) == need:
                    return plan
    return None


def _best_rows(
    filters: Filters, stalled_on: tuple[str, ...], snapshot: Snapshot, now: float
) -> Iterator[tuple[Forecast, Row]]:
    """A row may come again, beside what has been held on it. Those that have stalled come last, in that order."""
    lateness = {name: place for place, name in enumerate(stalled_on, 1)}
    promising = most_promising(filters, suitable(filters, snapshot), snapshot, now)
    compared: list[tuple[int, tuple[float, float], int, Forecast, Row]] = []
    serial = count()
    misses = 0

    def compare(row: Row) -> bool:
        if is_possible := (outlook := forecast(filters, row, snapshot, now)).ready_at < inf:
            late = 0 if outlook == _READY else lateness.get(row.name, 0)
            heappush(compared, (late, outlook.rank, next(serial), outlook, row))
        return is_possible

    while True:
        while (
            len(compared) < _COMPARED_ROWS + len(stalled_on)
            and misses < _MOST_MISSES
            and (row := next(promising, None))
        ):
            misses += not compare(row)
        if not compared:
            return
        *_, outlook, row = heappop(compared)
        yield outlook, row
        if compare(row) and (fresh := next(promising, None)):  # Or a row that lacks much would keep a better one out.
            compare(fresh)
