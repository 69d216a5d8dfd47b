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
from asched.queue.queue import Queue
from asched.state.lifecycle import Change
from asched.state.records import Entry, WorkerHeartbeat
from asched_services.queries import answer_queries
from asched_services.runtime import metrics
from asched_services.runtime.service import Context

_HEARTBEAT = Format(WorkerHeartbeat, "a worker's hello")
_WORKER_NAME = re.compile(r"[A-Za-z0-9-]{1,64}")


class _Lender:
    def __init__(self, context: Context, log: Follower) -> None:
        self.queue = Queue(log.state, context.settings.configuration, context.name, clock())
        self._context, self._wake = context, Signal()
        log.observers.append(self._observe)

    def _observe(self, entry: Entry, changes: list[Change]) -> None:
        self.queue.observe(entry, changes, clock())
        self._wake.set()

    def on_heartbeat(self, hello: WorkerHeartbeat, _: int) -> None:
        if not _WORKER_NAME.fullmatch(hello.worker):  # It becomes part of a subject.
            raise ValueError("the worker's name is invalid")
        self.queue.heard(hello, clock())
        self._wake.set()

    async def run(self) -> None:
        connection, names = self._context.connection, self._context.names
        while True:
            for loan in self.queue.lend(clock()):
                with suppress(UnavailableError):  # A loan that is lost runs out.
                    await connection.publish(names.loans + loan.worker, encode(loan))
            await self._wake.wait(self.queue.deadline())


async def serve(context: Context) -> None:
    log, settings = await load(context.store), context.settings
    lender = _Lender(context, log)
    queue = lender.queue
    door = Backpressure(
        context.store, lambda: max(len(queue) / settings.max_pending, queue.pending_bytes / settings.max_pending_bytes)
    )
    _export(log, queue, door)
    async with running(log), anyio.create_task_group() as tasks:
        tasks.start_soon(lender.run)
        async with context.leading(), context.receiving(context.names.workers, _HEARTBEAT, lender.on_heartbeat):
            for name in queue.sizes():  # Only the active queue knows them, and a sum must not count them twice.
                metrics.PENDING.labels(name).set_function(lambda name=name: queue.sizes()[name])  # type: ignore[misc]
            try:
                async with anyio.create_task_group() as duties:
                    duties.start_soon(answer_queries, context, log, queue, door)
                    await door.run()
            finally:
                metrics.PENDING.clear()


def _export(log: Follower, queue: Queue, door: Backpressure) -> None:
    metrics.LOG_POSITION.set_function(lambda: log.state.position)
    metrics.WORKERS.set_function(lambda: len(queue.workers))
    metrics.INBOX_CLOSED.set_function(lambda: door.closed)
