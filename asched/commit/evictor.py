"""Evicts the pods that a NoExecute taint drives off their node, once their toleration has run out.

Its clocks start when it first sees a taint, so after a failover an eviction comes late and never early.
"""

from heapq import heappop, heappush
from math import inf

from asched.cluster.pods import Change
from asched.cluster.records import NODES, Entry, Evict, RollCall
from asched.cluster.snapshot import Snapshot
from asched.cluster.state import State
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.taints import NO_EXECUTE, NOT_READY, UNREACHABLE, Taint

_MOST_AT_ONCE = 256


class Evictor:
    def __init__(self, state: State, snapshot: Snapshot, down_toleration_s: float, now: float) -> None:
        """`down_toleration_s` is for pods that say nothing of nodes that are not ready or unreachable."""
        self._state, self._snapshot, self._down_toleration_s = state, snapshot, down_toleration_s
        self._tainted_at: dict[str, dict[Taint, float]] = {}
        self._timers: tuple[list[tuple[float, str, float]], ...] = ([], [])
        """Heaps of deadline, pod and when it came to its node: for evictions, and for losses."""
        self._roll_called_at = -inf
        for node in state.nodes.values():
            self._follow_node(node.key, node, now)

    def observe(self, entry: Entry, changes: list[Change], now: float) -> None:
        """Call it after the snapshot has applied the changes."""
        if entry.writer == NODES and RollCall() in entry.records:
            self._roll_called_at = now
        if entry.writer != NODES and not self._tainted_at:
            return
        for old, new in changes:
            if isinstance(either := new or old, Node):
                self._follow_node(either.key, self._state.nodes.get(either.key), now)
            elif isinstance(new, Pod) and new.node in self._tainted_at and not _same_terms(old, new):
                self._watch(new, now)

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
                _, key, came = heappop(timers)
                if pod := self._state.pods.get(key):
                    for deadline, taint, is_loss in self._deadlines(pod, came):
                        if is_loss == lost and deadline <= clock:
                            records[key] = Evict(key, pod.uid, pod.node, taint.key, lost)
        return list(records.values())

    def _follow_node(self, name: str, node: Node | None, now: float) -> None:
        before = self._tainted_at.pop(name, {})
        taints = [taint for taint in node.all_taints if taint.effect == NO_EXECUTE] if node else []
        if node and taints:
            self._tainted_at[name] = {taint: before.get(taint, now) for taint in taints}
            if (node.silent or self._tainted_at[name] != before) and (row := self._snapshot.live_row(name)):
                for key in sorted(row.pods):
                    if pod := self._state.pods.get(key):
                        self._watch(pod, -inf)

    def _watch(self, pod: Pod, came: float) -> None:
        for deadline, _, lost in self._deadlines(pod, came):
            heappush(self._timers[lost], (deadline, pod.key, came))

    def _deadlines(self, pod: Pod, came: float) -> list[tuple[float, Taint, bool]]:
        found = []
        for taint, since in self._tainted_at.get(pod.node, {}).items() if pod.placed else ():
            lost = taint.key == UNREACHABLE and self._state.heartbeats.get(pod.node, False)
            if (lost or not pod.terminating) and (toleration_s := self._toleration_s(pod, taint)) < inf:
                found.append((max(since, came) + toleration_s, taint, lost))
        return found

    def _toleration_s(self, pod: Pod, taint: Taint) -> float:
        for toleration in pod.shape.spec.tolerations:
            if toleration.tolerates(taint):
                return inf if toleration.seconds is None else max(toleration.seconds, 0)
        return self._down_toleration_s if taint.key in (NOT_READY, UNREACHABLE) else 0


def _same_terms(old: object, new: Pod) -> bool:
    return isinstance(old, Pod) and old.node == new.node and old.shape is new.shape
