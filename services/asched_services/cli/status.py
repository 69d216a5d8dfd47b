"""`asched status`."""

from collections.abc import Mapping

import click
import msgspec

from asched.bus.client import Client, Summary, UnavailableError
from asched.framework import wording
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options

_GROUPS_SHOWN = 10


@click.command()
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
@live_options
def command(output: str, live: Live) -> None:
    """Show which processes are active, what is queued, and why pods wait. It fails if a service is missing."""

    async def work(client: Client) -> None:
        summary = None
        trouble = None
        try:
            summary = await client.status()
        except UnavailableError as error:
            trouble = error
        # Without the queue, the leases still tell which of the others run.
        leaders = await client.leaders()
        if output == "json":
            terminal.say_json({"leaders": leaders} | (msgspec.to_builtins(summary) if summary else {}))
        else:
            _show(leaders, summary)
        missing = [service for service, process in leaders.items() if not process]
        if missing := missing + (["worker"] if summary and not summary.workers else []):
            raise terminal.Failed(f"not running: {', '.join(missing)}")
        if trouble:
            raise trouble

    live.run(work)


def _show(leaders: Mapping[str, str | None], summary: Summary | None) -> None:
    workers = (summary.workers or ["<none>"]) if summary else ["<unknown>"]
    rows = [(service, process or "<none>") for service, process in leaders.items()]
    terminal.table(("SERVICE", "ACTIVE PROCESS"), rows + [("worker", worker) for worker in workers])
    if summary is None:
        return
    terminal.say()
    terminal.say(f"Nodes:      {_counts(msgspec.structs.asdict(summary.nodes))}")
    terminal.say(f"Pods:       {_counts(msgspec.structs.asdict(summary.pods))}")
    terminal.say(f"Queue:      {_counts(summary.queues)}")
    positions = msgspec.structs.asdict(summary.positions)
    terminal.say(f"Positions:  {', '.join(f'{name} {value:,}' for name, value in positions.items())}")
    if summary.owner:
        terminal.say(f"Owner:      {summary.owner}")
    if not summary.accepting:
        terminal.say("Too many pods are pending, so new ones are refused.", fg="yellow")
    if groups := summary.pending[:_GROUPS_SHOWN]:
        terminal.say()
        terminal.table(
            ("PENDING", "REASON", "PODS", "MESSAGE"),
            [(f"{g.count:,}", g.reason, wording.some(g.pods, 1, g.count), g.message) for g in groups],
        )
        if rest := summary.pods.pending - sum(group.count for group in groups):
            terminal.say(f"and {rest:,} for other causes: see `asched get pods -A --pending -o wide`")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
