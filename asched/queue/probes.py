"""Finds the groups that a queue's lower use may help, on any node: it eases a limit, and lets them reclaim."""

import numpy as np

from asched.objects.devices import GPUS
from asched.objects.queues import in_thousandths
from asched.plugins.devices import DeviceRoom
from asched.queue.fairness import FIRST
from asched.queue.line import Field, Group, Line
from asched.snapshot.columns import Column, Mask
from asched.snapshot.snapshot import Snapshot
from asched.state.queue_tree import Source

_UNDER_LIMIT, _UNDER_QUOTA = 1, 2
"""Values of `Field.PROBE`."""


class Probes:
    """Its masks are by slot."""

    def __init__(self, line: Line) -> None:
        self.eased: set[Source] = set()
        """Of the pods that no longer count in their queues."""
        self._line = line
        self._has_any = False

    def __bool__(self) -> bool:
        return self._has_any or bool(self.eased)

    def update(self, snapshot: Snapshot) -> None:
        line, tree = self._line, snapshot.catalog.queue_tree
        eased = {name for source in self.eased for name in tree.path_of(source)}
        self.eased.clear()
        if limited := {name for name in eased if tree.queues[name].limit}:
            self._ease_limits(limited, snapshot)
        if guaranteed := {name for name in eased if tree.queues[name].quota}:
            for queue in line.queues:
                if not guaranteed.isdisjoint(tree.paths.get(queue, ())):
                    self._ease_quota(queue, snapshot)
        while line.refiled:
            self._mark_within_quota(line.refiled.pop(), snapshot)

    def first(self, snapshot: Snapshot) -> Group | None:
        """It stays the first until it has left the line, or its `PROBE` is cleared."""
        line = self._line
        while self._has_any and (group := next(line.in_order(line[Field.PROBE] > 0), None)):
            if line[Field.PROBE][group.slot] == _UNDER_QUOTA:  # Those before it may have used up the quota.
                self._mark_within_quota(line.queue_of(group), snapshot)
            if line[Field.PROBE][group.slot]:
                return group
        self._has_any = False
        return None

    def refused(self, group: Group, snapshot: Snapshot, *, is_over_limit: bool) -> bool:
        """For a group that got no offer. Returns whether that may rule out others of its queue."""
        line = self._line
        if is_over_limit:
            queue = line.queue_of(group)
            limited = self._in(queue) & ~self._within_limits(queue, snapshot)
            limited[group.slot] = True
            line[Field.LIMITED][limited] = 1
            line[Field.PROBE][limited & (line[Field.PROBE] == _UNDER_LIMIT)] = 0
        elif line[Field.WITHIN_QUOTA][group.slot]:
            self._mark_within_quota(line.queue_of(group), snapshot)
            return not line[Field.WITHIN_QUOTA][group.slot]
        return is_over_limit

    def _ease_limits(self, eased: set[str], snapshot: Snapshot) -> None:
        line, tree = self._line, snapshot.catalog.queue_tree
        limited = line[Field.LIMITED] > 0
        freed = limited & (line[Field.SPANS_QUEUES] > 0)
        for queue, _ in line.queues_among(limited):
            if queue == FIRST or not eased.isdisjoint(tree.paths[queue]):
                freed |= limited & self._in(queue) & self._within_limits(queue, snapshot)
        line[Field.LIMITED][freed] = 0
        line[Field.PROBE][freed] = _UNDER_LIMIT
        self._has_any |= bool(freed.any())

    def _ease_quota(self, queue: str, snapshot: Snapshot) -> None:
        line = self._line
        before = line[Field.WITHIN_QUOTA] > 0
        within = self._mark_within_quota(queue, snapshot) & (line[Field.CROWDED] > 0)
        if first := next(line.in_order(within), None):  # The table knows only the least that a gang needs.
            before[first.slot] = False
            line[Field.PROBE][within & ~before & (line[Field.PROBE] == 0)] = _UNDER_QUOTA
            self._has_any = True

    def _mark_within_quota(self, queue: str, snapshot: Snapshot) -> Mask:
        line, tree = self._line, snapshot.catalog.queue_tree
        own = self._in(queue)
        within = np.zeros_like(own)
        for name in tree.paths.get(queue, ()):
            asks, fits = np.zeros_like(own), own.copy()
            for resource, quota in tree.queues[name].quota.items():
                needs = self._needs(resource)
                asks |= needs > 0
                fits &= needs <= max(quota - snapshot.queue_use.staying(name, resource), 0)
            within |= asks & fits
        line[Field.WITHIN_QUOTA][own] = within[own]
        line[Field.PROBE][own & ~within & (line[Field.PROBE] == _UNDER_QUOTA)] = 0
        return within

    def _within_limits(self, queue: str, snapshot: Snapshot) -> Mask:
        """Of all groups, as if they were in this queue."""
        tree = snapshot.catalog.queue_tree
        fits = np.ones(len(self._line.groups), np.bool_)
        for name in tree.paths.get(queue, ()):
            for resource, limit in tree.queues[name].limit.items():
                left = limit - snapshot.queue_use.placed.of(name).get(resource, 0)
                fits &= self._needs(resource) <= max(left, 0)
        return fits

    def _needs(self, resource: str) -> Column:
        """The least that each group adds to its queue's use."""
        line = self._line
        units = {resource: in_thousandths(resource, 1), DeviceRoom(resource, whole=False).name: 1}
        if resource in GPUS:
            units[DeviceRoom("", whole=False).name] = 1
        needs = np.zeros(len(line.groups))
        for name in units.keys() & line.resources.keys():
            np.maximum(needs, line[line.resources[name]] * units[name], out=needs)
        needs *= line[Field.MEMBERS]
        needs[line[Field.SPANS_QUEUES] > 0] = 1  # The table does not say which of its members are in this queue.
        return needs

    def _in(self, queue: str) -> Mask:
        mask: Mask = self._line[Field.QUEUE] == self._line.queues.get(queue, -1)
        return mask
