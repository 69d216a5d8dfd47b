"""Evicts the pods that a NoExecute taint drives off their node, once their toleration has run out.

Its clocks start when it first sees a taint, so after a failover an eviction comes late and never early.
"""

from heapq import heappop, heappush
from math import inf

from asched.cluster.pods import Change
from asched.cluster.records import NODES, Entry, Evict, RollCall
from asched.cluster.snapshot import Snapshot
from asched.cluster.state import State
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.taints import NO_EXECUTE, NOT_READY, UNREACHABLE, Taint

_MOST_AT_ONCE = 256
_SPARE_TIMERS = 1024


class Evictor:
    def __init__(self, state: State, snapshot: Snapshot, down_toleration_s: float, now: float) -> None:
        """`down_toleration_s` is for pods that say nothing of nodes that are not ready or unreachable."""
        self._state, self._snapshot, self._down_toleration_s = state, snapshot, down_toleration_s
        self._tainted_at: dict[str, dict[Taint, float]] = {}
        self._came_at: dict[str, dict[str, float]] = {}
        """By tainted node: when the pods came that were not there before."""
        self._timers: tuple[list[tuple[float, str]], ...] = ([], [])
        """Heaps of deadline and pod: for evictions, and for losses. A timer only says when to look."""
        self._most_timers = _SPARE_TIMERS
        self._roll_called_at = -inf
        for node in state.nodes.values():
            self._follow_node(node.key, None, node, now)

    def observe(self, entry: Entry, changes: list[Change], now: float) -> None:
        """Call it after the snapshot has applied the changes."""
        if entry.writer == NODES and RollCall() in entry.records:
            self._roll_called_at = now
        if entry.writer != NODES and not self._tainted_at:
            return
        for old, new in changes:
            if isinstance(new, Pod) or isinstance(old, Pod):
                self._follow_pod(old, new, now)
            elif isinstance(either := new or old, Node):
                self._follow_node(either.key, old, new, now)
        if sum(map(len, self._timers)) > self._most_timers:
            self._renew_timers()

    def deadline(self) -> float:
        evictions, losses = self._timers
        if losses and losses[0][0] <= self._roll_called_at:
            return losses[0][0]
        return evictions[0][0] if evictions else inf

    def due(self, now: float) -> list[Evict]:
        records: dict[str, Evict] = {}
        # A node is lost only on the word of a nodes service that would have heard it.
        for lost, clock in ((False, now), (True, self._roll_called_at)):
            timers = self._timers[lost]
            while timers and timers[0][0] <= clock and len(records) < _MOST_AT_ONCE:
                _, key = heappop(timers)
                if pod := self._state.pods.get(key):
                    for deadline, taint, is_loss in self._deadlines(pod):
                        if is_loss == lost and deadline <= clock:
                            records[key] = Evict(key, pod.uid, pod.node, taint.key, lost)
        return list(records.values())

    def _follow_node(self, name: str, old: Object | None, new: Object | None, now: float) -> None:
        before, came_at = self._tainted_at.pop(name, {}), self._came_at.pop(name, {})
        if isinstance(new, Node) and (taints := [taint for taint in new.all_taints if taint.effect == NO_EXECUTE]):
            self._tainted_at[name], self._came_at[name] = {taint: before.get(taint, now) for taint in taints}, came_at
            same = isinstance(old, Node) and old.silent == new.silent and self._tainted_at[name] == before
            if not same and (row := self._snapshot.live_row(name)):
                for key in sorted(row.pods):
                    if pod := self._state.pods.get(key):
                        self._watch(pod)

    def _follow_pod(self, old: Object | None, new: Object | None, now: float) -> None:
        was_on = old.node if isinstance(old, Pod) else ""
        if isinstance(old, Pod) and was_on in self._came_at and not (isinstance(new, Pod) and new.node == was_on):
            self._came_at[was_on].pop(old.key, None)
        if isinstance(new, Pod) and new.node in self._came_at:
            if new.node != was_on:
                self._came_at[new.node][new.key] = now
            if new.node != was_on or (isinstance(old, Pod) and old.shape is not new.shape):
                self._watch(new)

    def _watch(self, pod: Pod) -> None:
        for deadline, _, lost in self._deadlines(pod):
            heappush(self._timers[lost], (deadline, pod.key))

    def _renew_timers(self) -> None:
        """Those of pods that have gone would otherwise stay for as long as the toleration."""
        keys = sorted({key for timers in self._timers for _, key in timers})
        self._timers = ([], [])
        for key in keys:
            if pod := self._state.pods.get(key):
                self._watch(pod)
        self._most_timers = 2 * sum(map(len, self._timers)) + _SPARE_TIMERS

    def _deadlines(self, pod: Pod) -> list[tuple[float, Taint, bool]]:
        found = []
        for taint, since in self._tainted_at.get(pod.node, {}).items() if pod.placed else ():
            lost = taint.key == UNREACHABLE and self._state.heartbeats.get(pod.node, False)
            if (lost or not pod.terminating) and (toleration_s := self._toleration_s(pod, taint)) < inf:
                found.append((max(since, self._came_at[pod.node].get(pod.key, since)) + toleration_s, taint, lost))
        return found

    def _toleration_s(self, pod: Pod, taint: Taint) -> float:
        for toleration in pod.shape.spec.tolerations:
            if toleration.tolerates(taint):
                return inf if toleration.seconds is None else max(toleration.seconds, 0)
        return self._down_toleration_s if taint.key in (NOT_READY, UNREACHABLE) else 0
