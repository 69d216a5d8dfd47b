"""Checks that refuse a node just for the pods that clash with the incoming one, as host ports and anti-affinity do."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from asched.framework.rules import Check
from asched.objects.pod import Pod, Shape
from asched.plugins.freeable import rows_held_for
from asched.snapshot.columns import Column, Indexes, Mask
from asched.snapshot.residents import Table
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class Exclusion(Check, frozen=True):
    """A row passes if no clash counts against it. So preemption knows without a trial which pods must leave."""

    evictable: ClassVar[bool] = True

    def clashes(self, shape: Shape, snapshot: Snapshot) -> Sequence[str]:
        """For each clash with a placed pod of this shape, the topology key whose domain it bars."""
        raise NotImplementedError

    def clashes_against(self, snapshot: Snapshot) -> Column | None:
        """How many count against each row, wherever the pods are. None if there is none at all."""
        raise NotImplementedError

    def clashes_on(self, indexes: Indexes, snapshot: Snapshot) -> Table:
        """How many each of these rows' pods has, laid out as `Residents` does."""
        keys_of: dict[Shape, Sequence[str]] = {}

        def cells(row: Row, pods: list[Pod]) -> list[float]:
            for pod in pods:
                if pod.shape not in keys_of:
                    keys_of[pod.shape] = self.clashes(pod.shape, snapshot)
            return [_on(row, keys) if (keys := keys_of[pod.shape]) else 0 for pod in pods]

        return snapshot.residents.table((self, snapshot.namespaces_epoch), cells, 0, indexes)

    def after_evicting(self, snapshot: Snapshot, priority: int) -> Mask | None:
        """Exact but for held room, and for a row that the tables cut short."""
        if (against := self.clashes_against(snapshot)) is None:
            return None
        residents = snapshot.residents
        passes: Mask = against == 0
        barred = np.flatnonzero(snapshot.live & ~passes)
        for places in residents.batches(barred):
            indexes = barred.take(places)
            priorities = residents.priorities(indexes)
            evictable = (self.clashes_on(indexes, snapshot) * (priorities < priority)).sum(axis=0)
            passes[indexes] = (evictable == against.take(indexes)) | residents.is_cut(priorities, np.inf)
        return passes

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        passes = rows.copy()
        for shape in snapshot.held.by_shape:
            if shape.priority >= priority and (keys := self.clashes(shape, snapshot)):
                passes[[row.index for row in rows_held_for(shape, snapshot) if _on(row, keys)]] = False
        return passes


def _on(row: Row, keys: Sequence[str]) -> int:
    """A pod on a node that lacks a topology key bars nothing by it."""
    return sum([row.domain(key) is not None for key in keys])
