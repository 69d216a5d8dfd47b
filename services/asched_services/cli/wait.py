"""`asched wait`."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

import anyio
import click

from asched.bus.client import Change, Client, NodeView, PodView
from asched.bus.signal import clock
from asched.framework import wording
from asched_services.cli import terminal
from asched_services.cli.conditions import Condition, parse_condition
from asched_services.cli.live import Live, waiting_options
from asched_services.cli.targets import (
    NODE,
    POD,
    Targets,
    all_option,
    parse_targets,
    pods_namespace_option,
    selector_option,
)


@click.command()
@click.argument("words", nargs=-1, metavar="pod|node NAME...")
@click.option(
    "--for", "goal", required=True, help="create, delete, condition=NAME[=STATUS] or jsonpath={PATH}[=VALUE]."
)
@pods_namespace_option
@click.option("-A", "--all-namespaces", is_flag=True, help="With -l or --all: the pods of every namespace.")
@selector_option
@all_option
@waiting_options(30, "When to give up. 0 looks once.")
def command(
    words: tuple[str, ...],
    goal: str,
    namespace: str,
    all_namespaces: bool,
    selector: str,
    everything: bool,
    timeout: float,
    live: Live,
) -> None:
    """Wait until pods or nodes meet a condition. It fails as soon as one of them no longer can.

    \b
    asched wait pod/web --for=condition=PodScheduled
    asched wait pods -l job=train --for=jsonpath={.status.phase}=Succeeded --timeout=1h
    """
    targets = parse_targets(words, [POD, NODE], "" if all_namespaces else namespace, selector, everything=everything)
    condition = None if goal.lower() == "delete" else parse_condition(goal, of_pods=targets.kind is POD)
    live.run(lambda client: _wait(client, targets, condition, clock() + timeout, to_come=goal.lower() == "create"))


async def _wait(
    client: Client, targets: Targets, condition: Condition | None, deadline: float, *, to_come: bool
) -> None:
    """With no condition, it waits for their deletion."""
    async with aclosing(targets.watch(client)) as batches:
        changes = await anext(batches)
        present = [each.object.key for each in changes]
        if condition and not to_come:
            targets.require(present)
            if not present:
                raise click.exceptions.Exit(1)
        waiting = dict.fromkeys(targets.keys if to_come else present)
        with anyio.CancelScope(deadline=deadline):
            while True:
                if to_come and not targets.keys:
                    waiting = dict.fromkeys(each.object.key for each in changes)
                settled = _settle(targets, waiting, changes, condition)
                if not waiting and (settled or not to_come):
                    return
                changes = await anext(batches)
    late = wording.some([targets.title(key) for key in waiting]) or f"any {targets.noun}"
    raise terminal.Failed(f"timed out waiting for the condition on {late}")


def _settle(
    targets: Targets, waiting: dict[str, None], changes: Sequence[Change[Any]], condition: Condition | None
) -> bool:
    """Takes those out of `waiting` that are done, and returns whether there were any."""
    before = len(waiting)
    for kind, view in changes:
        if view.key in waiting:
            title = targets.title(view.key)
            if _is_met(kind, view, condition):
                del waiting[view.key]
                terminal.say(f"{title} condition met")
            elif kind == "DELETED":
                raise terminal.Failed(f"{title} is gone")
            elif condition and isinstance(view, PodView) and view.finished:
                raise terminal.Failed(f"{title} has finished as {view.status.phase} without meeting the condition")
    return len(waiting) < before


def _is_met(change: str, view: PodView | NodeView, condition: Condition | None) -> bool:
    if condition:
        return change != "DELETED" and condition(view)
    # A pod that was deleted gently stays listed for a while after its end, like any that has finished.
    was_cancelled = any(each.reason == "Deleted" for each in view.status.conditions)
    return change == "DELETED" or (was_cancelled and isinstance(view, PodView) and view.finished)
