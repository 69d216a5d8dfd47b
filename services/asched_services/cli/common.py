"""What several commands take: a configuration, and files of manifests."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from asched.engine.configuration import Configuration, ConfigurationError, load_configuration
from asched.objects.base import Object
from asched.objects.parse import Kept
from asched_services import manifests
from asched_services.cli import terminal
from asched_services.manifests import Document, InputError

__all__ = [
    "config_option",
    "expanded",
    "files_option",
    "load_manifests",
    "read_configuration",
    "read_manifests",
    "validated",
    "warn_of",
]

_Command = TypeVar("_Command", bound=Callable[..., Any])
_MOST_SHOWN = 20

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False),
    help="A KubeSchedulerConfiguration, as YAML or JSON.",
)


def files_option(*, required: bool = True) -> Callable[[_Command], _Command]:
    """Gives the command `files`, a tuple of paths."""
    return click.option(
        "-f",
        "--filename",
        "files",
        type=click.Path(allow_dash=True),
        multiple=True,
        required=required,
        help="Files or folders of manifests, or - for standard input.",
    )


def read_configuration(path: str | None) -> Configuration:
    """The built-in profiles if there is no path."""
    if path is None:
        return load_configuration()
    with _as_bad_input():
        document = manifests.read_one(path)
    try:
        return load_configuration(document.manifest)
    except ConfigurationError as invalid:
        errors = (InputError(document.source, error.cause, error.field) for error in invalid.errors)
        raise terminal.BadInput(*map(str, errors)) from None


def load_manifests(paths: Sequence[str], nodes: Iterable[dict[str, Any]] = ()) -> list[Document]:
    """`read_manifests`, then `expanded`."""
    return expanded(read_manifests(paths), nodes)


def read_manifests(paths: Sequence[str], *, deleting: bool = False) -> list[Document]:
    """The manifests and watch events that bear on placement. It names the other kinds, and warns of likely mistakes."""
    with _as_bad_input(), terminal.progress("Reading"):
        documents = manifests.read(paths)
    gc.freeze()  # A dump is millions of containers with no cycles, which every collection would scan again.
    if not documents:
        raise terminal.BadInput(f"no manifests in {', '.join(paths)}")
    warn_of([mistake for document in documents for mistake in manifests.likely_mistakes(document, deleting=deleting)])
    if ignored := Counter(document.kind for document in documents if not manifests.is_relevant(document)):
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(ignored.items()))
        terminal.note(f"Ignored, since asched does not place or read them: {kinds}")
    return list(filter(manifests.is_relevant, documents))


def expanded(documents: Sequence[Document], nodes: Iterable[dict[str, Any]] = ()) -> list[Document]:
    """With workloads turned into pods. DaemonSets get pods on `nodes` as well as on the nodes in the documents."""
    warnings: list[InputError] = []
    with _as_bad_input():
        result = manifests.expand(documents, nodes, fits=manifests.daemon_fits, warn=warnings.append)
    warn_of(warnings)
    return result


def validated(documents: Iterable[Document], kept: Kept | None = None) -> list[Object]:
    """An object or a Deletion for each expanded document. If any is invalid, all of those are listed."""
    objects: list[Object] = []
    errors: dict[object, InputError] = {}
    for document in documents:
        try:
            objects.append(manifests.to_object(document, kept))
        except InputError as error:
            # The pods of one workload share their fault.
            errors.setdefault((error.source, error.subject, error.field), error.with_traceback(None))
    if errors:
        raise terminal.BadInput(*_first(list(errors.values())))
    return objects


def warn_of(faults: list[InputError]) -> None:
    for line in _first(faults):
        terminal.warn(line)


def _first(faults: list[InputError]) -> list[str]:
    more = [f"and {len(faults) - _MOST_SHOWN:,} more"] if len(faults) > _MOST_SHOWN else []
    return [*map(str, faults[:_MOST_SHOWN]), *more]


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise terminal.BadInput(str(error)) from None
