"""The controller's Jobs, and one Job with its tasks."""

from collections.abc import Mapping

from msgspec import Struct

from asched.bus.client import Client, NotFoundError, RefusedError, WorkloadView
from asched.bus.messages import encode
from asched.objects.names import check_name, check_namespace
from asched_services import display
from asched_services.dashboard.source import Source

_JOBS = 15
_TASKS = 200
_UNSERVED = encode({"served": False, "total": 0, "jobs": []})


class Row(Struct):
    key: str
    state: str
    succeeded: int
    completions: int
    active: int
    failed: int
    duration: str
    age: str
    message: str


async def jobs(source: Source, _parameters: Mapping[str, str]) -> bytes:
    return await source.shared(_all)


async def job(source: Source, parameters: Mapping[str, str]) -> bytes:
    namespace, _, name = parameters.get("name", "").rpartition("/")
    return await source.shared(_one, check_namespace(namespace or "default", "namespace"), check_name(name, "job"))


async def _all(client: Client) -> bytes:
    """Those that have not ended come first, and then the newest. A controller is optional."""
    try:
        if not await client.workloads.is_served():
            return _UNSERVED
    except RefusedError:  # This login may not ask it.
        return _UNSERVED
    found = await client.workloads.find()
    found.sort(key=lambda each: (each.end is None, each.metadata.creation_timestamp), reverse=True)
    return encode({"served": True, "total": len(found), "jobs": list(map(_row_of, found[:_JOBS]))})


async def _one(client: Client, namespace: str, name: str) -> bytes:
    if not (found := await client.workloads.find(namespace=namespace, name=name)):
        raise NotFoundError(f"job {namespace}/{name} not found")
    view = min(found, key=lambda each: bool(each.metadata.deletion_timestamp))
    tasks = await client.workloads.tasks(view)
    tasks.sort(key=lambda each: (each.phase == "Succeeded", each.index or 0))
    return encode({"job": _row_of(view), "total": len(tasks), "tasks": tasks[:_TASKS]})


def _row_of(view: WorkloadView) -> Row:
    status = view.status
    return Row(
        key=f"{view.metadata.namespace}/{view.metadata.name}",
        state=display.job_state(view),
        succeeded=status.succeeded or 0,
        completions=1 if view.spec.completions is None else view.spec.completions,
        active=status.active or 0,
        failed=status.failed or 0,
        duration=display.job_duration(view),
        age=display.age(view.metadata.creation_timestamp),
        message=display.job_message(view),
    )
