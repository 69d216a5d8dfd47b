"""A manifest, the place it came from, and the error that names such a place."""

from dataclasses import dataclass
from typing import Any

Manifest = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Source:
    """Prints as `file:line`. The line counts from 1, and is None where the whole file is meant."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return _printable(self.file if self.line is None else f"{self.file}:{self.line}")


@dataclass(frozen=True, slots=True)
class Document:
    """A manifest or a watch event, and where it starts."""

    manifest: Manifest
    source: Source


class InputError(ValueError):
    """Input that cannot be used. Prints as `file:line: cause`."""

    def __init__(self, source: Source, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {_printable(self.cause)}"


def _printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
