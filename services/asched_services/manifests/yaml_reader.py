"""Builds plain values straight from libyaml's events.

PyYAML's loader first builds a node for every scalar, which on the dump of a large cluster takes minutes and gigabytes.
"""

import io
from typing import Any

import yaml

from asched_services.manifests import yaml_scalars
from asched_services.manifests.document import InputError, Source
from asched_services.manifests.values import JOINED_FILES, MAX_DEPTH, TOO_DEEP, Parsed, repeated_key

# A file's aliases may stand for this many values, and two more for each of its bytes.
_FREE_ALIASED_VALUES = 200_000
_CHARS_PER_VALUE = 32  # A long string counts as several values.

_NO_KEY: Any = object()  # In a mapping: the next value is a key.
_ITEM: Any = object()  # In a sequence, where values have no key.
_MERGE: Any = object()  # The key `<<`.


def parse_yaml(data: bytes, file: str) -> Parsed:
    if (joint := data.find("\n\ufeff".encode())) >= 0:  # libyaml would take the mark for indentation.
        raise InputError(Source(file, data.count(b"\n", 0, joint) + 2), JOINED_FILES)
    builder = _Builder(data)
    try:
        return builder.build()
    except yaml.MarkedYAMLError as error:
        cause = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
        raise InputError(Source(file, error.problem_mark.line + 1 if error.problem_mark else None), cause) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(Source(file, line), f"not valid YAML: {error.reason}; save the file as UTF-8") from None
    except ValueError as error:
        raise InputError(Source(file, builder.line), str(error)) from None


class _Builder:
    def __init__(self, data: bytes) -> None:
        self.line = 1  # Where building failed.
        self._data = data
        self._parser = yaml.CBaseLoader(io.BytesIO(data))
        self._anchors: dict[str, Any] = {}
        self._aliased_values_left = _FREE_ALIASED_VALUES + 2 * len(data)

    def build(self) -> Parsed:
        """One loop over local variables, since it runs tens of millions of times."""
        parsed = Parsed()
        stream_start: Any = self._parser.get_event()
        # Equal scalars are resolved once and share one object, which saves most of a dump's memory.
        plain: dict[str, Any] = {}
        quoted: dict[str, str] = {}
        # The open collection, the key that awaits its value, and what `<<` gave; `stack` holds the outer ones.
        parent: Any = None
        key: Any = _ITEM
        merged: dict[str, Any] | None = None
        stack: list[tuple[Any, Any, dict[str, Any] | None, Any]] = []
        event: Any
        value: Any
        try:
            for event in iter(self._parser.get_event, None):
                kind = type(event)
                if kind is yaml.ScalarEvent:
                    text = event.value
                    if event.tag:
                        value = yaml_scalars.tagged(event.tag, text)
                    elif event.style:
                        value = quoted.setdefault(text, text)
                    elif text in plain:
                        value = plain[text]
                    elif text == "<<":
                        value = _MERGE if key is _NO_KEY else text
                    else:
                        value = plain[text] = yaml_scalars.plain(text)
                elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                    if len(stack) > MAX_DEPTH:
                        raise ValueError(TOO_DEEP)
                    stack.append((parent, key, merged, event))
                    parent, key = ({}, _NO_KEY) if kind is yaml.MappingStartEvent else ([], _ITEM)
                    merged = None
                    continue
                elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                    value = merged | parent if merged else parent
                    parent, key, merged, event = stack.pop()
                elif kind is yaml.AliasEvent:
                    value = self._aliased(event.anchor, len(stack))
                else:
                    self._anchors.clear()  # They do not outlive their document.
                    continue

                if event.anchor and kind is not yaml.AliasEvent:
                    self._anchors[event.anchor] = "<<" if value is _MERGE else value

                if key is _NO_KEY:
                    key = value if type(value) is str or value is _MERGE else yaml_scalars.as_key(value)
                elif key is _MERGE:
                    merged = _merge(value) | (merged or {})
                    key = _NO_KEY
                elif key is not _ITEM:
                    if key in parent and parent[key] != value:
                        hint = "; is a '---' missing between two manifests?" if len(stack) == 1 else ""
                        raise ValueError(f"{repeated_key(key)}{hint}")
                    parent[key] = value
                    key = _NO_KEY
                elif parent is None:
                    parsed.documents.append((value, event.start_mark.line + 1))
                else:
                    parent.append(value)
                    if type(value) is dict and (len(stack) == 1 or stack[-1][1] == "items"):
                        parsed.item_lines[id(value)] = event.start_mark.line + 1
        except ValueError:
            self.line = event.start_mark.line + 1
            raise
        parsed.utf8 = self._data
        if stream_start.encoding != "utf-8":
            parsed.utf8 = self._data.decode(stream_start.encoding).encode()
        return parsed

    def _aliased(self, anchor: str, depth: int) -> Any:
        if anchor not in self._anchors:
            raise ValueError(f"the alias *{anchor} names no finished anchor in its document")
        return self._copy(self._anchors[anchor], depth)

    def _copy(self, value: Any, depth: int) -> Any:
        """An alias gets a copy, so that a change to one manifest cannot show in another."""
        self._aliased_values_left -= 1 + (len(value) // _CHARS_PER_VALUE if type(value) is str else 0)
        if self._aliased_values_left < 0:
            raise ValueError("aliases expand to far more data than the file holds")
        if depth > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if type(value) is dict:
            return {self._copy(key, depth): self._copy(item, depth + 1) for key, item in value.items()}
        if type(value) is list:
            return [self._copy(item, depth + 1) for item in value]
        return value


def _merge(value: Any) -> dict[str, Any]:
    """The fields that `<<: value` gives. Among several mappings the first wins."""
    fields: dict[str, Any] = {}
    for mapping in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(mapping, dict):
            raise ValueError("'<<' takes a mapping or a list of mappings")
        fields |= mapping
    return fields
