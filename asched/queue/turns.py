"""Whose turn it is to hold the reservation: its holder's, or else that of the first pod in line that could use one."""

from collections.abc import Collection
from math import inf

import numpy as np

from asched.objects.pod import Pod
from asched.queue.line import Field, Group, Line
from asched.state.state import State

_FIRST_FOR_S = 1
"""A pod that nobody passes reserves only after so long. In a line that moves, most are bound before."""
_REST_S = 60


class Turns:
    def __init__(self, state: State, line: Line, offered: Collection[str]) -> None:
        """A holder that is `offered` room is about to be bound, so the turn passes on."""
        self.pod: Pod | None = None
        self.due_at = inf
        """When that pod needs an attempt: to reserve, or because its reservation lapses."""
        self.rest_ends_at = inf
        self._state = state
        self._line = line
        self._offered = offered
        self._first: Pod | None = None
        self._first_since = 0.0
        self._line_version = -1

    def update(self, now: float, log_time: float) -> None:
        keys = (key for key in self._state.lifecycle.reserving if key not in self._offered)
        holder = self._state.pods.get(next(keys, ""))
        if self._line.version != self._line_version or now >= self.rest_ends_at:
            self._find_first(now)
        if self._first and (holder is None or self._first.shape.priority > holder.shape.priority):
            self.pod, self.due_at = self._first, self._first_since + _FIRST_FOR_S
        elif holder and holder.reservation:
            self.pod, self.due_at = holder, now + holder.reservation.lapses_at - log_time
        else:
            self.pod, self.due_at = None, inf

    def pass_on(self, pod: Pod, group: Group, turn: int, now: float) -> None:
        """The pod has had the turn. If it could reserve nothing, its group rests, and comes after all that wait now."""
        holders = (self._state.pods[key] for key in self._state.lifecycle.reserving)
        was_free = all(holder.shape.priority < pod.shape.priority for holder in holders)
        if was_free and self._line[Field.RESERVES_FROM][group.slot] < inf:
            self._line[Field.RESERVES_FROM][group.slot] = now + _REST_S
            self._line[Field.TURN][group.slot] = turn
            self._line_version = -1

    def _find_first(self, now: float) -> None:
        line = self._line
        self._line_version = line.version
        before, self._first = self._first, None
        self.rest_ends_at = inf
        if line.crowded and (starts := line[Field.RESERVES_FROM]).min() < inf:
            self.rest_ends_at = starts.min(initial=inf, where=starts > now)
            if group := next(line.in_order(starts <= now, np.maximum(line[Field.ARRIVAL], line[Field.TURN])), None):
                self._first = self._state.pods[group.first]
                if not (before and before.key == self._first.key):
                    self._first_since = now
