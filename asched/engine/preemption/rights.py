"""Whom a pod may evict where there are queues or gangs. Without them, that is every pod of lower priority.

A queue within its quota takes room back from the queues that are over theirs, and loses none to a higher priority.
A gang loses its members above the minimum, or else all of them.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf

from asched.engine.limits import promised
from asched.objects.pod import Pod
from asched.objects.policy import SYSTEM_PRIORITIES
from asched.objects.quantity import PODS
from asched.snapshot.snapshot import Snapshot
from asched.state.gangs import rank_order
from asched.state.ledger import usage_of
from asched.state.queue_tree import Path, Source, source_of

_SYSTEM_PRIORITY = min(SYSTEM_PRIORITIES.values())

_Excess = dict[str, dict[str, int]]
"""For each queue that must be over its quota: by how much it is, in each resource that counts."""


class Rights:
    """Valid until the snapshot changes. Ask before a trial takes pods away."""

    def __init__(self, pod: Pod, snapshot: Snapshot) -> None:
        self._pod = pod
        self._snapshot = snapshot
        self._tree = snapshot.catalog.queue_tree
        self._path = self._tree.path_of(source_of(pod.shape))
        self._asks = usage_of(pod.shape)
        self._standings: dict[Source, tuple[_Excess | None, bool]] = {}
        self._spare_members: dict[str, set[str]] = {}
        self._within_quota = {name: self._fits_quota(name) for name in self._path if self._guarantees(name)}
        self.may_reclaim = next(iter(self._within_quota.values()), False)
        self.ceiling = pod.shape.priority + self.may_reclaim
        """Its victims have a priority below this."""

    def may_evict(self, other: Pod) -> bool:
        """Whatever else goes. Whether it may evict these pods together is for `completed` to say."""
        if not self._outranks(other):
            return False
        is_tied = other.gang and not other.terminating and other.key not in self._spare(other)
        return not is_tied or all(map(self._outranks, self._members(other)))

    def is_reclaimed(self, victim: Pod) -> bool:
        excess, has_claim = self._standing(victim)
        return has_claim and bool(excess) and not victim.terminating

    def costly(self, pods: Sequence[Pod]) -> set[str]:
        """Of a node's pods, the most important first: those whose eviction takes a gang or a quota with it."""
        keys = {pod.key for pod in pods if pod.gang and not pod.terminating and pod.key not in self._spare(pod)}
        going: list[Pod] = []
        for pod in reversed(pods):
            if not pod.terminating and pod.key not in keys and self._standing(pod)[0]:
                if self.below_quota([*going, pod]):
                    keys.add(pod.key)
                else:
                    going.append(pod)
        return keys

    def completed(self, victims: Sequence[Pod]) -> list[Pod] | None:
        """With the members that must go along. None if a queue would lose a pod while no longer over its quota."""
        units: dict[str, list[Pod]] = {}
        for victim in victims:
            if victim.gang and not victim.terminating and victim.key not in self._spare(victim):
                units[victim.unit] = self._members(victim)
        going = {pod.key for members in units.values() for pod in members}
        units |= {victim.key: [victim] for victim in victims if victim.key not in going}
        gone: list[Pod] = []
        for pods in sorted(units.values(), key=self.size):
            if not pods[0].terminating and not self._is_still_over(pods[0], gone):
                return None
            gone += pods
        return gone

    def below_quota(self, victims: Sequence[Pod]) -> int:
        """How many queues these victims take below their quota."""
        queues = {name: each for victim in victims for name, each in (self._standing(victim)[0] or {}).items()}
        return sum(
            any(0 < over < self._lost(name, victims)[resource] for resource, over in excess.items())
            for name, excess in queues.items()
        )

    def size(self, pods: Iterable[Pod]) -> float:
        """In multiples of what the pod asks for, summed over the resources."""
        asks = self._asks
        taken = (usage_of(pod.shape) for pod in pods if not pod.terminating)
        return sum(
            amount / asks[resource]
            for each in taken
            for resource, amount in each.items()
            if resource in asks and resource != PODS
        )

    def _outranks(self, other: Pod) -> bool:
        pod = self._pod
        if other.shape.victim_priority >= self.ceiling or (other.gang and other.unit == pod.unit):
            return False
        if other.terminating:  # It leaves anyway.
            return True
        excess, has_claim = self._standing(other)
        if other.shape.priority == pod.shape.priority:
            return has_claim and bool(excess)
        return excess is not None

    def _standing(self, other: Pod) -> tuple[_Excess | None, bool]:
        """How far the other's side is over its quota, and whether this pod's side is within its own.

        A side is the queues from a pod up to the first that both pods are in. None if that side is protected.
        """
        if (known := self._standings.get(source := source_of(other.shape))) is None:
            path = self._tree.path_of(source)
            theirs = tuple(name for name in path if name not in self._path)
            claims = [self._within_quota[name] for name in self._within_quota if name not in path]
            excess = self._excess(theirs) if theirs else {}
            if excess is None and self._pod.shape.priority >= _SYSTEM_PRIORITY:
                excess = {}
            known = self._standings[source] = excess, bool(claims) and all(claims)
        return known

    def _excess(self, side: Path) -> _Excess | None:
        use = self._snapshot.queue_use
        claimed = {resource for name in self._within_quota for resource in self._guarantees(name)}
        excess: _Excess = {}
        for name in side:
            if quota := self._tree.queues[name].quota:
                # What a quota does not name is not guaranteed, unless the two queues could then evict each other.
                is_mutual = any(resource in self._asks and resource not in claimed for resource in quota)
                counted = quota if is_mutual else dict.fromkeys(claimed, 0) | quota
                excess[name] = {each: use.staying(name, each) - amount for each, amount in counted.items()}
                if max(excess[name].values()) <= 0:
                    return None
        if self._pod.shape.priority >= _SYSTEM_PRIORITY:
            return {side[0]: {}}
        return excess or {side[0]: {}}

    def _is_still_over(self, victim: Pod, gone: Sequence[Pod]) -> bool:
        """Whether each queue that must be over its quota for the victim to go still is, without these pods."""
        return all(
            any(over > self._lost(name, gone)[resource] for resource, over in excess.items())
            for name, excess in (self._standing(victim)[0] or {}).items()
            if excess
        )

    def _lost(self, queue: str, victims: Iterable[Pod]) -> Counter[str]:
        lost = Counter[str]()
        for victim in victims:
            if not victim.terminating and queue in self._tree.path_of(source_of(victim.shape)):
                lost.update(usage_of(victim.shape))
        return lost

    def _guarantees(self, queue: str) -> list[str]:
        """The resources that the pod asks for and the queue's quota names."""
        return [resource for resource in self._tree.queues[queue].quota if resource in self._asks]

    def _fits_quota(self, queue: str) -> bool:
        use, quota = self._snapshot.queue_use, self._tree.queues[queue].quota
        held = promised(queue, self._snapshot, -inf)
        return all(
            use.staying(queue, each) + held[each] + self._asks[each] <= quota[each] for each in self._guarantees(queue)
        )

    def _members(self, member: Pod) -> list[Pod]:
        assert member.gang
        return [row.pods[key] for key, row in self._snapshot.gangs.by_gang[member.gang.gang].items()]

    def _spare(self, member: Pod) -> set[str]:
        """The members on its node that its gang can lose: the last ranks, as many as are above the minimum."""
        assert member.gang
        snapshot = self._snapshot
        row = snapshot.row_of_pod[member.key]
        if (spare := self._spare_members.get(name := f"{member.gang.gang} {row.name}")) is None:
            gang = snapshot.catalog.gangs.of(member)
            here = [pod for pod in row.pods.values() if pod.unit == member.unit and not pod.terminating]
            here.sort(key=lambda pod: (pod.rank.rank if pod.rank else inf, rank_order(pod)), reverse=True)
            surplus = len(here)
            if group := gang.group(member):
                above = len(snapshot.gangs.by_gang[gang.key]) + gang.succeeded - group.minimum
                surplus = 0 if group.is_evicted_whole else max(above, 0)
            spare = self._spare_members[name] = {pod.key for pod in here[:surplus]}
        return spare
