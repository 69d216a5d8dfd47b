"""The scheduling queue: which pending pod is tried next.

It follows the state, and moves pods between their places. One that has failed also stands in the line, wherever it is,
until it is offered room. Nothing here is stored: a new queue starts from the pending pods.
"""

from collections import deque
from math import inf

from asched.config.configuration import Configuration
from asched.objects.gangs import PodGroup
from asched.objects.pod import GATED, SCHEDULER_ERROR, Pod
from asched.queue.fairness import Fairness
from asched.queue.places import Flight, Places
from asched.queue.waiting import Waiting
from asched.state.lifecycle import Change
from asched.state.records import NODES, Bind, Fail, Outcome, Preempt
from asched.state.state import State

_MaybePod = Pod | None  # Made once: a union costs more to build than to test.


class SchedulingQueue:
    def __init__(self, state: State, configuration: Configuration, now: float) -> None:
        self.pending_bytes = 0
        self.fairness = Fairness(state, configuration.share_half_life_s)
        self._state = state
        self._gangs = state.catalog.gangs
        self._places = Places(state, configuration, self.fairness)
        self._waiting = Waiting(state, configuration, self._places, self.fairness, now)
        self._changed_gangs: dict[str, None] = {}
        self._flights: dict[Flight, None] = {}
        self._recent = deque[tuple[int, list[Change]]]()
        """What has changed since the oldest open flight was taken, by position."""
        for pod in state.pods.values():
            self._follow(None, pod, now)
        self._regroup(now)
        self._waiting.offers.note_freed((None, node) for node in state.nodes.values())

    def __len__(self) -> int:
        return len(self._places.arrivals)

    def sizes(self) -> dict[str, int]:
        return self._places.sizes()

    @property
    def others_wait(self) -> bool:
        return bool(self._waiting.line or self._waiting.offers.open)

    @property
    def has_offers(self) -> bool:
        return bool(self._waiting.offers.open)

    @property
    def needs_order(self) -> bool:
        """Whether the order of the next attempts decides who gets room."""
        return self.has_offers or self.fairness.is_contended

    @property
    def is_catching_up(self) -> bool:
        """Whether room has yet to be offered, or reserved, after what has happened so far."""
        return self._waiting.is_catching_up

    def deadline(self) -> float:
        """When `has_ready` next has work."""
        places = self._places
        return min(
            places.backoff.deadline(idle=not places.active), places.unschedulable.deadline(), self._waiting.deadline()
        )

    def check_invariants(self) -> None:
        """For tests: it visits every pod."""
        places, line, offers = self._places, self._waiting.line, self._waiting.offers
        pending = {key: pod for key, pod in self._state.pods.items() if pod.pending}
        assert sorted(places.all()) == sorted(pending) == sorted(places.arrivals), "a pod is not in exactly one place"
        assert {*places.unschedulable} <= {*line} <= pending.keys() - offers.open.keys() - places.following
        assert offers.open.keys() <= {*places.active, *places.in_flight}
        assert places.in_flight == {key: flight for flight in self._flights for key in flight.pods}
        assert self.pending_bytes == sum(len(pod.shape.stored) + len(pod.payload) for pod in pending.values())

    def observe(self, changes: list[Change], now: float) -> None:
        """Call it after the state has applied an entry."""
        state, places = self._state, self._places
        has_new_queues = self.fairness.observe(changes)
        queued = places.active.take_queued() if has_new_queues else []
        self._waiting.offers.observe(changes)
        for old, new in changes:
            if isinstance(old, _MaybePod) and isinstance(new, _MaybePod):
                self._follow(old, new, now)
            elif isinstance(group := old or new, PodGroup):
                self._changed_gangs[group.key] = None
        if has_new_queues:
            self._refile(queued, now)
        self._waiting.observe(changes, now)
        if self._flights and changes:
            self._recent.append((state.position, changes))
        # The node inbox may have lost its tail, and end before what a pod was first held for.
        while places.held and min(next(iter(places.held.values())), state.after_nodes) <= state.cursors[NODES]:
            self._admit(state.pods[places.held.popitem(last=False)[0]], now)
        self._regroup(now)

    def has_ready(self, now: float) -> bool:
        """Wakes the pods that get room or whose time has come, and says whether any is active."""
        places = self._places
        self.fairness.refresh(now)
        self._waiting.wake(now)
        for key in places.unschedulable.overdue(now, self._waiting.line.group_of):
            places.wake(key, now)
        for key in places.backoff.due(now):
            places.activate(key)
        if not places.active:
            for key in places.backoff.early(now):
                places.activate(key)
        return bool(places.active)

    def take(self, flight: Flight, worker: str, most: int, workers: int) -> None:
        """Fills the flight with the next pods that this worker may have. Unless there are none, `close` it later."""
        flight.pods = self._places.active.take(worker, most, workers, self.needs_order, self._waiting.charge)
        if flight.pods:
            flight.reserver = self._waiting.turns.key
            flight.may_be_early = self._waiting.turns.is_passing_on
            self._flights[flight] = None
            self._places.in_flight.update(dict.fromkeys(flight.pods, flight))

    def settle(self, outcome: Outcome, flight: Flight | None, now: float) -> None:
        """Moves on the pods that failed. `flight` is None if it was closed before its outcome came."""
        if flight and not flight.pods and not flight.doubtful:  # All are bound.
            return
        failed = []
        for step in outcome.steps:
            if not self._is_waiting(step):
                continue
            if not isinstance(step, Bind) and self._state.pods[step.key].failure == step.failure:
                failed.append(step)
            elif flight:  # The fold made its placement void.
                flight.doubt()
        seen = min(outcome.judged, flight.saw_all_until) if flight else outcome.judged
        unseen = (
            [change for position, changes in self._recent if position > seen for change in changes] if failed else []
        )
        self._waiting.settle([step for step in failed if step.key not in self._places.following], flight, unseen, now)
        if flight is None:
            return
        for step in failed:
            if step.failure.reason == SCHEDULER_ERROR and step.key in self._places.following:
                self._back_off_gang(self._state.pods[step.key], now)
        if any(step.failure.crowded for step in failed):
            for other in self._flights:
                other.saw_all_until = min(other.saw_all_until, flight.position)

    def close(self, flight: Flight) -> None:
        """The pods that are still in this flight are tried again at once."""
        del self._flights[flight]
        for key in list(flight.pods):
            self._waiting.retry(key)
        oldest = min([min(each.position, each.saw_all_until) for each in self._flights], default=inf)
        while self._recent and self._recent[0][0] <= oldest:
            self._recent.popleft()

    def set_aside(self, key: str, now: float) -> None:
        """For a pod whose attempt holds up a worker."""
        places = self._places
        if key in places.arrivals and key not in places.held and key not in places.following:
            places.too_slow[key] = places.too_slow.get(key, 0) + 1
            places.withdraw(key, as_assumed=False)
            self._waiting.leave(key)
            places.back_off(self._state.pods[key], now)

    def _follow(self, old: Pod | None, new: Pod | None, now: float) -> None:
        places = self._places
        was = old if old and old.pending else None
        stays = new if new and new.pending else None
        if was and stays and _asks_the_same(was, stays):
            self.pending_bytes += len(stays.payload) - len(was.payload)
            if was.nominated and not stays.nominated and was.attempts == stays.attempts:
                places.wake(self._waiting.turns.leader_of(stays), now)
            return
        for pod in (old, new):
            if pod and pod.gang and not (old and new and _stands_the_same(old, new)):
                self._changed_gangs[pod.gang.gang] = None
        if was:
            places.withdraw(was.key, as_assumed=bool(new and new.binding))
            self._waiting.forget(was, is_bound=bool(new and new.node))
            self.pending_bytes -= len(was.shape.stored) + len(was.payload)
            if not stays:
                del places.arrivals[was.key]
        if stays:
            self.pending_bytes += len(stays.shape.stored) + len(stays.payload)
            if not was:
                places.arrivals[stays.key] = next(places.serial)
            if places.held or self._state.after_nodes > self._state.cursors[NODES]:
                places.held[stays.key] = self._state.after_nodes
            elif stays.gang:
                places.following.add(stays.key)
            else:
                self._admit_alone(stays, now)

    def _admit(self, pod: Pod, now: float) -> None:
        if pod.gang:
            self._places.following.add(pod.key)
            self._changed_gangs[pod.gang.gang] = None
        else:
            self._admit_alone(pod, now)

    def _admit_alone(self, pod: Pod, now: float) -> None:
        if not pod.attempts:
            self._places.active.add(pod, self._places.arrivals[pod.key])
            self._waiting.has_arrivals = True
        elif pod.failure is None or pod.failure.reason in (SCHEDULER_ERROR, GATED):  # Without one, it was released.
            self._places.back_off(pod, now)
        else:  # It failed under an earlier queue, which may have missed a change.
            self._waiting.stir(self._waiting.join(pod, pod.failure, now), now)

    def _regroup(self, now: float) -> None:
        """A gang that lacks members waits as its first pending one. Any change of the gang gives that an attempt."""
        places = self._places
        for key in self._changed_gangs:
            if not ((gang := self._gangs.by_key.get(key)) and gang.pending):
                continue
            members = [pod for pod in gang.pending.values() if pod.key not in places.held]
            if not any(map(gang.lacks, members)):
                for pod in members:
                    if pod.key in places.following:
                        places.following.remove(pod.key)
                        self._start(pod, [pod], now)
                    elif pod.key in self._waiting.as_gangs or len(gang.counted) == gang.succeeded - gang.swept:
                        self._restart(pod)  # Its gang no longer holds it back, or no longer confines it.
                        self._start(pod, [pod], now)
                continue
            for pod in members:
                self._restart(pod)
                places.following.add(pod.key)
            if len(members) == len(gang.pending):
                places.following.remove(leader := min(gang.pending, key=places.arrivals.__getitem__))
                self._start(gang.pending[leader], members, now)
        self._changed_gangs.clear()

    def _back_off_gang(self, member: Pod, now: float) -> None:
        """The binder may have refused a placement that left out the member that was lent."""
        if (leader := self._waiting.turns.leader_of(member)) in self._places.in_flight:
            self._restart(self._state.pods[leader])
            self._places.back_off(self._state.pods[leader], now)

    def _restart(self, pod: Pod) -> None:
        if pod.key not in self._places.following:
            self._places.withdraw(pod.key, as_assumed=False)
            self._waiting.leave(pod.key)

    def _start(self, pod: Pod, members: list[Pod], now: float) -> None:
        is_blameless = all(
            each.failure.reason != SCHEDULER_ERROR if each.failure else not each.attempts for each in members
        )
        if is_blameless and pod.key not in self._places.too_slow:
            self._places.activate(pod.key)
            self._waiting.has_arrivals = True
        else:
            self._places.back_off(pod, now)

    def _refile(self, queued: list[str], now: float) -> None:
        """After the queues have changed. `queued` were active, and may have moved on since."""
        places = self._places
        elsewhere = set(places.all())
        for key in queued:
            if key in places.arrivals and key not in elsewhere:
                places.activate(key)
        self._waiting.refile(now)

    def _is_waiting(self, step: Bind | Fail | Preempt) -> bool:
        """Whether the step is about a pod that is still here, and has been admitted."""
        places = self._places
        return (
            step.key in places.arrivals and step.key not in places.held and self._state.pods[step.key].uid == step.uid
        )


def _asks_the_same(old: Pod, new: Pod) -> bool:
    same_spec = (old.shape, old.claims, old.missing) == (new.shape, new.claims, new.missing)
    return same_spec and (old.deadline_s, old.gang) == (new.deadline_s, new.gang)


def _stands_the_same(old: Pod, new: Pod) -> bool:
    """Whether a member that runs counts for its gang as it did."""
    return old.placed and new.placed and (old.node, old.terminating) == (new.node, new.terminating)
