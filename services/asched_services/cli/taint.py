"""`asched taint`."""

import click

from asched.bus.client import Client, NodeView
from asched.bus.queries import Taint
from asched.objects.errors import quote
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options
from asched_services.cli.patching import check_patch, patch
from asched_services.cli.targets import NODE, all_option, parse_targets, selector_option, split_changes


@click.command()
@click.argument("words", nargs=-1, metavar="node NAME... KEY[=VALUE]:EFFECT|KEY[:EFFECT]-...")
@selector_option
@all_option
@click.option("--overwrite", is_flag=True, help="Let a taint that is there take another value.")
@live_options
def command(words: tuple[str, ...], selector: str, everything: bool, overwrite: bool, live: Live) -> None:
    """Add taints to nodes, or remove them with a final `-`. Nothing else changes.

    EFFECT is NoSchedule, PreferNoSchedule or NoExecute. The last evicts the pods that do not tolerate the taint.

    \b
    asched taint node edge-7 gpu=broken:NoSchedule
    asched taint node edge-7 gpu-
    """
    names, changes = split_changes(words, lambda word: "=" in word or ":" in word or word.endswith("-"))
    targets = parse_targets(names, [NODE], selector=selector, everything=everything)
    if not changes:
        raise click.UsageError("Give a taint as KEY=VALUE:EFFECT, or KEY- to remove one.")
    added = [_taint(each) for each in changes if not each.endswith("-")]
    removed = [_taint(each.removesuffix("-")) for each in changes if each.endswith("-")]
    if len({(each.key, each.effect) for each in added}) < len(added):
        raise click.UsageError("Two of the taints have the same key and effect.")
    taints = [{"key": each.key, "value": each.value, "effect": each.effect} for each in added]
    taints += [{"key": each.key, "effect": each.effect, "$patch": "delete"} for each in removed]
    check_patch(targets, {}, {"taints": taints})

    def outcome(node: NodeView) -> str:
        if not added:
            return "untainted"
        return "modified" if removed or any(_has(node, each) for each in added) else "tainted"

    async def work(client: Client) -> None:
        nodes = await targets.nodes(client)
        for node in nodes if targets.keys else ():
            for taint in removed:
                if not _has(node, taint):
                    raise terminal.Failed(f"node {node.name} has no taint {_spelled(taint)}")
        await patch(client, targets, nodes, outcome, spec={"taints": taints}, overwrite=overwrite)
        for node in await targets.nodes(client) if removed else ():
            for taint in removed:
                if _has(node, taint) and all(each.key != taint.key for each in added):
                    terminal.warn(f"node {node.name} keeps {_spelled(taint)} for as long as its state calls for it")

    live.run(work)


def _taint(word: str) -> Taint:
    pair, _, effect = word.partition(":")
    key, _, value = pair.partition("=")
    if not key:
        raise click.UsageError(f"{quote(word)} is not a taint such as gpu=broken:NoSchedule.")
    return Taint(key, effect, value)


def _has(node: NodeView, taint: Taint) -> bool:
    return any(each.key == taint.key and taint.effect in ("", each.effect) for each in node.spec.taints)


def _spelled(taint: Taint) -> str:
    return f"{taint.key}:{taint.effect}".removesuffix(":")
