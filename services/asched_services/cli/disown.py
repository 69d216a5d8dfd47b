"""`asched disown`."""

import click

from asched.bus.client import Client
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options


@click.command()
@live_options
def command(live: Live) -> None:
    """End a bridge's claim on this prefix, so that it takes anyone's input and evicts for taints again.

    Stop the bridge first. What it sent stays until it is deleted.
    """
    owner = live.run(Client.disown)
    terminal.say(f"The prefix no longer belongs to {owner}." if owner else "The prefix has no owner.")
