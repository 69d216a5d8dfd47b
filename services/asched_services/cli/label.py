"""`asched label`."""

import click

from asched.bus.client import Client, NodeView, PodView
from asched.objects.errors import quote
from asched_services.cli.live import Live, live_options
from asched_services.cli.patching import check_patch, patch
from asched_services.cli.targets import (
    NODE,
    POD,
    all_option,
    parse_targets,
    pods_namespace_option,
    selector_option,
    split_changes,
)


@click.command()
@click.argument("words", nargs=-1, metavar="node|pod NAME... KEY=VALUE|KEY-...")
@pods_namespace_option
@selector_option
@all_option
@click.option("--overwrite", is_flag=True, help="Let a label that is there take another value.")
@live_options
def command(
    words: tuple[str, ...], namespace: str, selector: str, everything: bool, overwrite: bool, live: Live
) -> None:
    """Set labels with KEY=VALUE, and remove them with KEY-. Nothing else changes.

    \b
    asched label node edge-7 disk=ssd rack-
    """
    names, changes = split_changes(words, lambda word: "=" in word or word.endswith("-"))
    targets = parse_targets(names, [NODE, POD], namespace, selector, everything=everything)
    labels = _labels(changes)
    check_patch(targets, labels)

    def outcome(view: PodView | NodeView) -> str:
        changed = [value for key, value in labels.items() if view.metadata.labels.get(key) != value]
        if not changed:
            return "not labeled"
        return "unlabeled" if all(value is None for value in changed) else "labeled"

    async def work(client: Client) -> None:
        if targets.kind is POD:
            await patch(client, targets, await targets.pods(client), outcome, labels=labels, overwrite=overwrite)
        else:
            await patch(client, targets, await targets.nodes(client), outcome, labels=labels, overwrite=overwrite)

    live.run(work)


def _labels(changes: list[str]) -> dict[str, str | None]:
    if not changes:
        raise click.UsageError("Give a label as KEY=VALUE, or KEY- to remove one.")
    labels: dict[str, str | None] = {}
    for change in changes:
        key, is_set, value = change.partition("=")
        key = key if is_set else key.removesuffix("-")
        if key in labels:
            raise click.UsageError(f"The label {quote(key)} is given twice.")
        labels[key] = value if is_set else None
    return labels
