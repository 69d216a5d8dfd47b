"""Lists of indexes in the spelling of a Job's status, such as "1,3-5"."""

import re
from collections.abc import Iterable
from itertools import groupby

from asched.objects.errors import InvalidError, quote
from asched.workloads.schema import MAX_REPLICAS

_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def parse_indexes(text: str, field: str) -> list[int]:
    indexes: list[int] = []
    for part in text.split(","):
        match = _SPAN.fullmatch(part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span or (indexes and span[0] <= indexes[-1]):
            raise InvalidError(field, f"{quote(text)} is not a list of rising indexes such as 0-99 or 1,3,10-19")
        if len(indexes) + len(span) > MAX_REPLICAS:
            raise InvalidError(field, f"{quote(text)} is more than the limit of {MAX_REPLICAS:,} indexes")
        indexes += span
    return indexes


def format_indexes(indexes: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(indexes)), lambda pair: pair[1] - pair[0])
    spans = ([index for _, index in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
