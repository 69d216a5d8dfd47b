"""Where a pending pod stands in line, and the room that is held for it or against it."""

from collections.abc import Sequence
from functools import cache

from msgspec import Struct

from asched.framework import wording
from asched.objects.pod import UNKNOWN_TIME, Pod, Reservation
from asched.snapshot.snapshot import Snapshot
from asched.state.queue_tree import source_of
from asched.state.state import State


class Held(Struct, rename="camel"):
    """The room that a pod or its gang has reserved."""

    nodes: list[str]
    starts_in_seconds: int | None
    """At the latest, by the deadlines of the pods in its way. None if one of them has no deadline."""
    lapses_in_seconds: int
    """It moves or lapses then, unless room frees there first."""


def held_for(pod: Pod, snapshot: Snapshot, now: float) -> Held | None:
    holders = [each for each in snapshot.held.reserving.values() if each.unit == pod.unit] if pod.gang else [pod]
    if not (holders and holders[0].nominated and (reservation := holders[0].reservation)):
        return None
    nodes = sorted({each.nominated for each in holders})
    return Held(nodes, starts_in(reservation, now), max(round(reservation.lapses_at - now), 0))


def starts_in(reservation: Reservation, now: float) -> int | None:
    return max(round(reservation.ready_at - now), 0) if reservation.ready_at < UNKNOWN_TIME else None


def place_in_line(pod: Pod, state: State) -> int:
    """From 1, among the pods of its queue that freed room could help. A gang takes one place.

    One that has not been sent would be last of its priority.
    """
    gangs = state.catalog.gangs
    path_of = cache(state.catalog.queue_tree.path_of)

    def unit(each: Pod) -> str:
        return each.unit if gangs.short(each) else each.key

    def rank(each: Pod) -> tuple[bool, int]:
        gang = gangs.short(each)
        return bool(gang and gang.is_running), each.shape.priority

    own, own_rank, path = unit(pod), rank(pod), path_of(source_of(pod.shape))
    ahead = set()
    is_later = False
    for other in state.pods.values():  # They are in order of arrival.
        if other.node or not other.pending:
            continue
        is_later |= unit(other) == own
        is_ahead = rank(other) > own_rank if is_later else rank(other) >= own_rank
        if is_ahead and (other.failure is None or other.failure.crowded) and path_of(source_of(other.shape)) == path:
            ahead.add(unit(other))
    return len(ahead - {own}) + 1


def why_held(holders: Sequence[Pod], now: float) -> str:
    reserver = next((holder for holder in holders if holder.reservation), None)
    if reserver is None or reserver.reservation is None:
        return "the room is held for pods that preempted there"
    whom = f"the gang of {reserver.key}" if reserver.gang else reserver.key
    if (seconds := starts_in(reserver.reservation, now)) is None:
        return f"the room is held for {whom}; a pod in its way has no deadline, so none may backfill"
    within = wording.duration(seconds)
    return f"the room is held for {whom}, which starts within {within}; a pod whose deadline is sooner may use it"
