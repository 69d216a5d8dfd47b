"""Which queue's pod comes next: that of the queue which is furthest below its share, at each level of the tree.

A queue's score is its largest ratio of use to share among the resources. Its use includes the pods that are being
tried, and a moving average of its past use, so that queues take turns that cannot run side by side.
"""

from collections.abc import Iterable, Mapping, Sequence
from heapq import heapify, heappop, heapreplace
from math import inf

from asched.objects.pod import Pod, Shape
from asched.objects.quantity import PODS
from asched.objects.queues import DEFAULT_QUEUE
from asched.queue.accounts import Accounts, Shares
from asched.state.ledger import Ledger
from asched.state.lifecycle import Change
from asched.state.queue_tree import ROOT, Path, QueueTree, Source, source_of
from asched.state.state import State

FIRST = ""
"""Stands for a queue whose pods come before those of all others."""

_HIGHEST_RATIO = 1e6
_FEW_QUEUES = 32
_STALE_S = 0.5
"""With more queues, shares are worked out again only after this long, or after as many changes as there are queues."""


class Fairness:
    """It does nothing while there is no Queue."""

    def __init__(self, state: State, half_life_s: float) -> None:
        self.accounts: Accounts | None = None
        self.tree: QueueTree | None = None
        self.is_contended = False
        """The queues ask for more than there is, so the order of their pods decides who gets what."""
        self.takes_turns = False
        """There are many queues and room for all, so they give their pods in turn, and none is scored for that."""
        self.version = 0
        self._state = state
        self._half_life_s = half_life_s
        self._paths: dict[Source, Path] = {}
        self._trying = Ledger(state.catalog)
        self._charges: dict[str, list[Shape]] = {}
        self._uncounted: dict[str, list[Shape]] = {}
        """Charges that are not in `_trying`, because the queues take turns."""
        self._recent: dict[str, tuple[float, dict[str, float]]] = {}
        """By queue: a time of LOG's, and the average use until then."""
        self._shares: Shares = {}
        self._scores: dict[str, float] = {}
        self._changes = 0
        self._lacks_shares = False
        self._refreshed_at = -inf
        self.observe([])

    def observe(self, changes: list[Change]) -> bool:
        """Returns whether the queues have changed, and so perhaps the queue of any pod."""
        catalog = self._state.catalog
        tree = catalog.queue_tree if catalog.queues else None
        if is_new := tree is not self.tree:
            self.tree = tree
            self._paths.clear()
            self._recent = {name: each for name, each in self._recent.items() if tree and name in tree.queues}
            self._refreshed_at = -inf
            self.is_contended = self.takes_turns = False
            self.version += 1
        if tree is None:
            self.accounts = None
        elif self.accounts is None:
            self.accounts = Accounts(self._state)
        else:
            pods = [pod for change in changes for pod in change if isinstance(pod, Pod)]
            for name in self._queues_of(pod for pod in pods if pod.placed):
                self._recent[name] = self._state.lifecycle.now, self._recent_use(name)
            for name in self._queues_of(pods):
                self._scores.pop(name, None)
                self._lacks_shares = self._lacks_shares or name not in self._shares
            self.accounts.observe(changes)
            self._changes += len(changes)
            self.version += bool(changes)
        return is_new

    def refresh(self, now: float) -> None:
        if not (self.accounts and self.tree and (self._changes or self._refreshed_at == -inf)):
            return
        took_turns = self.takes_turns
        self.takes_turns = len(self.tree.queues) > _FEW_QUEUES and self.accounts.has_room_for_all()
        while self._uncounted and not self.takes_turns:
            key, shapes = self._uncounted.popitem()
            self._charges[key] = shapes
            self._count(shapes, 1)
        count = len(self._shares)
        is_outdated = took_turns or self._lacks_shares or count <= _FEW_QUEUES or self._changes >= count
        if (is_outdated and not self.takes_turns) or now >= self._refreshed_at + _STALE_S:
            self._shares, self.is_contended = self.accounts.shares()
            self._scores.clear()
            self._changes = 0
            self._lacks_shares = False
            self._refreshed_at = now
        self.is_contended = self.is_contended and not self.takes_turns

    def leaf_of(self, pod: Pod) -> str:
        return self._path(source_of(pod.shape))[0] if self.tree else DEFAULT_QUEUE

    def charge(self, key: str, pods: Iterable[Pod]) -> None:
        """Counts the pods as placed until `refund`, while the pod with this key is being tried."""
        if not self.tree or key in self._charges:
            return
        shapes = [pod.shape for pod in pods]
        if self.takes_turns:
            self._uncounted[key] = shapes
        else:
            self._charges[key] = shapes
            self._count(shapes, 1)

    def refund(self, key: str) -> None:
        self._uncounted.pop(key, None)
        if self._charges and (shapes := self._charges.pop(key, None)):
            self._count(shapes, -1)

    def standing(self, leaf: str) -> tuple[float, ...]:
        """The lower, the sooner."""
        return () if leaf == FIRST or not self.tree else tuple(map(self.score, reversed(self.tree.paths[leaf])))

    def score(self, name: str) -> float:
        if (score := self._scores.get(name)) is None:
            score = self._scores[name] = self._score(name)
        return score

    def _score(self, name: str) -> float:
        assert self.accounts and self.tree
        used, trying, recent = self.accounts.used.of(name), self._trying.of(name), self._recent_use(name)
        ratio = 0.0
        for resource, share in self._shares.get(name, {}).items():
            if use := used.get(resource, 0) + trying.get(resource, 0) + recent.get(resource, 0):
                ratio = max(ratio, use / share if share * _HIGHEST_RATIO > use else _HIGHEST_RATIO)
        quota, pending = self.tree.queues[name].quota, self.accounts.pending.of(name)
        if asked := quota and [resource for resource in quota if resource in pending]:
            # One whose average pod is within its quota comes first, or it would have to reclaim the room.
            pods = pending[PODS] / 1000
            if all(used.get(each, 0) + trying.get(each, 0) + pending[each] / pods <= quota[each] for each in asked):
                return ratio - 2 * _HIGHEST_RATIO
        return ratio

    def _recent_use(self, name: str) -> dict[str, float]:
        """Now, if its use has not changed since the last note."""
        assert self.accounts
        now = self._state.lifecycle.now
        then, average = self._recent.setdefault(name, (now, {}))
        if then == now:
            return average
        kept = 0.5 ** ((now - then) / self._half_life_s)
        used = self.accounts.used.of(name)
        return {each: average.get(each, 0) * kept + used.get(each, 0) * (1 - kept) for each in {*average, *used}}

    def _count(self, shapes: Sequence[Shape], change: int) -> None:
        self.version += 1
        for shape in shapes:
            self._trying.add(shape, change)
            for name in self._path(source_of(shape)) if self.tree else ():
                self._scores.pop(name, None)

    def _queues_of(self, pods: Iterable[Pod]) -> set[str]:
        return {name for source in {source_of(pod.shape) for pod in pods} for name in self._path(source)}

    def _path(self, source: Source) -> Path:
        assert self.tree
        if (path := self._paths.get(source)) is None:
            if len(self._paths) > 16 * len(self.tree.queues) + 4096:
                self._paths.clear()
            path = self._paths[source] = self.tree.path_of(source)
        return path


class Order:
    """Some leaves in their order, kept up to date while pods are charged to the first."""

    def __init__(self, fairness: Fairness, tree: QueueTree, firsts: Mapping[str, tuple[int, int]]) -> None:
        """`firsts` has the place in line of each leaf's first pod, which breaks ties."""
        self._fairness = fairness
        self._tree = tree
        places: dict[str, tuple[int, int]] = {}
        for leaf, place in firsts.items():
            for name in tree.paths[leaf]:
                places[name] = min(place, places.get(name, place))
        self._heaps: dict[str, list[tuple[float, tuple[int, int], str]]] = {}
        for name, place in places.items():
            self._heaps.setdefault(self._parent(name), []).append((fairness.score(name), place, name))
        for heap in self._heaps.values():
            heapify(heap)

    def first(self) -> str | None:
        name = None
        while heap := self._heaps.get(name or ROOT):
            name = heap[0][2]
        return name

    def update(self, leaf: str, place: tuple[int, int] | None) -> None:
        """For the first leaf, with the place of its next pod if it has one."""
        for name in self._tree.paths[leaf]:
            heap = self._heaps[self._parent(name)]
            if place is None:
                heappop(heap)
            else:
                heapreplace(heap, (self._fairness.score(name), place, name))
            place = heap[0][1] if heap else None

    def _parent(self, name: str) -> str:
        path = self._tree.paths[name]
        return path[1] if len(path) > 1 else ROOT
