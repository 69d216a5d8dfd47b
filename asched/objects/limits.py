"""Bounds on one message. As in the API server, only an object's size bounds its lists.

docs/operations.md states them to users.
"""

from collections.abc import Sized

from asched.objects.errors import InvalidError

MESSAGE_BYTES = 1 << 20
LIST_ITEMS = 16384
NESTING = 100
OBJECT_BYTES = 256 << 10  # Of what is kept of one object, so that any object fits a LOG entry.
PAYLOAD_BYTES = 16 << 10
PLUGIN_VALUE_BYTES = 16 << 10  # Of each annotation or status field that a plugin reads.
TERMS = 256  # In the selector of a query.
DEVICES = 1024  # Listed for one pod or node. More are only counted.
TEXT = 1024  # Longer reasons and messages are cut, not refused.

# Each of these costs a column. A pod past them is not placed, but is accepted, and counts in full where it runs.
POD_TERMS = 2048  # Its affinity terms on other pods and its spread constraints, together.
RESOURCES = 256

GANG = 2048
"""A gang's minimum. Its bindings must fit one entry of LOG."""


def check_count(items: Sized, limit: int, field: str) -> None:
    if len(items) > limit:
        raise InvalidError(field, f"has {len(items)} entries; the limit is {limit}")
