"""Rechecks proposals, writes their outcomes to LOG and then publishes them. It also evicts, checkpoints and trims.

A standby keeps its snapshot and the unpublished outputs as well, so that taking over costs nothing.
"""

import logging

import anyio

from asched.bus.errors import NeedsRecoveryError
from asched.bus.follower import load, running
from asched.bus.outbox import outboxes
from asched.bus.writer import Writer
from asched.commit.binder import Binder
from asched.state.lifecycle import Change
from asched.state.records import BINDER, Entry
from asched_services.binder.checkpointing import keep_checkpointing
from asched_services.binder.committing import PROPOSAL, CommitLoop
from asched_services.runtime import metrics
from asched_services.runtime.service import Context

logger = logging.getLogger("asched.binder")


async def serve(context: Context) -> None:
    store, names = context.store, context.names
    log = await load(store, keep_outputs=True)
    binder = Binder(log.state, context.settings.configuration)
    outputs = log.state.outputs
    decisions, notices = outboxes(store, log)

    def wake_outboxes(_: Entry, changes: list[Change]) -> None:
        if outputs.decisions:
            decisions.wake.set()
        if outputs.notices:
            notices.wake.set()

    log.observers += [binder.observe, wake_outboxes]
    metrics.LOG_POSITION.set_function(lambda: log.state.position)
    metrics.UNPUBLISHED.set_function(lambda: len(outputs.decisions))
    async with running(log), context.leading():
        if divergence := await decisions.divergence():
            first = divergence.renumber.agreed + 1
            raise NeedsRecoveryError(
                f"LOG has lost its tail: it lacks the decisions in {decisions.stream} from {first} on"
            )
        commits = CommitLoop(context, log, binder)
        # Listen first: the queue lends again as soon as it sees a new binder's first entry.
        async with context.receiving(names.proposals, PROPOSAL, commits.on_proposal):
            writer = await Writer.open(store, BINDER, log.check)
            if divergence := await notices.divergence():  # Nobody acts on an event, so going on after them is safe.
                logger.error("LOG has lost its tail: new events follow the %d published", divergence.renumber.stored)
                await writer.append([divergence.renumber])
            await log.reach(writer.position)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(decisions.run)
                tasks.start_soon(notices.run)
                tasks.start_soon(keep_checkpointing, context, log, decisions, notices)
                await commits.run(writer, decisions, notices)
