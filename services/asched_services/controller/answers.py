"""The controller's answers to users and to agents."""

import heapq
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

import anyio
import msgspec
from msgspec import Raw

from asched.bus import workloads
from asched.bus.client import Client, NotFoundError, PodView
from asched.bus.messages import encode
from asched.bus.names import Names
from asched.bus.workloads import Applied, Apply, Assignment, Page, Selection, Starting
from asched.objects.parse.gangs import StatedRank, read_rank
from asched.objects.selectors import matches
from asched.workloads.managed.controller import Controller
from asched.workloads.managed.rows import Meeting
from asched.workloads.managed.workload import Managed
from asched_services.controller.stepping import Stepper
from asched_services.queries.selectors import parse_selector

T = TypeVar("T")

_PAGE_ITEMS = 1000
_PAGE_BYTES = 512 << 10
_NODE_WAIT_S = 3
_LAG_PAUSE_S = 0.005
_USUAL_MASTER_PORT = 29500


class Answers:
    def __init__(self, client: Client, names: Names, controller: Controller, stepper: Stepper) -> None:
        self._client = client
        self._names = names
        self._controller = controller
        self._stepper = stepper

    async def to_user(self, subject: str, data: bytes) -> object:
        topic = subject.removeprefix(self._names.workloads)
        if topic == workloads.APPLY:
            workload, ignored = self._controller.apply(msgspec.json.decode(data, type=Apply).manifest, time.time())
            await self._stepper.stored()
            return Applied(workload.view(time.time()), ignored)
        answers = {workloads.DELETE: self._delete, workloads.LIST: self._list, workloads.TASKS: self._tasks}
        if topic not in answers:
            raise ValueError(f"there is no request {topic!a}")
        return await answers[topic](msgspec.json.decode(data, type=Selection))

    async def to_node(self, subject: str, data: bytes) -> Assignment:
        """The subject names the node, and permissions keep each node to its own."""
        node = subject.removeprefix(self._names.commands)
        request = msgspec.json.decode(data, type=Starting)
        with anyio.fail_after(_NODE_WAIT_S):
            pod = await self._bound(request, node)
            gang = read_rank(pod.metadata.annotations)
            master = await self._master(pod, gang, request) if gang else ("", 0)
        return Assignment(self._controller.command(pod.key, request.uid, node), *master)

    async def _delete(self, selection: Selection) -> Page[Raw]:
        if not (selection.namespace and selection.name):
            raise ValueError("a deletion needs a namespace and a name")
        found = self._selected(selection)  # With one that is on its way out, so that a repeat gets the same answer.
        self._controller.delete((selection.kind, selection.namespace, selection.name), selection.uid, time.time())
        await self._stepper.stored()
        return self._views(found, "")

    async def _list(self, selection: Selection) -> Page[Raw]:
        found = self._selected(selection)
        with anyio.move_on_after(selection.wait_seconds):
            while found and found[0].progress.ended is None:
                await self._stepper.stepped()
        return self._views(found, selection.continue_)

    async def _tasks(self, selection: Selection) -> Page[Raw]:
        if selection.pod:
            found = self._controller.task(f"{selection.namespace}/{selection.pod}")
            pairs = [found] if found else []
        else:
            pairs = [(workload, task) for workload in self._selected(selection) for task in workload.tasks.values()]
        return _page(pairs, lambda pair: pair[1].uid, lambda pair: pair[0].task_view(pair[1]), selection.continue_)

    def _views(self, found: Iterable[Managed], after: str) -> Page[Raw]:
        now = time.time()
        return _page(found, lambda each: each.definition.uid, lambda each: each.view(now), after)

    def _selected(self, selection: Selection) -> list[Managed]:
        selector = parse_selector(selection.labels)
        known = self._controller.workloads
        candidates = filter(None, [known.get(selection.uid)]) if selection.uid else known.values()
        return [
            each
            for each in candidates
            if each.definition.kind == selection.kind
            and selection.namespace in ("", each.definition.namespace)
            and selection.name in ("", each.definition.name)
            and matches(selector, each.definition.labels)
        ]

    async def _bound(self, request: Starting, node: str) -> PodView:
        if not (request.namespace and request.name):
            raise ValueError("a pod needs a namespace and a name")
        while True:
            listing = await self._client.pods(namespace=request.namespace, name=request.name)
            for pod in listing.items:
                if (pod.metadata.uid, pod.node, pod.sequence) == (request.uid, node, request.sequence):
                    return pod
            if listing.sequence >= request.sequence:
                raise NotFoundError(f"binding {request.sequence} does not put that pod on this node")
            await anyio.sleep(_LAG_PAUSE_S)  # The node has heard of the binding before the queue.

    async def _master(self, pod: PodView, gang: StatedRank, request: Starting) -> tuple[str, int]:
        """Only rank 0's node knows a free port there, so the other ranks wait until it has asked."""
        key = f"{pod.metadata.namespace}/{gang.name}"
        if gang.rank == 0:
            own = self._controller.meet(Meeting(key, pod.sequence, request.address, request.port, time.time()))
            await self._stepper.stored()
            return own.address, own.port
        neighbours = (await self._client.pods(namespace=pod.metadata.namespace, node=gang.leader)).items
        members = ((each, read_rank(each.metadata.annotations)) for each in neighbours)
        firsts = (each for each, its in members if its and (its.name, its.rank) == (gang.name, 0))
        first = max(firsts, key=lambda each: each.sequence, default=None)
        while True:
            meeting = self._controller.meetings.get(key)
            if meeting and (first is None or meeting.sequence == first.sequence):
                await self._stepper.stored()
                return meeting.address, meeting.port
            if first is None or first.finished:
                return gang.leader, _USUAL_MASTER_PORT
            await self._stepper.stepped()


def _page(found: Iterable[T], uid_of: Callable[[T], str], view: Callable[[T], object], after: str) -> Page[Raw]:
    """In the order of uids, so that a uid is all that the next page needs."""
    first = heapq.nsmallest(_PAGE_ITEMS + 1, (each for each in found if uid_of(each) > after), key=uid_of)
    items: list[Raw] = []
    size = 0
    for each in first[:_PAGE_ITEMS]:
        items.append(Raw(encode(view(each))))
        if (size := size + len(items[-1])) >= _PAGE_BYTES:
            break
    return Page(items, uid_of(first[len(items) - 1]) if len(items) < len(first) else "")
