"""The pods that have failed: how they join the line, and what wakes them."""

from collections.abc import Sequence
from math import inf

from asched.config.configuration import Configuration
from asched.objects.pod import GATED, SCHEDULER_ERROR, Failure, Pod
from asched.objects.queues import Queue
from asched.queue.backoff import Place
from asched.queue.fairness import Fairness
from asched.queue.hints import Interest, hints_of
from asched.queue.line import Group, Line
from asched.queue.offers import Offers, freed_nodes
from asched.queue.places import Flight, Places
from asched.queue.turns import Turns
from asched.state.lifecycle import Change
from asched.state.records import Fail, Preempt
from asched.state.state import State


class Waiting:
    def __init__(
        self, state: State, configuration: Configuration, places: Places, fairness: Fairness, now: float
    ) -> None:
        self.line = Line(configuration, state.catalog, fairness)
        self.offers = Offers(state, configuration, self.line)
        self.turns = Turns(state, self.line, self.offers.open, places)
        self.has_arrivals = False
        self.as_gangs: set[str] = set()
        """The pods that have failed for their whole gang."""
        self._state = state
        self._places = places
        self._fairness = fairness
        self._offered_late: set[str] = set()
        """The pods that got their offer, or more room for it, in flight. Their attempt has not seen that room."""
        self._refusers: set[str] = set()
        """The pods that have just failed on room that they fit. If that happens again, a plugin is inconsistent."""
        self._moving: dict[Group, None] = {}
        """The stirred groups that a pod has left. What became of it may become of its equals."""
        self._log_ahead_s = state.lifecycle.now - now

    @property
    def is_catching_up(self) -> bool:
        turns = self.turns
        return self.offers.is_behind or (not turns.holds and self._places.is_idle(turns.key))

    def deadline(self) -> float:
        if self.offers.is_behind:
            return -inf
        return min(self.turns.due_at if self._places.is_idle(self.turns.key) else inf, self.turns.rest_ends_at)

    def observe(self, changes: list[Change], now: float) -> None:
        """Call it once the pods that have gone have left the line."""
        self._log_ahead_s = self._state.lifecycle.now - now
        if self.line.is_listening:
            for hint in hints_of(changes):
                for group in self.line.helped_by(hint, now):
                    self.stir(group, now)

    def wake(self, now: float) -> None:
        """Activates the pods that are offered room, the one whose turn it is to reserve, and equals of any that fit."""
        if self.line or self.offers.has_snapshot or self.turns.key:
            self._see_to_turn(self._make_offers(now), now)
            self._wake_equals()
        self.has_arrivals = False

    def settle(self, steps: Sequence[Fail | Preempt], flight: Flight | None, unseen: list[Change], now: float) -> None:
        """`unseen` is what has changed since the worker looked."""
        helped: dict[Group, bool] = {}
        has_new_queues = any(isinstance(old or new, Queue) for old, new in unseen)
        freed = freed_nodes(unseen) if self.offers.open else set()
        for step in steps:
            pod = self._state.pods[step.key]
            trusted = flight is not None and step.key in flight.pods and not flight.doubtful
            if freed and self.offers.could_use(pod, freed):
                self._offered_late.add(pod.key)
            if (group := self._settle_one(pod, step, flight, trusted, now)) is None:
                continue
            if group not in helped:
                helped[group] = has_new_queues or group.interest.is_helped_by_any(unseen, self._state.catalog)
            if not trusted or helped[group] or pod.nominated != step.nominated:
                self.stir(group, now)
            else:
                self.line.calm(group)
                had_turn = flight is not None and flight.reserver == step.key and not flight.may_be_early
                self.turns.settle(pod, group, had_turn=had_turn, now=now)
        self.offers.note_freed(unseen)

    def retry(self, key: str) -> None:
        """For a pod that comes back untried."""
        self._places.withdraw(key)
        self._offered_late.discard(key)
        if key not in self.offers.open:
            self._fairness.refund(key)
        self._places.activate(key, has_turn=key in self.offers.open, foremost=True)

    def charge(self, key: str) -> None:
        if self._fairness.tree:
            pod = self._state.pods[key]
            gang = self._state.catalog.gangs.short(pod)
            self._fairness.charge(key, list(gang.pending.values())[: gang.lacks(pod)] if gang else [pod])

    def join(self, pod: Pod, failure: Failure, now: float) -> Group:
        group = self.line.group_of(pod.key)
        if group is None or group.key != Interest.key(pod, failure):
            self.leave(pod.key)
            group = self.line.add(pod, failure, self._places.arrivals[pod.key])
        self.line.file(group, self._places.queue_of(pod))
        self._places.unschedulable.add(pod.key, now)
        return group

    def stir(self, group: Group, now: float) -> None:
        self.line.stir(group)
        self._places.wake(group.first, now)

    def leave(self, key: str) -> None:
        self.offers.close(key)
        self._fairness.refund(key)
        self._offered_late.discard(key)
        self.as_gangs.discard(key)
        if (group := self.line.discard(key)) and group.stirred:
            self._moving[group] = None

    def forget(self, pod: Pod, *, is_bound: bool) -> None:
        """For a pod that no longer waits as it did."""
        places = self._places
        if pod.attempts or places.too_slow or self.line or self.offers.open:
            places.too_slow.pop(pod.key, None)
            self._refusers.discard(pod.key)
            self.leave(pod.key)
            if is_bound and pod.attempts:
                places.backoff.credit()
        elif self._fairness.tree:
            self._fairness.refund(pod.key)

    def refile(self, now: float) -> None:
        """After the queues have changed, which may help any pod."""
        for group in self.line.groups:
            self.line.file(group, self._places.queue_of(self._state.pods[group.first]))
            self.stir(group, now)

    def _settle_one(
        self, pod: Pod, step: Fail | Preempt, flight: Flight | None, trusted: bool, now: float
    ) -> Group | None:
        """Returns the pod's group, if it now waits in line."""
        places, failure = self._places, step.failure
        if isinstance(step, Preempt):  # Its next attempt looks at one node.
            places.too_slow.pop(pod.key, None)
        places.withdraw(pod.key, as_assumed=places.in_flight.get(pod.key) is flight)
        self._fairness.refund(pod.key)
        group = None
        if self._refuses_again(pod, trusted=trusted) or failure.reason in (SCHEDULER_ERROR, GATED):
            self.leave(pod.key)
            if trusted and failure.reason == GATED:
                places.gated.add(pod.key)
            else:
                places.back_off(pod, now)
        else:
            group = self.join(pod, failure, now)
        if self._state.catalog.gangs.short(pod):
            self.as_gangs.add(pod.key)
        return group

    def _refuses_again(self, pod: Pod, *, trusted: bool) -> bool:
        """Ends its offer. Says whether it has now failed twice in a row on room that it fits."""
        nodes = self.offers.close(pod.key)
        if pod.key in self._offered_late:
            self._offered_late.remove(pod.key)
            return False
        if not (nodes and trusted and self.offers.would_take(pod, nodes[0])):
            self._refusers.discard(pod.key)
            return False
        is_repeat = pod.key in self._refusers
        self._refusers.add(pod.key)
        return is_repeat

    def _make_offers(self, now: float) -> list[Place]:
        """Returns the places of the pods that got one."""
        offered = []
        for key in self.offers.make(now):
            if (group := self.line.discard(key)) and group.stirred:
                self._places.wake(group.first, now)
            if key in self._places.in_flight:
                self._offered_late.add(key)
            self.charge(key)
            self._places.hurry(key, has_turn=True)
            offered.append(self._places.place(key))
        while self.offers.outdated:
            if (group := self.offers.outdated.pop()).size:
                self.stir(group, now)
        return offered

    def _see_to_turn(self, offered: list[Place], now: float) -> None:
        """The pod whose turn it is reserves, or moves its reservation, before a later pod can take the room."""
        turns = self.turns
        turns.update(now, now + self._log_ahead_s)
        if self._places.is_idle(turns.key):
            place = self._places.place(turns.key)
            is_passed = bool(offered) and (bool(self._fairness.tree) or max(offered) > place)
            is_due = self.offers.is_forecast_stale if turns.holds else is_passed or self.has_arrivals
            if is_due or now >= turns.due_at:
                is_first = turns.holds or not (turns.is_passing_on or min(offered, default=place) < place)
                self._places.hurry(turns.key, has_turn=True, foremost=is_first)
        self.offers.is_forecast_stale = False

    def _wake_equals(self) -> None:
        """Twice as many as the last time, once all of those have left."""
        for group in self._moving:
            if group.size and group.stirred and self._places.is_idle(group.first):
                group.stirred *= 2
                for key in self.line.leaders(group, group.stirred):
                    self._places.hurry(key)
        self._moving.clear()
