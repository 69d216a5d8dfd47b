"""The annotations and status fields that are stored only because a user's plugin reads them."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import json
from msgspec.structs import astuple, replace

from asched.objects import limits
from asched.objects.base import Object
from asched.objects.errors import InvalidError, quote
from asched.objects.node import Node, NodeStatus
from asched.objects.parse.schema import Metadata, Source, read, too_deep, without_nulls
from asched.objects.pod import Pod

_Found = tuple[tuple[str, object], ...]


class PluginInputs(NamedTuple):
    """Each part is sorted. Where plugins read nothing, None stands for this, so that parsing skips it all."""

    pod_annotations: tuple[str, ...] = ()
    node_annotations: tuple[str, ...] = ()
    node_status: tuple[str, ...] = ()

    def onto(self, parsed: Object, metadata: Metadata, source: Source) -> Object:
        if isinstance(parsed, Node):
            found = annotations_of(metadata, self.node_annotations)
            return replace(parsed, status=self.onto_status(parsed.status, source, found), annotations=found)
        if isinstance(parsed, Pod) and self.pod_annotations:
            sought = dict.fromkeys(self.pod_annotations) | dict(annotations_of(metadata, self.pod_annotations))
            spec = replace(parsed.shape.spec, annotations=tuple(sought.items()))
            return replace(parsed, shape=parsed.shape.with_spec(spec))
        return parsed

    def onto_status(self, status: NodeStatus, node: Source, annotations: _Found = ()) -> NodeStatus:
        fields = self.status_of(node)
        return replace(
            status,
            fields=fields,
            absent_fields=unknown(self.node_status, fields),
            absent_annotations=unknown(self.node_annotations, annotations),
        )

    def status_of(self, node: Source) -> tuple[tuple[str, bytes], ...]:
        if not self.node_status or (status := read(node, _status_schema(self.node_status)).status) is None:
            return ()
        values = zip(self.node_status, astuple(status), strict=True)
        return tuple([(name, _as_json(value, f"status.{name}")) for name, value in values if value is not None])


def unknown(needed: Sequence[str], found: _Found, absent: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Those of `needed` that are neither found nor known to be absent."""
    present = dict(found)
    return tuple([name for name in needed if name not in present and name not in absent])


def union(*parts: PluginInputs | None) -> PluginInputs | None:
    columns = zip(*(part for part in parts if part is not None), strict=True)
    whole = PluginInputs(*(tuple(sorted(set().union(*column))) for column in columns))
    return whole if any(whole) else None


def annotations_of(metadata: Metadata, keys: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    found = tuple([(key, metadata.annotation(key)) for key in keys if metadata.annotations.get(key) is not None])
    for key, value in found:
        _check_size(value.encode(), f"metadata.annotations[{key}]")
    return found


@cache
def _status_schema(names: tuple[str, ...]) -> Any:
    fields = {f"field_{index}": name for index, name in enumerate(names)}
    status = msgspec.defstruct("Status", [(field, Any, None) for field in fields], rename=fields)
    return msgspec.defstruct("Node", [("status", status | None, None)])


def _as_json(value: object, field: str) -> bytes:
    """In one form, so that a value said again in another order is no change."""
    try:
        _check_size(text := json.encode(value), field)
        return json.encode(without_nulls(json.decode(text)), order="sorted")
    except (TypeError, msgspec.MsgspecError):
        raise InvalidError(field, f"{quote(value)} is not JSON") from None
    except RecursionError:
        raise too_deep().under(field) from None


def _check_size(value: bytes, field: str) -> None:
    if len(value) > limits.PLUGIN_VALUE_BYTES:
        cause = f"has {len(value)} bytes; the limit for what a plugin reads is {limits.PLUGIN_VALUE_BYTES}"
        raise InvalidError(field, cause)
