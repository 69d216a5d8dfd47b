"""Steps the controller, and carries out its effects in their order: store the rows, and then send the pods."""

import logging
import time

import anyio
from anyio.abc import TaskGroup

from asched.bus.client import Client, Receipt
from asched.bus.signal import Signal, clock
from asched.workloads.fields import Manifest, full_name, uid_of
from asched.workloads.managed.controller import Controller
from asched.workloads.managed.workload import REJECTED
from asched_services.controller.following import NODES_FRESH_S, Follower
from asched_services.controller.journal import Journal

logger = logging.getLogger("asched.controller")

_LONGEST_WAIT_S = 60
"""Deadlines are in wall time, which may jump. The position is stored at least this often too."""


class Stepper:
    def __init__(self, client: Client, controller: Controller, journal: Journal, follower: Follower) -> None:
        self._client = client
        self._controller = controller
        self._journal = journal
        self._follower = follower
        self._changed = Signal()
        self._next_step = anyio.Event()
        self._unsent: list[Manifest] = []
        self._has_unsent = Signal()

    async def take_over(self) -> None:
        """Finishes what a predecessor left undone, and learns what has happened since."""
        if any(self._controller.active_tasks()):
            await self._follower.catch_up(await self._follower.last_event())
            await self._follower.compare(await self._send(self._controller.resent()))

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            if any(self._controller.active_tasks()):
                self._follower.start(tasks, self._changed.set)
            tasks.start_soon(self._keep_sending, tasks)
            tasks.start_soon(self._keep_listing_nodes)
            await self._keep_stepping()

    async def stored(self) -> None:
        """Returns once all that the controller has been told is in the journal."""
        self._changed.set()
        await self.stepped()

    async def stepped(self) -> None:
        """Returns after the next step."""
        await self._next_step.wait()

    async def _keep_stepping(self) -> None:
        position = self._follower.position
        position_due = clock() + _LONGEST_WAIT_S
        while True:
            await self._changed.wait(clock() + min(max(self._controller.deadline() - time.time(), 0), _LONGEST_WAIT_S))
            done, self._next_step = self._next_step, anyio.Event()
            effects = self._controller.step(time.time())
            if effects.rows or (clock() >= position_due and position != self._follower.position):
                position = self._follower.position
                position_due = clock() + _LONGEST_WAIT_S
                await self._journal.store(effects.rows, position, self._controller.rows)
            if effects.manifests:
                self._unsent += effects.manifests
                self._has_unsent.set()
            done.set()

    async def _keep_sending(self, tasks: TaskGroup) -> None:
        """Apart from the steps, so that users get their answers while the scheduler is away or full."""
        while True:
            await self._has_unsent.wait()
            if not self._follower.is_following:
                self._follower.position = await self._follower.last_event()
                self._follower.start(tasks, self._changed.set)
            manifests, self._unsent = self._unsent, []
            await self._send(manifests)

    async def _send(self, manifests: list[Manifest]) -> Receipt:
        receipt = await self._client.apply(manifests, confirm=True)
        for index, rejection in receipt.rejections.items():
            refused = manifests[index]
            cause = ": ".join(filter(None, (rejection.field, rejection.error)))
            logger.warning("The scheduler rejected %s: %s", full_name(refused), cause)
            self._controller.ended(full_name(refused), uid_of(refused), time.time(), reason=REJECTED, message=cause)
            self._changed.set()
        return receipt

    async def _keep_listing_nodes(self) -> None:
        while True:
            while not self._controller.follows_nodes:
                await self.stepped()
            await self._follower.list_nodes()
            self._changed.set()
            await anyio.sleep(NODES_FRESH_S)
