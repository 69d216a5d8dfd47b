"""The scheduling queue: which pending pod is tried next. Every pending pod is in exactly one place:

    held ──▶ active ──take──▶ in flight ──▶ bound
              ▲  ▲                │ failed
              │  └── backoff ◀── unschedulable, or gated
              └─────── offer ─────┘

A pod is held until LOG has the nodes that were stored before it. One that has failed also stands in the line, wherever
it is, until it is offered room. Nothing here is stored: a new queue starts from the pending pods.
"""

from collections import OrderedDict, deque
from itertools import count
from math import inf

from asched.config.configuration import Configuration
from asched.objects.pod import GATED, SCHEDULER_ERROR, Failure, Pod
from asched.queue.active import Active, Lane
from asched.queue.backoff import Backoff, Place, backoff_s
from asched.queue.hints import Interest, hints_of
from asched.queue.line import Group, Line
from asched.queue.offers import Offers
from asched.queue.turns import Turns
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
        self.saw_all_until = inf
        """Its worker may hide the room that freed after this position, for pods that have since joined the line."""
        self.reserver = ""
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
        self._unschedulable = Unschedulable(configuration.max_unschedulable_s)
        self._gated: set[str] = set()
        self._line = Line(configuration, state.catalog)
        self._offers = Offers(state, configuration, self._line)
        self._turns = Turns(state, self._line, self._offers.open)
        self._offered_late: set[str] = set()
        """The pods that got their offer in flight, so that their attempt has not seen the room."""
        self._refusers: set[str] = set()
        """The pods that have just failed on room that they fit. If that happens again, a plugin is inconsistent."""
        self._moving: dict[Group, None] = {}
        """The stirred groups that a pod has left. What became of it may become of its equals."""
        self._has_arrivals = False
        self._log_ahead_s = state.lifecycle.now - now
        self._too_slow: dict[str, int] = {}
        """How often each pod's attempt has held up a worker. Such a pod gets a far longer backoff."""
        self._flights: dict[Flight, None] = {}
        self._recent = deque[tuple[int, list[Change]]]()
        """What has changed since the oldest open flight was taken, by position."""
        self._serial = count(1)
        for pod in state.pods.values():
            self._follow(None, pod, now)
        self._offers.note_freed((None, node) for node in state.nodes.values())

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

    @property
    def others_wait(self) -> bool:
        return bool(self._line or self._offers.open)

    @property
    def has_offers(self) -> bool:
        """While it has, the order of the pods' attempts decides who gets the room."""
        return bool(self._offers.open)

    @property
    def is_catching_up(self) -> bool:
        """Whether room has yet to be offered, or reserved, after what has happened so far."""
        pod = self._turns.pod
        return self._offers.is_behind or bool(pod and not pod.reserves and self._is_idle(pod.key))

    def deadline(self) -> float:
        """When `has_ready` next has work."""
        if self._offers.is_behind:
            return -inf
        turns = self._turns
        turn_at = turns.due_at if turns.pod and self._is_idle(turns.pod.key) else inf
        backoff_at = self._backoff.deadline(idle=not self._active)
        return min(backoff_at, self._unschedulable.deadline(), turn_at, turns.rest_ends_at)

    def check_invariants(self) -> None:
        """For tests: it visits every pod."""
        pending = {key: pod for key, pod in self._state.pods.items() if pod.pending}
        places = [*self._held, *self._active, *self._in_flight, *self._backoff, *self._unschedulable, *self._gated]
        assert sorted(places) == sorted(pending) == sorted(self._arrivals), "a pending pod is not in exactly one place"
        assert {*self._unschedulable} <= {*self._line} <= pending.keys() - self._offers.open.keys()
        assert self._offers.open.keys() <= {*self._active, *self._in_flight}
        assert self._in_flight == {key: flight for flight in self._flights for key in flight.pods}
        assert self.pending_bytes == sum(len(pod.shape.stored) + len(pod.payload) for pod in pending.values())

    def observe(self, changes: list[Change], now: float) -> None:
        """Call it after the state has applied an entry."""
        state = self._state
        self._log_ahead_s = state.lifecycle.now - now
        self._offers.observe(changes)
        for old, new in changes:
            if isinstance(old, _MaybePod) and isinstance(new, _MaybePod):
                self._follow(old, new, now)
        if self._line.is_listening:
            for hint in hints_of(changes):
                for group in self._line.helped_by(hint, now):
                    self._wake(group.first, now)
        if self._flights and changes:
            self._recent.append((state.position, changes))
        # The node inbox may have lost its tail, and end before what a pod was first held for.
        while self._held and min(next(iter(self._held.values())), state.after_nodes) <= state.cursors[NODES]:
            self._admit(state.pods[self._held.popitem(last=False)[0]], now)

    def has_ready(self, now: float) -> bool:
        """Wakes the pods that get room or whose time has come, and says whether any is active."""
        last_offered = self._make_offers(now)
        self._see_to_turn(last_offered, now)
        self._wake_equals()
        for key in self._unschedulable.overdue(now, self._line.group_of):
            self._wake(key, now)
        for key in self._backoff.due(now):
            self._activate(key)
        if not self._active:
            for key in self._backoff.early(now):
                self._activate(key)
        return bool(self._active)

    def take(self, flight: Flight, worker: str, most: int, workers: int) -> None:
        """Fills the flight with the next pods that this worker may have. Unless there are none, `close` it later."""
        flight.pods = self._active.take(worker, most, workers, strict=self.has_offers)
        if flight.pods:
            flight.reserver = self._turns.pod.key if self._turns.pod else ""
            self._flights[flight] = None
            self._in_flight.update(dict.fromkeys(flight.pods, flight))

    def settle(self, outcome: Outcome, flight: Flight | None, now: float) -> None:
        """Moves on the pods that failed. `flight` is None if it was closed before its outcome came."""
        if not (steps := [step for step in outcome.steps if not isinstance(step, Bind) and self._is_waiting(step)]):
            return
        seen = min(outcome.judged, flight.saw_all_until) if flight else outcome.judged
        unseen = [change for position, changes in self._recent if position > seen for change in changes]
        helped: dict[Group, bool] = {}
        for step in steps:
            trusted = flight is not None and step.key in flight.pods and not flight.doubtful
            group = self._settle_failure(step, flight, now)
            if group is None:
                continue
            pod = self._state.pods[step.key]
            if trusted and pod.nominated == step.nominated:
                if group not in helped:
                    helped[group] = self._is_helped(group.interest, unseen)
                if not helped[group]:
                    self._line.calm(group)
                    if flight and flight.reserver == step.key:
                        self._turns.pass_on(pod, group, next(self._serial), now)
                    continue
            self._line.stir(group)
            self._wake(group.first, now)
        self._offers.note_freed(unseen)
        for other in self._flights if flight and any(step.failure.crowded for step in steps) else ():
            other.saw_all_until = min(other.saw_all_until, flight.position if flight else inf)

    def close(self, flight: Flight) -> None:
        """The pods that are still in this flight are tried again at once."""
        del self._flights[flight]
        for key in list(flight.pods):
            self._withdraw(key)
            self._offered_late.discard(key)
            self._activate(key)
        oldest = min([min(each.position, each.saw_all_until) for each in self._flights], default=inf)
        while self._recent and self._recent[0][0] <= oldest:
            self._recent.popleft()

    def set_aside(self, key: str, now: float) -> None:
        """For a pod whose attempt holds up a worker."""
        if key in self._arrivals and key not in self._held:
            self._too_slow[key] = self._too_slow.get(key, 0) + 1
            self._withdraw(key, as_assumed=False)
            self._leave_line(key)
            self._backoff.add(key, now + self._delay_s(self._state.pods[key]))

    def _follow(self, old: Pod | None, new: Pod | None, now: float) -> None:
        was = old if old and old.pending else None
        stays = new if new and new.pending else None
        if was and stays and _asks_the_same(was, stays):
            self.pending_bytes += len(stays.payload) - len(was.payload)
            if was.nominated and not stays.nominated:
                self._wake(stays.key, now)
            return
        if was:
            self._withdraw(was.key, as_assumed=bool(new and new.binding))
            if was.attempts or self._too_slow or self._line or self._offers.open:
                self._forget_failures(was, is_bound=bool(new and new.node))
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

    def _forget_failures(self, pod: Pod, *, is_bound: bool) -> None:
        self._too_slow.pop(pod.key, None)
        self._refusers.discard(pod.key)
        self._leave_line(pod.key)
        if is_bound and pod.attempts:
            self._backoff.credit()

    def _admit(self, pod: Pod, now: float) -> None:
        if not pod.attempts:
            self._active.add(pod, self._arrivals[pod.key])
            self._has_arrivals = True
        elif pod.failure is None or pod.failure.reason in (SCHEDULER_ERROR, GATED):  # Without one, it was released.
            self._backoff.add(pod.key, now + self._delay_s(pod))
        else:  # It failed under an earlier queue, which may have missed a change.
            group = self._join_line(pod, pod.failure, now)
            self._line.stir(group)
            self._wake(group.first, now)

    def _settle_failure(self, step: Fail | Preempt, flight: Flight | None, now: float) -> Group | None:
        """Returns the pod's group, if it now waits in line."""
        pod, failure = self._state.pods[step.key], step.failure
        trusted = flight is not None and step.key in flight.pods and not flight.doubtful
        if isinstance(step, Preempt):  # Its next attempt looks at one node.
            self._too_slow.pop(step.key, None)
        self._withdraw(step.key, as_assumed=self._in_flight.get(step.key) is flight)
        keeps_failing = self._refuses_again(pod, trusted=trusted)
        if keeps_failing or failure.reason in (SCHEDULER_ERROR, GATED):
            self._leave_line(step.key)
            if trusted and failure.reason == GATED:
                self._gated.add(step.key)
            else:
                self._backoff.add(step.key, now + self._delay_s(pod))
            return None
        return self._join_line(pod, failure, now)

    def _refuses_again(self, pod: Pod, *, trusted: bool) -> bool:
        """Ends its offer. Says whether it has now failed twice in a row on room that it fits."""
        row = self._offers.close(pod.key)
        saw_room = trusted and pod.key not in self._offered_late
        self._offered_late.discard(pod.key)
        if not (row and saw_room and self._offers.would_take(pod, row)):
            self._refusers.discard(pod.key)
            return False
        is_repeat = pod.key in self._refusers
        self._refusers.add(pod.key)
        return is_repeat

    def _join_line(self, pod: Pod, failure: Failure, now: float) -> Group:
        group = self._line.group_of(pod.key)
        if group is None or group.key != Interest.key(pod, failure):
            self._leave_line(pod.key)
            group = self._line.add(pod, failure, self._arrivals[pod.key])
        self._unschedulable.add(pod.key, now)
        return group

    def _leave_line(self, key: str) -> None:
        self._offers.close(key)
        self._offered_late.discard(key)
        if (group := self._line.discard(key)) and group.stirred:
            self._moving[group] = None

    def _wake_equals(self) -> None:
        """Twice as many as the last time, once all of those have left."""
        for group in self._moving:
            if group.size and group.stirred and self._is_idle(group.first):
                group.stirred *= 2
                for key in self._line.leaders(group, group.stirred):
                    self._hurry(key)
        self._moving.clear()

    def _make_offers(self, now: float) -> Place | None:
        """Returns the place of the last in line of the pods that got one."""
        last = None
        for key in self._offers.make(now):
            if (group := self._line.discard(key)) and group.stirred:
                self._wake(group.first, now)
            if key in self._in_flight:
                self._offered_late.add(key)
            self._hurry(key)
            last = max(last or self._place(key), self._place(key))
        return last

    def _see_to_turn(self, last_offered: Place | None, now: float) -> None:
        """The pod whose turn it is reserves, or moves its reservation, before a later pod can take the room."""
        turns = self._turns
        turns.update(now, now + self._log_ahead_s)
        if pod := turns.pod:
            is_passed = self._has_arrivals or (last_offered is not None and last_offered > self._place(pod.key))
            if now >= turns.due_at or (self._offers.can_improve if pod.reserves else is_passed):
                self._hurry(pod.key)
        self._has_arrivals = self._offers.can_improve = False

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

    def _is_idle(self, key: str) -> bool:
        """Whether it stands in line, and no attempt is under way or about to be."""
        return key in self._unschedulable or self._backoff.may_leave_early(key)

    def _hurry(self, key: str) -> None:
        if self._is_idle(key):
            self._withdraw(key)
            self._activate(key)

    def _wake(self, key: str, now: float) -> None:
        if (failed_at := self._unschedulable.discard(key)) is not None and (pod := self._state.pods.get(key)):
            until = max(now, failed_at + self._delay_s(pod))
            self._backoff.add(key, until, None if key in self._too_slow else self._place(key))

    def _place(self, key: str) -> Place:
        return -self._state.pods[key].shape.priority, self._arrivals[key]

    def _delay_s(self, pod: Pod) -> float:
        if pod.key in self._too_slow:
            return backoff_s(self._too_slow[pod.key], _SET_ASIDE_S, _LONGEST_SET_ASIDE_S)
        return backoff_s(pod.attempts, self._configuration.initial_backoff_s, self._configuration.max_backoff_s)

    def _is_helped(self, interest: Interest, changes: list[Change]) -> bool:
        hints = (hint for hint in hints_of(changes if interest.topics else ()) if hint.topic in interest.topics)
        return any(interest.is_helped_by(hint, self._state.catalog) for hint in hints)


def _asks_the_same(old: Pod, new: Pod) -> bool:
    return (old.shape, old.claims, old.missing, old.deadline_s) == (new.shape, new.claims, new.missing, new.deadline_s)
