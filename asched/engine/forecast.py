"""When running pods will have left enough room on a node for a pod that waits. Times are LOG's."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import ClassVar, NamedTuple

import numpy as np

from asched.engine.filtering import objections, suitable
from asched.engine.plan import Filters
from asched.framework.rules import Rule
from asched.objects.owners import belongs_to_its_node, is_kept_running
from asched.objects.pod import UNKNOWN_TIME, Pod
from asched.plugins.devices import HasDevices
from asched.plugins.freeable import request_of
from asched.plugins.node_resources_fit import HasRoom
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

_SIGNIFICANT_BITS = 4
_NEAR_S = 600
_FREE_ROOM_IN_PODS = 8


class Forecast(NamedTuple):
    ready_at: float
    """Infinite if the pod would not fit even once all pods have ended that ever will."""
    shortfall: float
    """The largest share of one of its requests that is lacking now."""
    cost: float
    """A time, from `ready_at` on, by which nodes are compared."""

    @property
    def rank(self) -> tuple[float, float]:
        """The lower, the better the node."""
        return self.cost, self.shortfall


def _cost(ready_at: Column | float, in_way: Column | float, shortfall: Column | float, now: float) -> Column:
    """A long wait counts again for all that will stand idle until it ends: free room, and that of each pod but one."""
    far_s = np.where(ready_at < UNKNOWN_TIME, np.maximum(ready_at - now - _NEAR_S, 0), 0)
    cost: Column = ready_at + far_s * (in_way - 1 + _FREE_ROOM_IN_PODS * np.maximum(1 - shortfall, 0))
    return cost


def _in_way(row: Row, ready_at: float) -> int:
    return sum(expected_end(pod) <= ready_at for pod in row.pods.values())


def expected_end(pod: Pod) -> float:
    if pod.terminating:
        return 0
    if pod.deadline_s:
        return pod.since + pod.deadline_s
    return inf if belongs_to_its_node(pod) else UNKNOWN_TIME * (1 + is_kept_running(pod))


def _room_ready_at(needs: Iterable[tuple[str, int]], row: Row) -> float:
    ready_at = 0.0
    leaving = None
    for resource, amount in needs:
        if (lacking := amount - row.free.get(resource, 0)) > 0:
            leaving = leaving or sorted(row.pods.values(), key=expected_end)
            for pod in leaving:
                if (lacking := lacking - request_of(pod, resource)) <= 0:
                    ready_at = max(ready_at, expected_end(pod))
                    break
            else:
                return inf
    return ready_at


class _RoomReadyAt(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    needs: tuple[tuple[str, int], ...]

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return _room_ready_at(self.needs, row)


class _DevicesReadyAt(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    check: HasDevices

    def one(self, row: Row, snapshot: Snapshot) -> float:
        if self.check.one(row, snapshot):
            return 0
        staying = sorted(row.pods.values(), key=expected_end, reverse=True)
        while staying:
            last = staying.pop()
            if self.check.room.beside(staying, row) >= self.check.amount:
                return expected_end(last)
        return inf


class _InWay(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    room: _RoomReadyAt

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return max(_in_way(row, self.room.one(row, snapshot)), 1)


class _Lasting(Rule, frozen=True):
    """How much of a resource is left beside the pods that never end."""

    reads: ClassVar[Reads] = Reads.PODS
    resource: str

    def one(self, row: Row, snapshot: Snapshot) -> float:
        staying = (pod for pod in row.pods.values() if pod.shape.owner and expected_end(pod) == inf)
        return row.allocatable.get(self.resource, 0) - sum(request_of(pod, self.resource) for pod in staying)


def could_drain(filters: Filters, snapshot: Snapshot) -> bool:
    """Whether some node that suits the pod would have room once its pods have ended."""
    rows = suitable(filters, snapshot)
    for resource, amount in needs_of(filters).items():
        rows &= snapshot.cached(_Lasting(resource)) >= float(amount)
    return bool(rows.any())


def needs_of(filters: Filters) -> dict[str, int]:
    return {check.resource: check.amount for check in filters.checks if type(check) is HasRoom}


def forecast(filters: Filters, row: Row, snapshot: Snapshot, now: float) -> Forecast:
    """For a pod that is taken out of the snapshot. It must leave the room that is held against it."""
    own = needs_of(filters)
    needs: Mapping[str, int] = own
    if holders := snapshot.held.against(row, filters.priority):
        needs = Counter(own) + Counter({name: sum(request_of(each, name) for each in holders) for name in own})
    shortfall = max([(needs[name] - row.free.get(name, 0)) / amount for name, amount in own.items()], default=0)
    for check in filters.checks:
        if isinstance(check, HasDevices):
            shortfall = max(shortfall, 1 - check.room.one(row, snapshot) / check.amount)
    ready_at = _room_ready_at(needs.items(), row)
    if ready_at < inf and (
        holders or not all(check.one(row, snapshot) for check in filters.checks if type(check) is not HasRoom)
    ):
        ready_at = _passes_at(filters, row, snapshot)
    is_far = now + _NEAR_S < ready_at < UNKNOWN_TIME
    cost = float(_cost(ready_at, _in_way(row, ready_at), max(shortfall, 0), now)) if is_far else ready_at
    return Forecast(ready_at, max(shortfall, 0), cost)


def _passes_at(filters: Filters, row: Row, snapshot: Snapshot) -> float:
    ready_at = 0.0
    leaving = sorted(row.pods.values(), key=expected_end, reverse=True)
    with snapshot.transaction():
        while ready_at < inf and (failing := objections(filters, row, snapshot)):
            if not (leaving and failing[0][1].evictable):
                return inf
            ready_at = expected_end(pod := leaving.pop())
            snapshot.remove(pod.key)
    return ready_at


def most_promising(filters: Filters, rows: Mask, snapshot: Snapshot, now: float) -> Iterator[Row]:
    """Those of the rows that could have room, the best first as far as a column can tell."""
    needs = needs_of(filters)
    # Amounts are rounded down, so that pods of about one size share the column.
    rounded = tuple((name, amount >> (shift := _spare_bits(amount)) << shift) for name, amount in needs.items())
    ready_at = snapshot.cached(_RoomReadyAt(rounded))
    of_devices = [check for check in filters.checks if isinstance(check, HasDevices)]
    for check in of_devices:
        ready_at = np.maximum(ready_at, snapshot.cached(_DevicesReadyAt(check)))
    order = snapshot.descending()
    indexes = order.compress((rows & (ready_at < inf)).take(order))
    shortfall = np.zeros(len(indexes))
    for name, amount in needs.items():
        np.maximum(shortfall, 1 - snapshot.free(name).take(indexes) / float(amount), out=shortfall)
    for check in of_devices:
        np.maximum(shortfall, 1 - snapshot.cached(check.room).take(indexes) / float(check.amount), out=shortfall)
    costs = _cost(ready_at.take(indexes), snapshot.cached(_InWay(_RoomReadyAt(rounded))).take(indexes), shortfall, now)
    return map(snapshot.row_at, indexes.take(np.lexsort((shortfall, costs))).tolist())


def _spare_bits(amount: int) -> int:
    return max(amount.bit_length() - _SIGNIFICANT_BITS, 0)
