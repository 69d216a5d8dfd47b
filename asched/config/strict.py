"""Reading a mapping into structs, with every fault reported. msgspec alone stops at the first."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from asched.objects.errors import InvalidError, quote, quote_key
from asched.objects.parse.schema import from_validation

S = TypeVar("S", bound=Struct)

_UNREADABLE: Any = object()


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    by_lower_case = {each.lower(): each for each in known}
    if nearest := get_close_matches(word[:100].lower(), by_lower_case, n=1):
        return f"; did you mean {by_lower_case[nearest[0]]}?"
    return f"; expected one of {', '.join(by_lower_case.values())}" if by_lower_case else ""


class Faults:
    """Collects errors. An unreadable value gives way to its default, so that the rest can still be checked."""

    def __init__(self) -> None:
        self.errors: list[InvalidError] = []
        self._unreadable: list[str] = []

    def is_readable(self, field: str) -> bool:
        return not any(_within(field, other) or _within(other, field) for other in self._unreadable)

    def add(self, field: str, cause: str) -> None:
        """Note a broken rule, unless it may only be the default of an unreadable value that breaks it."""
        if self.is_readable(field):
            self.errors.append(InvalidError(field, cause))

    def read(self, value: object, schema: type[S], field: str) -> S | None:
        result = self._read(value, schema, field)
        return None if result is _UNREADABLE else result

    def _refuse(self, field: str, cause: str) -> Any:
        self.errors.append(InvalidError(field, cause))
        self._unreadable.append(field)
        return _UNREADABLE

    def _read(self, value: object, kind: Any, field: str) -> Any:
        origin = get_origin(kind)
        inner = get_args(kind)
        if origin in (Union, UnionType) and inner[1:] == (NoneType,) and value is not None:
            return self._read(value, inner[0], field)
        if origin is None and isinstance(kind, type) and issubclass(kind, Struct):
            return self._read_struct({} if value is None else value, kind, field)
        if isinstance(value, list | tuple) and (origin is list or (origin is tuple and inner[1:] == (...,))):
            items = [self._read(item, inner[0], f"{field}[{index}]") for index, item in enumerate(value)]
            return _UNREADABLE if any(item is _UNREADABLE for item in items) else origin(items)
        if origin is Literal and isinstance(value, str) and value not in inner:
            return self._refuse(field, f"unknown value {quote(value)}{suggestion(value, map(str, inner))}")
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as invalid:
            error = from_validation(invalid).under(field)
            return self._refuse(error.field, error.cause)
        except UnicodeError:
            return self._refuse(field, f"{quote(value)} is not valid Unicode")

    def _read_struct(self, value: object, schema: type[Struct], field: str) -> Any:
        if not isinstance(value, Mapping):
            return self._refuse(field, f"expected a mapping, got {quote(value)}")
        members = {member.encode_name: member for member in msgspec.structs.fields(schema)}
        prefix = field and f"{field}."
        for key in value:
            if key not in members:
                name = quote_key(key)
                self.errors.append(InvalidError(prefix + name, f"unknown key{suggestion(name, members)}"))
        found = {}
        for key, member in members.items():
            if value.get(key) is None:  # To Kubernetes null means absent.
                if member.required:
                    self._refuse(prefix + key, "is required")
            elif (item := self._read(value[key], member.type, prefix + key)) is not _UNREADABLE:
                found[member.name] = item
        if any(member.required and member.name not in found for member in members.values()):
            return _UNREADABLE
        try:
            return schema(**found)
        except (TypeError, ValueError) as error:  # How msgspec lets `__post_init__` refuse.
            return self._refuse(field, str(error))


def _within(field: str, parent: str) -> bool:
    return field == parent or field.startswith((f"{parent}.", f"{parent}["))
