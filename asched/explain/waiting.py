"""Where a pending pod stands in line, and the room that is held for it or against it."""

from collections.abc import Sequence

from msgspec import Struct

from asched.framework import wording
from asched.objects.pod import UNKNOWN_TIME, Pod, Reservation
from asched.state.state import State


class Held(Struct, rename="camel"):
    """The room that a pod has reserved."""

    nodes: list[str]
    starts_in_seconds: int | None
    """At the latest, by the deadlines of the pods in its way. None if one of them has no deadline."""
    lapses_in_seconds: int
    """It moves or lapses then, unless room frees there first."""


def held_for(pod: Pod, now: float) -> Held | None:
    if not (pod.reservation and pod.nominated):
        return None
    return Held([pod.nominated], _starts_in(pod.reservation, now), max(round(pod.reservation.lapses_at - now), 0))


def _starts_in(reservation: Reservation, now: float) -> int | None:
    return max(round(reservation.ready_at - now), 0) if reservation.ready_at < UNKNOWN_TIME else None


def place_in_line(pod: Pod, state: State) -> int:
    """From 1, among the pods that freed room could help. One that has not been sent would be last of its priority."""
    ahead = 0
    least_priority = pod.shape.priority
    for other in state.pods.values():  # They are in order of arrival.
        if other.key == pod.key:
            least_priority += 1
        elif not other.node and other.shape.priority >= least_priority and other.pending:
            ahead += other.failure is None or other.failure.crowded
    return ahead + 1


def why_held(holders: Sequence[Pod], now: float) -> str:
    reserver = next((holder for holder in holders if holder.reservation), None)
    if reserver is None or reserver.reservation is None:
        return "the room is held for pods that preempted there"
    if (seconds := _starts_in(reserver.reservation, now)) is None:
        return f"the room is held for {reserver.key}; a pod in its way has no deadline, so none may backfill"
    within = wording.duration(seconds)
    return (
        f"the room is held for {reserver.key}, which starts within {within}; a pod whose deadline is sooner may use it"
    )
