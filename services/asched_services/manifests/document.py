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
        return printable(self.file if self.line is None else f"{self.file}:{self.line}")


@dataclass(frozen=True, slots=True)
class Document:
    """A manifest or a watch event, and where it starts."""

    manifest: Manifest
    source: Source

    @property
    def object(self) -> Manifest:
        """The manifest, or the one in the watch event."""
        inner = None if "kind" in self.manifest else self.manifest.get("object")
        return inner if isinstance(inner, dict) else self.manifest

    @property
    def kind(self) -> str:
        return str(self.object.get("kind", ""))


class InputError(ValueError):
    """Input that cannot be used. Prints as `file:line: cause`."""

    def __init__(self, source: Source, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {printable(self.cause)}"


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
