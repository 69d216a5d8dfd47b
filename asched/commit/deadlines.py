"""Evicts the pods that outlive their `activeDeadlineSeconds`. It goes by LOG's time, so a failover delays nothing."""

from heapq import heapify, heappop, heappush
from math import inf

from asched.objects.pod import Pod
from asched.state.lifecycle import Change
from asched.state.records import Expire
from asched.state.state import State

_MOST_AT_ONCE = 256
_SPARE_TIMERS = 1024


def _expiry(pod: object) -> float:
    if isinstance(pod, Pod) and pod.deadline_s and pod.placed and not pod.terminating:
        return pod.since + pod.deadline_s
    return inf


class Deadlines:
    def __init__(self, state: State) -> None:
        self._state = state
        self._timers: list[tuple[float, str]] = []
        """A heap of times and pods. A timer only says when to look."""
        self._most_timers = 0
        self._renew([key for key, pod in state.pods.items() if pod.deadline_s])

    def observe(self, changes: list[Change]) -> None:
        for old, new in changes:
            if isinstance(new, Pod) and new.deadline_s and inf > (expiry := _expiry(new)) != _expiry(old):
                heappush(self._timers, (expiry, new.key))
        if len(self._timers) > self._most_timers:  # Those of pods that ended early would stay for as long as allowed.
            self._renew(list(dict.fromkeys(key for _, key in self._timers)))

    def next_expiry(self) -> float:
        """An owner, such as Kubernetes, enforces deadlines itself."""
        return self._timers[0][0] if self._timers and not self._state.owner else inf

    def due(self, log_time: float) -> list[Expire]:
        records: dict[str, Expire] = {}
        while self.next_expiry() <= log_time and len(records) < _MOST_AT_ONCE:
            _, key = heappop(self._timers)
            if (pod := self._state.pods.get(key)) and _expiry(pod) <= log_time:
                records[key] = Expire(key, pod.uid, pod.node)
        return list(records.values())

    def _renew(self, keys: list[str]) -> None:
        self._timers = [(expiry, key) for key in keys if (expiry := _expiry(self._state.pods.get(key))) < inf]
        heapify(self._timers)
        self._most_timers = 2 * len(self._timers) + _SPARE_TIMERS
