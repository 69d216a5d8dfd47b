"""Finds the selectors that may match a set of labels, without trying them all."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from asched.objects.selectors import Labels, Selector

T = TypeVar("T")
Label = tuple[str, str]


def anchors(selector: Selector | None) -> list[Label | None]:
    """Whatever the selector matches has exactly one of these labels. None stands for any."""
    if selector is None:
        return []
    for requirement in selector:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
    return [None]


class SelectorIndex(Generic[T]):
    def __init__(self) -> None:
        self._items: dict[Label | None, dict[T, None]] = {}

    def add(self, item: T, selector: Selector | None) -> None:
        for anchor in anchors(selector):
            self._items.setdefault(anchor, {})[item] = None

    def remove(self, item: T, selector: Selector | None) -> None:
        for anchor in anchors(selector):
            del self._items[anchor][item]
            if not self._items[anchor]:
                del self._items[anchor]

    def candidates(self, labels: Labels) -> Iterator[T]:
        if self._items:
            for anchor in (None, *labels.items()):
                yield from self._items.get(anchor, ())

    def __bool__(self) -> bool:
        return bool(self._items)
