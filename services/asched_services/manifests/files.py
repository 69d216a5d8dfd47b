"""From paths to documents: finds the files, picks the parser and flattens lists."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from asched.objects.parse.kinds import KIND_NAMES
from asched.workloads import schema as workload
from asched_services.manifests.document import Document, InputError, Manifest, Source
from asched_services.manifests.json_reader import parse_json
from asched_services.manifests.values import Parsed, settle_nulls
from asched_services.manifests.yaml_reader import parse_yaml

_STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
_CHART = "Chart.yaml"
_RENDERERS = {_CHART: "helm template"} | dict.fromkeys(("kustomization.yaml", "kustomization.yml"), "kubectl kustomize")
_KIND = re.compile(r"[A-Z][A-Za-z0-9-]*")
_KIND_SPELLINGS = {
    spelling.lower(): spelling for kind in ("", *KIND_NAMES, *workload.KINDS) for spelling in (kind, f"{kind}List")
}
_STARTS_AS_JSON = re.compile(rb"[^!-~]*[\[{]")
"""The first visible ASCII character is a brace or a bracket."""


def read(paths: Sequence[str], warn: Callable[[InputError], object] = lambda warning: None) -> list[Document]:
    """The manifests and watch events in files, folders and `-` (standard input), in order, with lists flattened.

    A folder stands for the YAML and JSON files at any depth below it, by name, without the hidden ones and
    the settings of Helm and Kustomize. Null fields are left out. Raises InputError.

    An empty input is an error, since that is what a failed command leaves behind. An empty List is an answer, and an
    empty file among others in a folder is what Helm makes of a template that is switched off.
    """
    documents: list[Document] = []
    for path in paths:
        files = _files(path, warn)
        empty = []
        for file in files:
            parsed = _parse(file)
            if not parsed.documents:
                empty.append(file)
            for value, line in parsed.documents:
                documents += _flatten(value, Source(_name(file), line, parsed.utf8), parsed.item_lines)
        if empty == files:
            raise InputError(Source(_name(path)), "holds no manifest")
        for file in empty:
            warn(InputError(Source(file), "holds no manifest"))
    return documents


def read_one(path: str) -> Document:
    """The one mapping in a file, such as a configuration. Raises InputError."""
    parsed = _parse(path)
    documents = parsed.documents
    if not documents:
        raise InputError(Source(_name(path)), "the file is empty")
    if len(documents) > 1:
        raise InputError(Source(_name(path), documents[1][1]), "expected one document, but a second starts here")
    value, line = documents[0]
    source = Source(_name(path), line, parsed.utf8)
    return Document(_mapping(value, source), source)


def _name(path: str) -> str:
    return "<stdin>" if path == _STDIN else path


def _files(path: str, warn: Callable[[InputError], object]) -> list[str]:
    if path == _STDIN or not os.path.isdir(path):  # noqa: PTH112 (Path("") would be the working directory)
        return [path]
    files: list[Path] = []
    for folder, subfolders, names in os.walk(path, onerror=lambda error: _unreadable(error.filename, error)):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for name in sorted(names):
            if command := _RENDERERS.get(name):
                cause = f"is skipped, and has no effect on the other files; to apply it, pipe `{command}` to `-f -`"
                warn(InputError(Source(str(Path(folder, name))), cause))
            elif _is_manifest_file(name, in_chart=_CHART in names):
                files.append(Path(folder, name))
    if not files:
        raise InputError(Source(path), f"the folder holds no file that ends in {', '.join(_SUFFIXES)}")
    return [str(file) for file in sorted(files)]


def _is_manifest_file(name: str, *, in_chart: bool) -> bool:
    if name.startswith(".") or (in_chart and name.startswith(("values", "requirements."))):
        return False
    return name.lower().endswith(_SUFFIXES)


def _unreadable(path: str, error: OSError) -> NoReturn:
    raise InputError(Source(_name(path)), f"cannot be read: {error.strerror or error}") from None


def _parse(path: str) -> Parsed:
    """The file's documents, without the empty ones."""
    try:
        data = sys.stdin.buffer.read() if path == _STDIN else Path(path).read_bytes()
    except OSError as error:
        _unreadable(path, error)
    parsed = (parse_json if _STARTS_AS_JSON.match(data) else parse_yaml)(data, _name(path))
    parsed.documents = [(value, line) for value, line in parsed.documents if value is not None]
    for value, line in parsed.documents:
        if isinstance(value, dict | list):
            try:
                settle_nulls(value)
            except ValueError as error:
                raise InputError(Source(_name(path), line), str(error)) from None
    return parsed


def _shown(value: Any) -> str:
    if value is None:
        return "none"
    return "a list" if isinstance(value, list) else json.dumps(value)[:60]


def _mapping(value: Any, source: Source) -> Manifest:
    if not isinstance(value, dict):
        raise InputError(source, f"expected a mapping with apiVersion and kind, but found {_shown(value)}")
    return value


def _flatten(value: Any, source: Source, item_lines: dict[int, int]) -> Iterator[Document]:
    manifest = {"kind": "List", "items": value} if isinstance(value, list) else _mapping(value, source)
    if "kind" not in manifest and "type" in manifest and "object" in manifest:
        yield Document(manifest, source)
        return
    kind = manifest.get("kind")
    # A misspelled kind would pass for an unrelated one, and be dropped.
    if not isinstance(kind, str) or not _KIND.fullmatch(kind):
        raise InputError(source, f"kind: expected the name of a kind, such as Pod or List, but found {_shown(kind)}")
    if (spelling := _KIND_SPELLINGS.get(kind.lower(), kind)) != kind:
        raise InputError(source, f"kind: {kind} is spelled {spelling}")
    if not _is_list(manifest):
        yield Document(manifest, source)
        return
    items = manifest.get("items", [])
    if not isinstance(items, list):
        raise InputError(source, "items: expected a list")
    for item in items:
        if item is None:
            continue
        # The API server leaves the kind out of the items of a PodList.
        if kind != "List" and isinstance(item, dict) and "kind" not in item and "object" not in item:
            item["kind"] = kind.removesuffix("List")
            if "apiVersion" in manifest:
                item.setdefault("apiVersion", manifest["apiVersion"])
        yield from _flatten(item, replace(source, line=item_lines.get(id(item), source.line)), item_lines)


def _is_list(manifest: Manifest) -> bool:
    """A custom kind may end in List too, but its objects have no items, and more than a list's bare fields."""
    return manifest["kind"].endswith("List") and (
        "items" in manifest or manifest.keys() <= {"apiVersion", "kind", "metadata"}
    )
