"""The active binder's loop: one entry at a time, each judged on a state that includes the one before."""

import logging
import time

import anyio

from asched.bus.follower import Follower
from asched.bus.formats import Format
from asched.bus.outbox import Outbox
from asched.bus.signal import Signal, clock
from asched.bus.writer import Writer
from asched.commit.binder import Binder
from asched.commit.committer import Committer
from asched.state.lifecycle import Change
from asched.state.outputs import Decision, Notice
from asched.state.records import Bind, Entry, Outcome, Preempt, Proposal
from asched_services.runtime import metrics
from asched_services.runtime.service import Context

logger = logging.getLogger("asched.binder")

PROPOSAL = Format(Proposal, "a proposal")
_UNPUBLISHED = 50_000
"""Past this, commits wait for the outbox."""


class CommitLoop:
    def __init__(self, context: Context, log: Follower, binder: Binder) -> None:
        self._log = log
        self._digest = context.settings.configuration.digest
        self._committer = Committer(binder, context.settings.expiry, clock())
        self._wake = Signal()
        self._mismatched: set[str] = set()
        log.observers.append(self._observe)

    def on_proposal(self, proposal: Proposal, size_bytes: int) -> None:
        self._committer.receive(proposal, size_bytes)
        self._wake.set()
        if proposal.configuration != self._digest:
            metrics.MISMATCHES.inc()
            if proposal.worker not in self._mismatched:
                self._mismatched.add(proposal.worker)
                details = {"worker": proposal.worker, "theirs": proposal.configuration, "ours": self._digest}
                logger.error("A worker has another configuration: give every service the same file", extra=details)

    def _observe(self, entry: Entry, changes: list[Change]) -> None:
        before = self._committer.deadline()
        self._committer.observe(entry, changes, clock())
        if self._committer.deadline() < before:
            self._wake.set()

    async def run(self, writer: Writer, decisions: Outbox[Decision], notices: Outbox[Notice]) -> None:
        committer, log = self._committer, self._log
        while True:
            while len(log.state.outputs.decisions) > _UNPUBLISHED:
                await anyio.sleep(0.01)
            while (proposal := committer.next_proposal) and not await log.reach_if_real(proposal.position):
                committer.discard(proposal)
            records = committer.records(clock(), writer.now(log.state.lifecycle.now))
            for record in records:
                if isinstance(record, Outcome):
                    self._count(record)
            if records or clock() >= writer.idle_deadline:
                await log.reach(await writer.append(records, cursor=decisions.published, noticed=notices.published))
            else:
                await self._wake.wait(committer.deadline())

    def _count(self, outcome: Outcome) -> None:
        pods = self._log.state.pods
        now = time.time()
        waits = []
        for step in outcome.steps:
            if isinstance(step, Bind):
                wait = now - pods[step.key].arrived
                waits.append(wait if wait > 0 else 0)  # Intake's clock may be ahead.
            elif isinstance(step, Preempt):
                metrics.PREEMPTIONS.inc()
                metrics.VICTIMS.observe(len(step.victims))
        metrics.LATENCY.add(waits)
        metrics.BINDINGS.inc(len(waits))
        metrics.PROPOSED.inc(outcome.tried)
        metrics.CONFLICTS.inc(outcome.conflicts)
