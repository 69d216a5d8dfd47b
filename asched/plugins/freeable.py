"""Columns of what evictions could free on each node, and of what is held there for pending pods."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from asched.framework.rules import Rule
from asched.objects.pod import Pod, Shape
from asched.objects.quantity import PODS
from asched.snapshot.columns import Column, Indexes, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


def request_of(pod: Pod, resource: str) -> int:
    return 1 if resource == PODS else pod.shape.spec.requests.get(resource, 0)


def rows_held_for(shape: Shape, snapshot: Snapshot) -> Iterator[Row]:
    """For a shape among `HeldRoom.by_shape`."""
    return filter(None, map(snapshot.live_row, snapshot.held.by_shape[shape].values()))


def is_rounded(resource: str, indexes: Indexes, snapshot: Snapshot) -> Mask:
    """On which of these rows the amounts are so large that their sums are not exact as floats."""
    return snapshot.allocatable(resource).take(indexes) - np.minimum(snapshot.free(resource).take(indexes), 0) >= 2**52


class Freeable(Rule, frozen=True):
    """What is free beside the room held against `priority`, once the pods of lower priority have gone."""

    reads: ClassVar[Reads] = Reads.PODS
    rows_per_answer: ClassVar[int] = 20
    resource: str
    priority: int

    def one(self, row: Row, snapshot: Snapshot) -> int:
        resource = self.resource
        freed = sum(
            [request_of(pod, resource) for pod in row.pods.values() if pod.shape.victim_priority < self.priority]
        )
        claimed = sum([request_of(pod, resource) for pod in snapshot.held.against(row, self.priority)])
        return max(row.free.get(resource, 0) + freed - claimed, 0)

    def all(self, snapshot: Snapshot) -> Column:
        resource, residents = self.resource, snapshot.residents
        column = np.zeros(snapshot.width)
        offering = snapshot.allocatable(resource).nonzero()[0]
        for places in residents.batches(offering):
            indexes = offering.take(places)
            priorities = residents.priorities(indexes)
            room = snapshot.free(resource).take(indexes)
            room += (residents.requests(resource, indexes) * (priorities < self.priority)).sum(axis=0)
            if snapshot.held:
                room -= snapshot.cached(Held(resource, self.priority)).take(indexes)
            column[indexes] = np.maximum(room, 0)
            inexact = residents.is_cut(priorities, np.inf) | is_rounded(resource, indexes, snapshot)
            for index in indexes[inexact].tolist():
                column[index] = self.one(snapshot.row_at(index), snapshot)
        return column


class Held(Rule, frozen=True):
    """How much of a resource is held against pods of this priority."""

    reads: ClassVar[Reads] = Reads.PODS
    rows_per_answer: ClassVar[int] = 5
    resource: str
    priority: int

    def one(self, row: Row, snapshot: Snapshot) -> int:
        return sum([request_of(pod, self.resource) for pod in snapshot.held.against(row, self.priority)])

    def all(self, snapshot: Snapshot) -> Column:
        column = np.zeros(snapshot.width)
        for row in {row for shape in snapshot.held.by_shape for row in rows_held_for(shape, snapshot)}:
            column[row.index] = self.one(row, snapshot)
        return column
