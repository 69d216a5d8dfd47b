"""The pods that wait for the cluster to change, until they have waited so long that they are tried anyway."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from math import inf

# Pods that have waited their time go back in slices, so that they never hold up new pods for long.
# Equal pods cost one attempt between them.
_SLICE_PODS = 48
_SLICE_GROUPS = 6
_SLICE_INTERVAL_S = 0.05


class Unschedulable:
    def __init__(self, longest_s: float) -> None:
        self._longest_s = longest_s
        self._failed_at = OrderedDict[str, float]()
        self._next_slice = -inf

    def __len__(self) -> int:
        return len(self._failed_at)

    def __iter__(self) -> Iterator[str]:
        return iter(self._failed_at)

    def __contains__(self, key: str) -> bool:
        return key in self._failed_at

    def add(self, key: str, now: float) -> None:
        self._failed_at[key] = now

    def discard(self, key: str) -> float | None:
        """When it failed, if it was here."""
        return self._failed_at.pop(key, None)

    def deadline(self) -> float:
        return max(next(iter(self._failed_at.values()), inf) + self._longest_s, self._next_slice)

    def overdue(self, now: float, group_of: Callable[[str], Hashable]) -> list[str]:
        if self.deadline() > now:
            return []
        self._next_slice = now + _SLICE_INTERVAL_S
        keys, groups = [], set()
        for key, failed_at in islice(self._failed_at.items(), _SLICE_PODS):
            groups.add(group_of(key))
            if failed_at + self._longest_s > now or len(groups) > _SLICE_GROUPS:
                break
            keys.append(key)
        return keys
