"""`asched cordon`."""

import click

from asched_services.cli.live import Live, live_options
from asched_services.cli.patching import set_cordon
from asched_services.cli.targets import NODE, parse_targets, selector_option


@click.command()
@click.argument("nodes", nargs=-1, metavar="NODE...")
@selector_option
@live_options
def command(nodes: tuple[str, ...], selector: str, live: Live) -> None:
    """Keep new pods off nodes. Those that run there stay, and nothing else about the nodes changes."""
    targets = parse_targets(nodes, [NODE], selector=selector, implied=NODE)
    live.run(lambda client: set_cordon(client, targets, cordoned=True))
