"""`asched get queues` and `asched get podgroups`."""

import anyio

from asched.bus.client import Client, GangView, List, QueueView
from asched_services.cli import terminal
from asched_services.cli.dumping import dump
from asched_services.cli.sharing_text import Row, gang_row, queue_rows

QUEUES = ("queues", "queue")
GANGS = ("podgroups", "podgroup", "pg", "gangs", "gang")

_WATCH_PAUSE_S = 1


async def get_sharing(
    client: Client, kind: str, namespace: str, name: str, output: str | None, *, waiting: bool, watch: bool
) -> None:
    noun = "queue" if kind in QUEUES else "podgroup"
    where = f" in namespace {namespace}" if namespace and kind in GANGS else ""
    table = terminal.GrowingTable()
    shown: dict[str, QueueView | GangView] = {}
    while True:
        listing: List[QueueView] | List[GangView]
        if kind in QUEUES:
            listing = await client.queues(name=name)
        else:
            listing = await client.gangs(namespace=namespace, name=name, waiting=waiting)
            listing.items.sort(key=lambda each: each.key)
        found: list[QueueView | GangView] = [*listing.items]
        news = [each for each in found if shown.get(each.key) != each]
        shown = {each.key: each for each in found}
        if name and not found and not watch:
            raise terminal.Failed(f"{noun} {name} not found{where}")
        if output in ("json", "yaml"):
            for value in news if watch or (name and (namespace or kind in QUEUES)) else [listing]:
                dump(value, output, is_one_of_many=watch)
        elif output == "name":
            for each in news:
                terminal.say(f"{noun}/{each.metadata.name}")
        elif news:
            rows = [row for each in news for row in _rows(each, wide=output == "wide", with_namespace=not namespace)]
            table.add_named(rows)
        elif not watch:
            terminal.note(f"No {noun}s found{where}.")
        if not watch:
            return
        await anyio.sleep(_WATCH_PAUSE_S)


def _rows(view: QueueView | GangView, *, wide: bool, with_namespace: bool) -> list[Row]:
    if isinstance(view, QueueView):
        return queue_rows(view, wide=wide)
    return [gang_row(view, wide=wide, with_namespace=with_namespace)]
