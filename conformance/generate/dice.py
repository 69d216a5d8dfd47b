"""A seeded random source that speaks in manifests' terms."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from conformance.corpus import Json

T = TypeVar("T")


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, items: Sequence[T], least: int, most: int) -> list[T]:
        return self.sample(items, self.randint(least, min(most, len(items))))

    def several(self, make: Callable[[], T], *counts: int) -> list[T]:
        return [make() for _ in range(self.choice(counts))]

    def maybe(self, probability: float, **fields: Any) -> Json:
        return fields if self.chance(probability) else {}
