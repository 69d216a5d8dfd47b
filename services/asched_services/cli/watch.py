"""`asched watch`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import datetime

import click

from asched.bus.client import Binding, Client, Event, Eviction, Rejection
from asched.bus.client.following import Start
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options

_Output = Binding | Eviction | Event | Rejection


@click.command()
@click.option("-n", "--namespace", default="", help="Only this namespace. The default is all.")
@click.option("--node", default="", help="Only this node's bindings and evictions.")
@click.option("--history", is_flag=True, help="Begin with all that is kept.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="json: one message a line.")
@live_options
def command(namespace: str, node: str, history: bool, output: str, live: Live) -> None:
    """Follow bindings, evictions, events and rejections as they happen, until interrupted."""
    after: Start = None if history else "now"

    async def show(messages: AsyncGenerator[_Output, None]) -> None:
        async with aclosing(messages):
            async for message in messages:
                named = message.object if isinstance(message, Rejection) else message.metadata
                if live.tenant or namespace in ("", named.namespace):
                    if output == "json":
                        terminal.say_json(message, one_line=True)
                    else:
                        _say(message)

    async def work(client: Client) -> None:
        sources: list[AsyncGenerator[_Output, None]] = []
        if node or not live.tenant:
            sources.append(client.decisions(node=node, after=after))
        if not node:
            sources += [client.events(namespace=namespace, after=after), client.rejections(after=after)]
        await asyncio.gather(*map(show, sources))  # A task group would wrap the error that ends one.

    with suppress(KeyboardInterrupt):
        live.run(work)


def _say(message: _Output) -> None:
    colour = None
    match message:
        case Binding(metadata=pod):
            cells = "Bound", f"{pod.namespace}/{pod.name}", f"to {message.node}"
            colour = "green"
        case Eviction(metadata=pod):
            cells = "Evicted", f"{pod.namespace}/{pod.name}", f"from {message.node}: {message.cause}"
        case Event(involved_object=involved):
            cells = message.reason, f"{involved.namespace}/{involved.name}", message.message
            colour = "yellow" if message.type == "Warning" else None
        case Rejection(object=refused):
            name = "/".join(filter(None, (refused.namespace, refused.name))) or message.subject
            cells = "Rejected", name, ": ".join(filter(None, (message.field, message.error)))
            colour = "red"
    terminal.say("{:%H:%M:%S}  {:<16}  {}  {}".format(datetime.now(), *cells), fg=colour)
