"""Follows LOG into a snapshot, tries the pods that it is lent, and proposes the outcomes to the binder."""

import logging
import os
from collections import Counter, deque
from contextlib import suppress
from time import perf_counter, thread_time

import anyio

from asched.bus.follower import Follower, load, running
from asched.bus.formats import Format, encode
from asched.bus.jetstream.connection import Connection
from asched.bus.jetstream.errors import BusError, UnavailableError
from asched.bus.signal import Signal
from asched.commit.watchdog import TICK_S, EndlessAttemptError, Watchdog
from asched.commit.worker import Worker
from asched.objects.pod import SCHEDULER_ERROR
from asched.queue.lender import HEARTBEAT_INTERVAL_S, MAX_OPEN
from asched.state.records import Bind, Loan, Proposal, WorkerHeartbeat
from asched_services.queries.explaining import answer_explanations
from asched_services.runtime import metrics
from asched_services.runtime.background import in_background
from asched_services.runtime.service import Context

logger = logging.getLogger("asched.worker")

_LOAN = Format(Loan, "a loan")
_LOAN_BYTES = 256 << 10
_BUDGET_S = 0.02
_MOST_S = 0.2


class _Stopwatch:
    """Times each attempt, and says when the loan's time is up."""

    def __init__(self) -> None:
        self.laps: list[float] = []
        self._started = self._lapped = perf_counter()
        self._cpu_at_start = thread_time()
        self._look_at = self._started + _BUDGET_S

    def lap(self) -> bool:
        now = perf_counter()
        self.laps.append(now - self._lapped)
        self._lapped = now
        if now < self._look_at:  # The CPU clock costs a system call.
            return False
        # Time lost to other processes must not shrink the loans: small ones would make a busy machine busier.
        self._look_at = min(now + self._cpu_at_start + _BUDGET_S - thread_time(), self._started + _MOST_S)
        return self._look_at <= now


class _Borrower:
    def __init__(self, context: Context, log: Follower) -> None:
        self.worker = Worker(log.state, context.settings.configuration, context.name)
        self._context = context
        self._log = log
        self._loans = deque[Loan](maxlen=MAX_OPEN)  # Any older one has run out.
        self._wake = Signal()
        log.observers.append(self.worker.observe)

    def on_loan(self, loan: Loan, size_bytes: int) -> None:
        if size_bytes > _LOAN_BYTES:
            raise ValueError("the loan is larger than any that a queue makes")
        self._loans.append(loan)
        self._wake.set()

    async def send_heartbeats(self) -> None:
        connection, names = self._context.connection, self._context.names
        try:
            while True:
                with suppress(UnavailableError):
                    await connection.publish(names.workers, encode(WorkerHeartbeat(self.worker.name)))
                await anyio.sleep(HEARTBEAT_INTERVAL_S)
        finally:
            with anyio.move_on_after(1, shield=True), suppress(BusError):
                await connection.publish(names.workers, encode(WorkerHeartbeat(self.worker.name, leaving=True)))

    async def watch_attempts(self, connection: Connection) -> None:
        """It runs in another thread."""
        watchdog = Watchdog(self.worker)
        names = self._context.names
        while True:
            await anyio.sleep(TICK_S)
            try:
                messages = watchdog.tick()
            except EndlessAttemptError as error:
                logger.critical("Stopping: %s", error)
                os._exit(1)
            for each in messages:
                with suppress(UnavailableError):
                    await connection.publish(
                        names.workers if isinstance(each, WorkerHeartbeat) else names.proposals, encode(each)
                    )

    async def run(self) -> None:
        connection = self._context.connection
        while True:
            if not self._loans:
                await self._wake.wait()
                continue
            loan = self._loans.popleft()
            if not await self._log.reach_if_real(loan.position):
                continue
            stopwatch = _Stopwatch()
            proposal = self.worker.propose(loan, stopwatch.lap)
            metrics.ALGORITHM.add(stopwatch.laps)
            self._count(proposal)
            with suppress(UnavailableError):  # A loan whose proposal is lost runs out.
                await connection.publish(self._context.names.proposals, encode(proposal))
                if self._loans:  # Send it, and read what others committed meanwhile, before the next takes the loop.
                    await connection.flush()

    def _count(self, proposal: Proposal) -> None:
        results = []
        pods = self.worker.state.pods
        for step in proposal.steps:
            if isinstance(step, Bind):
                result = "scheduled"
            elif step.failure.reason != SCHEDULER_ERROR:
                result = "unschedulable"
            else:
                result = "error"
                logger.error("Attempt failed", extra={"pod": step.key, "cause": step.failure.message})
            results.append((result, pods[step.key].shape.spec.scheduler_name))
        profiles = self.worker.engine.configuration.profiles
        for (result, name), count in Counter(results).items():
            profile = profiles[name].name if name in profiles else ""  # A made-up name must not become a label.
            metrics.ATTEMPTS.labels(result, profile).inc(count)


async def serve(context: Context) -> None:
    log = await load(context.store)
    borrower = _Borrower(context, log)
    metrics.LOG_POSITION.set_function(lambda: log.state.position)
    metrics.expect_attempts(profile.name for profile in borrower.worker.engine.configuration.profiles.values())
    async with (
        running(log),
        context.receiving(context.names.loans + context.name, _LOAN, borrower.on_loan),
        in_background(context.settings.access, "asched-worker-watchdog", borrower.watch_attempts),
        anyio.create_task_group() as tasks,
    ):
        await log.reach(await log.end())  # Building the snapshot took a while.
        context.ready = True
        metrics.ACTIVE.set(1)
        logger.info("Active", extra={"process_name": context.name})
        tasks.start_soon(borrower.send_heartbeats)
        tasks.start_soon(answer_explanations, context, log, borrower.worker.engine)
        await borrower.run()
