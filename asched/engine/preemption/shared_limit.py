"""A queue takes its quota back from the queues beside it, also where these have filled their parent's limit."""

from typing import ClassVar

import numpy as np

from asched.engine.filtering import refusals
from asched.engine.limits import promised
from asched.engine.plan import Filters
from asched.engine.preemption.rights import Rights
from asched.engine.preemption.search import preempt, resolvable
from asched.engine.preemption.victims import Candidate
from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import Check
from asched.objects.pod import Pod
from asched.snapshot.columns import Mask
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.ledger import usage_of
from asched.state.queue_tree import source_of


class _QueueLimits(FrameworkPlugin):
    name = "QueueLimits"


class _StaysBelow(Check, frozen=True):
    """The same on every row. Pods that are leaving do not count, so that none is evicted for their sake."""

    evictable: ClassVar[bool] = True
    reason: ClassVar[str] = "node(s) had too few pods that count against the queue's limit"
    bounds: tuple[tuple[str, str, int], ...]
    """A queue, a resource, and the most that its pods may use."""

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return self.holds(snapshot)

    def all(self, snapshot: Snapshot) -> Mask:
        return np.full(snapshot.width, self.holds(snapshot))

    def holds(self, snapshot: Snapshot) -> bool:
        return all(snapshot.queue_use.staying(queue, resource) <= most for queue, resource, most in self.bounds)


def _check_of(pod: Pod, snapshot: Snapshot) -> _StaysBelow:
    tree, asks = snapshot.catalog.queue_tree, usage_of(pod.shape)
    bounds = []
    for name in tree.path_of(source_of(pod.shape)):
        held = promised(name, snapshot, pod.shape.priority)
        limits = tree.queues[name].limit
        bounds += [(name, each, limits[each] - held[each] - asks[each]) for each in limits if each in asks]
    return _StaysBelow(tuple(bounds))


def with_limits(pod: Pod, filters: Filters, snapshot: Snapshot) -> Filters:
    return filters.with_check(_QueueLimits(Args()), _check_of(pod, snapshot))


def reclaim(pod: Pod, filters: Filters, snapshot: Snapshot, rights: Rights) -> Candidate | None:
    """For a pod that only a limit holds back."""
    if not rights.may_reclaim or filters.unplaceable or _check_of(pod, snapshot).holds(snapshot):
        return None
    rows = resolvable(filters, refusals(filters, snapshot)[0], snapshot)
    outcome = preempt(with_limits(pod, filters, snapshot), rows, snapshot, rights)
    return outcome if isinstance(outcome, Candidate) and outcome.reclaimed else None
