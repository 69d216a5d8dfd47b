"""Holds room for a pod that fits nowhere until running pods end, and lets pods backfill that will be gone by then."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from math import inf

from msgspec.structs import replace

from asched.engine.forecast import Forecast, forecast, most_promising
from asched.engine.plan import Filters
from asched.objects.pod import UNKNOWN_TIME, Pod, Reservation
from asched.snapshot.columns import Mask
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

_COMPARED_ROWS = 4
_TRIED_ROWS = 256
_MOVES_PER_TURN = 3
"""After so many stalls the reservation lapses, so that the next pod in line has its turn."""
_REMEMBERED_NODES = 8
_MOST_DOUBLINGS = 20


def may_backfill(pod: Pod, holder: Pod, now: float) -> bool:
    ready_at = holder.reservation.ready_at if holder.reservation else 0
    return bool(pod.deadline_s) and now + pod.deadline_s <= ready_at < UNKNOWN_TIME


@contextmanager
def backfilling(pod: Pod, snapshot: Snapshot, now: float, row: Row | None = None) -> Iterator[None]:
    """Without the reservations, on this row or on all, before whose start the pod will have ended."""
    holders = snapshot.held.against(row, pod.shape.priority) if row else list(snapshot.held.reserving.values())
    lifted = [holder.key for holder in holders if may_backfill(pod, holder, now)]
    with snapshot.transaction() if lifted else nullcontext():
        for key in lifted:
            snapshot.stop_holding(key)
        yield


def is_taken(priority: int, snapshot: Snapshot) -> bool:
    """Whether it is another pod's turn to hold a reservation."""
    return any(holder.shape.priority >= priority for holder in snapshot.held.reserving.values())


def reserve(
    pod: Pod, filters: Filters, rows: Mask, snapshot: Snapshot, now: float, patience_s: float
) -> tuple[str, Reservation | None]:
    """Which of the rows the pod is to hold, if any, and on what terms. The pod is taken out of the snapshot."""
    old = pod.reservation
    stalls, stalled_on = (old.stalls, old.stalled_on) if old else (0, ())

    def terms(outlook: Forecast) -> Reservation:
        # Patience doubles, so that it comes to exceed the length of any job that has no deadline.
        start = max(outlook.ready_at, now) if outlook.ready_at < UNKNOWN_TIME else now
        return Reservation(*outlook, start + patience_s * 2 ** min(stalls, _MOST_DOUBLINGS), stalls, stalled_on)

    held = snapshot.live_row(pod.nominated) if old else None
    here = forecast(filters, held, snapshot) if held and rows[held.index] else Forecast(inf, 0)
    if old and held and here.ready_at < inf:
        kept = terms(here) if here.shortfall < old.shortfall else replace(old, ready_at=here.ready_at)
        if now < kept.lapses_at:
            other = _best(filters, rows, stalled_on, snapshot)
            is_sooner = other and other[0].ready_at < here.ready_at and other[1] not in stalled_on
            return (other[1], terms(other[0])) if other and is_sooner else (held.name, kept)
        stalls += 1
        stalled_on = (*stalled_on, held.name)[-_REMEMBERED_NODES:]
        other = _best(filters, rows, stalled_on, snapshot)
        if other and other[1] != held.name and stalls % _MOVES_PER_TURN:
            return other[1], terms(other[0])
        return "", terms(here)
    best = _best(filters, rows, stalled_on, snapshot)
    return (best[1], terms(best[0])) if best else ("", old)


def _best(filters: Filters, rows: Mask, stalled_on: tuple[str, ...], snapshot: Snapshot) -> tuple[Forecast, str] | None:
    """A node on which the pod has stalled comes last, and the more lately the later."""
    promising = islice(most_promising(filters, rows, snapshot), _TRIED_ROWS)
    outlooks = ((forecast(filters, row, snapshot), row.name) for row in promising)
    possible = list(islice((each for each in outlooks if each[0].ready_at < inf), _COMPARED_ROWS + len(stalled_on)))
    lateness = {name: place for place, name in enumerate(stalled_on, 1)}
    return min(possible, key=lambda each: (lateness.get(each[1], 0), each[0]), default=None)
