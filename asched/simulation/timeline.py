"""When each object of a replay arrives, and how long each pod runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import inf
from typing import NamedTuple

import msgspec

from asched.objects.base import Object
from asched.objects.errors import InvalidError, quote
from asched.objects.parse.schema import timestamp
from asched.simulation.arrival_order import Arrivals, arrivals, identity
from asched.workloads.fields import Manifest, field

DURATION_ANNOTATION = "asched.io/duration"


class Timeline(NamedTuple):
    later: list[tuple[float, Arrivals]]
    """In order, each with its seconds from the first arrival."""
    durations: Mapping[str, float]
    """By the key of each pod that states one."""


def arrival_of(manifest: Manifest) -> float | None:
    stamp = field(manifest, "metadata", "creationTimestamp")
    return timestamp(stamp, "metadata.creationTimestamp") if stamp else None


def duration_of(pod: Manifest) -> float | None:
    if (text := field(pod, "metadata", "annotations", DURATION_ANNOTATION)) is None:
        return None
    try:
        if 0 <= (seconds := msgspec.convert(text, float, strict=False)) < inf:
            return seconds
    except msgspec.ValidationError:
        pass
    raise InvalidError(f"metadata.annotations[{DURATION_ANNOTATION}]", f"{quote(text)} is not a number of seconds")


def in_time(objects: Iterable[tuple[Object, float | None]]) -> list[tuple[float, Arrivals]]:
    """The first is at 0, with all that has no time. What is said of one object keeps its order."""
    timed = list(objects)
    start = min((time for _, time in timed if time is not None), default=0)
    latest: dict[tuple[str, str], float] = {}
    by_time = defaultdict[float, list[Object]](list, {0: []})
    for each, time in timed:
        name = identity(each)
        latest[name] = max(0 if time is None else time - start, latest.get(name, 0))
        by_time[latest[name]].append(each)
    return [(time, arrivals(by_time[time], {})) for time in sorted(by_time)]
