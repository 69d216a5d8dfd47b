"""The option `-n` of the commands that read files."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import click

from asched.objects.errors import quote
from asched.objects.names import check_namespace
from asched_services.cli import terminal
from asched_services.manifests import Document

_Command = TypeVar("_Command", bound=Callable[..., Any])

namespace_option = click.option(
    "-n",
    "--namespace",
    default="",
    callback=lambda _context, _option, value: value and _checked(value),
    help="For the objects that name none. None in a file may name another.",
)


def default_namespace_option(text: str) -> Callable[[_Command], _Command]:
    """For the commands whose files may span namespaces, as a dump does."""
    return click.option(
        "-n", "--namespace", default="default", callback=lambda _context, _option, value: _checked(value), help=text
    )


def _checked(namespace: str) -> str:
    try:
        return check_namespace(namespace, "")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def in_namespace(documents: Iterable[Document], namespace: str) -> list[Document]:
    """As with kubectl, cluster-wide objects stay as they are."""
    return [_moved(each, namespace) if namespace else each for each in documents]


def with_default_namespace(documents: list[Document], namespace: str) -> list[Document]:
    """Objects that name a namespace keep it."""
    if namespace == "default":
        return documents
    return [each if _names_namespace(each) else _moved(each, namespace) for each in documents]


def _names_namespace(document: Document) -> bool:
    metadata = document.object.get("metadata")
    return isinstance(metadata, dict) and bool(metadata.get("namespace"))


def _moved(document: Document, namespace: str) -> Document:
    metadata = document.object.get("metadata")
    if not isinstance(metadata, dict) or ((kind := document.known_kind) and not kind.namespaced):
        return document
    if (given := metadata.get("namespace") or namespace) != namespace:
        cause = f"{quote(given)} is not the namespace of this command, {namespace}"
        raise terminal.BadInput(str(document.error("metadata.namespace", cause)))
    moved = document.object | {"metadata": metadata | {"namespace": namespace}}
    return replace(document, manifest=document.manifest | {"object": moved} if document.is_event else moved)
