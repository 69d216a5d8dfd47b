"""Reading a manifest into structs that name only the fields we use. All others are skipped unread."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from asched.objects import limits
from asched.objects.errors import InvalidError, quote, quote_key
from asched.objects.names import check_key, check_name, check_namespace, check_uid
from asched.objects.quantity import CPU, MEMORY, STORAGE, Quantity, parse_milli

T = TypeVar("T")
U = TypeVar("U")

JSON = bytes | Raw
Source = Mapping[str, Any] | JSON
"""A manifest, decoded or as JSON."""

Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Size = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Quantities = dict[str, Quantity]

_EMPTY_ITEMS: dict[object, object] = {"values": "", "nodeSelectorTerms": {}}
"""To the API server a null in a list is an empty item. In these lists, such an item has a meaning."""
_NOT_IN_A_KEY = re.compile("[/\ud800-\udfff]")  # A lone surrogate cannot be stored.


class Schema(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class OwnerReference(Schema):
    kind: str = ""
    name: str = ""
    api_version: str = ""
    controller: bool = False
    uid: str = ""


class Metadata(Schema):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, Any] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    deletion_timestamp: Any = None
    creation_timestamp: Any = None

    @property
    def is_stored(self) -> bool:
        """The object comes from an API server, which has validated it, and applied its defaults and admission."""
        return bool(self.creation_timestamp and self.uid)

    def identity(self, *, namespaced: bool, free_name: bool = False) -> tuple[str, str]:
        """The validated key and uid."""
        name = self.name if free_name and self.name else check_name(self.name, "metadata.name")
        if free_name and (found := _NOT_IN_A_KEY.search(name)):
            raise InvalidError("metadata.name", f"{quote(name)} must not hold {quote(found[0])}")
        uid = self.uid and check_uid(self.uid, "metadata.uid")
        if not namespaced:
            return name, uid
        if self.namespace in ("", "default"):
            return f"default/{name}", uid
        return f"{check_namespace(self.namespace, 'metadata.namespace')}/{name}", uid

    def annotation(self, key: str) -> str:
        value = self.annotations.get(key)
        if value is not None and not isinstance(value, str):
            raise InvalidError(f"metadata.annotations[{key}]", "must be a string")
        return value or ""


def is_custom(api_version: str) -> bool:
    """Operators reuse the names of kinds: Longhorn has a Node, and Knative a Service."""
    group = api_version.rpartition("/")[0]
    return "." in group and not group.endswith(".k8s.io")


class Manifest(Schema):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    api_version: str = ""


_decoder: Callable[[type], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def read(source: Source, schema: type[T]) -> T:
    try:
        try:
            if isinstance(source, JSON):
                parsed: T = _decoder(schema).decode(source)
                return parsed
            return msgspec.convert(source, schema)
        except msgspec.ValidationError as error:
            if "got `null`" not in str(error):
                raise
            # To Kubernetes null means absent. Few manifests have one where we look, so only they pay for it.
            decoded = msgspec.json.decode(source) if isinstance(source, JSON) else source
            return msgspec.convert(without_nulls(decoded), schema)
    except msgspec.ValidationError as error:
        raise from_validation(error) from None
    except UnicodeEncodeError as error:
        raise not_unicode(error, source) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidError("", f"not valid JSON: {error}") from None
    except RecursionError:
        raise too_deep() from None


def too_deep() -> InvalidError:
    return InvalidError("", f"nesting exceeds the limit of {limits.NESTING} levels")


def from_validation(error: msgspec.ValidationError) -> InvalidError:
    cause, _, path = str(error).partition(" - at ")
    field = path.rpartition("`$")[2].strip("`.").replace("[...]", "")
    if missing := cause.partition("missing required field ")[2]:
        return InvalidError(f"{field}.{missing.strip('`')}".lstrip("."), "is required")
    cause = cause[:1].lower() + cause[1 : limits.TEXT].replace("`", "")
    return InvalidError(field, f"{cause} as a key" if path.startswith("`key`") else cause)


def not_unicode(error: UnicodeEncodeError, source: object) -> InvalidError:
    """For a lone surrogate, which a Python string can hold but JSON and the stored form cannot."""
    cause = f"{quote(error.object)} is not valid Unicode"
    surrogate = error.object[error.start]
    pending: deque[tuple[str, object]] = deque([("", source)])
    seen = set()  # YAML aliases can make cycles.
    while pending:
        field, value = pending.popleft()
        texts = value if isinstance(value, Mapping) else [value]
        if any(isinstance(text, str) and surrogate in text for text in texts):
            return InvalidError(field.lstrip("."), cause)
        if id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, Mapping):
                pending += [(f"{field}.{quote_key(key)}", item) for key, item in value.items()]
            elif isinstance(value, list | tuple):
                pending += [(f"{field}[{index}]", item) for index, item in enumerate(value)]
    return InvalidError("", cause)


def without_nulls(value: Any, key: object = None) -> Any:
    if isinstance(value, Mapping):
        return {key: without_nulls(item, key) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        items = (_EMPTY_ITEMS.get(key) if item is None else item for item in value)
        return [without_nulls(item) for item in items if item is not None]
    return value


def each(items: Sequence[T], field: str, make: Callable[[T], U]) -> tuple[U, ...]:
    """Convert a list, and put the index in any error's field."""
    if not items:
        return ()
    results: list[U] = []
    try:
        for item in items:
            results.append(make(item))
    except InvalidError as error:
        raise error.under(f"{field}[{len(results)}]") from None
    return tuple(results)


class Faults:
    """An API server may hold what asched would refuse: a value that an older version let in, or that a newer one adds.

    Such a part of a stored object is left out, so that the rest still counts.
    """

    def __init__(self, *, lenient: bool) -> None:
        self.lenient = lenient
        self.first: InvalidError | None = None

    def part(self, parse: Callable[[], T], default: U) -> T | U:
        try:
            return parse()
        except InvalidError as error:
            if not self.lenient:
                raise
            self.first = self.first or error
            return default


def milli_amounts(quantities: Quantities, field: str) -> dict[str, int]:
    amounts = {}
    for resource, quantity in quantities.items():
        if resource not in (CPU, MEMORY, STORAGE):
            check_key(resource, field)
        try:
            amounts[resource] = parse_milli(quantity)
        except InvalidError as error:
            raise error.under(f"{field}[{resource}]") from None
    return amounts


def timestamp(value: Any, field: str) -> float:
    """From RFC 3339 text, or from what a YAML library made of it."""
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
    except (TypeError, ValueError):
        raise InvalidError(field, f"{quote(value)} is not a time such as 2025-01-31T12:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def unique(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
