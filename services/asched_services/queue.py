"""Lends pending pods to workers, and closes the inbox when too many are pending.

A standby keeps a queue as well, so that taking over costs nothing. It hears no worker, and so lends nothing.
"""

import re
from contextlib import suppress

import anyio

from asched.bus.backpressure import Backpressure
from asched.bus.follower import Follower, load, running
from asched.bus.formats import Format, encode
from asched.bus.jetstream.errors import UnavailableError
from asched.bus.signal import Signal, clock
from asched.queue.lender import Lender
from asched.state.lifecycle import Change
from asched.state.records import Entry, WorkerHeartbeat
from asched_services.queries.listing import answer_queries
from asched_services.queue_metrics import export_queues
from asched_services.runtime import metrics
from asched_services.runtime.service import Context

_HEARTBEAT = Format(WorkerHeartbeat, "a worker's heartbeat")
_WORKER_NAME = re.compile(r"[A-Za-z0-9-]{1,64}")


class _LendingLoop:
    def __init__(self, context: Context, log: Follower) -> None:
        self.lender = Lender(log.state, context.settings.configuration, context.name, clock())
        self._context = context
        self._wake = Signal()
        log.observers.append(self._observe)

    def _observe(self, entry: Entry, changes: list[Change]) -> None:
        self.lender.observe(entry, changes, clock())
        self._wake.set()

    def on_heartbeat(self, heartbeat: WorkerHeartbeat, _: int) -> None:
        if not _WORKER_NAME.fullmatch(heartbeat.worker):  # It becomes part of a subject.
            raise ValueError("the worker's name is invalid")
        self.lender.heard(heartbeat, clock())
        self._wake.set()

    async def run(self) -> None:
        connection, names = self._context.connection, self._context.names
        while True:
            for loan in self.lender.lend(clock()):
                with suppress(UnavailableError):  # A loan that is lost runs out.
                    await connection.publish(names.loans + loan.worker, encode(loan))
            await self._wake.wait(self.lender.deadline())


async def serve(context: Context) -> None:
    settings = context.settings
    log = await load(context.store)
    lending = _LendingLoop(context, log)
    lender = lending.lender
    queue = lender.queue
    backpressure = Backpressure(
        context.store, lambda: max(len(queue) / settings.max_pending, queue.pending_bytes / settings.max_pending_bytes)
    )
    _export(log, lender, backpressure)
    async with running(log), anyio.create_task_group() as tasks:
        tasks.start_soon(lending.run)
        async with context.leading(), context.receiving(context.names.workers, _HEARTBEAT, lending.on_heartbeat):
            for name in queue.sizes():  # Only the active queue knows them, and a sum must not count them twice.
                metrics.PENDING.labels(name).set_function(lambda name=name: queue.sizes()[name])  # type: ignore[misc]
            try:
                async with anyio.create_task_group() as duties:
                    duties.start_soon(answer_queries, context, log, lender, backpressure)
                    duties.start_soon(export_queues, log, queue.fairness)
                    await backpressure.run()
            finally:
                metrics.PENDING.clear()


def _export(log: Follower, lender: Lender, backpressure: Backpressure) -> None:
    metrics.LOG_POSITION.set_function(lambda: log.state.position)
    metrics.WORKERS.set_function(lambda: len(lender.workers))
    metrics.INBOX_CLOSED.set_function(lambda: backpressure.closed)
