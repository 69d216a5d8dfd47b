"""Keeps `apply` from wiping what a live node has, by a manifest that was meant to change one field."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from asched.bus.client import Client, NodeView
from asched.framework import wording
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.taints import CORDON, Taint
from asched.workloads.fields import mapping, name_of
from asched_services.cli import terminal
from asched_services.cli.inputs import listed, warn_of
from asched_services.manifests import Document, InputError


async def guard_nodes(client: Client, written: Sequence[Document], objects: Sequence[Object]) -> None:
    """`objects` are what the documents came to, with their defaults."""
    # Each node's first document counts: what follows a deletion replaces nothing.
    first = {name_of(each.object): each for each in reversed(written) if each.kind == "Node" and not each.is_custom}
    if not first or client.tenant:
        return
    defaulted = {each.key: each for each in reversed(objects) if isinstance(each, Node)}
    losses: list[InputError] = []
    warnings: list[InputError] = []
    for live in (await client.nodes(name=next(iter(first)) if len(first) == 1 else "")).items:
        if (document := first.get(live.name)) and not document.is_deletion and (sent := defaulted.get(live.name)):
            if cause := _loss(document, sent, live):
                losses.append(document.error("", cause))
            elif live.spec.unschedulable and not sent.unschedulable:
                warnings.append(document.error("spec.unschedulable", "is not true, so this ends the node's cordon"))
    if losses:
        hint = "Nothing was sent. A manifest replaces the whole node; if that is what you want, add --force."
        raise terminal.BadInput(*listed(losses), hint)
    warn_of(warnings)


def _loss(document: Document, sent: Node, live: NodeView) -> str:
    resources = sorted(live.status.allocatable.keys() - sent.status.allocatable.keys())
    given = mapping(document.object, "metadata", "labels")
    labels = sorted(
        key for key, value in live.metadata.labels.items() if not (key in given or sent.labels.get(key) == value)
    )
    lost = [f"{noun} ({wording.some(names)})" for noun, names in (("capacity", resources), ("labels", labels)) if names]
    if not lost:
        return ""
    spelled_out = replace(sent, labels={key: sent.labels[key] for key in given if key in sent.labels})
    guess = _either(_probable_commands(spelled_out, live, () if resources else labels))
    return f"would wipe the live node's {' and '.join(lost)}{guess and f'; did you mean {guess}?'}"


def _probable_commands(sent: Node, live: NodeView, dropped_labels: Sequence[str]) -> Iterator[str]:
    """The verbs that make the changes which the manifest spells out. Failing that, those for what it leaves out."""
    known = live.metadata.labels
    labels = [f"{key}={value}" for key, value in sent.labels.items() if known.get(key) != value]
    held = {CORDON, *(Taint(each.key, each.effect, each.value) for each in live.spec.taints)}
    taints = [wording.taint(each) for each in sent.taints if each not in held]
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
