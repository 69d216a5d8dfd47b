"""The queues, and the gangs that wait. The page asks for them only while the status says that there are any."""

from collections.abc import Mapping

from asched.bus.client import Client, QueueView
from asched.bus.messages import encode
from asched.objects.quantity import parse_milli
from asched_services import display
from asched_services.dashboard.source import Source

_GANGS = 20


async def queues(source: Source, _parameters: Mapping[str, str]) -> bytes:
    return await source.shared(_queues, costly=True)


async def gangs(source: Source, _parameters: Mapping[str, str]) -> bytes:
    return await source.shared(_gangs, costly=True)


async def _queues(client: Client) -> bytes:
    return encode([_queue(each) for each in (await client.queues()).items])


def _queue(view: QueueView) -> dict[str, object]:
    """Each amount is in thousandths and in words."""
    columns = display.queue_columns(view)
    resources = {
        resource: {name: (parse_milli(columns[name][resource]), words) for name, words in amounts.items() if words}
        for resource, amounts in display.queue_amounts(view).items()
    }
    return {"name": view.key, "parent": view.spec.parent, "message": view.status.message, "resources": resources}


async def _gangs(client: Client) -> bytes:
    found = await client.gangs(waiting=True, limit=_GANGS)
    rows = [
        {"key": each.key, "queue": each.spec.queue, "pending": each.status.pending, "pod": each.status.pod}
        | {"reason": each.status.reason, "message": each.status.message}
        for each in found.items
    ]
    return encode({"total": len(rows) + found.metadata.remaining_item_count, "gangs": rows})
