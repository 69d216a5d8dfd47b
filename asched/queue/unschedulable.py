"""The pods that wait for the cluster to change."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice, takewhile
from math import inf

from asched.config.configuration import Configuration
from asched.objects.pod import Failure, Pod
from asched.queue.hints import Hint, Interest, Topic
from asched.state.catalog import Catalog

# Pods that have waited their time go back in slices, so that they never hold up new pods for long.
# Equal pods go together, since they cost one attempt.
_SLICE_PODS = 24
_SLICE_GROUPS = 3
_SLICE_INTERVAL_S = 0.025
# Past this rate, asking costs more than the needless attempts that it saves.
_HINTS_PER_S = 200_000


class _Group:
    __slots__ = ("interest", "key", "pods")

    def __init__(self, key: tuple[object, ...], interest: Interest) -> None:
        self.key = key
        self.interest = interest
        self.pods: dict[str, None] = {}


class Unschedulable:
    def __init__(self, configuration: Configuration, catalog: Catalog) -> None:
        self._configuration = configuration
        self._catalog = catalog
        self._parked: OrderedDict[str, tuple[float, _Group]] = OrderedDict()
        self._groups: dict[tuple[object, ...], _Group] = {}
        self._listening: dict[Topic, dict[_Group, None]] = {}
        self._next_slice = -inf
        self._second = 0
        self._hints_asked = 0

    def __len__(self) -> int:
        return len(self._parked)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parked)

    def add(self, pod: Pod, failure: Failure, now: float) -> None:
        if (group := self._groups.get(key := Interest.key(pod, failure))) is None:
            group = self._groups[key] = _Group(key, Interest(pod, failure, self._configuration))
            for topic in group.interest.topics:
                self._listening.setdefault(topic, {})[group] = None
        group.pods[pod.key] = None
        self._parked[pod.key] = now, group

    def discard(self, key: str) -> float | None:
        """When it failed, if it was here."""
        if (parked := self._parked.pop(key, None)) is None:
            return None
        since, group = parked
        del group.pods[key]
        if not group.pods:
            del self._groups[group.key]
            for topic in group.interest.topics:
                del self._listening[topic][group]
        return since

    def helped_by(self, hint: Hint, now: float) -> list[str]:
        if not (groups := self._listening.get(hint.topic)):
            return []
        if int(now) != self._second:
            self._second = int(now)
            self._hints_asked = 0
        self._hints_asked += len(groups)
        ask = self._hints_asked <= _HINTS_PER_S
        helped = [group for group in groups if not ask or group.interest.is_helped_by(hint, self._catalog)]
        return [key for group in helped for key in group.pods]

    def deadline(self) -> float:
        for since, _ in self._parked.values():
            return max(since + self._configuration.max_unschedulable_s, self._next_slice)
        return inf

    def overdue(self, now: float) -> list[str]:
        if self.deadline() > now:
            return []
        self._next_slice = now + _SLICE_INTERVAL_S

        def is_overdue(key: str) -> bool:
            return self._parked[key][0] + self._configuration.max_unschedulable_s <= now

        groups = dict.fromkeys(group for _, group in islice(self._parked.values(), _SLICE_GROUPS))
        keys = (key for group in groups for key in takewhile(is_overdue, group.pods))
        return list(islice(keys, _SLICE_PODS))
