"""Reads manifests from files as people save them, and expands workloads to their pods."""

from .document import Document, InputError, Source, printable
from .expansion import expand
from .files import read, read_one
from .objects import daemon_fits, is_relevant

__all__ = ["Document", "InputError", "Source", "daemon_fits", "expand", "is_relevant", "printable", "read", "read_one"]
