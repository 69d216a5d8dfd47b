"""The line of the pods that have failed: by fair share, priority and arrival. A pod keeps its place during a retry.

Equal pods that failed equally form a group, for which its first pod stands. A table has a column for each group, so
finding the first pod that fits some room takes a few array operations, however many pods wait.
"""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from heapq import heappop, heappush
from itertools import groupby
from math import inf

import numpy as np

from asched.config.configuration import Configuration
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check
from asched.objects.pod import OVER_LIMIT, UNSCHEDULABLE, Failure, Pod
from asched.queue.fairness import FIRST, Fairness
from asched.queue.hints import Hint, Interest, Topic
from asched.snapshot.columns import Column, Mask
from asched.state.catalog import Catalog
from asched.state.queue_tree import source_of

_MOST_RESOURCES = 12
"""Any others are left to the pod's own checks."""
# Past this rate, asking costs more than the needless attempts that it saves.
_HINTS_PER_S = 50_000


class Field(IntEnum):
    """The table's lines. Those of the resources follow."""

    PRIORITY = 0
    ARRIVAL = 1
    PREEMPTS_BELOW = 2
    DEADLINE = 3
    """In seconds, and infinite for none."""
    WANTS_ROOM = 4
    BARRIERS = 5
    """An index into `Line.barriers`."""
    RESERVES_FROM = 6
    """The time from which it may have a turn to reserve. Infinite if it never does."""
    TURN = 7
    """Stands in for its arrival when that turn is decided, if it is later."""
    QUEUE = 8
    """An index into `Line.queues`."""
    CROWDED = 9
    LIMITED = 10
    """A limit of its queue holds it back."""
    PROBE = 11
    """It may fit on a node on which nothing has freed. See `Probes`."""
    LACKING = 12
    """Of a gang: for at least how many more members room must free. For any other, minus infinity."""
    SPANS_QUEUES = 13
    """Of a gang: the limit that holds it back may be that of another queue than its own."""
    WITHIN_QUOTA = 14
    """It would leave its queue within quota, and so may evict its equals in priority."""
    MEMBERS = 15
    """How many pods must be placed for it."""


class Group:
    __slots__ = ("failure", "interest", "is_gang", "key", "may_reserve", "pods", "rest_s", "size", "slot", "stirred")

    def __init__(self, key: tuple[object, ...], interest: Interest, slot: int, failure: Failure) -> None:
        self.key = key
        self.interest = interest
        self.slot = slot
        self.failure = failure
        self.is_gang = False
        self.may_reserve = False
        self.rest_s = 0.0
        """How long it last had to wait for another turn to reserve."""
        self.pods: list[tuple[int, str]] = []
        """A heap of arrivals and keys. The first is always in the group; others may have left."""
        self.size = 0
        self.stirred = 0
        """After a change that may have helped, and until one of its pods fails as before: how many were last woken."""

    @property
    def first(self) -> str:
        return self.pods[0][1]


class Line:
    def __init__(self, configuration: Configuration, catalog: Catalog, fairness: Fairness) -> None:
        self.groups: list[Group] = []
        """By slot."""
        self.crowded = 0
        """How many groups a pod's leaving could help."""
        self.gangs = 0
        self.queues: dict[str, int] = {}
        """A number for each queue that has had a group, from 0."""
        self.refiled: set[str] = set()
        """The queues with a group whose `WITHIN_QUOTA` has yet to be worked out."""
        self.resources: dict[str, int] = {}
        """The table's line for each, which says how much of it a group needs."""
        self.barriers: list[frozenset[Check]] = [frozenset()]
        """Sets of checks that have kept some group from room that it was small enough for."""
        self.least: dict[str, float] = {}
        """By resource: no group needs less. It may be too low until `tighten`."""
        self.priorities = Counter[int]()
        """How many groups have each."""
        self._version = 0
        self._fairness = fairness
        self._configuration = configuration
        self._catalog = catalog
        self._table = np.zeros((len(Field) + _MOST_RESOURCES, 16))
        self._by_key: dict[tuple[object, ...], Group] = {}
        self._members: dict[str, tuple[Group, tuple[int, str]]] = {}
        self._listening: dict[Topic, dict[Group, None]] = {}
        self._barrier_numbers: dict[frozenset[Check], int] = {frozenset(): 0}
        self._is_loose = False
        self._second = 0
        self._hints_asked = 0

    def __bool__(self) -> bool:
        return bool(self._members)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __getitem__(self, field: int) -> Column:
        """By slot. Writing to it changes the table."""
        return self._table[field, : len(self.groups)]

    @property
    def version(self) -> int:
        """Rises whenever the order may have changed."""
        return self._version + self._fairness.version

    @property
    def is_listening(self) -> bool:
        return any(self._listening.values())

    def group_of(self, key: str) -> Group | None:
        return member[0] if (member := self._members.get(key)) else None

    def add(self, pod: Pod, failure: Failure, arrival: int) -> Group:
        """For a pod that is not in line. Then `file` its group."""
        if (group := self._by_key.get(key := Interest.key(pod, failure))) is None:
            group = self._new_group(key, pod, failure)
        self._members[pod.key] = group, (item := (arrival, pod.key))
        heappush(group.pods, item)
        group.size += 1
        self._table[Field.ARRIVAL, group.slot] = group.pods[0][0]
        self._version += 1
        return group

    def file(self, group: Group, queue: str) -> None:
        """Whenever one of its pods has failed, or the queues have changed."""
        self._table[Field.QUEUE, group.slot] = self.queues.setdefault(queue, len(self.queues))
        self._table[Field.WITHIN_QUOTA, group.slot] = 0
        self.refiled.add(queue)
        if group.failure.reason == OVER_LIMIT:
            self._table[Field.LIMITED, group.slot] = 1

    def queue_of(self, group: Group) -> str:
        return list(self.queues)[int(self._table[Field.QUEUE, group.slot])]

    def discard(self, key: str) -> Group | None:
        """Returns its group, if that has pods left."""
        if (member := self._members.pop(key, None)) is None:
            return None
        group = member[0]
        group.size -= 1
        self._version += 1
        if not group.size:
            self._drop(group)
            return None
        if len(group.pods) > 2 * group.size + 64:
            group.pods = sorted(filter(self._is_member, group.pods))
        while not self._is_member(group.pods[0]):
            heappop(group.pods)
        self._table[Field.ARRIVAL, group.slot] = group.pods[0][0]
        return group

    def leaders(self, group: Group, most: int) -> list[str]:
        """Its first pods."""
        found: list[tuple[int, str]] = []
        while group.pods and len(found) < most:
            if self._is_member(item := heappop(group.pods)):
                found.append(item)
        for item in found:
            heappush(group.pods, item)
        return [key for _, key in found]

    def in_order(self, among: Mask, arrivals: Column | None = None) -> Iterator[Group]:
        """The first, often the only one wanted, comes without a sort. The line must not change meanwhile."""
        for some in self._by_standing(among) if len(self.queues) > 1 else (among,):
            yield from self._by_place(some, self[Field.ARRIVAL] if arrivals is None else arrivals)

    def queues_among(self, among: Mask) -> list[tuple[str, int]]:
        """With their numbers."""
        names = list(self.queues)
        return [
            (names[each], each)
            for each in np.bincount(self[Field.QUEUE].compress(among).astype(np.intp)).nonzero()[0].tolist()
        ]

    def _by_standing(self, among: Mask) -> Iterator[Mask]:
        """Queues that stand equal go together."""
        standings = sorted(
            (name != FIRST, self._fairness.standing(name), number) for name, number in self.queues_among(among)
        )
        for _, equals in groupby(standings, lambda each: each[:2]):
            numbers = [number for _, _, number in equals]
            yield among & (
                self[Field.QUEUE] == numbers[0] if len(numbers) == 1 else np.isin(self[Field.QUEUE], numbers)
            )

    def _by_place(self, among: Mask, arrivals: Column) -> Iterator[Group]:
        priorities = self[Field.PRIORITY]
        highest = among
        if len(self.priorities) > 1:
            highest = among & (priorities == priorities.max(initial=-inf, where=among))
        if not (self.groups and among[first := np.where(highest, arrivals, inf).argmin()]):
            return
        yield self.groups[first]
        slots = among.nonzero()[0]
        for slot in slots.take(np.lexsort((arrivals.take(slots), -priorities.take(slots)))[1:]).tolist():
            yield self.groups[slot]

    def tighten(self) -> None:
        if self._is_loose:
            self._is_loose = False
            self.least = {name: self[field].min(initial=inf) for name, field in self.resources.items()}

    def helped_by(self, hint: Hint, now: float) -> list[Group]:
        if not (groups := self._listening.get(hint.topic)):
            return []
        if int(now) != self._second:
            self._second = int(now)
            self._hints_asked = 0
        self._hints_asked += len(groups)
        ask = self._hints_asked <= _HINTS_PER_S
        return [group for group in groups if not ask or group.interest.is_helped_by(hint, self._catalog)]

    def stir(self, group: Group) -> None:
        """A change may have helped. It is not asked again until one of its pods has been tried."""
        group.stirred = 1
        # What has been learnt of it may no longer hold.
        self._table[[Field.BARRIERS, Field.LIMITED], group.slot] = 0
        self._table[Field.WANTS_ROOM, group.slot] = group.failure.reason in (UNSCHEDULABLE, OVER_LIMIT)
        if group.is_gang:
            self._table[Field.LACKING, group.slot] = 0
        self._stop_listening(group)

    def calm(self, group: Group) -> None:
        """One of its pods has failed as before."""
        group.stirred = 0
        for topic in group.interest.topics:
            self._listening.setdefault(topic, {})[group] = None

    def bar(self, group: Group, plugin: FrameworkPlugin, check: Check | None) -> None:
        """The plugin keeps the group from some free room, so its hints count too. Next time the check comes first."""
        group.interest.add(plugin)
        if not group.stirred:
            self.calm(group)
        if check is None:
            return
        if len(self.barriers) > 2 * len(self.groups) + 64:
            self._forget_barriers()
        checks = self.barriers[int(self._table[Field.BARRIERS, group.slot])] | {check}
        if checks not in self._barrier_numbers:
            self._barrier_numbers[checks] = len(self.barriers)
            self.barriers.append(checks)
        self._table[Field.BARRIERS, group.slot] = self._barrier_numbers[checks]

    def _is_member(self, item: tuple[int, str]) -> bool:
        return (member := self._members.get(item[1])) is not None and member[1] is item

    def _new_group(self, key: tuple[object, ...], pod: Pod, failure: Failure) -> Group:
        pods = [pod]
        if gang := self._catalog.gangs.short(pod):
            pods += {
                (each.shape.spec_key, each.claims, each.nominated, source_of(each.shape)): each
                for each in gang.pending.values()
            }.values()
        interest = Interest(pods, failure, self._configuration)
        group = self._by_key[key] = Group(key, interest, len(self.groups), failure)
        group.is_gang = gang is not None
        group.may_reserve = failure.may_reserve and not pod.nominated
        self.groups.append(group)
        self.crowded += failure.crowded
        self.gangs += group.is_gang
        self.priorities[pod.shape.priority] += 1
        self.calm(group)
        if group.slot == self._table.shape[1]:
            self._table = np.pad(self._table, ((0, 0), (0, group.slot)))
        self._table[:, group.slot] = self._cells(group, pods)
        return group

    def _cells(self, group: Group, pods: list[Pod]) -> list[float]:
        """A gang has those of a pod that is as small and as short as any of its members."""
        pod, failure = pods[0], group.failure
        cells = [0.0] * len(Field) + [-inf] * _MOST_RESOURCES
        cells[Field.PRIORITY] = pod.shape.priority
        cells[Field.PREEMPTS_BELOW] = -inf
        cells[Field.DEADLINE] = min(each.deadline_s or inf for each in pods)
        cells[Field.RESERVES_FROM] = -inf if group.may_reserve else inf
        cells[Field.CROWDED] = failure.crowded
        cells[Field.LACKING] = 0 if group.is_gang else -inf
        cells[Field.MEMBERS] = self._catalog.gangs.of(pod).lacks(pod) if group.is_gang else 1
        cells[Field.SPANS_QUEUES] = len({source_of(each.shape) for each in pods}) > 1
        profile = self._configuration.profiles.get(pod.shape.spec.scheduler_name)
        if not (profile and failure.reason in (UNSCHEDULABLE, OVER_LIMIT)):
            return cells[: len(Field)] + [inf] * _MOST_RESOURCES
        cells[Field.WANTS_ROOM] = True
        is_preempting = pod.nominated and not pod.reserves
        if profile.preempts and pod.shape.spec.preemption_policy != "Never" and not is_preempting:
            cells[Field.PREEMPTS_BELOW] = pod.shape.priority
        needs = [profile.least_room(each) for each in {each.shape.spec_key: each for each in pods}.values()]
        for resource in needs[0]:
            is_new = resource not in self.resources
            if (least := min(each.get(resource, 0) for each in needs)) and not (
                is_new and len(self.resources) == _MOST_RESOURCES
            ):
                cells[self.resources.setdefault(resource, len(Field) + len(self.resources))] = least
        for resource, field in self.resources.items():
            self.least[resource] = min(self.least.get(resource, -inf if group.slot else inf), cells[field])
        return cells

    def _drop(self, group: Group) -> None:
        del self._by_key[group.key]
        self.crowded -= group.failure.crowded
        self.gangs -= group.is_gang
        self._is_loose = True
        self._stop_listening(group)
        self.priorities[priority := int(self._table[Field.PRIORITY, group.slot])] -= 1
        if not self.priorities[priority]:
            del self.priorities[priority]
        if (last := self.groups.pop()) is not group:
            self._table[:, group.slot] = self._table[:, last.slot]
            last.slot = group.slot
            self.groups[last.slot] = last
        if not self.groups:
            self.resources.clear()
            self.least.clear()
            self.queues.clear()
            self.refiled.clear()
            self._forget_barriers()

    def _stop_listening(self, group: Group) -> None:
        for topic in group.interest.topics:
            self._listening.get(topic, {}).pop(group, None)

    def _forget_barriers(self) -> None:
        del self.barriers[1:]
        self._barrier_numbers = {frozenset(): 0}
        self[Field.BARRIERS][:] = 0
