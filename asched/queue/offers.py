"""Offers room that has freed to the first pods in line that fit it.

The queue finds them with the plugins' own checks, on a snapshot of its own. It books the room there until the pod has
been tried, so each bit of room wakes one pod. The worker still chooses the node, and room that stays free is offered
again. The snapshot exists only while pods wait, so a cluster with room to spare does not pay for it.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

import numpy as np

from asched.config.configuration import Configuration
from asched.engine.engine import Engine
from asched.engine.filtering import objections
from asched.engine.forecast import forecast
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.victims import Candidate, select_victims
from asched.engine.reservations import backfilling
from asched.framework.hints import pod_leaves, widens
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import UNKNOWN_TIME, Pod
from asched.plugins.devices import DeviceRoom
from asched.plugins.freeable import request_of
from asched.plugins.node_resources_fit import HasRoom
from asched.queue.device_room import device_room, free_on
from asched.queue.line import Field, Line
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.lifecycle import Change
from asched.state.records import Bind
from asched.state.state import State

_MOST_OPEN = 2048
"""More than one worker's loans hold, so that no later pod is lent while room has yet to be offered."""
_COPIED_AT_ONCE = 4096
_KEEP_SNAPSHOT_S = 60


def _freed_node(old: Object | None, new: Object | None) -> str:
    """The node on which this change frees room that a pod took or held, if any."""
    if not isinstance(old, Pod):
        return ""
    assert isinstance(new, Pod | None)
    if old.placed:
        return old.node if pod_leaves(old, new if new and new.placed else None) else ""
    if not (old.nominated and new):
        return old.nominated
    before, after = (pod.reservation and pod.reservation.ready_at for pod in (old, new))  # Backfill depends on it.
    return "" if new.node == old.nominated or (new.nominated, after) == (old.nominated, before) else old.nominated


class Offers:
    def __init__(self, state: State, configuration: Configuration, line: Line) -> None:
        self.open: dict[str, str] = {}
        """The node that is booked for each pod."""
        self.can_improve = False
        """Set when some node would be ready sooner than those of the reservation."""
        self._state = state
        self._configuration = configuration
        self._line = line
        self._freed: dict[str, None] = {}
        self._engine: Engine | None = None
        self._uncopied: Iterator[Object] | None = None
        self._needed_at = -inf

    @property
    def is_behind(self) -> bool:
        """Whether `make` has work left."""
        return self._uncopied is not None or (bool(self._freed) and len(self.open) < _MOST_OPEN)

    def observe(self, changes: list[Change]) -> None:
        if self._engine:
            self._engine.snapshot.apply(changes)
        self.note_freed(changes)

    def note_freed(self, changes: Iterable[Change]) -> None:
        for old, new in changes if self._line else ():
            if type(new) is Node:
                if widens(old, new):
                    self._freed[new.key] = None
            elif old is not None and self._line.crowded and (node := _freed_node(old, new)):
                self._freed[node] = None

    def close(self, key: str) -> Row | None:
        """Ends the pod's offer, and returns its row."""
        if (node := self.open.pop(key, None)) is None or self._engine is None:
            return None
        pod = self._state.pods.get(key)
        self._engine.snapshot.set_pod(key, pod)
        if not (pod and pod.node == node):
            self._freed[node] = None
        return self._engine.snapshot.live_row(node)

    def make(self, now: float) -> Iterator[str]:
        """The pods that get an offer. Take each out of the line before asking for the next."""
        if not self._line:
            self._freed.clear()
        if self._line.crowded or self._freed or self.open:
            self._needed_at = now
        elif self._uncopied is None and now > self._needed_at + _KEEP_SNAPSHOT_S:
            self._engine = None
            return
        if (engine := self._current_engine()) is None:
            return
        while self._freed and len(self.open) < _MOST_OPEN:
            row = engine.snapshot.live_row(node := next(iter(self._freed)))
            if row and (key := self._offer(row, engine)):
                self.open[key] = node
                yield key
            else:
                del self._freed[node]

    def would_take(self, pod: Pod, row: Row) -> bool:
        """Whether the pod, which has no offer, fits on the row now."""
        assert self._engine
        with self._engine.snapshot.transaction():
            return self._book(pod, row, self._engine) is None

    def _current_engine(self) -> Engine | None:
        """The state is copied in slices, so that a large one does not hold up the loans."""
        state = self._state
        if self._engine is None:
            self._engine = Engine(self._configuration, Snapshot(state.catalog))
            self._engine.snapshot.apply((None, each) for each in state.catalog if not isinstance(each, Node))
            self._uncopied = iter([*state.nodes.values(), *state.pods.values()])
        if self._uncopied is not None:
            some = list(islice(self._uncopied, _COPIED_AT_ONCE))
            # One that has changed meanwhile came with that change.
            current = (each for each in some if each is (state.pods.get(each.key) or state.nodes.get(each.key)))
            self._engine.snapshot.apply((None, each) for each in current)
            if len(some) == _COPIED_AT_ONCE:
                return None
            self._uncopied = None
        self._engine.now = state.lifecycle.now
        return self._engine

    def _offer(self, row: Row, engine: Engine) -> str:
        line = self._line
        self.can_improve = self.can_improve or self._is_sooner(row, engine)
        has_victims = min(engine.snapshot.priorities, default=inf) < max(line.priorities, default=-inf)
        if not has_victims and any(free_on(row, name, engine.snapshot) < least for name, least in line.least.items()):
            return ""
        for group in line.in_order(self._may_fit(row, engine, has_victims)):
            if (refusal := self._book(self._state.pods[group.first], row, engine)) is None:
                return group.first
            if refusal:
                plugin, check = refusal[0]
                line.bar(group, plugin, None if type(check) is HasRoom and check.resource in line.resources else check)
        line.tighten()
        return ""

    def _is_sooner(self, row: Row, engine: Engine) -> bool:
        snapshot = engine.snapshot
        holder = next(iter(snapshot.held.reserving.values()), None)
        if not (holder and holder.reservation) or snapshot.held.against(row, holder.shape.priority):
            return False
        try:
            return forecast(engine.filters(holder), row, snapshot).ready_at < holder.reservation.ready_at
        except Exception:  # Its own attempts report a plugin's fault.
            return False

    def _book(self, pod: Pod, row: Row, engine: Engine) -> list[tuple[FrameworkPlugin, Check]] | None:
        """Books the room and returns None, or returns why the row refuses the pod even if it preempts."""
        snapshot = engine.snapshot
        with snapshot.transaction() as booking:
            snapshot.take_out(pod.key)
            try:
                if engine.obstacle(pod) or (filters := engine.filters(pod)).unplaceable:
                    return []
                with backfilling(pod, snapshot, engine.now, row):
                    failing = objections(filters, row, snapshot)
                    if failing and not (
                        engine.may_evict_on(row, pod)
                        and isinstance(select_victims(filters, row, snapshot, Budgets(snapshot)), Candidate)
                    ):
                        return failing
                assigned = () if failing else filters.reserve(row, snapshot)
            except Exception:  # An attempt reports it.
                assigned = ()
            engine.assume(pod, Bind(pod.key, pod.uid, row.name, assigned))
            booking.commit()
        return None

    def _may_fit(self, row: Row, engine: Engine, has_victims: bool) -> Mask:
        """By slot: the groups that the table does not rule out."""
        line, snapshot = self._line, engine.snapshot
        fits: Mask = line[Field.WANTS_ROOM] > 0
        victims = sorted(row.pods.values(), key=lambda pod: pod.shape.victim_priority) if has_victims else []
        evicted = None
        if victims and victims[0].shape.victim_priority < max(line.priorities):
            evicted = np.searchsorted([pod.shape.victim_priority for pod in victims], line[Field.PREEMPTS_BELOW])
        holders = [(holder, self._kept_out_by(holder, engine.now)) for holder in snapshot.held.against(row, -inf)]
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
            fits &= self._unbarred(row, snapshot, fits, False if evicted is None else evicted > 0)
        return fits

    def _kept_out_by(self, holder: Pod, now: float) -> Mask:
        line = self._line
        kept_out: Mask = line[Field.PRIORITY] <= holder.shape.priority
        if holder.reservation and holder.reservation.ready_at < UNKNOWN_TIME:
            kept_out &= now + line[Field.DEADLINE] > holder.reservation.ready_at
        if own := line.group_of(holder.key):
            kept_out[own.slot] = False
        return kept_out

    def _unbarred(self, row: Row, snapshot: Snapshot, among: Mask, preempts: Mask | bool) -> Mask:
        """Each set of checks is asked once, however many groups it stands for. Evictions may cure those of pods."""
        numbers = self._line[Field.BARRIERS].astype(np.intp)
        passes = np.ones((2, len(self._line.barriers)), np.bool_)
        for number in np.bincount(numbers.compress(among)).nonzero()[0].tolist():
            for check in self._line.barriers[number]:
                if not _passes(check, row, snapshot):
                    passes[0, number] = False
                    passes[1, number] &= check.reads != Reads.NODE
        unbarred: Mask = np.where(preempts, passes[1].take(numbers), passes[0].take(numbers))
        return unbarred


def _passes(check: Check, row: Row, snapshot: Snapshot) -> bool:
    try:
        return check.one(row, snapshot)
    except Exception:  # An attempt reports it.
        return True
