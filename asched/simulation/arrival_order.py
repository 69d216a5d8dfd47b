"""The order in which a simulation meets its input, so that the order of the files does not matter."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from asched.objects.base import Deletion, Object
from asched.objects.names import in_numeric_order
from asched.objects.owners import belongs_to_its_node
from asched.objects.pod import Pod


class Arrivals(NamedTuple):
    standing: list[Object]
    """The cluster as it is: all other objects, then the pods that have a node or belong to one."""
    queued: list[Object]
    """The pods that look for a node."""


def identity(each: Object) -> tuple[str, str]:
    """Its kind and key, or those of what it deletes."""
    return each.kind if isinstance(each, Deletion) else type(each).__name__, each.key


def arrivals(objects: Iterable[Object], created: Mapping[str, str]) -> Arrivals:
    """Pods come oldest first, by `created`, which has RFC 3339 times by key. Those with no time come last, by name.

    What is said of one object keeps its order, so a stream of watch events ends as it should.
    """
    histories: dict[tuple[str, str], list[Object]] = {}
    for each in objects:
        histories.setdefault(identity(each), []).append(each)

    def place(name: tuple[str, str]) -> tuple[object, ...]:
        kind, key = name
        time = created.get(key, "") if kind == "Pod" else ""
        return kind == "Pod", kind, not time, time, in_numeric_order(key), key

    result = Arrivals([], [])
    for kind, key in sorted(histories, key=place):
        history = histories[kind, key]
        stands = kind != "Pod" or any(isinstance(p, Pod) and (p.node or belongs_to_its_node(p)) for p in history)
        (result.standing if stands else result.queued).extend(history)
    return result
