"""What YAML and JSON have in common: the result of parsing, and the rules for numbers, nulls and repeated keys."""

import math
from dataclasses import dataclass, field
from typing import Any

MAX_DEPTH = 200  # Far beyond any real manifest, and well within Python's stack.
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
JOINED_FILES = "a byte order mark is inside the file, as when files are joined; pass them to -f one by one"

_STRING_MAPS = frozenset({"labels", "annotations", "nodeSelector", "matchLabels"})


@dataclass(slots=True)
class Parsed:
    """The documents of one file. Lines are kept beside the values, so that those stay plain dicts and lists."""

    documents: list[tuple[Any, int]] = field(default_factory=list)  # Each with its first line.
    item_lines: dict[int, int] = field(default_factory=dict)  # By the id() of a list's item.
    utf8: bytes = b""


def number(text: str) -> int | float:
    """Kubernetes passes numbers through Go's JSON encoder, which writes `2.0` and `129e6` as integers."""
    value = float(text)
    if not math.isfinite(value):
        raise ValueError(f"the number {text[:40]} is out of range; quote it if it is text")
    return int(value) if value.is_integer() and abs(value) < 1e21 else value


def repeated_key(key: str) -> ValueError:
    return ValueError(f"the key {key!r} appears twice with different values")


def settle_nulls(value: dict[str, Any] | list[Any], depth: int = 0) -> None:
    """Does in place what the API server does: a null field is unset, and a null label is the empty string."""
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, list):
        for item in value:
            if type(item) is dict or type(item) is list:
                settle_nulls(item, depth + 1)
        return
    unset = []
    for key, item in value.items():
        if type(item) is str:
            continue
        if item is None:
            unset.append(key)
        elif type(item) is dict or type(item) is list:
            if key in _STRING_MAPS and type(item) is dict:
                item.update({name: "" for name, text in item.items() if text is None})
            settle_nulls(item, depth + 1)
    for key in unset:
        del value[key]
