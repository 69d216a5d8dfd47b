"""From documents to the objects that asched keeps."""

import re

from asched.objects.base import Object
from asched.objects.errors import InvalidError, quote
from asched.objects.parse import PluginInputs, parse_deletion, parse_manifest
from asched.objects.parse.envelope import EVENT_TYPES
from asched.workloads.schema import is_workload
from asched_services.manifests.document import Document, InputError

_NEEDS_QUOTES = re.compile(r"expected str, got (int|float|bool)")


def is_relevant(document: Document) -> bool:
    """Whether it bears on placement. A watch event without a kind passes, to be refused by `to_object`."""
    return bool(document.known_kind) or is_workload(document.manifest) or not (document.kind or document.is_custom)


def to_object(document: Document, inputs: PluginInputs | None = None) -> Object:
    """As the services would store it, or the Deletion that it asks for. Raises InputError."""
    if document.is_event and (event := document.manifest.get("type")) not in EVENT_TYPES:
        raise InputError(document.source, f"{quote(event)} is not one of {', '.join(EVENT_TYPES)}", "type")
    try:
        if document.is_deletion:
            return parse_deletion(document.kind, document.object)
        return parse_manifest(document.kind, document.object, as_kubelet=True, inputs=inputs)
    except InvalidError as error:
        hint = "; put it in quotes" if _NEEDS_QUOTES.fullmatch(error.cause) else ""
        raise document.error(error.field, error.cause + hint) from None
