"""`asched get events`."""

from contextlib import aclosing

from asched.bus.client import Client, Event
from asched_services import display
from asched_services.cli import terminal
from asched_services.cli.printing import Printer
from asched_services.cli.terminal import Row


async def get_events(client: Client, namespace: str, pod: str, output: str | None, *, watch: bool) -> None:
    printer = Printer[Event]("event", output, lambda each: [_row(each, with_namespace=not namespace)], namespace)
    with terminal.progress("Listing"):
        kept = await client.recent_events(namespace=namespace)
    events = [each for each in kept if pod in ("", each.involved_object.name)]
    if not watch:
        printer.show(events)
        return
    printer.add(events)
    async with aclosing(client.events(namespace=namespace, after=kept[-1].sequence if kept else None)) as later:
        async for event in later:
            if pod in ("", event.involved_object.name):
                printer.add([event])


def _row(event: Event, *, with_namespace: bool) -> Row:
    row: Row = {"NAMESPACE": event.metadata.namespace} if with_namespace else {}
    return row | {
        "LAST SEEN": display.age(event.last_timestamp),
        "TYPE": event.type,
        "REASON": event.reason,
        "OBJECT": f"pod/{event.involved_object.name}",
        "MESSAGE": event.message,
    }
