"""Evicts the pods that a NoExecute taint drives off their node, once their toleration has run out.

A deleted node counts as an unreachable one. The clocks start when the evictor first sees a taint, so after a failover
an eviction comes late and never early.
"""

from heapq import heappop, heappush
from math import inf

from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.taints import NO_EXECUTE, NOT_READY, UNREACHABLE, Taint, first_toleration
from asched.snapshot.snapshot import Snapshot
from asched.state.lifecycle import Change
from asched.state.records import BINDER, NODES, Entry, Evict, SilenceConfirmed, Sweep
from asched.state.state import State

_MOST_AT_ONCE = 256
_SPARE_TIMERS = 1024
_UNREACHABLE = Taint(UNREACHABLE, NO_EXECUTE)


class Evictor:
    def __init__(self, state: State, snapshot: Snapshot, down_toleration_s: float, now: float) -> None:
        """`down_toleration_s` is for pods that say nothing of nodes that are not ready or unreachable."""
        self._state = state
        self._snapshot = snapshot
        self._down_toleration_s = down_toleration_s
        self._tainted_at: dict[str, dict[Taint, float]] = {}
        self._came_at: dict[str, dict[str, float]] = {}
        """By tainted node: when the pods came that were not there before."""
        self._timers: tuple[list[tuple[float, str]], ...] = ([], [])
        """Heaps of deadline and pod. The second waits for confirmed silence. A timer only says when to look."""
        self._most_timers = _SPARE_TIMERS
        self._confirmed_at = -inf
        for name in (*state.nodes, *state.deleted_nodes):
            self._follow_node(name, None, state.nodes.get(name), now)

    def observe(self, entry: Entry, changes: list[Change], now: float) -> None:
        """Call it after the snapshot has applied the changes."""
        if entry.writer == NODES and SilenceConfirmed() in entry.records:
            self._confirmed_at = now
        for record in entry.records if entry.writer == BINDER else ():
            for name in record.nodes if isinstance(record, Sweep) else ():
                if name not in self._state.nodes:
                    self._follow_node(name, None, None, now)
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
        if self._state.owner:
            return inf
        evictions, losses = self._timers
        if losses and losses[0][0] <= self._confirmed_at:
            return losses[0][0]
        return evictions[0][0] if evictions else inf

    def due(self, now: float) -> list[Evict]:
        """An owner, such as Kubernetes, evicts for taints and lost nodes itself."""
        if self._state.owner:
            return []
        records: dict[str, Evict] = {}
        # A silent node is lost only on the word of a nodes service that would have heard it.
        for silent, clock in ((False, now), (True, self._confirmed_at)):
            timers = self._timers[silent]
            while timers and timers[0][0] <= clock and len(records) < _MOST_AT_ONCE:
                _, key = heappop(timers)
                if pod := self._state.pods.get(key):
                    deadline, taint_key = self._deadlines(pod).get(silent, (inf, ""))
                    if deadline <= clock:
                        lost = silent or pod.node in self._state.deleted_nodes
                        records[key] = Evict(key, pod.uid, pod.node, taint_key, lost)
        return list(records.values())

    def _follow_node(self, name: str, old: Object | None, new: Object | None, now: float) -> None:
        before = self._tainted_at.pop(name, {})
        came_at = self._came_at.pop(name, {})
        if isinstance(new, Node):
            taints = [taint for taint in new.all_taints if taint.effect == NO_EXECUTE]
        else:
            taints = [_UNREACHABLE] if name in self._state.deleted_nodes else []
        if taints:
            self._tainted_at[name] = {taint: before.get(taint, now) for taint in taints}
            self._came_at[name] = came_at
            as_silent = isinstance(old, Node) and isinstance(new, Node) and old.silent == new.silent
            if not (as_silent and self._tainted_at[name] == before) and (row := self._snapshot.row_named.get(name)):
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
            if new.node != was_on or (isinstance(old, Pod) and (old.shape, old.evicted) != (new.shape, new.evicted)):
                self._watch(new)

    def _watch(self, pod: Pod) -> None:
        for silent, (deadline, _) in self._deadlines(pod).items():
            heappush(self._timers[silent], (deadline, pod.key))

    def _renew_timers(self) -> None:
        """Those of pods that have gone would otherwise stay for as long as the toleration."""
        keys = sorted({key for timers in self._timers for _, key in timers})
        self._timers = ([], [])
        for key in keys:
            if pod := self._state.pods.get(key):
                self._watch(pod)
        self._most_timers = 2 * sum(map(len, self._timers)) + _SPARE_TIMERS

    def _deadlines(self, pod: Pod) -> dict[bool, tuple[float, str]]:
        """The pod's earliest deadline and its taint's key, by whether the node's silence is the cause."""
        earliest: dict[bool, tuple[float, str]] = {}
        deleted = pod.node in self._state.deleted_nodes
        for taint, since in self._tainted_at.get(pod.node, {}).items() if pod.placed else ():
            silent = taint.key == UNREACHABLE and self._state.heartbeats.get(pod.node, False)
            if pod.terminating and not (silent or deleted):
                continue
            toleration_s = self._toleration_s(pod, taint)
            if deleted and toleration_s == inf:  # No pod stays for ever on a node that does not exist.
                toleration_s = self._down_toleration_s
            deadline = max(since, self._came_at[pod.node].get(pod.key, since)) + toleration_s
            if deadline < earliest.get(silent, (inf,))[0]:
                earliest[silent] = deadline, taint.key
        return earliest

    def _toleration_s(self, pod: Pod, taint: Taint) -> float:
        if toleration := first_toleration(taint, pod.shape.spec.tolerations):
            return inf if toleration.seconds is None else max(toleration.seconds, 0)
        return self._down_toleration_s if taint.key in (NOT_READY, UNREACHABLE) else 0
