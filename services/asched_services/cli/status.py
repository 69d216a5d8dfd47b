"""`asched status`."""

from collections.abc import Mapping, Sequence

import click
import msgspec

from asched.bus.client import Client, GangView, QueueView, Summary, UnavailableError
from asched.framework import wording
from asched.objects.quantity import PODS
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options
from asched_services.cli.sharing_text import resource_rows

_GROUPS_SHOWN = 10
_QUEUES_SHOWN = 10
_GANGS_SHOWN = 5


@click.command()
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
@live_options
def command(output: str, live: Live) -> None:
    """Show which processes are active, who uses what, and why pods wait. It fails if a service is missing."""

    async def work(client: Client) -> None:
        summary = None
        trouble = None
        queues: list[QueueView] = []
        gangs: list[GangView] = []
        try:
            summary = await client.status()
            if summary.queue_objects and output == "text":
                queues = (await client.queues()).items
            if summary.waiting_gangs and output == "text":
                gangs = (await client.gangs(waiting=True, limit=_GANGS_SHOWN)).items
        except UnavailableError as error:
            trouble = error
        # Without the queue, the leases still tell which of the others run.
        leaders = await client.leaders()
        if output == "json":
            terminal.say_json({"leaders": leaders} | (msgspec.to_builtins(summary) if summary else {}))
        else:
            _show(leaders, summary, queues, gangs)
        missing = [service for service, process in leaders.items() if not process]
        if missing := missing + (["worker"] if summary and not summary.workers else []):
            raise terminal.Failed(f"not running: {', '.join(missing)}")
        if trouble:
            raise trouble

    live.run(work)


def _show(
    leaders: Mapping[str, str | None], summary: Summary | None, queues: Sequence[QueueView], gangs: Sequence[GangView]
) -> None:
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
    for worker, seconds in sorted(summary.lost_workers.items()):
        terminal.say(f"Worker {worker} fell silent {wording.duration(seconds)} ago.", fg="yellow")
    _show_queues(queues)
    _show_waiting(summary, gangs)
    if groups := summary.pending[:_GROUPS_SHOWN]:
        terminal.say()
        terminal.table(
            ("PENDING", "REASON", "PODS", "MESSAGE"),
            [(f"{g.count:,}", g.reason, wording.some(g.pods, 1, g.count), g.message) for g in groups],
        )
        if rest := summary.pods.pending - sum(group.count for group in groups):
            terminal.say(f"and {rest:,} for other causes: see `asched get pods -A --pending -o wide`")


def _show_queues(queues: Sequence[QueueView]) -> None:
    busy = [each for each in queues if {each.status.used[PODS], each.status.pending[PODS]} != {"0"}]
    rows = [{"QUEUE": each.key} | row for each in busy[:_QUEUES_SHOWN] for row in resource_rows(each)]
    if rows:
        terminal.say()
        terminal.named_table(rows)
    if len(busy) > _QUEUES_SHOWN:
        terminal.say(f"and {terminal.counted(len(busy) - _QUEUES_SHOWN, 'more queue')}: see `asched get queues`")


def _show_waiting(summary: Summary, gangs: Sequence[GangView]) -> None:
    if gangs:
        terminal.say()
        rows = [(each.key, each.spec.queue, f"{each.status.pending:,}", each.status.message) for each in gangs]
        terminal.table(("WAITING GANG", "QUEUE", "PENDING", "MESSAGE"), rows)
        if (rest := summary.waiting_gangs - len(gangs)) > 0:
            terminal.say(f"and {terminal.counted(rest, 'more gang')}: see `asched get podgroups -A --pending -o wide`")
    if summary.held:
        terminal.say()
    for held in summary.held:
        whom = f"gang {held.gang}" if held.gang else held.pod
        when = ". A pod in its way has no deadline"
        if held.starts_in_seconds is not None:
            when = f", which is expected to start within {wording.duration(held.starts_in_seconds)}"
        terminal.say(f"Room on {wording.some(held.nodes, 8, held.node_count)} is held for {whom}{when}.")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
