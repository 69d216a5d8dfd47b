"""From documents to the objects that asched stores."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from asched.objects.base import Deletion, Object
from asched.objects.errors import InvalidError, quote
from asched.objects.parse import PluginInputs, parse_deletion, parse_manifest
from asched.objects.parse.envelope import EVENT_TYPES
from asched.objects.pod import Pod
from asched.workloads import expansion
from asched.workloads.expansion import Expansion, Item
from asched.workloads.foreign import has_pod_template
from asched.workloads.purpose import Outcome, Purpose
from asched.workloads.schema import schema_of
from asched_services.manifests.document import Document, InputError, Manifest

_NEEDS_QUOTES = re.compile(r"expected str, got (int|float|bool)")


class Expanded(NamedTuple):
    documents: list[Document]
    """Of the kinds that asched stores. An error in a pod names its workload's file and line."""
    expansion: Expansion[Document]

    def remarks(self, *outcomes: Outcome) -> list[InputError]:
        return [each.error("", cause) for each, cause, outcome in self.expansion.remarks if outcome in outcomes]


def is_relevant(document: Document) -> bool:
    """Whether the document bears on placement. A watch event without a kind passes, to be refused by `to_object`."""
    if document.known_kind or not (document.kind or document.is_custom):
        return True
    return bool(schema_of(document.object)) or has_pod_template(document.object)


def expand(
    documents: Sequence[Document],
    purpose: Purpose = Purpose.SIMULATE,
    *,
    nodes: Iterable[Manifest] = (),
    prospects: Iterable[Manifest] = (),
    seed: str = "",
) -> Expanded:
    """See `asched.workloads.expansion.expand`. Raises InputError."""
    result = expansion.expand(documents, purpose, nodes=nodes, prospects=prospects, seed=seed)
    return Expanded(list(map(_document, result.items)), result)


def _document(item: Item[Document]) -> Document:
    origin = item.document
    if item.template is not None:
        return Document(item.manifest, origin.source, origin, item.template)
    if item.manifest is origin.object:
        return origin
    return Document(origin.manifest | {"object": item.manifest} if origin.is_event else item.manifest, origin.source)


def to_object(document: Document, inputs: PluginInputs | None = None) -> Object:
    """The object as the services would store it, or the Deletion that the document asks for. Raises InputError."""
    if document.is_event and (event := document.manifest.get("type")) not in EVENT_TYPES:
        raise InputError(document.source, f"{quote(event)} is not one of {', '.join(EVENT_TYPES)}", "type")
    try:
        if document.is_deletion:
            return parse_deletion(document.kind, document.object)
        return parse_manifest(document.kind, document.object, as_kubelet=True, inputs=inputs)
    except InvalidError as error:
        hint = "; put it in quotes" if _NEEDS_QUOTES.fullmatch(error.cause) else ""
        raise document.error(error.field, error.cause + hint) from None


def in_sending_order(documents: Sequence[Document], objects: Sequence[Object]) -> list[Document]:
    """Pods that need a node go last, so that the order within a dump does not matter. A history keeps its order."""
    if any(isinstance(each, Deletion) for each in objects):
        return list(documents)
    waiting = {each.key for each in objects if isinstance(each, Pod) and each.pending}
    stages = [(each.key in waiting) + 1 if isinstance(each, Pod) else 0 for each in objects]
    return [documents[index] for index in sorted(range(len(documents)), key=stages.__getitem__)]


def repeats(documents: Sequence[Document], objects: Sequence[Object]) -> Iterator[InputError]:
    """A warning for each manifest that differs from an earlier one of the same object."""
    first: dict[tuple[type, str], tuple[Document, Object]] = {}
    for document, each in zip(documents, objects, strict=True):
        if not document.is_event:
            earlier, other = first.setdefault((type(each), each.key), (document, each))
            if other != each:
                yield document.error("", f"differs from the one at {earlier.source}, and updates it")
