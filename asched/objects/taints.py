"""Taints and tolerations."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from asched.objects.base import Value
from asched.objects.memo import FEW, by_identity
from asched.objects.selectors import as_integer

NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"


class Taint(Value, frozen=True):
    key: str
    effect: str
    value: str = ""


_is_decimal = re.compile(r"0|-?[1-9][0-9]*").fullmatch


def as_decimal(text: str) -> int | None:
    """The number that `Gt` and `Lt` compare. Unlike in a node selector, `0950` and `+1` are none."""
    return as_integer(text) if _is_decimal(text) else None


class Toleration(Value, frozen=True):
    key: str = ""
    effect: str = ""
    value: str | None = None
    """None for the operator `Exists`."""
    seconds: int | None = None
    comparison: str = ""
    """`Gt` or `Lt`: the taint's value must be a number above or below `value`."""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if not self.comparison:
            return self.value in (None, taint.value)
        number = as_decimal(taint.value)
        bound = int(self.value or 0)
        return number is not None and (number > bound if self.comparison == "Gt" else number < bound)


class _Positions(NamedTuple):
    """Where the tolerations of one key stand."""

    first: dict[tuple[str, str | None], int]
    """By effect and value."""
    comparisons: list[int]


@by_identity
def _positions(tolerations: tuple[Toleration, ...]) -> dict[str, _Positions]:
    positions: dict[str, _Positions] = {}
    for position, each in enumerate(tolerations):
        of_key = positions.setdefault(each.key, _Positions({}, []))
        if each.comparison:
            of_key.comparisons.append(position)
        else:
            of_key.first.setdefault((each.effect, each.value), position)
    return positions


def first_toleration(taint: Taint, tolerations: tuple[Toleration, ...]) -> Toleration | None:
    """The first that tolerates the taint. Only the comparisons on the taint's own key are tried one by one."""
    if len(tolerations) <= FEW:
        for toleration in tolerations:
            if toleration.tolerates(taint):
                return toleration
        return None
    positions = _positions(tolerations)
    first = none = len(tolerations)
    for key in (taint.key, ""):
        if of_key := positions.get(key):
            for form in ((taint.effect, taint.value), (taint.effect, None), ("", taint.value), ("", None)):
                first = min(first, of_key.first.get(form, none))
            first = min(first, next((each for each in of_key.comparisons if tolerations[each].tolerates(taint)), none))
    return None if first == none else tolerations[first]


def is_tolerated(taint: Taint, tolerations: tuple[Toleration, ...]) -> bool:
    return first_toleration(taint, tolerations) is not None


def admit(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> bool:
    """Whether a new pod may be placed despite these taints."""
    return all(taint.effect == PREFER_NO_SCHEDULE or is_tolerated(taint, tolerations) for taint in taints)


CORDON = Taint("node.kubernetes.io/unschedulable", NO_SCHEDULE)
"""The node controller puts it on a node that is cordoned."""


def barring(key: str) -> tuple[Taint, Taint]:
    """The pair that the node controller puts on a node that is down."""
    return Taint(key, NO_SCHEDULE), Taint(key, NO_EXECUTE)
