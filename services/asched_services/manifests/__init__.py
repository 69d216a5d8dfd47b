"""Reads manifests from files as people save them, and expands workloads to their pods."""

from .document import Document, InputError, Source
from .expansion import expand
from .files import read, read_one

__all__ = ["Document", "InputError", "Source", "expand", "read", "read_one"]
