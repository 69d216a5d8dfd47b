"""A manifest, the place it came from, and the error that names such a place."""

from dataclasses import dataclass, field
from typing import Any

from asched.objects.parse.kinds import Kind, find_kind
from asched.objects.parse.schema import is_custom
from asched_services.manifests.lines import line_of

Manifest = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Source:
    """Prints as `file:line`. The line counts from 1, and is None where the whole file is meant."""

    file: str
    line: int | None = None
    utf8: bytes = field(default=b"", compare=False, repr=False)
    """The file's text, since a pipe cannot be read again."""

    def __str__(self) -> str:
        return printable(self.file if self.line is None else f"{self.file}:{self.line}")

    def of_field(self, path: str) -> "Source":
        """The place of a field, such as `spec.containers[0].image`, of the manifest that starts here."""
        return Source(self.file, line_of(self.utf8, self.line, path)) if self.line and path else self


@dataclass(eq=False)
class InputError(ValueError):
    """Input that cannot be used. Prints as `file:line: subject: field: cause`, with the field's own line."""

    source: Source
    cause: str
    field: str = ""
    subject: str = ""

    def __str__(self) -> str:
        parts = (str(self.source.of_field(self.field)), self.subject, self.field, self.cause)
        return printable(": ".join(filter(None, parts)))


@dataclass(frozen=True, slots=True)
class Document:
    """A manifest or a watch event, and where it starts."""

    manifest: Manifest
    source: Source
    workload: "Document | None" = field(default=None, compare=False)
    """The workload that this document was expanded from."""
    template: str = field(default="", compare=False)
    """The path of its template there."""

    @property
    def object(self) -> Manifest:
        """The manifest, or the one in the watch event."""
        inner = self.manifest.get("object") if self.is_event else None
        return inner if isinstance(inner, dict) else self.manifest

    @property
    def kind(self) -> str:
        return str(self.object.get("kind", ""))

    @property
    def is_event(self) -> bool:
        return "kind" not in self.manifest

    @property
    def is_deletion(self) -> bool:
        return self.is_event and self.manifest.get("type") == "DELETED"

    @property
    def is_custom(self) -> bool:
        return is_custom(str(self.object.get("apiVersion", "")))

    @property
    def known_kind(self) -> Kind | None:
        return find_kind(self.kind, self.object.get("apiVersion"))

    def error(self, path: str, cause: str) -> InputError:
        """About a field of the object. If a workload made the object, about the field there."""
        if self.workload:
            return self.workload.error(self._path_in_workload(path), cause)
        metadata = self.object.get("metadata")
        name = metadata.get("name", "") if isinstance(metadata, dict) else ""
        path = f"object.{path}".rstrip(".") if self.object is not self.manifest else path
        return InputError(self.source, cause, path, f"{self.kind} {str(name)[:80]}".strip())

    def _path_in_workload(self, path: str) -> str:
        if self.kind != "PersistentVolumeClaim" and path.startswith(("metadata.name", "spec.selector")):
            return path
        return f"{self.template}.{path}".strip(".")


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
