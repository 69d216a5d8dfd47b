"""`asched get queues` and `asched get podgroups`."""

from asched.bus.client import Client, GangView, List, QueueView
from asched_services.cli.printing import Printer
from asched_services.cli.sharing_text import gang_row, queue_rows
from asched_services.cli.terminal import Row


async def get_queues(client: Client, name: str, output: str | None, *, watch: bool) -> None:
    printer = Printer[QueueView]("queue", output, lambda each: queue_rows(each, wide=output == "wide"), None, name)
    await printer.ask(lambda: client.queues(name=name), watch=watch)


async def get_gangs(
    client: Client, namespace: str, name: str, output: str | None, *, waiting: bool, watch: bool
) -> None:
    async def fetch() -> List[GangView]:
        listing = await client.gangs(namespace=namespace, name=name, waiting=waiting)
        listing.items.sort(key=lambda each: each.key)
        return listing

    def rows(gang: GangView) -> list[Row]:
        return [gang_row(gang, wide=output == "wide", with_namespace=not namespace)]

    await Printer("podgroup", output, rows, namespace, name).ask(fetch, watch=watch)
