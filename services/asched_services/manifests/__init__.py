"""Reads manifests from files as people save them, and expands workloads to their pods."""

from .document import Document, InputError, Source, printable
from .expansion import expand
from .files import read, read_one
from .mistakes import likely_mistakes
from .nodes import nodes_like
from .objects import daemon_fits, is_relevant, to_object

__all__ = [
    "Document",
    "InputError",
    "Source",
    "daemon_fits",
    "expand",
    "is_relevant",
    "likely_mistakes",
    "nodes_like",
    "printable",
    "read",
    "read_one",
    "to_object",
]
