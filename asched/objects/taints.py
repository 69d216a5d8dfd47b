"""Taints and tolerations."""

from collections.abc import Iterable

from asched.objects.base import Value
from asched.objects.memo import FEW, by_identity

NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"


class Taint(Value, frozen=True):
    key: str
    effect: str
    value: str = ""


class Toleration(Value, frozen=True):
    key: str = ""
    effect: str = ""
    value: str | None = None
    """None for the operator `Exists`."""
    seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        return self.effect in ("", taint.effect) and self.key in ("", taint.key) and self.value in (None, taint.value)


@by_identity
def _positions(tolerations: tuple[Toleration, ...]) -> dict[str, dict[tuple[str, str | None], int]]:
    """By key, then by effect and value: where the first such toleration stands."""
    positions: dict[str, dict[tuple[str, str | None], int]] = {}
    for position, each in enumerate(tolerations):
        positions.setdefault(each.key, {}).setdefault((each.effect, each.value), position)
    return positions


def first_toleration(taint: Taint, tolerations: tuple[Toleration, ...]) -> Toleration | None:
    """The first that tolerates the taint. The cost does not grow with their number."""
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
                first = min(first, of_key.get(form, none))
    return None if first == none else tolerations[first]


def is_tolerated(taint: Taint, tolerations: tuple[Toleration, ...]) -> bool:
    return first_toleration(taint, tolerations) is not None


def admit(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> bool:
    """Whether a new pod may be placed despite these taints."""
    return all(taint.effect == PREFER_NO_SCHEDULE or is_tolerated(taint, tolerations) for taint in taints)


def barring(key: str) -> tuple[Taint, Taint]:
    """The pair that the node controller puts on a node that is down."""
    return Taint(key, NO_SCHEDULE), Taint(key, NO_EXECUTE)
