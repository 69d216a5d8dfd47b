"""A page of the pending pods, and one pod with its explanation."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from msgspec import Struct

from asched.bus.client import BusError, Client, NotFoundError, PodView
from asched.bus.messages import encode
from asched.objects.names import check_name, check_namespace
from asched_services import display
from asched_services.dashboard.source import Source

_PAGE_SIZE = 15
_BEST_NODES = 4
_NAMED_NODES = 5


class Row(Struct):
    """A pod without its payload, which is for its node alone."""

    key: str
    uid: str
    state: str
    node: str
    age: str
    priority: int
    requests: dict[str, str]
    message: str
    queue: str
    gang: str


def row_of(view: PodView) -> Row:
    stopping = [each.reason for each in view.status.conditions if each.type == "DisruptionTarget"]
    return Row(
        key=view.key,
        uid=view.metadata.uid,
        state=display.pod_state(view),
        node=view.node,
        age=display.age(view.metadata.creation_timestamp),
        priority=view.spec.priority,
        requests=display.requests(view),
        message=": ".join(filter(None, [*stopping, view.status.reason, display.pod_message(view)])),
        queue=view.spec.queue,
        gang=view.spec.gang,
    )


async def pending(source: Source, parameters: Mapping[str, str]) -> bytes:
    page = parameters.get("page", "1")
    if not (page.isdecimal() and len(page) < 10 and int(page)):
        raise ValueError("page: must be a whole number from 1")
    namespace, queue, reason, search = (parameters.get(name, "") for name in ("namespace", "queue", "reason", "search"))
    return await source.shared(_page, namespace, queue, reason, search.strip().lower(), int(page))


async def pod(source: Source, parameters: Mapping[str, str]) -> bytes:
    """The queue says what state the pod is in, so that shows even while no worker can explain it."""
    namespace, _, name = parameters.get("name", "").rpartition("/")
    row = await source.shared(_row, check_namespace(namespace or "default", "namespace"), check_name(name, "pod"))
    if not (await source.status()).summary.workers:
        return encode({"pod": row, "unexplained": "no worker is running"})
    try:
        report = await source.shared(_report, row.key, (row.uid, row.state, row.node), costly=True)
    except BusError as error:
        return encode({"pod": row, "unexplained": str(error)})
    return encode({"pod": row, "report": report})


async def _page(client: Client, namespace: str, queue: str, reason: str, search: str, page: int) -> bytes:
    """The queue filters and pages, so this costs little however many pods wait. Past the end, it gives the last."""

    async def read(number: int) -> tuple[list[PodView], int]:
        offset = (number - 1) * _PAGE_SIZE
        found = await client.pods(
            pending=True,
            namespace=namespace,
            queue=queue,
            reason=reason,
            search=search,
            offset=offset,
            limit=_PAGE_SIZE,
        )
        return found.items, offset + len(found.items) + found.metadata.remaining_item_count

    pods, total = await read(page)
    while not pods and page > 1:
        _, total = await read(1)
        page = max(min(ceil(total / _PAGE_SIZE), page - 1), 1)
        pods, total = await read(page)
    return encode({"total": total, "page": page, "pageSize": _PAGE_SIZE, "pods": list(map(row_of, pods))})


async def _row(client: Client, namespace: str, name: str) -> Row:
    if not (found := (await client.pods(namespace=namespace, name=name)).items):
        raise NotFoundError(f"pod {namespace}/{name} not found")
    return row_of(found[0])


async def _report(client: Client, key: str, _stage: tuple[str, ...]) -> dict[str, Any]:
    """Cut to the nodes that the page names. `_stage` is in the cache's key: a pod that moves on is explained anew."""
    report = await client.explain(key)
    feasible = report["feasible"]
    groups = [each | {"nodes": each["nodes"][:_NAMED_NODES], "count": len(each["nodes"])} for each in report["refused"]]
    for queue in report["queues"]:
        for column in ("used", "share", "quota", "limit"):
            queue[column] = {resource: display.amount(resource, each) for resource, each in queue[column].items()}
    if gang := report["gang"]:
        nodes = sorted(set(gang["nodes"].values()))
        gang |= {"nodes": nodes[:_NAMED_NODES], "nodeCount": len(nodes)}
    return report | {"feasible": feasible[:_BEST_NODES], "feasibleCount": len(feasible), "refused": groups}
