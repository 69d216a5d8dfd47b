"""The scheduling queue: which pending pod is tried next. Every pending pod is in exactly one place:

    held ──▶ active ──take──▶ in flight ──▶ bound
               ▲                  │ failed
               └── backoff ◀── unschedulable, or gated

A pod is held until LOG has the nodes that were stored before it. Nothing here is stored: a new queue starts from the
pending pods and tries each again.
"""

from collections import OrderedDict, deque
from itertools import count

from asched.config.configuration import Configuration
from asched.objects.pod import GATED, SCHEDULER_ERROR, Failure, Pod
from asched.queue.active import Active, Lane
from asched.queue.backoff import Backoff, backoff_s
from asched.queue.hints import Interest, hints_of
from asched.queue.unschedulable import Unschedulable
from asched.state.lifecycle import Change
from asched.state.records import NODES, Bind, Fail, Outcome, Preempt
from asched.state.state import State

_SET_ASIDE_S = 120
_LONGEST_SET_ASIDE_S = 3600
_MaybePod = Pod | None  # Made once: a union costs more to build than to test.


class Flight:
    """Pods that were taken together, for one attempt each."""

    def __init__(self, position: int) -> None:
        self.position = position
        self.pods: dict[str, Lane] = {}
        """Those that are still in flight."""
        self.doubtful = False
        """Its worker may have assumed what did not come about, so its failures may be mistaken."""

    def doubt(self) -> None:
        self.doubtful = True


class SchedulingQueue:
    def __init__(self, state: State, configuration: Configuration, now: float) -> None:
        self.pending_bytes = 0
        self._state = state
        self._configuration = configuration
        self._arrivals: dict[str, int] = {}
        self._held: OrderedDict[str, int] = OrderedDict()
        self._active = Active()
        self._in_flight: dict[str, Flight] = {}
        self._backoff = Backoff()
        self._unschedulable = Unschedulable(configuration, state.catalog)
        self._gated: set[str] = set()
        self._too_slow: dict[str, int] = {}
        """How often each pod's attempt has held up a worker. Such a pod gets a far longer backoff."""
        self._flights: dict[Flight, None] = {}
        self._recent = deque[tuple[int, list[Change]]]()
        """What has changed since the oldest open flight was taken, by position."""
        self._serial = count(1)
        for pod in state.pods.values():
            self._follow(None, pod, now)

    def __len__(self) -> int:
        return len(self._arrivals)

    def sizes(self) -> dict[str, int]:
        """Held pods and those in flight count as active."""
        return {
            "active": len(self._held) + len(self._active) + len(self._in_flight),
            "backoff": len(self._backoff),
            "unschedulable": len(self._unschedulable),
            "gated": len(self._gated),
        }

    def deadline(self) -> float:
        """When `has_ready` next has pods to wake."""
        return min(self._backoff.deadline(), self._unschedulable.deadline())

    def check_invariants(self) -> None:
        """For tests: it visits every pod."""
        pending = {key: pod for key, pod in self._state.pods.items() if pod.pending}
        places = [*self._held, *self._active, *self._in_flight, *self._backoff, *self._unschedulable, *self._gated]
        assert sorted(places) == sorted(pending) == sorted(self._arrivals), "a pending pod is not in exactly one place"
        assert self._in_flight == {key: flight for flight in self._flights for key in flight.pods}
        assert self.pending_bytes == sum(len(pod.shape.stored) + len(pod.payload) for pod in pending.values())

    def observe(self, changes: list[Change], now: float) -> None:
        """Call it after the state has applied an entry."""
        state = self._state
        for old, new in changes:
            if isinstance(old, _MaybePod) and isinstance(new, _MaybePod):
                self._follow(old, new, now)
        if self._unschedulable:
            for hint in hints_of(changes):
                for key in self._unschedulable.helped_by(hint, now):
                    self._wake(key, now)
        if self._flights and changes:
            self._recent.append((state.position, changes))
        # The node inbox may have lost its tail, and end before what a pod was first held for.
        while self._held and min(next(iter(self._held.values())), state.after_nodes) <= state.cursors[NODES]:
            self._admit(state.pods[self._held.popitem(last=False)[0]], now)

    def has_ready(self, now: float) -> bool:
        """Wakes the pods whose time has come, and says whether any is active."""
        for key in self._unschedulable.overdue(now):
            self._wake(key, now)
        for key in self._backoff.due(now):
            self._activate(key)
        return bool(self._active)

    def take(self, flight: Flight, worker: str, most: int, workers: int) -> None:
        """Fills the flight with the next pods that this worker may have. Unless there are none, `close` it later."""
        flight.pods = self._active.take(worker, most, workers)
        if flight.pods:
            self._flights[flight] = None
            self._in_flight.update(dict.fromkeys(flight.pods, flight))

    def settle(self, outcome: Outcome, flight: Flight | None, now: float) -> None:
        """Moves on the pods that failed. `flight` is None if it was closed before its outcome came."""
        missed: dict[tuple[object, ...], bool] = {}
        for step in outcome.steps:
            if isinstance(step, Bind) or not self._is_waiting(step):
                continue
            pod = self._state.pods[step.key]
            failure = step.failure
            if isinstance(step, Preempt):  # Its next attempt looks at one node.
                self._too_slow.pop(step.key, None)
            trusted = flight is not None and step.key in flight.pods and not flight.doubtful
            self._withdraw(step.key, as_assumed=self._in_flight.get(step.key) is flight)
            if trusted and failure.reason == GATED:
                self._gated.add(step.key)
                continue
            if trusted and failure.reason != SCHEDULER_ERROR and pod.nominated == step.nominated:
                if (interest := Interest.key(pod, failure)) not in missed:
                    missed[interest] = self._was_helped_since(outcome.judged, pod, failure)
                if not missed[interest]:
                    self._unschedulable.add(pod, failure, now)
                    continue
            self._backoff.add(step.key, now + self._delay_s(pod))

    def close(self, flight: Flight) -> None:
        """The pods that are still in this flight are tried again at once."""
        del self._flights[flight]
        for key in list(flight.pods):
            self._withdraw(key)
            self._activate(key)
        oldest = next((each.position for each in self._flights), self._state.position)
        while self._recent and self._recent[0][0] <= oldest:
            self._recent.popleft()

    def set_aside(self, key: str, now: float) -> None:
        """For a pod whose attempt holds up a worker."""
        if key in self._arrivals and key not in self._held:
            self._too_slow[key] = self._too_slow.get(key, 0) + 1
            self._withdraw(key, as_assumed=False)
            self._backoff.add(key, now + self._delay_s(self._state.pods[key]))

    def _follow(self, old: Pod | None, new: Pod | None, now: float) -> None:
        was = old if old and old.pending else None
        stays = new if new and new.pending else None
        if was and stays and (was.shape, was.claims, was.missing) == (stays.shape, stays.claims, stays.missing):
            self.pending_bytes += len(stays.payload) - len(was.payload)
            if was.nominated and not stays.nominated:
                self._wake(stays.key, now)
            return
        if was:
            self._withdraw(was.key, as_assumed=bool(new and new.binding))
            self._too_slow.pop(was.key, None)
            self.pending_bytes -= len(was.shape.stored) + len(was.payload)
            if not stays:
                del self._arrivals[was.key]
        if stays:
            self.pending_bytes += len(stays.shape.stored) + len(stays.payload)
            if not was:
                self._arrivals[stays.key] = next(self._serial)
            if self._held or self._state.after_nodes > self._state.cursors[NODES]:
                self._held[stays.key] = self._state.after_nodes
            else:
                self._admit(stays, now)

    def _admit(self, pod: Pod, now: float) -> None:
        if pod.attempts:  # Its node handed it back, or it failed under an earlier queue.
            self._backoff.add(pod.key, now + self._delay_s(pod))
        else:
            self._active.add(pod, self._arrivals[pod.key])

    def _is_waiting(self, step: Fail | Preempt) -> bool:
        """Whether the step is about a pod that is still here, and has been admitted."""
        return step.key in self._arrivals and step.key not in self._held and self._state.pods[step.key].uid == step.uid

    def _withdraw(self, key: str, *, as_assumed: bool = True) -> None:
        """Take a pod out of whichever place it is in. `as_assumed` if its worker expects just that."""
        if flight := self._in_flight.pop(key, None):
            self._active.returned(flight.pods.pop(key))
            if not as_assumed:
                flight.doubt()
        elif not (self._active.discard(key) or self._backoff.discard(key)):
            self._held.pop(key, None)
            self._gated.discard(key)
            self._unschedulable.discard(key)

    def _activate(self, key: str) -> None:
        self._active.add(self._state.pods[key], self._arrivals[key])

    def _wake(self, key: str, now: float) -> None:
        if (failed_at := self._unschedulable.discard(key)) is not None:
            self._backoff.add(key, max(now, failed_at + self._delay_s(self._state.pods.get(key))))

    def _delay_s(self, pod: Pod | None) -> float:
        if pod and pod.key in self._too_slow:
            return backoff_s(self._too_slow[pod.key], _SET_ASIDE_S, _LONGEST_SET_ASIDE_S)
        configuration = self._configuration
        return backoff_s(pod.attempts if pod else 1, configuration.initial_backoff_s, configuration.max_backoff_s)

    def _was_helped_since(self, judged: int, pod: Pod, failure: Failure) -> bool:
        interest = Interest(pod, failure, self._configuration)
        changes = (change for position, changes in self._recent if position > judged for change in changes)
        hints = (hint for hint in hints_of(changes) if hint.topic in interest.topics)
        return any(interest.is_helped_by(hint, self._state.catalog) for hint in hints)
