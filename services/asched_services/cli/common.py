"""What several commands take: a configuration, and files of manifests."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from asched.engine.configuration import Configuration, ConfigurationError, load_configuration
from asched_services.cli import terminal
from asched_services.manifests import Document, InputError, daemon_fits, expand, is_relevant, read, read_one

__all__ = ["config_option", "files_option", "load_manifests", "read_configuration"]

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False),
    help="A KubeSchedulerConfiguration, as YAML or JSON.",
)


def files_option(*, required: bool = True) -> Any:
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
    try:
        with _as_bad_input():
            return load_configuration(None if path is None else read_one(path))
    except ConfigurationError as invalid:
        raise terminal.BadInput(*(f"{path}: {error}" for error in invalid.errors)) from None


def load_manifests(paths: Sequence[str], nodes: Iterable[dict[str, Any]] = ()) -> list[Document]:
    """The manifests and watch events that bear on placement, with workloads expanded to pods.

    DaemonSets get pods on `nodes` as well as on the nodes in the files.
    """
    with _as_bad_input():
        with terminal.progress("Reading"):
            documents = read(paths)
        if not documents:
            raise terminal.BadInput(f"no manifests in {', '.join(paths)}")
        if ignored := Counter(document.kind for document in documents if not is_relevant(document)):
            kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(ignored.items()))
            terminal.note(f"Ignored, since they do not bear on placement: {kinds}")
        return expand(list(filter(is_relevant, documents)), nodes, fits=daemon_fits)


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise terminal.BadInput(str(error)) from None
