"""The option `-f`, and the steps from its files to valid objects, each with its warnings and errors."""

import gc
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from asched.objects.base import Object
from asched.objects.parse import PluginInputs
from asched.workloads.purpose import Outcome, Purpose
from asched_services import manifests
from asched_services.cli import terminal
from asched_services.manifests import Document, Expanded, InputError

_Command = TypeVar("_Command", bound=Callable[..., Any])
_MOST_SHOWN = 20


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


def read_manifests(paths: Sequence[str], *, deleting: bool = False) -> list[Document]:
    """The manifests and watch events that bear on placement. Names the other kinds, and warns of likely mistakes."""
    warnings: list[InputError] = []
    with terminal.as_bad_input(), terminal.progress("Reading"), _unseen_by_collector():
        documents = manifests.read(paths, warnings.append)
    warn_of(warnings)
    if not documents:
        raise terminal.BadInput(f"no manifests in {', '.join(paths)}")
    warn_of([mistake for document in documents for mistake in manifests.likely_mistakes(document, deleting=deleting)])
    if ignored := Counter(document.kind for document in documents if not manifests.is_relevant(document)):
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(ignored.items()))
        terminal.note(f"Ignored, since asched does not place or read them: {kinds}")
    return list(filter(manifests.is_relevant, documents))


def expanded(
    documents: Sequence[Document],
    purpose: Purpose = Purpose.SIMULATE,
    *,
    nodes: Iterable[dict[str, Any]] = (),
    prospects: Iterable[dict[str, Any]] = (),
) -> Expanded:
    """As admission and the controllers would leave them. What admission refuses is an error only to `apply`."""
    is_applied = purpose is Purpose.APPLY
    seed = secrets.token_hex(8) if is_applied else ""  # Each `apply` generates new names, and each simulation the same.
    with terminal.as_bad_input():
        result = manifests.expand(documents, purpose, nodes=nodes, prospects=prospects, seed=seed)
    if is_applied and (refusals := result.remarks(Outcome.REFUSED)):
        raise terminal.BadInput(*listed(refusals))
    warn_of(result.remarks(Outcome.LEFT_OUT, Outcome.REFUSED))
    warn_of(result.remarks(Outcome.NOTED))
    return result


def validated(documents: Iterable[Document], inputs: PluginInputs | None = None) -> list[Object]:
    """An object or a Deletion for each expanded document. If any is invalid, all of those are listed."""
    objects: list[Object] = []
    errors: dict[object, InputError] = {}
    for document in documents:
        try:
            objects.append(manifests.to_object(document, inputs))
        except InputError as error:
            # The pods of one workload share their fault.
            errors.setdefault((error.source, error.subject, error.field), error.with_traceback(None))
    if errors:
        raise terminal.BadInput(*listed(list(errors.values())))
    return objects


def warn_of(faults: list[InputError]) -> None:
    for line in listed(faults):
        terminal.warn(line)


def listed(faults: list[InputError]) -> list[str]:
    """A line for each of the first few."""
    return terminal.first_lines(faults, _MOST_SHOWN)


@contextmanager
def _unseen_by_collector() -> Iterator[None]:
    """A dump is millions of containers with no cycles, which every collection would scan again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
