"""Reads any number of JSON values in a row, which covers JSON Lines too, and notes the line of each."""

import json
import re
from bisect import bisect_left
from sys import intern
from typing import Any, NoReturn

import msgspec

from asched_services.manifests.document import InputError, Source
from asched_services.manifests.values import JOINED_FILES, TOO_DEEP, Parsed, number, repeated_key

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SOUGHT_CHARS = 80  # Only commas and spaces lie between two items, so an item's start finds it.


class _List(msgspec.Struct):
    items: list[msgspec.Raw] = []


def parse_json(data: bytes, file: str) -> Parsed:
    try:
        parsed: Parsed = json.loads(data, cls=_Documents, data=data, file=file)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(Source(file, line), f"not {error.encoding.upper()} text; save the file as UTF-8") from None
    return parsed


class _Documents(json.JSONDecoder):
    """Goes on after the first value, where the standard decoder stops."""

    def __init__(self, data: bytes, file: str) -> None:
        super().__init__(object_pairs_hook=_object, parse_float=number, parse_constant=_refuse)
        self._data = data
        self._file = file

    def decode(self, text: str) -> Parsed:  # type: ignore[override]
        parsed = Parsed()
        line = 1
        start = end = 0
        try:
            while found := _NOT_SPACE.search(text, end):
                line += text.count("\n", start, found.start())
                start = found.start()
                value, end = self.raw_decode(text, start)
                if _ESCAPED_SURROGATE.search(text, start, end):
                    msgspec.json.encode(value)  # Python takes half of a surrogate pair, and nothing else does.
                parsed.documents.append((value, line))
                items = value.get("items") if isinstance(value, dict) else value
                if isinstance(items, list):
                    is_last = not _NOT_SPACE.search(text, end)  # Then a dump's text need not be copied.
                    parsed.item_lines |= _item_lines(items, text[start : None if is_last else end], line)
            parsed.utf8 = self._data if len(self._data) == len(text) else text.encode()
        except json.JSONDecodeError as error:
            raise InputError(Source(self._file, error.lineno), _syntax_error(error)) from None
        except RecursionError:
            raise InputError(Source(self._file, line), TOO_DEEP) from None
        except UnicodeEncodeError:
            raise InputError(Source(self._file, line), "not valid Unicode: it has half of a surrogate pair") from None
        except ValueError as error:
            line += text.count("\n", start, self._place_of_refusal(text, start))
            raise InputError(Source(self._file, line), str(error)) from None
        return parsed

    def _place_of_refusal(self, text: str, start: int) -> int:
        """The decoder tells its hooks no position, so this finds the shortest part of the text that one refuses."""

        def is_refused(end: int) -> bool:
            try:
                self.raw_decode(text[start:end])
            except ValueError as error:
                return not isinstance(error, json.JSONDecodeError)
            return True

        return bisect_left(range(len(text)), True, start, key=is_refused)


def _item_lines(items: list[Any], text: str, line: int) -> dict[int, int]:
    """By the id of each item of a List or an array. msgspec gives each item's own text, which is then looked up."""
    listed = msgspec.json.decode(text, type=_List | list[msgspec.Raw])
    lines = {}
    start = end = 0
    for item, raw in zip(items, listed.items if isinstance(listed, _List) else listed, strict=True):
        own_text = str(raw, "utf-8")
        found = text.index(own_text[:_SOUGHT_CHARS], end)
        line += text.count("\n", start, found)
        start, end = found, found + len(own_text)
        if isinstance(item, dict):
            lines[id(item)] = line
    return lines


def _syntax_error(error: json.JSONDecodeError) -> str:
    if error.pos == len(error.doc):
        return "not valid JSON: the file ends early"
    cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    if error.doc[error.pos] == "\ufeff":
        return f"{cause}; {JOINED_FILES}"
    if error.doc[error.pos].isalpha() or error.doc[error.pos] in "-#'":
        return f"{cause}; if the file is YAML, put a line '---' at its top"
    return cause


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Sharing equal strings saves most of a dump's memory.
    fields = {intern(key): intern(value) if type(value) is str else value for key, value in pairs}
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise repeated_key(key)
    return fields


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"not valid JSON: {constant}")
