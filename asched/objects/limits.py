"""Bounds on one message, set above what real clusters have. docs/operations.md states them to users."""

from collections.abc import Sized

from asched.objects.errors import InvalidError

MESSAGE_BYTES = 1 << 20
LIST_ITEMS = 16384
NESTING = 100
OBJECT_BYTES = 256 << 10  # Of what is kept of one object, so that any object fits a LOG entry.
PAYLOAD_BYTES = 16 << 10
PLUGIN_VALUE_BYTES = 16 << 10  # Of each annotation or status field that a plugin reads.
CONTAINERS = 256
TERMS = 256  # In any one list of affinity terms, spread constraints, tolerations, taints or expressions.
LABELS = 1024
RESOURCES = 64
PORTS = 65536
VOLUMES = 512
IMAGES = 1000
IMAGE_NAME = 1024
TEXT = 1024  # Longer reasons and messages are cut, not refused.


def check_count(items: Sized, limit: int, field: str) -> None:
    if len(items) > limit:
        raise InvalidError(field, f"has {len(items)} entries; the limit is {limit}")
