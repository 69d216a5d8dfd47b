"""One binding's task on this machine, from its start or adoption to its end."""

import logging
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal, NamedTuple

import anyio

from asched.workloads.managed.command import ERROR, LOST, START_ERROR
from asched_services.agent.engine import Engine, EngineError, State
from asched_services.agent.folders import Folder, Record

logger = logging.getLogger("asched.agent")

_POLL_S = 0.05
_ADOPTED_POLL_S = 0.2
_ENGINE_PAUSE_S = 5


class End(NamedTuple):
    phase: Literal["Succeeded", "Failed"]
    reason: str
    message: str


class Task:
    def __init__(self, folder: Folder, engine: Engine | None) -> None:
        self.folder = folder
        self.cause = ""
        """Why it has to stop."""
        self.preparing = anyio.CancelScope()
        self._engine = engine
        self._evicted = anyio.Event()

    def evict(self, cause: str) -> None:
        self.cause = self.cause or cause
        self.preparing.cancel()
        self._evicted.set()

    async def watch(
        self, start: Callable[[], Awaitable[str]] | None = None, announce: Callable[[], Awaitable[object]] | None = None
    ) -> End:
        """Returns once nothing of it runs. `announce` is called if it runs for long enough to be worth a report."""
        async with anyio.create_task_group() as helpers:
            helpers.start_soon(self._stop_once_evicted)
            if announce:
                helpers.start_soon(self._announce, announce)
            error = await start() if start else ""
            while self.folder.is_kept:  # By the keeper of an earlier agent.
                await anyio.sleep(_ADOPTED_POLL_S)
            helpers.cancel_scope.cancel()
        if error and not self.folder.path.exists():
            return End("Failed", START_ERROR, error)
        await self._settle()
        return _end(self.folder.record())

    async def _announce(self, announce: Callable[[], Awaitable[object]]) -> None:
        await anyio.sleep(_POLL_S)
        await self._started()
        await announce()

    async def _started(self) -> Record:
        while not (record := self.folder.record()).pid:
            await anyio.sleep(_POLL_S)
        return record

    async def _stop_once_evicted(self) -> None:
        await self._evicted.wait()
        record = await self._started()
        if not self.folder.is_kept:
            return
        self.folder.note(stopped=self.cause)
        with anyio.move_on_after(record.grace):
            await self._signal(record, signal.SIGTERM)
            await anyio.sleep_forever()
        await self._signal(record, signal.SIGKILL)

    async def _signal(self, record: Record, which: signal.Signals) -> None:
        if record.container and self._engine:
            while not await self._engine.signal(record.container, which.name):  # It may be about to start.
                await anyio.sleep(_ADOPTED_POLL_S)
        elif self.folder.is_kept:
            with suppress(OSError):
                os.killpg(record.pid, which)

    async def _settle(self) -> None:
        """Ends what is left, since the task's successor may start as soon as this end is reported."""
        record = self.folder.record()
        if record.settled:
            return
        if record.status is None and record.pid and self.folder.is_alive:  # Its keeper was killed.
            with suppress(OSError):
                os.killpg(record.pid, signal.SIGKILL)
        if record.container and self._engine:
            state = await self._engine.state(record.container)
            if state != State():  # The status is that of the engine's client, and not the task's.
                self.folder.note(status=None, error=state.error)
            await self._remove(self._engine, record.container)
        self.folder.note(settled=True)

    async def _remove(self, engine: Engine, container: str) -> None:
        while True:
            try:
                return await engine.remove(container)
            except EngineError as error:
                logger.warning("Cannot remove %s yet: %s", container, error)
                await anyio.sleep(_ENGINE_PAUSE_S)


def _end(record: Record) -> End:
    if record.error:
        return End("Failed", START_ERROR, record.error)
    if record.status is None:
        return End("Failed", record.stopped or LOST, "no exit status: the machine went down, or its keeper was killed")
    message = f"exit status {record.status}" if record.status >= 0 else f"killed by signal {-record.status}"
    if record.stopped:  # A task that exits with 0 because it was told to stop has not done its work.
        return End("Failed", record.stopped, message)
    return End("Failed", ERROR, message) if record.status else End("Succeeded", "", message)
