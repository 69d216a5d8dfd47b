"""A worker tries the pods that it is lent, and assumes each outcome until LOG says how the loan ended."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain, takewhile

from msgspec import msgpack

from asched.commit.freed_room import FreedRoom
from asched.config.configuration import Configuration
from asched.engine import gangs
from asched.engine.engine import Engine
from asched.objects.pod import SCHEDULER_ERROR, Failure, Pod
from asched.snapshot.snapshot import Snapshot
from asched.state.lifecycle import Change
from asched.state.records import (
    BINDER,
    INTAKE,
    NODES,
    Bind,
    Entry,
    Fail,
    Loan,
    Outcome,
    Placement,
    Preempt,
    Proposal,
    Step,
)
from asched.state.state import State

# A proposal ends with the placement that takes it past the first, so with the second it still fits a message.
_PROPOSAL_BYTES = 256 << 10
_PLACEMENT_BYTES = 256 << 10
_GANG_BYTES = 600 << 10
"""A gang that is larger than other placements may be has a proposal to itself."""
_BIND_OVERHEAD_BYTES = 16
_TOO_LARGE = Failure(SCHEDULER_ERROR, "its victims, volumes or gang are too large for one message")


def forget(steps: Iterable[Step], snapshot: Snapshot, state: State) -> None:
    """Make the snapshot agree with the state again about the pods for which `Engine.assume` had these steps."""
    for step in steps:
        pod = state.pods.get(step.key)
        row = snapshot.row_of_pod.get(step.key)
        if not (pod and row and pod.node and row.pods[step.key] is pod):  # Most have just been copied, as bound.
            snapshot.set_pod(step.key, pod)
        if isinstance(step, Preempt):
            for key, _ in step.victims:
                snapshot.set_pod(key, state.pods.get(key))


class Worker:
    def __init__(self, state: State, configuration: Configuration, name: str) -> None:
        self.name = name
        self.state = state
        self.snapshot = Snapshot.of(state)
        self.engine = Engine(configuration, self.snapshot)
        self.engine.prepare()
        self._assumed: dict[str, list[Step]] = {}
        self._freed_room = FreedRoom(state, self.snapshot)
        self._crowded_at: dict[str, int] = {}
        """The positions of the open loans in which a new pod found no room. The queue has yet to put it in line."""
        self.attempting: tuple[Loan, Pod] | None = None
        """The attempt in progress, for a watchdog in another thread."""
        self.before_attempt: Callable[[Pod], None] | None = None
        self._first_position = state.position
        self._ahead = deque[tuple[int, int, list[Change]]]()
        """Intake's entries that wait for nodes: the position of each, how far it needs the node inbox, its changes."""

    def observe(self, entry: Entry, changes: list[Change]) -> None:
        """Call it after the state has applied the entry."""
        self.snapshot.apply(changes)
        self.engine.prepare()
        state = self.state
        if entry.writer != BINDER:
            self._freed_room.observe(changes)
        if entry.writer == INTAKE and state.after_nodes > state.cursors[NODES]:
            self._ahead.append((state.position, state.after_nodes, changes))
        while self._ahead and min(self._ahead[0][1], state.after_nodes) <= state.cursors[NODES]:
            self._ahead.popleft()
        if self._assumed and entry.writer == BINDER:
            for record in entry.records:
                if isinstance(record, Outcome):
                    self._forget(record.token)

    def propose(self, loan: Loan, out_of_time: Callable[[], bool] = lambda: False) -> Proposal:
        """The state must have reached the loan's position. Pods that it has no time for go back untried."""
        assert self.state.position >= loan.position
        for token in self._assumed.keys() - loan.earlier:
            self._forget(token)
        self._crowded_at = {token: at for token, at in self._crowded_at.items() if token in loan.earlier}
        self.engine.round_robin.worker_index = loan.worker_index
        self.engine.now = self.state.lifecycle.now
        since = loan.position if loan.others_wait else self.state.position
        if not loan.offered:
            since = min([since, *self._crowded_at.values()])
        with self._freed_room.hidden(loan, since) as is_behind:
            placements = self._attempt_each(loan, out_of_time)
        steps = self._assumed[loan.token] = list(chain.from_iterable(placements))
        pods = self.state.pods
        if any(type(step) is Fail and step.failure.crowded and not pods[step.key].attempts for step in steps):
            self._crowded_at[loan.token] = loan.position
        position = loan.position if is_behind else self.state.position
        return Proposal(loan.token, self.name, position, self.engine.configuration.digest, placements)

    def _attempt_each(self, loan: Loan, out_of_time: Callable[[], bool]) -> list[Placement]:
        placements: list[Placement] = []
        size_bytes = 0
        reserver = self.state.pods.get(loan.reserver)
        for key in self._in_order(loan):
            if (
                (pod := self.state.pods.get(key)) is None
                or not pod.pending
                or (pod.gang and self._is_outdated(pod, loan))
            ):
                continue
            may_reserve = reserver is None or pod is reserver or pod.shape.priority > reserver.shape.priority
            self.attempting = loan, pod
            if self.before_attempt:
                self.before_attempt(pod)
            if pod.gang:
                placement = gangs.attempt(self.engine, pod, may_reserve=may_reserve)
            else:
                placement = (self.engine.attempt(pod, may_reserve=may_reserve),)
            self.attempting = None
            if not pod.gang and isinstance(step := placement[0], Bind) and not step.assigned:
                size_bytes += len(key) + len(step.uid) + len(step.node) + len(step.rationale) + _BIND_OVERHEAD_BYTES
            elif (placement_bytes := len(msgpack.encode(placement))) <= (
                _PLACEMENT_BYTES if placements or not pod.gang else _GANG_BYTES
            ):
                size_bytes += placement_bytes
            else:
                forget(placement, self.snapshot, self.state)
                if pod.gang and placements:
                    break
                placement = (Fail(key, pod.uid, _TOO_LARGE),)
            placements.append(placement)
            if size_bytes > _PROPOSAL_BYTES or out_of_time():
                break
        return placements

    def _is_outdated(self, member: Pod, loan: Loan) -> bool:
        """The queue has yet to see what became of its gang, or one of the gang's attempts is still open."""
        if (gang := self.state.catalog.gangs.short(member)) is None:
            return False
        is_assumed = any(key in self.snapshot.row_of_pod for key in gang.pending)
        return is_assumed or max(gang.changed_at, self._first_position) > loan.position

    def _in_order(self, loan: Loan) -> list[str]:
        """Without the pods that were changed or replaced since the loan, and now wait for nodes stored before them."""
        if self.state.after_nodes <= self.state.cursors[NODES]:
            return loan.pods
        if loan.position < self._first_position:  # What changed before then is not known.
            return []
        later = takewhile(lambda ahead: ahead[0] > loan.position, reversed(self._ahead))
        changed = {new.key for _, _, changes in later for _, new in changes if new}
        return [key for key in loan.pods if key not in changed]

    def _forget(self, token: str) -> None:
        forget(self._assumed.pop(token, ()), self.snapshot, self.state)
