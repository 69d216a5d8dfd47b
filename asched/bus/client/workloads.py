"""`Client.workloads`: the calls that the controller and the agents answer."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from asched.bus import workloads
from asched.bus.answering import answer_requests
from asched.bus.client.batches import Manifest
from asched.bus.client.session import Session
from asched.bus.errors import NotFoundError
from asched.bus.jetstream.errors import UnavailableError
from asched.bus.messages import Binding, encode
from asched.bus.queries import PodView
from asched.bus.workloads import Applied, Apply, Assignment, Output, OutputQuery, Page, Selection, Starting
from asched.objects.names import check_name
from asched.workloads.managed.rows import Kind
from asched.workloads.managed.status import TaskView, WorkloadView

T = TypeVar("T")

_POLL_S = 1


class Workloads:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._names = session.names

    async def apply(self, manifest: Manifest) -> Applied:
        """Hand a Job, Deployment or DaemonSet to the controller. It returns once that is stored.

        Raises ValueError if it is invalid, or has a uid and another workload has its name.
        """
        return await self._ask(workloads.APPLY, Apply(dict(manifest)), Applied)

    async def delete(self, kind: Kind, namespace: str, name: str, *, uid: str = "") -> bool:
        """Whether there was one. Its tasks are cancelled, and it is listed until they have ended."""
        return bool(
            (await self._ask(workloads.DELETE, Selection(kind, namespace, name, uid), Page[WorkloadView])).items
        )

    async def find(
        self, kind: Kind = "Job", *, namespace: str = "", name: str = "", labels: str = ""
    ) -> list[WorkloadView]:
        """The workloads that pass every filter, each with its status and without its template."""
        return await self._all(workloads.LIST, Selection(kind, namespace, name, labels=labels), Page[WorkloadView])

    async def tasks(self, workload: WorkloadView) -> list[TaskView]:
        """Its pods, with those that the scheduler has forgotten."""
        return await self._all(workloads.TASKS, _selecting(workload), Page[TaskView])

    async def task(self, namespace: str, pod: str) -> TaskView | None:
        """The task of that name, whichever workload has it."""
        page = await self._ask(workloads.TASKS, Selection(namespace=namespace, pod=pod), Page[TaskView])
        return next(iter(page.items), None)

    async def poll(self, job: WorkloadView) -> WorkloadView:
        """The Job once it has ended, or as it is after a second. Raises NotFoundError if it is gone."""
        selection = replace(_selecting(job), wait_seconds=_POLL_S)
        if not (found := (await self._ask(workloads.LIST, selection, Page[WorkloadView], _POLL_S)).items):
            raise NotFoundError(f"{job.kind} {job.metadata.name} was deleted")
        return found[0]

    async def is_served(self) -> bool:
        """Whether a controller answers now. Unlike the other calls, it asks only once."""
        subject = self._names.workloads + workloads.TASKS
        with suppress(UnavailableError):
            return bool(await self._session.connection.request(subject, encode(Selection(pod="(none)"))))
        return False

    async def output(self, node: str, query: OutputQuery) -> Output:
        """A piece of what a pod wrote, from its agent. Raises NotFoundError if that has none of it."""
        self._session.forbid_to_tenants("read output")
        subject = self._names.output + check_name(node, "node")
        return await self._session.exchange(subject, query, Output, f"the agent of {node}", query.wait_seconds)

    # A node's side

    async def assignment(self, pod: Binding | PodView, address: str = "", port: int = 0) -> Assignment:
        """What to run for a pod that is bound to this node. Raises NotFoundError if it no longer is."""
        metadata = pod.metadata
        request = Starting(metadata.namespace, metadata.name, metadata.uid, pod.sequence, address, port)
        return await self._session.exchange(self._names.commands + pod.node, request, Assignment, "the controller")

    async def serve_output(self, node: str, read: Callable[[OutputQuery], Awaitable[Output]]) -> None:
        """Answer `output` for this node, until cancelled."""
        decode = msgspec.json.Decoder(OutputQuery).decode
        subject = self._names.output + check_name(node, "node")
        await answer_requests(self._session.connection, subject, lambda _, data: read(decode(data)))

    async def _all(self, topic: str, selection: Selection, reply: type[Page[T]]) -> list[T]:
        page = await self._ask(topic, selection, reply)
        items = page.items
        while page.continue_:
            page = await self._ask(topic, replace(selection, continue_=page.continue_), reply)
            items += page.items
        return items

    async def _ask(self, topic: str, request: Any, reply: type[T], wait_s: float = 0) -> T:
        self._session.forbid_to_tenants("use the controller")
        return await self._session.exchange(self._names.workloads + topic, request, reply, "the controller", wait_s)


def _selecting(workload: WorkloadView) -> Selection:
    return Selection(workload.kind, uid=workload.metadata.uid)
