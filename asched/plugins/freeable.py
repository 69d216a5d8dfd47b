"""Columns of what evictions could free on each node, and of what is held there for pending pods."""

from typing import ClassVar

from asched.framework.rules import Rule
from asched.objects.pod import Pod
from asched.objects.quantity import PODS
from asched.snapshot.columns import Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


def _request(pod: Pod, resource: str) -> int:
    return 1 if resource == PODS else pod.shape.spec.requests.get(resource, 0)


class Freeable(Rule, frozen=True):
    """What is free beside the room held against `priority`, once the pods of at most `up_to` have gone."""

    reads: ClassVar[Reads] = Reads.PODS
    resource: str
    priority: int
    up_to: float

    def one(self, row: Row, snapshot: Snapshot) -> int:
        resource = self.resource
        freed = sum([_request(pod, resource) for pod in row.pods.values() if pod.shape.victim_priority <= self.up_to])
        claimed = sum([_request(pod, resource) for pod in snapshot.held.against(row, self.priority)])
        return row.free.get(resource, 0) + freed - claimed


class Held(Rule, frozen=True):
    """How much of a resource is held against pods of this priority."""

    reads: ClassVar[Reads] = Reads.PODS
    resource: str
    priority: int

    def one(self, row: Row, snapshot: Snapshot) -> int:
        return sum([_request(pod, self.resource) for pod in snapshot.held.against(row, self.priority)])


class LargestRequest(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    resource: str

    def one(self, row: Row, snapshot: Snapshot) -> int:
        return max([_request(pod, self.resource) for pod in row.pods.values()], default=0)
