"""What the active binder appends next: evictions, a sweep, or the outcomes of as many proposals as fit one entry."""

from collections import deque
from collections.abc import Sequence
from math import inf

from msgspec import Struct

from asched.commit.binder import Binder
from asched.commit.deadlines import Deadlines
from asched.commit.evictor import Evictor
from asched.state.lifecycle import Change
from asched.state.records import Entry, Proposal, Record

_ENTRY_BYTES = 384 << 10
_ENTRY_STEPS = 1024
_PROPOSAL_BYTES = 640 << 10
_WAITING_PROPOSALS = 1024
_SWEEP_INTERVAL_S = 1


class Expiry(Struct, frozen=True):
    """How long things last. With no `node_lost_after_s`, nothing is evicted for taints or lost nodes."""

    node_lost_after_s: float | None = None
    keep_finished_s: float = inf
    remember_uids_s: float = inf
    at_deadlines: bool = True
    """Whether pods are evicted at their deadlines."""


class Committer:
    def __init__(self, binder: Binder, expiry: Expiry, now: float) -> None:
        self._binder = binder
        self._expiry = expiry
        self._proposals = deque[tuple[Proposal, int]](maxlen=_WAITING_PROPOSALS)
        self._next_sweep = now
        self._deadlines = Deadlines(binder.state)
        self._log_ahead_s = binder.state.lifecycle.now - now
        self._evictor: Evictor | None = None
        if expiry.node_lost_after_s is not None:
            self._evictor = Evictor(binder.state, binder.snapshot, expiry.node_lost_after_s, now)

    def receive(self, proposal: Proposal, size_bytes: int = 0) -> None:
        if size_bytes > _PROPOSAL_BYTES or len(proposal.placements) > _ENTRY_STEPS:
            raise ValueError("the proposal is larger than any that a worker makes")  # Its outcome might not fit.
        self._proposals.append((proposal, size_bytes))

    def observe(self, entry: Entry, changes: list[Change], now: float) -> None:
        """Call it after the binder has observed the entry."""
        if self._expiry.at_deadlines:
            self._deadlines.observe(changes)
        if self._evictor:
            self._evictor.observe(entry, changes, now)

    def deadline(self) -> float:
        """When to call `records` again, if nothing happens before."""
        expiry = self._deadlines.next_expiry() - self._log_ahead_s
        return min(self._next_sweep, expiry, self._evictor.deadline() if self._evictor else inf)

    @property
    def next_proposal(self) -> Proposal | None:
        """It waits until the state has reached its position."""
        return self._proposals[0][0] if self._proposals else None

    def discard(self, proposal: Proposal) -> None:
        """For the next proposal, if LOG will never reach its position."""
        if self.next_proposal is proposal:
            self._proposals.popleft()

    def records(self, now: float, log_time: float) -> Sequence[Record]:
        """Those of the next entry, if any. The state must include the entry before."""
        binder, expiry = self._binder, self._expiry
        binder.reset()
        binder.engine.now = log_time
        self._log_ahead_s = log_time - now
        if expired := self._deadlines.due(log_time):
            return expired
        if self._evictor and (evictions := self._evictor.due(now)):
            return evictions
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_INTERVAL_S
            if sweep := binder.sweep(log_time, expiry.keep_finished_s, expiry.remember_uids_s):
                return sweep
        batch: list[Proposal] = []
        size_bytes = steps = 0
        while self._proposals and self._proposals[0][0].position <= binder.state.position:
            proposal, proposal_bytes = self._proposals[0]
            size_bytes += proposal_bytes
            steps += sum(map(len, proposal.placements))
            if batch and (size_bytes > _ENTRY_BYTES or steps > _ENTRY_STEPS):
                break
            batch.append(self._proposals.popleft()[0])
        return binder.judge(batch)
