"""What keeps a pod waiting because of its queue."""

from collections import Counter
from collections.abc import Sequence
from math import inf

from asched.objects.pod import MISSING_OBJECT, OVER_LIMIT, Failure, Pod
from asched.objects.queues import format_thousandths
from asched.snapshot.snapshot import Snapshot
from asched.state.ledger import usage_of
from asched.state.queue_tree import source_of


def promised(queue: str, snapshot: Snapshot, least_priority: float) -> Counter[str]:
    """What the queue's pods will take for which room is held."""
    tree = snapshot.catalog.queue_tree
    amounts = Counter[str]()
    for holder in snapshot.held:
        if holder.shape.priority >= least_priority and queue in tree.path_of(source_of(holder.shape)):
            amounts.update(usage_of(holder.shape))
    return amounts


def overrules(pod: Pod, holder: Pod, snapshot: Snapshot) -> bool:
    """Whether the pod could reclaim the holder's room at once: it is within its quota, and the holder would not be."""
    if pod.shape.priority < holder.shape.priority or pod.unit == holder.unit:
        return False
    tree = snapshot.catalog.queue_tree
    own, theirs = (tree.path_of(source_of(each.shape)) for each in (pod, holder))
    sides = [name for name in own if name not in theirs], [name for name in theirs if name not in own]
    return _is_guaranteed(pod, sides[0], snapshot) and not _is_guaranteed(holder, sides[1], snapshot)


def _is_guaranteed(pod: Pod, side: Sequence[str], snapshot: Snapshot) -> bool:
    asks = usage_of(pod.shape)
    fits = []
    for name in side:
        quota = snapshot.catalog.queue_tree.queues[name].quota
        if named := quota.keys() & asks.keys():
            coming = promised(name, snapshot, -inf)
            coming.update({} if snapshot.held.of(pod.key) else asks)
            fits += [snapshot.queue_use.staying(name, each) + coming[each] <= quota[each] for each in named]
    return bool(fits) and all(fits)


def queue_obstacle(pod: Pod, snapshot: Snapshot) -> Failure | None:
    """For a pod that is taken out. A pod counts until it has left, and from when room is held for it."""
    tree = snapshot.catalog.queue_tree
    if fault := tree.fault_of(source := source_of(pod.shape)):
        return Failure(MISSING_OBJECT, fault)
    for name in tree.path_of(source):
        if limits := tree.queues[name].limit:
            placed = snapshot.queue_use.placed.of(name)
            held = promised(name, snapshot, pod.shape.priority) if snapshot.held else {}
            for resource, amount in usage_of(pod.shape).items():
                if (
                    resource in limits
                    and (used := placed.get(resource, 0) + held.get(resource, 0)) + amount > limits[resource]
                ):
                    has, most, needs = (format_thousandths(resource, each) for each in (used, limits[resource], amount))
                    return Failure(
                        OVER_LIMIT,
                        f'queue "{name}" uses {has} of its limit of {most} {resource}, and the pod needs {needs}',
                        crowded=True,
                    )
    return None
