"""Reads manifests from files as people save them, and expands workloads to their pods."""

from asched_services.manifests.document import Document, InputError, Source, printable
from asched_services.manifests.files import read, read_one
from asched_services.manifests.mistakes import likely_mistakes
from asched_services.manifests.objects import Expanded, expand, is_relevant, to_object
from asched_services.manifests.yaml_writer import to_yaml

__all__ = [
    "Document",
    "Expanded",
    "InputError",
    "Source",
    "expand",
    "is_relevant",
    "likely_mistakes",
    "printable",
    "read",
    "read_one",
    "to_object",
    "to_yaml",
]
