"""Keeps this machine in step with the pods that are bound to its node."""

import logging
from collections import Counter
from contextlib import aclosing, suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from asched.bus.client import Binding, Client, Eviction, ExpiredError, NotFoundError, PodView, Receipt, UnavailableError
from asched.bus.signal import Signal, clock
from asched.bus.workloads import Output, OutputQuery
from asched.workloads.managed.command import START_ERROR
from asched.workloads.managed.workload import DELETED
from asched_services.agent.engine import Engine, find_engine
from asched_services.agent.folders import Folders, identity
from asched_services.agent.guard import Guard
from asched_services.agent.launching import Launcher, NoCommandError
from asched_services.agent.orders import Keeper, Order
from asched_services.agent.settings import AgentSettings
from asched_services.agent.tasks import End, Task

logger = logging.getLogger("asched.agent")

_HEARTBEAT_S = 5
_HOUSEKEEPING_S = 30
_OUTPUT_POLL_S = 0.05
_MOST_RELEASES = 2
_REMEMBERED_RELEASES = 10_000
_MOST_IMAGES = 500  # The largest, so that a report stays within the limit on an object's size.


async def serve(settings: AgentSettings, folders: Folders) -> None:
    engine = await find_engine(settings.runtime)
    logger.info(f"Images run in {engine.name}" if engine else "No container engine: commands run as processes")
    # With no timeout, every call outwaits an outage, and no task's end goes unreported.
    async with (
        Client(settings.access, prefix=settings.names.prefix, timeout=inf) as client,
        anyio.create_task_group() as group,
    ):
        await Agent(client, group, settings, folders, engine).run()


class Agent:
    def __init__(
        self, client: Client, group: TaskGroup, settings: AgentSettings, folders: Folders, engine: Engine | None
    ) -> None:
        self._client = client
        self._group = group
        self._settings = settings
        self._folders = folders
        self._engine = engine
        self._guard = Guard(client, settings.access)
        self._launcher = Launcher(client, settings, engine)
        self._keepers: dict[bool, Keeper] = {}
        """By whether it isolates its tasks."""
        self._tasks: dict[Path, Task] = {}
        """By folder, those whose end is not reported yet."""
        self._releases = Counter[str]()
        self._images: list[dict[str, Any]] = []
        self._may_have_pulled = Signal()

    async def run(self) -> None:
        await self._guard.check()
        await self._list_images()
        self._keeper(self._settings.isolates)  # Now, so that the first task does not wait for it.
        for keep in (self._keep_beating, self._keep_reporting_images, self._keep_pruning):
            self._group.start_soon(keep)
        self._group.start_soon(self._client.workloads.serve_output, self._settings.name, self._output)
        while True:
            try:
                await self._follow(await self._catch_up())
            except (ExpiredError, UnavailableError) as error:
                logger.warning("Catching up again: %s", error)
                await anyio.sleep(1)

    async def _catch_up(self) -> int:
        """Makes this machine agree with the list of its pods. Returns where that list ends."""
        unsettled = await anyio.to_thread.run_sync(lambda: list(self._folders.unsettled()))
        listing = await self._client.pods(node=self._settings.name, after=await self._report_node())
        wanted = set()
        for pod in listing.items:
            if pod.sequence and not pod.finished:  # One with no sequence came with a nodeName: something else runs it.
                wanted.add((task := self._take(pod)).folder.path)
                if pod.evicted:
                    task.evict(pod.status.reason or pod.status.conditions[-1].reason)
        for folder in unsettled:
            if folder.path not in self._tasks:
                self._tasks[folder.path] = Task(folder, self._engine)
                self._group.start_soon(self._discard, self._tasks[folder.path])
        for path in self._tasks.keys() - wanted:  # Deleted meanwhile, or given up for lost.
            self._tasks[path].evict(DELETED)
        logger.info("Ready", extra={"node": self._settings.name, "decision": listing.sequence, "pods": len(wanted)})
        return listing.sequence

    async def _follow(self, sequence: int) -> None:
        async with aclosing(self._client.decisions(node=self._settings.name, after=sequence)) as decisions:
            async for decision in decisions:
                if isinstance(decision, Binding):
                    self._take(decision)
                else:
                    stem = _identity(decision)
                    for path, task in self._tasks.items():
                        if path.name.startswith(stem):
                            task.evict(decision.cause)

    def _take(self, pod: Binding | PodView) -> Task:
        folder = self._folders.of_binding(_identity(pod), pod.sequence)
        if folder.path not in self._tasks:
            self._tasks[folder.path] = Task(folder, self._engine)
            self._group.start_soon(self._see_through, pod, self._tasks[folder.path])
        return self._tasks[folder.path]

    async def _see_through(self, pod: Binding | PodView, task: Task) -> None:
        end = await self._run(pod, task)
        level = logging.WARNING if end.reason == START_ERROR else logging.DEBUG
        logger.log(level, "%s %s: %s", pod.metadata.name, end.reason or end.phase, end.message)
        if end.reason == START_ERROR and pod.payload and self._may_release(_identity(pod)):
            await self._client.release(pod, end.message)
        else:
            await self._client.report_pod(pod, end.phase, reason=end.reason, message=end.message)
        del self._tasks[task.folder.path]

    async def _run(self, pod: Binding | PodView, task: Task) -> End:
        announce = partial(self._client.report_pod, pod, "Running")
        if task.folder.path.exists():
            return await task.watch(announce=announce)
        await self._guard.check()
        order = None
        try:
            with task.preparing:
                order = await self._launcher.prepare(pod, task.folder.path)
        except NoCommandError as error:
            return End("Failed", "NoCommand", str(error))
        except NotFoundError as error:
            return End("Failed", DELETED, str(error))
        except OSError as error:
            return End("Failed", START_ERROR, str(error))
        if order is None:
            return End("Failed", task.cause, "stopped before it started")
        if "container" in order.about:
            self._may_have_pulled.set()
        return await task.watch(partial(self._start, order), announce)

    async def _start(self, order: Order) -> str:
        # An engine's client is no task, and that of rootless Podman cannot work in another user namespace.
        return await self._keeper(self._settings.isolates and "container" not in order.about).run(order)

    def _keeper(self, isolates: bool) -> Keeper:
        if isolates not in self._keepers or self._keepers[isolates].has_ended:
            self._keepers[isolates] = Keeper(self._folders.root, self._settings.hidden if isolates else [])
        return self._keepers[isolates]

    async def _discard(self, task: Task) -> None:
        await task.watch()
        del self._tasks[task.folder.path]

    def _may_release(self, pod: str) -> bool:
        """A pod that no controller replaces gets a few more chances, here or elsewhere, and then fails."""
        if len(self._releases) > _REMEMBERED_RELEASES:
            self._releases.clear()
        self._releases[pod] += 1
        return self._releases[pod] <= _MOST_RELEASES

    async def _output(self, query: OutputQuery) -> Output:
        if not (folder := self._folders.of_pod(identity(query.namespace, query.name, query.uid))):
            raise NotFoundError(f"{self._settings.name} has no output of pod {query.name!a}")
        deadline = clock() + query.wait_seconds
        while not ((output := folder.output(query.offset)).data or output.ended or clock() >= deadline):
            await anyio.sleep(_OUTPUT_POLL_S)
        return output

    async def _report_node(self) -> Receipt:
        node = self._settings.node
        return await self._client.report_node(node | {"status": node["status"] | {"images": self._images}})

    async def _list_images(self) -> None:
        try:
            self._images = (await self._engine.images())[:_MOST_IMAGES] if self._engine else []
        except OSError as error:
            logger.warning("Cannot list the images: %s", error)

    async def _keep_reporting_images(self) -> None:
        while self._engine:
            await self._may_have_pulled.wait(clock() + _HOUSEKEEPING_S)
            reported = self._images
            await self._list_images()
            if self._images != reported:
                await self._report_node()

    async def _keep_beating(self) -> None:
        while True:
            with suppress(UnavailableError):
                await self._client.heartbeat(self._settings.name)
            await anyio.sleep(_HEARTBEAT_S)
            await self._guard.check()

    async def _keep_pruning(self) -> None:
        settings = self._settings
        while True:
            await anyio.sleep(_HOUSEKEEPING_S)
            await anyio.to_thread.run_sync(
                self._folders.prune, self._tasks, settings.keep_output_s, settings.all_output_bytes
            )


def _identity(pod: Binding | Eviction | PodView) -> str:
    return identity(pod.metadata.namespace, pod.metadata.name, pod.metadata.uid)
