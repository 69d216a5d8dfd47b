"""One queue's pods that are ready to be tried, by priority and then arrival.

Pods with equal specs form a lane. Workers with equal snapshots would fill the same holes with them, so a lane is with
one worker at a time.
"""

from collections import defaultdict
from collections.abc import Iterator
from heapq import heapify, heappop, heappush, heapreplace
from itertools import count

_Listing = tuple[int, int, int, "Lane"]
"""A lane's negated priority, its first arrival, a tie-breaker and the lane."""


class Lane:
    __slots__ = ("key", "lent", "listing", "owner", "pods", "priority", "worker")

    def __init__(self, owner: "Lanes", key: bytes, priority: int) -> None:
        self.owner = owner
        self.key = key
        self.priority = priority
        self.pods: list[tuple[int, str]] = []
        """A heap of arrivals and keys. Those no longer in `Lanes._ready` are skipped."""
        self.listing: _Listing | None = None
        """Its one valid entry in the heap of lanes."""
        self.lent = 0
        self.worker = ""


class Lanes:
    def __init__(self) -> None:
        self._ready: dict[str, tuple[int, str]] = {}
        self._lanes: dict[bytes, Lane] = {}
        self._heads: list[_Listing] = []
        self._owned = defaultdict[str, int](int)
        self._serial = count()
        self._discarded = 0

    def __len__(self) -> int:
        return len(self._ready)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ready)

    def __contains__(self, key: str) -> bool:
        return key in self._ready

    def first_place(self) -> tuple[int, int] | None:
        """About that of the first pod, since one that has been discarded may still stand there."""
        return self._heads[0][:2] if self._ready else None

    def add(self, key: str, lane_key: bytes, priority: int, arrival: int) -> None:
        if (lane := self._lanes.get(lane_key)) is None:
            lane = self._lanes[lane_key] = Lane(self, lane_key, priority)
        self._ready[key] = item = (arrival, key)
        heappush(lane.pods, item)
        if lane.listing is None or arrival < lane.listing[1]:
            heappush(self._heads, self._list(lane))

    def discard(self, key: str) -> bool:
        if self._ready.pop(key, None) is None:
            return False
        self._discarded += 1
        if self._discarded > 1024 + len(self._ready):  # With no worker, nothing else would clear them out.
            self._compact()
        return True

    def take(self, worker: str, most: int, workers: int, *, strict: bool) -> dict[str, Lane]:
        """The next pods of the lanes that this worker has or may have. Hand each back to `returned`.

        With `strict`, none passes a pod that is waiting for another worker. Otherwise one of equal priority may.
        """
        taken: dict[str, Lane] = {}
        heads, ready = self._heads, self._ready
        passed: list[_Listing] = []
        share = -(-len(self._lanes) // workers)
        while heads and len(taken) < most and len(passed) < 4 * most + 1024:
            lane = heads[0][3]
            if heads[0] is not lane.listing:
                heappop(heads)
                continue
            if passed and (strict or lane.priority < passed[0][3].priority):
                break  # It could take the room of the pods that are waiting for another worker.
            item = lane.pods[0]
            if ready.get(item[1]) is item:
                if lane.worker != worker:
                    if lane.worker or self._owned.get(worker, 0) >= share:
                        passed.append(heappop(heads))
                        continue
                    lane.worker = worker
                    self._owned[worker] += 1
                del ready[item[1]]
                taken[item[1]] = lane
                lane.lent += 1
            heappop(lane.pods)
            if lane.pods:
                heapreplace(heads, self._list(lane))
            else:
                heappop(heads)
                self._unlist(lane)
        for listing in passed:
            heappush(heads, listing)
        return taken

    def returned(self, lane: Lane) -> None:
        lane.lent -= 1
        if not lane.lent:
            self._owned[lane.worker] -= 1
            if not self._owned[lane.worker]:
                del self._owned[lane.worker]
            lane.worker = ""
            if not lane.pods:
                del self._lanes[lane.key]

    def _list(self, lane: Lane) -> _Listing:
        lane.listing = (-lane.priority, lane.pods[0][0], next(self._serial), lane)
        return lane.listing

    def _unlist(self, lane: Lane) -> None:
        lane.listing = None
        if not lane.lent:
            del self._lanes[lane.key]

    def _compact(self) -> None:
        self._discarded = 0
        self._heads = []
        for lane in list(self._lanes.values()):
            lane.pods = sorted(item for item in lane.pods if self._ready.get(item[1]) is item)
            if lane.pods:
                self._heads.append(self._list(lane))
            else:
                self._unlist(lane)
        heapify(self._heads)
