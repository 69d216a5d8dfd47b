"""Cuts a manifest down to what asched reads, so that env values, args and the like never reach an inbox's disk.

The fields come from the parser's schemas. Nothing is validated here: fields keep their order, and a value of the wrong
type keeps its type, so the services reject a pruned manifest with the field and cause that the whole one would get.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, TypedDict, Union

import msgspec
from msgspec import Raw, Struct, inspect

from asched.bus.client.session import to_json
from asched.objects.parse.kinds import Kind, find_kind

_ENCODED_COPIES = re.compile(
    r".*/last-applied(-configuration)?|objectset\.rio\.cattle\.io/applied|kapp\.k14s\.io/original(-diff)?"
)
"""Annotations in which tools repeat the manifest, some of them compressed."""


class _Head(Struct):
    kind: Any = None
    api_version: Any = msgspec.field(default=None, name="apiVersion")
    object: Raw = Raw()


class _Copy(Struct):
    metadata: Raw
    spec: Raw


class _EmptiedObject(TypedDict):
    pass


class _EmptiedArray(Struct, array_like=True):
    pass


class _Annotations:
    """All but the copies of a manifest, since only the services know which annotations their plugins read."""

    def __init__(self, given: object) -> None:
        if isinstance(given, dict):
            given = {key: value for key, value in given.items() if not _repeats_manifest(key, value)}
        self.value = [] if isinstance(given, list) else given


def pruned(manifest: Mapping[str, Any], kind: str = "") -> bytes:
    """The JSON of one manifest or watch event, but not of a List. `kind` is for a manifest that names none.

    Of a kind that asched rejects, only what names the object is left. Raises ValueError if it cannot be JSON.
    """
    data = to_json(manifest if isinstance(manifest, dict) else dict(manifest))
    if manifest.get("type") == "PATCH":  # The services refuse a field that cannot be patched, so they must see it.
        return data
    try:
        head = _read_head(data)
        is_event = bytes(head.object).startswith(b"{")
        named = _read_head(head.object) if is_event else head
        known = find_kind(named.kind or kind, named.api_version)
        return _encode(_decoder(known, is_event).decode(data))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"it cannot be sent as JSON: {error}") from None


def _repeats_manifest(key: str, value: object) -> bool:
    if key.startswith("asched.io/"):  # A payload may well be a manifest.
        return False
    if _ENCODED_COPIES.fullmatch(key):
        return True
    if not (isinstance(value, str) and '"spec"' in value):
        return False
    try:
        msgspec.json.decode(value, type=_Copy)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


@cache
def _decoder(kind: Kind | None, is_event: bool) -> msgspec.json.Decoder[Any]:
    envelope = dict.fromkeys(("kind", "type", "items", "object"), _any_value())
    if kind:
        fields = _fields(inspect.type_info(kind.schema))
    else:
        identity = _object(dict.fromkeys(("namespace", "name", "uid"), _any_value()))
        fields = {"apiVersion": _any_value(), "metadata": _any_value(identity)}
    if kind and kind.name == "Node":
        fields["status"] = Raw  # A plugin may read any field of it.
    schema = _object(envelope | fields)
    if is_event:
        schema = _object(envelope | {"object": schema})
    return msgspec.json.Decoder(schema, dec_hook=lambda _, given: _Annotations(given))


def _fields(schema: inspect.Type) -> dict[str, Any]:
    assert isinstance(schema, inspect.StructType)
    return {
        field.encode_name: _Annotations if field.name == "annotations" else _lenient(field.type)
        for field in schema.fields
    }


def _lenient(schema: inspect.Type) -> Any:
    """The type that takes any JSON, and keeps of it what `schema` names."""
    as_object: Any = _EmptiedObject
    as_array: Any = _EmptiedArray
    for choice in schema.types if isinstance(schema, inspect.UnionType) else [schema]:
        match choice:
            case inspect.AnyType() | inspect.RawType():
                return Raw
            case inspect.StructType(forbid_unknown_fields=True):  # The services must see what they refuse.
                return Raw
            case inspect.StructType():
                as_object = _object(_fields(choice))
            case inspect.DictType():
                as_object = dict[str, _lenient(choice.value_type)]  # type: ignore[misc]
            case inspect.CollectionType():
                as_array = list[_lenient(choice.item_type)]  # type: ignore[misc]
    return _any_value(as_object, as_array)


def _any_value(as_object: Any = _EmptiedObject, as_array: Any = _EmptiedArray) -> Any:
    return Union[as_object, as_array, str, int, float, bool, None]  # noqa: UP007 (its members are made at run time)


def _object(fields: dict[str, Any]) -> Any:
    """Unlike a struct, a TypedDict keeps the input's order, which decides which of two faults is reported."""
    return TypedDict("Pruned", fields, total=False)  # type: ignore[operator]


_read_head = msgspec.json.Decoder(_Head).decode
_encode = msgspec.json.Encoder(enc_hook=lambda annotations: annotations.value).encode
