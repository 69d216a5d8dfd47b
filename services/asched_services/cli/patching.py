"""What `cordon`, `uncordon`, `drain`, `label` and `taint` share: one patch for each object."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from asched.bus.client import Client, NodeView, PodView
from asched.objects.errors import InvalidError
from asched.objects.parse.patches import parse_patch
from asched_services.cli import terminal
from asched_services.cli.targets import POD, Targets

View = TypeVar("View", PodView, NodeView)


def check_patch(targets: Targets, labels: Mapping[str, str | None], spec: Mapping[str, Any] | None = None) -> None:
    """Tells bad input from a patch that the object's state rules out."""
    try:
        parse_patch(targets.kind, _manifest(targets, "any", "", labels, spec), "", overwrite=True)
    except InvalidError as error:
        raise terminal.BadInput(str(error)) from None


async def patch(
    client: Client,
    targets: Targets,
    views: Sequence[View],
    outcome: Callable[[View], str],
    *,
    labels: Mapping[str, str | None] | None = None,
    spec: Mapping[str, Any] | None = None,
    overwrite: bool = True,
) -> None:
    """Prints `outcome` of each view, which is from before the patch. What is sent does not depend on it."""
    targets.require([each.key for each in views])
    manifests = [_manifest(targets, each.key, each.metadata.uid, labels, spec) for each in views]
    receipt = await client.patch(manifests, overwrite=overwrite, confirm=True)
    failures = []
    for index, view in enumerate(views):
        refusal = receipt.rejections.get(index) or (
            (await client.fate(view.key)).rejection if targets.kind is POD else None
        )
        if refusal:
            hint = "; add --overwrite to replace it" if "already has the value" in refusal.error else ""
            failures.append(": ".join(filter(None, (targets.title(view.key), refusal.field, refusal.error))) + hint)
        else:
            terminal.say(f"{targets.title(view.key)} {outcome(view)}")
    if failures:
        raise terminal.Failed(*failures)


async def set_cordon(client: Client, targets: Targets, *, cordoned: bool) -> list[NodeView]:
    word = "cordoned" if cordoned else "uncordoned"

    def outcome(node: NodeView) -> str:
        return f"already {word}" if node.spec.unschedulable == cordoned else word

    nodes = await targets.nodes(client)
    await patch(client, targets, nodes, outcome, spec={"unschedulable": cordoned})
    return nodes


def _manifest(
    targets: Targets, key: str, uid: str, labels: Mapping[str, str | None] | None, spec: Mapping[str, Any] | None
) -> dict[str, Any]:
    return targets.manifest(key, uid, labels=labels) | ({"spec": spec} if spec else {})
