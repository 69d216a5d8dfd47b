"""What a scenario takes and gives: a scale, and figures beside their targets."""

from collections.abc import Iterable
from dataclasses import dataclass

ROUNDS = 5
"""Of runs that are compared: one differs from the next by about as much as a target allows."""


@dataclass(frozen=True)
class Scale:
    """Shrinks a scenario's counts and durations, for a quick look. The targets are meant for a factor of 1."""

    factor: float = 1

    def __call__(self, count: int) -> int:
        return max(1, round(count * self.factor))


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    target: str = ""
    met: bool | None = None  # None where there is no target.


@dataclass(frozen=True)
class Findings:
    figures: list[Figure]
    faults: list[str]

    @classmethod
    def merge(cls, parts: Iterable["Findings"]) -> "Findings":
        parts = list(parts)
        return cls([each for part in parts for each in part.figures], [each for part in parts for each in part.faults])


def at_least(what: str, value: float, unit: str, bound: float) -> Figure:
    return Figure(what, value, unit, f"at least {bound:,g}", value >= bound)


def at_most(what: str, value: float, unit: str, bound: float) -> Figure:
    return Figure(what, value, unit, f"at most {bound:,g}", value <= bound)
