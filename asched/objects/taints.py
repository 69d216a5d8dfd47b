"""Taints and tolerations."""

from collections.abc import Iterable

from asched.objects.base import Value

NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"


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


def is_tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)


def admit(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> bool:
    """Whether a new pod may be placed despite these taints."""
    return all(taint.effect == PREFER_NO_SCHEDULE or is_tolerated(taint, tolerations) for taint in taints)


def barring(key: str) -> tuple[Taint, Taint]:
    """The pair that the node controller puts on a node that is down."""
    return Taint(key, NO_SCHEDULE), Taint(key, NO_EXECUTE)
