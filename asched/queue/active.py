"""The pods that are ready to be tried. Fair share picks the queue, and priority and arrival pick the pod within it."""

from collections.abc import Callable, Iterator
from itertools import chain, count

from asched.objects.pod import Pod
from asched.queue.fairness import FIRST, Fairness, Order
from asched.queue.lanes import Lane, Lanes

_UNCONTENDED_AT_ONCE = 16
"""While there is room for all, a queue gives so many pods in a row."""


class Active:
    def __init__(self, fairness: Fairness) -> None:
        self._fairness = fairness
        self._plain = Lanes()
        """For a cluster with no queues."""
        self._first = Lanes()
        self._by_leaf: dict[str, Lanes] = {}
        self._waiting: dict[str, Lanes] = {}
        """The leaves that may have pods, in the order of their turns."""
        self._elsewhere: dict[str, Lanes] = {}
        """Where each pod is that is not in `_plain`."""
        self._serial = count(1)

    def __len__(self) -> int:
        return len(self._plain) + len(self._elsewhere)

    def __iter__(self) -> Iterator[str]:
        return chain(self._plain, self._elsewhere)

    def __contains__(self, key: str) -> bool:
        return key in self._plain or key in self._elsewhere

    def add(self, pod: Pod, arrival: int) -> None:
        lanes = self._plain
        if self._fairness.tree:
            leaf = self._fairness.leaf_of(pod)
            if (known := self._by_leaf.get(leaf)) is None:
                known = self._by_leaf[leaf] = Lanes()
            lanes = self._elsewhere[pod.key] = self._waiting[leaf] = known
        lanes.add(pod.key, pod.shape.spec_key, pod.shape.priority, arrival)

    def add_first(self, key: str, *, foremost: bool = False) -> None:
        """Before all that `add` has taken. Such pods keep the order in which they come, unless one is `foremost`."""
        self._elsewhere[key] = self._first
        self._first.add(key, FIRST.encode(), 0, next(self._serial) * (-1 if foremost else 1))

    def discard(self, key: str) -> bool:
        return self._elsewhere.pop(key, self._plain).discard(key)

    def take_queued(self) -> list[str]:
        """Takes out all that `add` has taken, so that they can be filed under new queues."""
        keys = [key for key in self if self._elsewhere.get(key) is not self._first]
        for key in keys:
            self.discard(key)
        self._by_leaf.clear()
        self._waiting.clear()
        return keys

    def take(
        self, worker: str, most: int, workers: int, strict: bool, charge: Callable[[str], None]
    ) -> dict[str, Lane]:
        """As `Lanes.take`. Each pod is charged to its queue before the next is picked."""
        if not self._elsewhere:
            return self._plain.take(worker, most, workers, strict=strict)
        taken: dict[str, Lane] = {}

        def take_from(lanes: Lanes, count: int) -> bool:
            some = lanes.take(worker, count, workers, strict=strict)
            for key in some:
                self._elsewhere.pop(key, None)
                charge(key)
            taken.update(some)
            return bool(some)

        take_from(self._first, most)
        if strict and self._first:
            return taken
        take_from(self._plain, most - len(taken))
        if self._fairness.takes_turns and not strict:
            passed = 0
            while len(taken) < most and passed < len(self._waiting):
                lanes = self._waiting.pop(turn := next(iter(self._waiting)))
                has_given = take_from(lanes, min(_UNCONTENDED_AT_ONCE, most - len(taken)))
                if lanes:
                    self._waiting[turn] = lanes
                    passed = 0 if has_given else passed + 1
        elif tree := self._fairness.tree:
            self._waiting = {leaf: lanes for leaf, lanes in self._waiting.items() if lanes}
            firsts = {leaf: place for leaf, lanes in self._waiting.items() if (place := lanes.first_place())}
            order = Order(self._fairness, tree, firsts)
            at_once = 1 if self._fairness.is_contended else _UNCONTENDED_AT_ONCE
            while len(taken) < most and (leaf := order.first()):
                has_given = take_from(lanes := self._by_leaf[leaf], min(at_once, most - len(taken)))
                if strict and not has_given:
                    break
                order.update(leaf, lanes.first_place() if has_given else None)
        return taken
