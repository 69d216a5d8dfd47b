"""Work that is under way for pods."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from asched_services.runtime import metrics

Aim = TypeVar("Aim")


class PodTasks(Generic[Aim]):
    """At most one task for each pod: asched's latest decision makes the earlier one pointless."""

    def __init__(self, tasks: TaskGroup, kind: str) -> None:
        self._tasks = tasks
        self._gauge = metrics.BACKLOG.labels(kind)
        self._running: dict[str, tuple[Aim, anyio.CancelScope]] = {}

    def aim(self, uid: str) -> Aim | None:
        return running[0] if (running := self._running.get(uid)) else None

    def start(self, uid: str, aim: Aim, work: Callable[[], Awaitable[None]]) -> None:
        """A task that is running with an equal `aim` goes on instead."""
        if self.aim(uid) == aim:
            return
        self.cancel(uid)
        self._running[uid] = aim, (scope := anyio.CancelScope())
        self._tasks.start_soon(self._run, uid, scope, work)

    def cancel(self, uid: str) -> None:
        if running := self._running.pop(uid, None):
            running[1].cancel()

    async def _run(self, uid: str, scope: anyio.CancelScope, work: Callable[[], Awaitable[None]]) -> None:
        with scope, self._gauge.track_inprogress():
            if not scope.cancel_called:
                await work()
        if not scope.cancel_called:
            del self._running[uid]
