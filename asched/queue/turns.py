"""Whose turn it is to hold the reservation: its holder's, or else that of the first in line that could use one."""

from collections.abc import Collection
from math import inf

import numpy as np

from asched.objects.pod import Pod
from asched.queue.line import Field, Group, Line
from asched.queue.places import Places
from asched.state.state import State

_FIRST_FOR_S = 1
"""A pod that nobody passes reserves only after so long. In a line that moves, most are bound before."""
_REST_S = 60
_SHORTEST_REST_S = 2


class Turns:
    def __init__(self, state: State, line: Line, offered: Collection[str], places: Places) -> None:
        """A holder that is `offered` room is about to be bound, so the turn passes on."""
        self.key = ""
        """That of the pod whose turn it is, if any."""
        self.holds = False
        self.is_passing_on = False
        """The last holder has yet to be bound, so an attempt to reserve may come too early."""
        self.due_at = inf
        """When that pod needs an attempt: to reserve, or because its reservation lapses."""
        self.rest_ends_at = inf
        self._state = state
        self._line = line
        self._offered = offered
        self._places = places
        self._first = ""
        self._first_due_at = 0.0
        self._line_version = -1
        self._was_in_vain = False
        self._last_holder = ""

    def leader_of(self, pod: Pod) -> str:
        """The key of the pod that waits for it: its gang's first pending member, or itself."""
        gang = self._state.catalog.gangs.short(pod)
        return next((key for key in gang.pending if key not in self._places.following), pod.key) if gang else pod.key

    def update(self, now: float, log_time: float) -> None:
        pods = self._state.pods
        holder = self._holder()
        leader = self.leader_of(holder) if holder else ""
        self.is_passing_on = leader in self._offered
        if holder and not self.is_passing_on:
            self._last_holder = leader
        else:
            holder = None
            # One that has lost its node or its spec keeps the turn for its next attempt.
            if self._last_holder in self._offered or not self._places.may_be_next(self._last_holder):
                self._last_holder = ""
        if self._line.version != self._line_version or now >= self.rest_ends_at:
            self._find_first(now)
        self.key, self.holds, self.due_at = self._last_holder, holder is not None, now
        keeper = holder or pods.get(self.key)
        if self._first and not (keeper and pods[self._first].shape.priority <= keeper.shape.priority):
            self.key, self.holds, self.due_at = self._first, False, self._first_due_at
        elif holder and holder.reservation:
            self.due_at = now + holder.reservation.lapses_at - log_time

    def settle(self, pod: Pod, group: Group, *, had_turn: bool, now: float) -> None:
        """A group that could reserve nothing in its turn rests, and then comes after all that wait now."""
        line, holder = self._line, self._holder()
        if pod.key == self._last_holder and not (holder and holder.unit == pod.unit):
            self._last_holder = ""
        if not group.may_reserve:
            return
        has_stalled = bool(pod.reservation and pod.reservation.stalls)
        if had_turn and not (holder and holder.shape.priority >= pod.shape.priority):
            # With no stall to its name no node would do, and may never.
            group.rest_s = _REST_S if has_stalled else max(2 * group.rest_s, _SHORTEST_REST_S)
            line[Field.RESERVES_FROM][group.slot] = now + group.rest_s
            line[Field.TURN][group.slot] = next(self._places.serial)
            self._was_in_vain = True
            self._line_version = -1
        elif line[Field.RESERVES_FROM][group.slot] > now and not has_stalled:  # Something has woken it.
            line[Field.RESERVES_FROM][group.slot] = now
            self._line_version = -1

    def _holder(self) -> Pod | None:
        """Of a gang, the member with the highest priority."""
        holders = map(self._state.pods.__getitem__, self._state.lifecycle.reserving)
        return max(holders, key=lambda pod: pod.shape.priority, default=None)

    def _find_first(self, now: float) -> None:
        line = self._line
        self._line_version = line.version
        before, self._first = self._first, ""
        self.rest_ends_at = inf
        if line.crowded and (starts := line[Field.RESERVES_FROM]).min() < inf:
            self.rest_ends_at = float(starts.min(initial=inf, where=starts > now))
            if group := next(line.in_order(starts <= now, np.maximum(line[Field.ARRIVAL], line[Field.TURN])), None):
                self._first = group.first
                if self._first != before:
                    self._first_due_at = now + (0 if self._was_in_vain else _FIRST_FOR_S)
        self._was_in_vain = False
