"""Tells the controller what becomes of its pods, and which nodes there are."""

import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from math import inf

import msgspec
from anyio.abc import TaskGroup

from asched.bus.client import Client, Event, ExpiredError, PodView, Receipt
from asched.bus.messages import NODE_ANNOTATION, REASON_ANNOTATION
from asched.bus.signal import Breather, clock
from asched.objects.node import Node
from asched.objects.parse import parse_manifest
from asched.workloads.managed.command import LOST, START_ERROR
from asched.workloads.managed.controller import Controller
from asched.workloads.managed.definition import MANAGED_LABEL
from asched.workloads.managed.workload import DEADLINE_EXCEEDED, DELETED, NODE_LOST

logger = logging.getLogger("asched.controller")

NODES_FRESH_S = 1
_EVICTIONS = ("Preempted", "Reclaimed", "Tainted", DEADLINE_EXCEEDED)
_IDLE_CHECK_EVENTS = 1000


class Follower:
    def __init__(self, client: Client, controller: Controller, position: int) -> None:
        self.position = position
        """The controller knows of each event up to this one that bears on its tasks."""
        self.is_following = False
        self._client = client
        self._controller = controller
        self._nodes_due = -inf

    async def last_event(self) -> int:
        return (await self._client.status()).positions.events

    def start(self, tasks: TaskGroup, changed: Callable[[], None]) -> None:
        """It stops some time after the last task has ended, so that the events of other pods then cost nothing."""

        async def follow() -> None:
            async with aclosing(self._client.events(after=self.position)) as events:
                async for event in events:
                    await self._observe(event)
                    changed()
                    if event.sequence % _IDLE_CHECK_EVENTS == 0 and not any(self._controller.active_tasks()):
                        self.is_following = False
                        return

        self.is_following = True
        tasks.start_soon(follow)

    async def catch_up(self, last: int) -> None:
        """Events tell of pods that the scheduler has forgotten by now."""
        try:
            if self.position < last:
                async with aclosing(self._client.events(after=self.position)) as events:
                    while self.position < last:
                        await self._observe(await anext(events))
        except ExpiredError as error:
            logger.warning("Going by the list of pods alone: %s", error)
        self.position = last

    async def compare(self, after: Receipt) -> None:
        """Once all active tasks' pods are sent. One that the scheduler does not have is lost."""
        listing = await self._client.pods(labels=MANAGED_LABEL, after=after)
        await self.catch_up(listing.metadata.event_sequence)
        pods = {pod.metadata.uid: pod for pod in listing.items}
        for key, task in list(self._controller.active_tasks()):
            if pod := pods.get(task.uid):
                self._observe_listed(pod)
            else:
                self._controller.ended(key, task.uid, time.time(), reason=LOST, message="its pod is gone")

    async def list_nodes(self) -> None:
        """Unless the last list is fresh. In a large cluster, one counts as fresh for longer."""
        if (began := clock()) < self._nodes_due:
            return
        nodes = {}
        breather = Breather()
        for view in (await self._client.nodes()).items:
            await breather.breathe()
            node = parse_manifest("Node", msgspec.to_builtins(view), as_kubelet=True)
            assert isinstance(node, Node)
            nodes[view.name] = node
        self._controller.see_nodes(nodes)
        self._nodes_due = clock() + max(NODES_FRESH_S, 20 * (clock() - began))

    async def _observe(self, event: Event) -> None:
        about = event.involved_object
        pod = (f"{about.namespace}/{about.name}", about.uid)
        controller = self._controller
        if controller.task(pod[0]):
            notes = event.metadata.annotations
            node = notes.get(NODE_ANNOTATION, "")
            reason = START_ERROR if event.reason == "Released" else notes.get(REASON_ANNOTATION, "")
            if reason == START_ERROR:  # What follows depends on whether another node could run it.
                await self.list_nodes()
            now = time.time()
            match event.reason:
                case "Running":
                    controller.running(*pod, node, now)
                case "Succeeded" | "Failed":
                    succeeded = event.reason == "Succeeded"
                    controller.ended(*pod, now, succeeded=succeeded, node=node, reason=reason, message=event.message)
                case "Released":
                    controller.released(*pod)
                    controller.ended(*pod, now, node=node, reason=reason, message=event.message)
                case "Deleted" | "Replaced" | "NodeLost":
                    cause = NODE_LOST if event.reason == NODE_LOST else DELETED
                    controller.evicted(*pod, cause)
                    controller.ended(*pod, now, node=node, reason=cause, message=event.message)
                case "Cancelled":
                    controller.evicted(*pod, DELETED)
                case "Spared":
                    controller.spared(*pod)
                case cause if cause in _EVICTIONS:
                    controller.evicted(*pod, cause)
        self.position = event.sequence

    def _observe_listed(self, view: PodView) -> None:
        pod = (view.key, view.metadata.uid)
        status = view.status
        now = time.time()
        if status.reason in _EVICTIONS:
            self._controller.evicted(*pod, status.reason)
        if view.finished:
            succeeded = status.phase == "Succeeded"
            self._controller.ended(
                *pod, now, succeeded=succeeded, node=view.node, reason=status.reason, message=status.message
            )
        elif status.phase == "Running":
            self._controller.running(*pod, view.node, now)
