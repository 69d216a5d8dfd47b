"""The active binder's loop: one entry at a time, each judged on a state that includes the one before."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from math import inf

import anyio

from asched.bus.follower import Follower
from asched.bus.formats import Format
from asched.bus.outbox import Outbox
from asched.bus.signal import Signal, clock
from asched.bus.writer import Writer
from asched.commit.binder import Binder
from asched.commit.evictor import Evictor
from asched.state.lifecycle import Change
from asched.state.outputs import Decision, Notice
from asched.state.records import Bind, Entry, Outcome, Proposal, Record
from asched_services.runtime import metrics
from asched_services.runtime.service import Context

logger = logging.getLogger("asched.binder")

PROPOSAL = Format(Proposal, "a proposal")
_ENTRY_BYTES, _ENTRY_STEPS = 384 << 10, 1024
_PROPOSAL_BYTES = 640 << 10
_WAITING_PROPOSALS = 1024
_UNPUBLISHED = 50_000
"""Past this, commits wait for the outbox."""
_SWEEP_INTERVAL_S = 1


class Committer:
    def __init__(
        self, context: Context, log: Follower, binder: Binder, decisions: Outbox[Decision], notices: Outbox[Notice]
    ) -> None:
        self._settings, self._log, self._binder = context.settings, log, binder
        self._decisions, self._notices = decisions, notices
        self._proposals, self._wake = deque[tuple[Proposal, int]](maxlen=_WAITING_PROPOSALS), Signal()
        self._next_sweep = 0.0
        self._mismatched: set[str] = set()
        self._evictor: Evictor | None = None
        if self._settings.evict:
            now = clock()
            self._evictor = Evictor(log.state, binder.snapshot, self._settings.node_lost_after_s, now)
            log.observers.append(self._observe)

    def on_proposal(self, proposal: Proposal, size_bytes: int) -> None:
        if size_bytes > _PROPOSAL_BYTES or len(proposal.steps) > _ENTRY_STEPS:  # Its outcome might not fit an entry.
            raise ValueError("the proposal is larger than any that a worker makes")
        self._proposals.append((proposal, size_bytes))
        self._wake.set()

    def _observe(self, entry: Entry, changes: list[Change]) -> None:
        assert self._evictor is not None
        before = self._evictor.deadline()
        self._evictor.observe(entry, changes, clock())
        if self._evictor.deadline() < before:
            self._wake.set()

    async def run(self, writer: Writer) -> None:
        while True:
            while len(self._log.state.outputs.decisions) > _UNPUBLISHED:
                await anyio.sleep(0.01)
            records = self._chores(clock(), writer) or await self._outcomes()
            if records or clock() >= writer.idle_deadline:
                published = {"cursor": self._decisions.published, "noticed": self._notices.published}
                await self._log.reach(await writer.append(records, **published))
                self._binder.reset()
            else:
                await self._wake.wait(min(self._next_sweep, self._evictor.deadline() if self._evictor else inf))

    def _chores(self, now: float, writer: Writer) -> Sequence[Record]:
        if self._evictor and (evictions := self._evictor.due(now)):
            return evictions
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_INTERVAL_S
            settings, log_time = self._settings, writer.now(self._log.state.lifecycle.now)
            return self._binder.sweep(log_time, settings.keep_finished_s, settings.remember_uids_s)
        return ()

    async def _outcomes(self) -> Sequence[Outcome]:
        batch: list[Proposal] = []
        size_bytes = steps = 0
        while self._proposals:
            proposal, proposal_bytes = self._proposals[0]
            size_bytes, steps = size_bytes + proposal_bytes, steps + len(proposal.steps)
            if batch and (size_bytes > _ENTRY_BYTES or steps > _ENTRY_STEPS):
                break
            self._proposals.popleft()
            if await self._log.reach_if_real(proposal.position):
                self._check_configuration(proposal)
                batch.append(proposal)
        outcomes = self._binder.judge(batch)
        for outcome in outcomes:
            self._count(outcome)
        return outcomes

    def _check_configuration(self, proposal: Proposal) -> None:
        ours = self._settings.configuration.digest
        if proposal.configuration != ours:
            metrics.MISMATCHES.inc()
            if proposal.worker not in self._mismatched:
                self._mismatched.add(proposal.worker)
                details = {"worker": proposal.worker, "theirs": proposal.configuration, "ours": ours}
                logger.error("A worker has another configuration: give every service the same file", extra=details)

    def _count(self, outcome: Outcome) -> None:
        pods, now, waits = self._log.state.pods, time.time(), []
        for step in outcome.steps:
            if isinstance(step, Bind):
                wait = now - pods[step.key].arrived
                waits.append(wait if wait > 0 else 0)  # Intake's clock may be ahead.
            elif step.victims:
                metrics.PREEMPTIONS.inc()
                metrics.VICTIMS.observe(len(step.victims))
        metrics.LATENCY.add(waits)
        metrics.BINDINGS.inc(len(waits))
        metrics.PROPOSED.inc(outcome.tried)
        metrics.CONFLICTS.inc(outcome.tried - len(outcome.steps))
