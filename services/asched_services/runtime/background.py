"""Work that must go on while the service's own event loop is busy: it gets a thread, a loop and a connection."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.from_thread import start_blocking_portal

from asched.bus.jetstream.access import Access
from asched.bus.jetstream.connection import Connection, connect
from asched.bus.jetstream.errors import LeaseLostError, UnavailableError
from asched.bus.jetstream.lease import Leases

logger = logging.getLogger("asched.service")

STALLED_AFTER_S = 60
_PULSE_S = 2
_CUT_OFF_PULSES = 4


class Pulse:
    """Tells another thread that the event loop still turns."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def is_alive(self) -> bool:
        return time.monotonic() < self._last + STALLED_AFTER_S

    async def beat(self) -> None:
        while True:
            self._last = time.monotonic()
            await anyio.sleep(_PULSE_S)


@asynccontextmanager
async def in_background(
    access: Access, name: str, work: Callable[[Connection], Awaitable[None]]
) -> AsyncIterator[None]:
    """Runs `work` for as long as the block. If it fails, so does the block."""

    async def run() -> None:
        async with connect(access, name=name) as connection:
            await work(connection)

    async def watch(outcome: Future[None]) -> None:
        await asyncio.wrap_future(outcome)

    with start_blocking_portal() as portal:
        outcome = portal.start_task_soon(run)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(watch, outcome)
                yield
                tasks.cancel_scope.cancel()
        finally:
            outcome.cancel()


@asynccontextmanager
async def holding_lease(access: Access, leases: Leases, role: str, holder: str) -> AsyncIterator[None]:
    """Waits for the lease and keeps it, however slow the work.

    It is given up if the event loop stands still for good, or if only the lease's own connection reaches JetStream.
    """
    taken = Future[None]()
    pulse = Pulse()
    cut_off = False

    async def probe() -> None:
        nonlocal cut_off
        while True:
            await anyio.sleep(_PULSE_S)
            cut_off = not await _answers(leases, role)

    async def hold(connection: Connection) -> None:
        own = leases.through(connection)
        async with own.hold(role, holder):
            if taken.set_running_or_notify_cancel():
                taken.set_result(None)
            pulses_cut_off = 0
            while pulse.is_alive() and pulses_cut_off < _CUT_OFF_PULSES:
                await anyio.sleep(_PULSE_S)
                pulses_cut_off = pulses_cut_off + 1 if cut_off and await _answers(own, role) else 0
        cause = "cannot reach JetStream" if pulse.is_alive() else f"has stood still for {STALLED_AFTER_S} s"
        logger.error("Gave up the lease: the service %s", cause)  # Here, since its own loop may never log it.
        raise LeaseLostError(f"the service {cause}")

    async with in_background(access, f"asched-{role}-lease", hold), anyio.create_task_group() as tasks:
        tasks.start_soon(pulse.beat)
        await asyncio.wrap_future(taken)
        tasks.start_soon(probe)
        yield
        tasks.cancel_scope.cancel()


async def _answers(leases: Leases, role: str) -> bool:
    with suppress(UnavailableError):
        await leases.holders([role])
        return True
    return False
