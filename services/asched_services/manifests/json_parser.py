"""Parses any number of JSON values in a row, which covers JSON Lines too.

The standard decoder does the work. Only a document's outermost level is stepped through here, to learn on which
line each item of a list starts.
"""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from asched_services.manifests.document import InputError, Source
from asched_services.manifests.values import TOO_DEEP, Parsed, number, repeated_key

_SPACE = re.compile(r"[ \t\r\n]*")
_ESCAPED_SURROGATE, _SURROGATE = re.compile(r"\\u[dD][89a-fA-F]"), re.compile(r"[\ud800-\udfff]")


def parse_json(text: str, file: str) -> Parsed:
    scanner = _Scanner(text)
    try:
        return scanner.scan()
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        raise InputError(Source(file, error.lineno), cause) from None
    except RecursionError:
        raise InputError(Source(file, scanner.line()), TOO_DEEP) from None
    except ValueError as error:
        raise InputError(Source(file, scanner.line()), str(error)) from None


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._line = 1
        self._counted_to = 0
        self._parsed = Parsed()
        self._decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=number, parse_constant=_refuse)

    def scan(self) -> Parsed:
        while first := self._peek():
            line = self.line()
            value = self._manifest() if first == "{" else self._items()
            self._parsed.documents.append((value, line))
        self._parsed.utf8 = self._text.encode(errors="replace")
        return self._parsed

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted_to, self._position)
        self._counted_to = self._position
        return self._line

    def _manifest(self) -> dict[str, Any]:
        pairs = []
        for _ in self._members(until="}"):
            if self._peek() != '"':
                self._fail("a key in double quotes")
            key = self._value()
            self._skip(":")
            pairs.append((key, self._items() if key == "items" else self._value()))
        return _object(pairs)

    def _items(self) -> Any:
        if self._peek() != "[":
            return self._value()
        items = []
        for _ in self._members(until="]"):
            self._peek()
            line = self.line()
            items.append(self._value())
            if isinstance(items[-1], dict):
                self._parsed.item_lines[id(items[-1])] = line
        return items

    def _members(self, until: str) -> Iterator[None]:
        """Steps over an opening bracket, then stops before each member."""
        self._position += 1
        if self._peek() != until:
            yield
            while self._peek() != until:
                self._skip(",")
                yield
        self._position += 1

    def _value(self) -> Any:
        self._peek()
        value, end = self._decoder.raw_decode(self._text, self._position)
        # Python takes half of a surrogate pair for a character, and nothing else does.
        has_escapes = _ESCAPED_SURROGATE.search(self._text, self._position, end)
        if has_escapes and _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
            raise ValueError("not valid Unicode: a \\u escape is half of a surrogate pair")
        self._position = end
        return value

    def _peek(self) -> str:
        """Moves to the next character that is not white space. Empty at the end."""
        space = _SPACE.match(self._text, self._position)
        assert space is not None
        self._position = space.end()
        return self._text[self._position : self._position + 1]

    def _skip(self, char: str) -> None:
        if self._peek() != char:
            self._fail(repr(char))
        self._position += 1

    def _fail(self, expected: str) -> NoReturn:
        problem = f"Expecting {expected}" if self._peek() else "The file ends early"
        raise json.JSONDecodeError(problem, self._text, self._position)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Sharing equal strings saves most of a dump's memory.
    fields = {sys.intern(key): sys.intern(value) if type(value) is str else value for key, value in pairs}
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise repeated_key(key)
    return fields


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"not valid JSON: {constant}")
