"""Keeps `apply` from wiping what a live node has, by a manifest that was meant to change one field."""

from collections.abc import Iterable, Iterator, Sequence

from asched.bus.client import Client, NodeView
from asched.framework import wording
from asched.objects.base import Object
from asched.objects.node import Node
from asched_services.cli import terminal
from asched_services.cli.inputs import listed, warn_of
from asched_services.manifests import Document, InputError


async def guard_nodes(client: Client, documents: Sequence[Document], objects: Sequence[Object]) -> None:
    """`objects` are the documents as validated."""
    first: dict[str, tuple[Document, Object]] = {}  # What follows a node's deletion replaces nothing.
    for document, each in zip(documents, objects, strict=True):
        if document.kind == "Node":
            first.setdefault(each.key, (document, each))
    if not first or client.tenant:
        return
    losses: list[InputError] = []
    warnings: list[InputError] = []
    for live in (await client.nodes(name=next(iter(first)) if len(first) == 1 else "")).items:
        if live.name not in first:
            continue
        document, sent = first[live.name]
        if isinstance(sent, Node):
            if cause := _loss(sent, live):
                losses.append(document.error("", cause))
            elif live.spec.unschedulable and not sent.unschedulable:
                warnings.append(document.error("spec.unschedulable", "is not true, so this ends the node's cordon"))
    if losses:
        hint = "Nothing was sent. A manifest replaces the whole node; if that is what you want, add --force."
        raise terminal.BadInput(*listed(losses), hint)
    warn_of(warnings)


def _loss(sent: Node, live: NodeView) -> str:
    resources = sorted(live.status.allocatable.keys() - sent.status.allocatable.keys())
    labels = sorted(live.metadata.labels.keys() - sent.labels.keys())
    lost = [f"{noun} ({wording.some(names)})" for noun, names in (("capacity", resources), ("labels", labels)) if names]
    if not lost:
        return ""
    guess = _either(_probable_commands(sent, live, () if resources else labels))
    return f"would wipe the live node's {' and '.join(lost)}{guess and f'; did you mean {guess}?'}"


def _probable_commands(sent: Node, live: NodeView, dropped_labels: Sequence[str]) -> Iterator[str]:
    """The verbs that make the changes which the manifest spells out. Failing that, those for what it leaves out."""
    known = live.metadata.labels
    labels = [f"{key}={value}" for key, value in sent.labels.items() if known.get(key) != value]
    held = {(each.key, each.effect, each.value) for each in live.spec.taints}
    taints = [wording.taint(each) for each in sent.taints if (each.key, each.effect, each.value) not in held]
    if sent.unschedulable:
        yield f"cordon {sent.key}"
    if labels:
        yield f"label node {sent.key} {' '.join(labels)}"
    if taints:
        yield f"taint node {sent.key} {' '.join(taints)}"
    if not (sent.unschedulable or labels or taints):
        if live.spec.unschedulable:
            yield f"uncordon {sent.key}"
        elif dropped_labels:
            yield f"label node {sent.key} {' '.join(f'{key}-' for key in dropped_labels)}"


def _either(commands: Iterable[str]) -> str:
    return " or ".join(f"`asched {each}`" for each in commands)
