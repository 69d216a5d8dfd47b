"""The members of each gang, how many more it needs to start, and their ranks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import count

from asched.objects.base import Object
from asched.objects.gangs import PodGroup, Rank, Topology
from asched.objects.names import in_numeric_order
from asched.objects.pod import Pod


class SweptMembers(Object, frozen=True):
    """In a checkpoint: how many of a gang's members succeeded and have since been forgotten."""

    count: int


def counts(pod: Pod) -> bool:
    """Whether it counts towards its gang's minimum."""
    return pod.phase == "Succeeded" or (pod.placed and not pod.terminating)


def rank_order(pod: Pod) -> tuple[bool, int, str]:
    """By completion index, and else by name with its numbers in numeric order."""
    index = pod.gang.index if pod.gang else None
    return index is None, index or 0, in_numeric_order(pod.key)


class Gang:
    def __init__(self, key: str, find_group: Callable[[str, str], Object | None]) -> None:
        self.key = key
        self.pending: dict[str, Pod] = {}
        self.counted: dict[str, Pod] = {}
        self.swept = 0
        self._succeeded = 0
        self.known = 0
        """All its pods, those that have failed or are terminating too."""
        self.topologies = Counter[Topology]()
        """Those that its pods ask for."""
        self.changed_at = 0
        """The position at which a member last arrived or changed its spec."""
        self._ranked: dict[int, Pod] = {}
        self._find_group = find_group

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def succeeded(self) -> int:
        return self._succeeded + self.swept

    @property
    def is_running(self) -> bool:
        return len(self.counted) > self._succeeded

    def group(self, member: Pod) -> PodGroup | None:
        """None if it is not known. A member that needs no group object stands for one."""
        assert member.gang
        if not member.gang.group_kind:
            return PodGroup(self.key, "", member.gang.minimum)
        group = self._find_group(member.gang.group_kind, self.key)
        return group if isinstance(group, PodGroup) else None

    def topology(self, member: Pod) -> Topology | None:
        group = self.group(member)
        return (group and group.topology) or min(
            self.topologies, key=lambda each: (not each.required, each.key), default=None
        )

    def lacks(self, member: Pod) -> int:
        """How many members must be bound together. 0 once they may be bound singly, and endless without a group."""
        group = self.group(member)
        return max(group.minimum - len(self.counted) - self.swept, 0) if group else 2**31

    def count(self, pod: Pod, change: int) -> None:
        assert pod.gang
        self.known += change
        self._succeeded += change * (pod.phase == "Succeeded")
        if topology := pod.gang.topology:
            self.topologies[topology] += change
            if not self.topologies[topology]:
                del self.topologies[topology]
        if change < 0:
            self.pending.pop(pod.key, None)
            if self.counted.pop(pod.key, None) and pod.rank and self._ranked.get(pod.rank.rank) is pod:
                del self._ranked[pod.rank.rank]
        elif pod.pending:
            self.pending[pod.key] = pod
        elif counts(pod):
            self.counted[pod.key] = pod
            if pod.rank:
                self._ranked[pod.rank.rank] = pod

    def ranks(self, bound: Sequence[tuple[Pod, str]]) -> dict[str, Rank]:
        """For these pending members, each with its node."""
        nodes = {pod.key: node for pod, node in bound}
        unranked = [pod for pod, _ in bound]
        if len(self._ranked) < len(self.counted):  # Those that came with a node take up ranks too.
            unranked += [pod for pod in self.counted.values() if not pod.rank]
        taken = self._vacant_ranks(sorted(unranked, key=rank_order))
        first = self._ranked.get(0) or taken.get(0)
        leader = (first.node or nodes[first.key]) if first else ""
        group = self.group(bound[0][0])
        size = max(group.minimum if group else 0, len(self.counted) + len(self.pending), max(taken) + 1)
        return {pod.key: Rank(rank, size, leader) for rank, pod in taken.items()}

    def _vacant_ranks(self, pods: Collection[Pod]) -> dict[int, Pod]:
        """Where the ranks are the completion indexes, a member gets that of its own index."""
        taken: dict[int, Pod] = {}
        has_started = self._ranked or self.swept
        by_index = has_started and all(pod.gang and pod.gang.index == rank for rank, pod in self._ranked.items())
        others = []
        for pod in pods:
            index = pod.gang.index if by_index and pod.gang else None
            if index is None or index in self._ranked or taken.setdefault(index, pod) is not pod:
                others.append(pod)
        vacant = (rank for rank in count() if rank not in self._ranked and rank not in taken)
        return taken | {next(vacant): pod for pod in others}


class Gangs:
    """A gang exists while it has pods."""

    def __init__(self, find_group: Callable[[str, str], Object | None]) -> None:
        self.by_key: dict[str, Gang] = {}
        self.position = 0
        """That of the entry being folded."""
        self._find_group = find_group

    def __iter__(self) -> Iterator[SweptMembers]:
        return (SweptMembers(key, "", gang.swept) for key, gang in sorted(self.by_key.items()) if gang.swept)

    def of(self, member: Pod) -> Gang:
        """An empty one for a pod that has not been sent."""
        assert member.gang
        return self.by_key.get(member.gang.gang) or Gang(member.gang.gang, self._find_group)

    def follow(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.gang:
            self.of(old).count(old, -1)
        if new and new.gang:
            gang = self.by_key[new.gang.gang] = self.of(new)
            gang.count(new, 1)
            if new.pending and not (old and old.pending and (old.shape, old.claims) == (new.shape, new.claims)):
                gang.changed_at = self.position
        if old and old.gang and not self.of(old).known:
            del self.by_key[old.gang.gang]

    def short(self, pod: Pod) -> Gang | None:
        """The pod's gang, if its members must be bound together."""
        return gang if pod.gang and (gang := self.of(pod)).lacks(pod) else None

    def would_split(self, bound: Sequence[Pod]) -> bool:
        """Whether binding just these pending pods would leave a gang running below its minimum."""
        if not (members := [pod for pod in bound if pod.gang]):
            return False
        sizes = Counter(pod.unit for pod in members)
        return any(sizes[pod.unit] < self.of(pod).lacks(pod) for pod in members)
