"""What a YAML scalar means to Kubernetes.

Its dialect is neither YAML 1.1 nor 1.2: `y` and `off` are booleans and `0644` is octal,
but dates and `12:30` stay text, and `1e3` is a number.
"""

import base64
import json
import re
from typing import Any

from asched_services.manifests.values import number

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "on", "true")),
        (False, ("n", "no", "off", "false")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_TAG_PREFIX = "tag:yaml.org,2002:"
_TAG_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def plain(text: str) -> Scalar:
    """The value of a scalar with neither quotes nor a tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or text.startswith("._"):
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits):
        try:
            return number(digits)
        except ValueError:
            return text  # A commit hash such as 12e45678.
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is not a number that JSON can hold; quote it if it is text")
    return text


def tagged(tag: str, text: str) -> Scalar:
    name = tag.removeprefix(_TAG_PREFIX)
    if name in ("!", "str", "timestamp"):
        return text
    if name == "binary":
        return base64.b64decode(text).decode(errors="replace")
    if name not in _TAG_TYPES:
        raise ValueError(f"unknown tag {tag.replace(_TAG_PREFIX, '!!')}; quote text that starts with '!'")
    value = plain(text)
    if type(value) not in _TAG_TYPES[name]:
        raise ValueError(f"{text[:40]!r} is not a !!{name}")
    return value


def as_key(value: Any) -> str:
    """JSON has only text for keys."""
    if value is None:
        raise ValueError("a key is empty or null")
    if isinstance(value, dict | list):
        raise ValueError("a key is a mapping or a list; is this a template with {{ }} still in it?")
    return json.dumps(value)
