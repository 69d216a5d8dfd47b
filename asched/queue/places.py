"""Where each pending pod is. It is in exactly one place:

    held ──▶ active ──take──▶ in flight ──▶ bound
              ▲  ▲                │ failed
              │  └── backoff ◀── unschedulable, or gated
              └─────── offer ─────┘

A pod is held until LOG has the nodes that were stored before it. Of a gang that must be bound together, one member
moves through these places, and the others follow it.
"""

from collections import OrderedDict
from itertools import count
from math import inf

from asched.config.configuration import Configuration
from asched.objects.pod import Pod
from asched.queue.active import Active
from asched.queue.backoff import Backoff, Place, backoff_s
from asched.queue.fairness import FIRST, Fairness
from asched.queue.lanes import Lane
from asched.queue.unschedulable import Unschedulable
from asched.state.state import State

_SET_ASIDE_S = 120
_LONGEST_SET_ASIDE_S = 3600


class Flight:
    """Pods that were taken together, for one attempt each."""

    def __init__(self, position: int) -> None:
        self.position = position
        self.pods: dict[str, Lane] = {}
        """Those that are still in flight."""
        self.saw_all_until = inf
        """Its worker may hide the room that freed after this position, for pods that have since joined the line."""
        self.reserver = ""
        self.may_be_early = False
        """Its reserver may find that another pod still holds the reservation."""
        self.doubtful = False
        """Its worker may have assumed what did not come about, so its failures may be mistaken."""

    def doubt(self) -> None:
        self.doubtful = True


class Places:
    def __init__(self, state: State, configuration: Configuration, fairness: Fairness) -> None:
        self.arrivals: dict[str, int] = {}
        self.serial = count(1)
        self.held: OrderedDict[str, int] = OrderedDict()
        """Each with how far LOG must cover the node inbox."""
        self.active = Active(fairness)
        self.in_flight: dict[str, Flight] = {}
        self.backoff = Backoff()
        self.unschedulable = Unschedulable(configuration.max_unschedulable_s)
        self.gated: set[str] = set()
        self.following: set[str] = set()
        self.too_slow: dict[str, int] = {}
        """How often each pod's attempt has held up a worker. Such a pod gets a far longer backoff."""
        self._state = state
        self._configuration = configuration
        self._fairness = fairness

    def all(self) -> list[str]:
        waiting = *self.backoff, *self.unschedulable, *self.gated, *self.following
        return [*self.held, *self.active, *self.in_flight, *waiting]

    def sizes(self) -> dict[str, int]:
        """Held pods and those in flight count as active, and those that follow their gang as unschedulable."""
        return {
            "active": len(self.held) + len(self.active) + len(self.in_flight),
            "backoff": len(self.backoff),
            "unschedulable": len(self.unschedulable) + len(self.following),
            "gated": len(self.gated),
        }

    def place(self, key: str) -> Place:
        return -self._state.pods[key].shape.priority, self.arrivals[key]

    def queue_of(self, pod: Pod) -> str:
        """A gang that has started and is below its minimum keeps its members idle, so it comes before every queue."""
        gang = self._state.catalog.gangs.short(pod) if pod.gang else None
        return FIRST if gang and gang.is_running else self._fairness.leaf_of(pod)

    def is_idle(self, key: str) -> bool:
        """Whether it stands in line, and no attempt is under way or about to be."""
        return key in self.unschedulable or self.backoff.may_leave_early(key)

    def may_be_next(self, key: str) -> bool:
        """Whether it is being tried, or could be at once."""
        return key in self.in_flight or key in self.active or self.is_idle(key)

    def withdraw(self, key: str, *, as_assumed: bool = True) -> None:
        """Take a pod out of whichever place it is in. `as_assumed` if its worker expects just that."""
        if flight := self.in_flight.pop(key, None):
            lane = flight.pods.pop(key)
            lane.owner.returned(lane)
            if not as_assumed:
                flight.doubt()
        elif not (self.active.discard(key) or self.backoff.discard(key)):
            self.held.pop(key, None)
            self.gated.discard(key)
            self.following.discard(key)
            self.unschedulable.discard(key)

    def activate(self, key: str, *, has_turn: bool = False, foremost: bool = False) -> None:
        """With `has_turn`, fair share has already chosen it."""
        pod = self._state.pods[key]
        if (has_turn and self._fairness.tree) or (pod.gang and self.queue_of(pod) == FIRST):
            self.active.add_first(key, foremost=foremost)
        else:
            self.active.add(pod, self.arrivals[key])

    def hurry(self, key: str, *, has_turn: bool = False, foremost: bool = False) -> None:
        if self.is_idle(key):
            self.withdraw(key)
            self.activate(key, has_turn=has_turn, foremost=foremost)

    def wake(self, key: str, now: float) -> None:
        if (failed_at := self.unschedulable.discard(key)) is not None and (pod := self._state.pods.get(key)):
            until = max(now, failed_at + self._delay_s(pod))
            self.backoff.add(key, until, None if key in self.too_slow else self.place(key))

    def back_off(self, pod: Pod, now: float) -> None:
        """It cannot leave early."""
        self.backoff.add(pod.key, now + self._delay_s(pod))

    def _delay_s(self, pod: Pod) -> float:
        if pod.key in self.too_slow:
            return backoff_s(self.too_slow[pod.key], _SET_ASIDE_S, _LONGEST_SET_ASIDE_S)
        return backoff_s(pod.attempts, self._configuration.initial_backoff_s, self._configuration.max_backoff_s)
