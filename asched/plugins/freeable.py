"""What evictions could free on each node. Preemption rules nodes out with these columns before it tries any."""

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
    """What is free once the nominees of at least `priority` have come, and the pods of at most `up_to` have gone."""

    reads: ClassVar[Reads] = Reads.PODS
    resource: str
    priority: int
    up_to: float

    def one(self, row: Row, snapshot: Snapshot) -> int:
        resource = self.resource
        freed = sum([_request(pod, resource) for pod in row.pods.values() if pod.shape.victim_priority <= self.up_to])
        claimed = sum([_request(pod, resource) for pod in snapshot.nominees_over(row, self.priority)])
        return row.free.get(resource, 0) + freed - claimed


class LargestRequest(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    resource: str

    def one(self, row: Row, snapshot: Snapshot) -> int:
        return max([_request(pod, self.resource) for pod in row.pods.values()], default=0)
