"""The API server's rules for names and labels. They also keep users' text from acting as NATS wildcards."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache

from asched.objects.errors import InvalidError, quote

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_NUMBER = re.compile(r"[0-9]+")

_is_namespace = re.compile(_DNS_LABEL).fullmatch
_is_name = re.compile(_SUBDOMAIN).fullmatch
_is_key = re.compile(rf"(?:{_SUBDOMAIN}/)?{_WORD}").fullmatch
_is_value = re.compile(rf"(?:{_WORD})?").fullmatch


def _check_required(name: str, field: str, longest: int, is_valid: Callable[[str], object], letters: str) -> str:
    if len(name) > longest or not name or not is_valid(name):
        raise InvalidError(field, f"{quote(name)} must be at most {longest} {letters}" if name else "is required")
    return name


def check_name(name: str, field: str) -> str:
    return _check_required(name, field, 253, _is_name, "lower-case letters, digits, '-' and '.'")


def check_free_name(name: str, field: str) -> str:
    """For a scheduler's name, which need not be that of a host."""
    return _check_required(name, field, 253, str.isprintable, "printable characters")


def check_namespace(name: str, field: str) -> str:
    return _check_required(name, field, 63, _is_namespace, "lower-case letters, digits and '-'")


def check_uid(uid: str, field: str) -> str:
    if len(uid) > 128 or not (uid.isascii() and uid.isprintable()):
        raise InvalidError(field, f"{quote(uid)} must be at most 128 printable ASCII characters")
    return uid


@lru_cache(maxsize=1024)  # A cluster's objects share a few keys.
def _is_short_key(key: str) -> bool:
    return key.find("/") <= 253 and _is_key(key) is not None


def is_key(key: str) -> bool:
    return len(key) <= 317 and _is_short_key(key)


def is_value(value: str) -> bool:
    return _is_value(value) is not None


def check_key(key: str, field: str) -> str:
    if not is_key(key):
        raise InvalidError(field, f"{quote(key)} is not a key such as 'app' or 'example.com/tier'")
    return key


def check_value(value: str, field: str) -> str:
    if not _is_value(value):
        raise InvalidError(field, f"{quote(value)} must be at most 63 letters, digits, '-', '_' and '.'")
    return value


def check_labels(labels: Mapping[str, str], field: str) -> None:
    for key, value in labels.items():
        if not (is_key(key) and _is_value(value)):
            check_key(key, field)
            check_value(value, f"{field}[{key}]")


def check_choice(value: str, choices: Collection[str], field: str) -> str:
    if value not in choices:
        raise InvalidError(field, f"{quote(value)} must be one of {', '.join(filter(None, choices))}")
    return value


def in_numeric_order(name: str) -> str:
    """A key by which `job-9` sorts before `job-10`."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(20), name)
