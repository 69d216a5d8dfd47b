"""Rules out, by the line's table alone, the groups that cannot use some room. What is left needs its own checks."""

from math import inf

import numpy as np

from asched.framework.rules import Check
from asched.objects.pod import UNKNOWN_TIME, Pod
from asched.plugins.devices import DeviceRoom
from asched.plugins.freeable import request_of
from asched.queue.device_room import device_room, free_on
from asched.queue.line import Field, Line
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class Sieve:
    """Its masks are by slot."""

    def __init__(self, line: Line, snapshot: Snapshot) -> None:
        self._line = line
        self._snapshot = snapshot

    @property
    def has_victims(self) -> bool:
        """Whether some pod in line outranks some that runs."""
        return min(self._snapshot.priorities, default=inf) < self._ceiling()

    def is_too_full(self, row: Row) -> bool:
        """Whether it has less room than any group needs. This takes no pass over the table."""
        needs = () if self.has_victims else self._line.least.items()
        return any(free_on(row, name, self._snapshot) < least for name, least in needs)

    def may_fit(self, row: Row, now: float, *, widened: bool) -> Mask:
        """`widened` if the node itself has changed. A pod's leaving helps only the groups that are crowded."""
        line, snapshot = self._line, self._snapshot
        fits: Mask = line[Field.WANTS_ROOM] > line[Field.LIMITED]
        if not widened and line.crowded < len(line.groups):
            fits &= line[Field.CROWDED] > 0
        if line.gangs:
            fits &= line[Field.LACKING] <= 0
        victims = sorted(row.pods.values(), key=lambda pod: pod.shape.victim_priority) if self.has_victims else []
        evicted = None
        if victims and victims[0].shape.victim_priority < self._ceiling():
            ceilings = line[Field.PREEMPTS_BELOW] + line[Field.WITHIN_QUOTA]
            evicted = np.searchsorted([pod.shape.victim_priority for pod in victims], ceilings)
        holders = [(holder, self._kept_out_by(holder, now)) for holder in snapshot.held.against(row, -inf)]
        for resource, field in line.resources.items():
            if of_devices := DeviceRoom.named(resource):
                fits &= line[field] <= device_room(of_devices, row, victims, evicted, holders)
                continue
            room: Column | float = float(row.free.get(resource, 0))
            if evicted is not None:
                room = room + np.cumsum([0.0, *(request_of(pod, resource) for pod in victims)]).take(evicted)
            for holder, kept_out in holders:
                room = room - kept_out * float(request_of(holder, resource))
            fits &= line[field] <= room
        if len(line.barriers) > 1 and fits.any():
            fits &= self._unbarred(row, fits, False if evicted is None else evicted > 0)
        return fits

    def count_members(self, row: Row) -> None:
        """Room has freed on the row, so each gang lacks at most as many fewer members as could be there."""
        line = self._line
        room = row.allocatable if self.has_victims else row.free
        members = np.full(len(line.groups), inf)
        for resource, field in line.resources.items():
            if resource in room:
                np.minimum(
                    members, max(room[resource], 0) / np.maximum(line[field], 1), out=members, where=line[field] > 0
                )
        line[Field.LACKING][:] -= np.floor(members)

    def may_fit_somewhere(self) -> Mask:
        fits = np.ones(len(self._line.groups), np.bool_)
        for resource, field in () if self.has_victims else self._line.resources.items():
            if self._snapshot.allocatable(resource).any():
                fits &= self._line[field] <= self._snapshot.free(resource).max()
        return fits

    def _ceiling(self) -> float:
        """Every victim has a lower priority."""
        may_reclaim = bool(self._snapshot.catalog.queues) and bool(self._line[Field.WITHIN_QUOTA].any())
        return max(self._line.priorities, default=-inf) + may_reclaim

    def _kept_out_by(self, holder: Pod, now: float) -> Mask:
        line = self._line
        kept_out: Mask = line[Field.PRIORITY] <= holder.shape.priority
        if holder.reservation and self._snapshot.catalog.queues:
            kept_out &= line[Field.PRIORITY] + line[Field.WITHIN_QUOTA] <= holder.shape.priority
        if holder.reservation and holder.reservation.ready_at < UNKNOWN_TIME:
            kept_out &= now + line[Field.DEADLINE] > holder.reservation.ready_at
        gang = self._snapshot.catalog.gangs.short(holder)
        if own := next(filter(None, map(line.group_of, gang.pending if gang else [holder.key])), None):
            kept_out[own.slot] = False
        return kept_out

    def _unbarred(self, row: Row, among: Mask, preempts: Mask | bool) -> Mask:
        """Each set of checks is asked once, however many groups it stands for. Evictions may cure those of pods."""
        numbers = self._line[Field.BARRIERS].astype(np.intp)
        passes = np.ones((2, len(self._line.barriers)), np.bool_)
        for number in np.bincount(numbers.compress(among)).nonzero()[0].tolist():
            for check in self._line.barriers[number]:
                if not _passes(check, row, self._snapshot):
                    passes[0, number] = False
                    passes[1, number] &= check.reads != Reads.NODE
        unbarred: Mask = np.where(preempts, passes[1].take(numbers), passes[0].take(numbers))
        return unbarred


def _passes(check: Check, row: Row, snapshot: Snapshot) -> bool:
    try:
        return check.one(row, snapshot)
    except Exception:  # An attempt reports it.
        return True
