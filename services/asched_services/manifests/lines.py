"""Finds the line of a field. Only errors and warnings need one, so the manifest's text is parsed again for it."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

_JSON_INDENT = re.compile(rb"[ \t\]},]*(?=\{)")  # Tabs and the end of the value before are not YAML.
_STEP = re.compile(r"\[([^]]*)\]|([^.[]+)")
_OPENS = (yaml.MappingStartEvent, yaml.SequenceStartEvent)
_CLOSES = (yaml.MappingEndEvent, yaml.SequenceEndEvent)


def line_of(utf8: bytes, start: int, field: str) -> int:
    """In the manifest that starts on line `start`. If the field is absent, the line of its nearest parent."""
    text = io.BytesIO(utf8)
    offset = sum(map(len, islice(text, start - 1)))
    indent = _JSON_INDENT.match(utf8, offset)
    text.seek(indent.end() if indent else offset)
    events = iter(yaml.CBaseLoader(text).get_event, None)  # It reads no further than it is asked to.
    lines_down = 0
    try:
        value = next(event for event in events if isinstance(event, yaml.MappingStartEvent))
        for bracketed, name in _STEP.findall(field):
            label, value = next(member for key, *member in _members(value, events) if key == (bracketed or name))
            lines_down = label.start_mark.line
    except (StopIteration, yaml.YAMLError):
        pass
    return start + lines_down


def _members(opening: Any, events: Iterator[Any]) -> Iterator[tuple[Any, Any, Any]]:
    """Each one's key or index, its first event, and its value's first event."""
    for index, first in enumerate(events if isinstance(opening, _OPENS) else ()):
        if isinstance(first, _CLOSES):
            return
        is_item = isinstance(opening, yaml.SequenceStartEvent)
        value = first if is_item else next(events, None)
        yield str(index) if is_item else getattr(first, "value", None), first, value
        depth = int(isinstance(value, _OPENS))
        while depth and (event := next(events, None)):
            depth += isinstance(event, _OPENS) - isinstance(event, _CLOSES)
