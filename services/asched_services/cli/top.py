"""`asched top`."""

import click

from asched.bus.client import Client, NodeView
from asched.framework import wording
from asched.objects.quantity import CPU, MEMORY, PODS
from asched_services import display
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options
from asched_services.cli.targets import NODE, parse_targets, selector_option


@click.command()
@click.argument("words", nargs=-1, metavar="nodes [NAME...]")
@selector_option
@click.option("--sort-by", metavar="RESOURCE", help="The fullest first, by cpu, memory, pods or another resource.")
@live_options
def command(words: tuple[str, ...], selector: str, sort_by: str | None, live: Live) -> None:
    """Show how much of each node its pods request. asched knows requests, and not what the pods really use."""
    targets = parse_targets(words, [NODE], selector=selector, everything=True)

    async def work(client: Client) -> None:
        nodes = await targets.nodes(client)
        targets.require([node.name for node in nodes])
        if not nodes:
            return
        others = {each for node in nodes for each in display.other_resources(node) if any(display.amounts(node, each))}
        resources = [CPU, MEMORY, PODS, *sorted(others)]
        if sort_by:
            if sort_by not in resources:
                raise click.BadParameter(f"the nodes have {', '.join(resources)}", param_hint="--sort-by")
            nodes.sort(key=lambda node: -_fullness(node, sort_by))
        header = [cell for each in resources for cell in (each.upper(), f"{each.upper()}%")]
        rows = [[node.name, *(cell for each in resources for cell in usage(node, each))] for node in nodes]
        terminal.table(["NAME", *header], rows)

    live.run(work)


def usage(node: NodeView, resource: str) -> tuple[str, str]:
    """The amount requested, and its share of the allocatable. That is rounded down, so that 100% means full."""
    requested, allocatable = display.amounts(node, resource)
    return wording.number(resource, requested), f"{100 * requested // allocatable}%" if allocatable else "-"


def _fullness(node: NodeView, resource: str) -> float:
    requested, allocatable = display.amounts(node, resource)
    return requested / allocatable if allocatable else -1
