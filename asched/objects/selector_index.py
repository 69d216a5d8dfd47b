"""Indexes that pair selectors with sets of labels, from either side, without trying them all.

Both give candidates: all that match, and perhaps a few that do not.
"""

from collections.abc import Collection, Iterable
from math import inf
from typing import Generic, TypeVar

from asched.objects.memo import FEW
from asched.objects.selectors import Labels, Requirement, Selector

T = TypeVar("T")
_Anchor = tuple[str, str | None]
"""A label that must be there: its key, and its value or None for any."""
_UNANCHORED: _Anchor = ("", None)
_Buckets = dict[str, dict[str | None, dict[T, None]]]


def _anchors(requirement: Requirement) -> list[_Anchor]:
    """Whatever meets the requirement has one of these labels. Empty if that cannot be said."""
    if requirement.operator == "In":
        return [(requirement.key, value) for value in requirement.values]
    return [(requirement.key, None)] if requirement.operator == "Exists" else []


class SelectorIndex(Generic[T]):
    """Finds the selectors for a set of labels.

    A selector is filed by namespace, under the one requirement that the fewest others are filed under. So the labels
    that all releases of a chart share lead to a few selectors, and each release's own label leads to its own.
    """

    def __init__(self) -> None:
        self._buckets: dict[str | None, _Buckets[T]] = {}
        self._filed: dict[T, list[tuple[str | None, _Anchor]]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def covers(self, namespace: str | None) -> bool:
        return namespace in self._buckets

    def add(self, item: T, selector: Selector | None, namespace: str | None) -> None:
        """An item may be added with several selectors. None is a namespace like any other."""
        if selector is None:
            return
        buckets = self._buckets.setdefault(namespace, {})

        rarest, least = [_UNANCHORED], inf
        for anchors in filter(None, map(_anchors, selector)):
            crowding = len(anchors) + FEW * (anchors[0][1] is None)  # Far more pods have a key than one of its values.
            for key, value in anchors:
                if by_value := buckets.get(key):
                    crowding += len(by_value.get(value, ()))
            if crowding < least:
                rarest, least = anchors, crowding
        filed = self._filed.setdefault(item, [])
        for key, value in rarest:
            if item not in (bucket := buckets.setdefault(key, {}).setdefault(value, {})):
                bucket[item] = None
                filed.append((namespace, (key, value)))

    def remove(self, item: T) -> None:
        for namespace, (key, value) in self._filed.pop(item, ()):
            buckets = self._buckets[namespace]
            del buckets[key][value][item]
            if not buckets[key][value]:
                del buckets[key][value]
                if not buckets[key]:
                    del buckets[key]
                    if not buckets:
                        del self._buckets[namespace]

    def candidates(self, labels: Labels, namespace: str | None) -> dict[T, None]:
        """In an order that depends on what was added before."""
        found: dict[T, None] = {}
        if buckets := self._buckets.get(namespace):
            for key in labels:
                if by_value := buckets.get(key):
                    if bucket := by_value.get(labels[key]):
                        found.update(bucket)
                    if bucket := by_value.get(None):
                        found.update(bucket)
            if "" in buckets:
                found.update(buckets[""][None])
        return found


class LabelIndex(Generic[T]):
    """Finds the labelled items for a selector, starting from the requirement that the fewest of them meet."""

    def __init__(self) -> None:
        self._items: dict[str, dict[str, set[T]]] = {}

    def add(self, item: T, labels: Labels) -> None:
        for key, value in labels.items():
            if (by_value := self._items.get(key)) is None:
                self._items[key] = {value: {item}}
            elif (items := by_value.get(value)) is None:
                by_value[value] = {item}
            else:
                items.add(item)

    def remove(self, item: T, labels: Labels) -> None:
        for key, value in labels.items():
            by_value = self._items[key]
            by_value[value].remove(item)
            if not by_value[value]:
                del by_value[value]
                if not by_value:
                    del self._items[key]

    def candidates(self, selector: Selector) -> set[T] | None:
        """None for all items, if the selector asks for no label to be there."""
        ways: list[Collection[set[T]]] = []  # For each requirement, the sets in one of which an item must be.
        for requirement in selector:
            if requirement.operator == "In":
                by_value = self._items.get(requirement.key, {})
                ways.append([by_value[value] for value in requirement.values if value in by_value])
        ways.sort(key=_size)
        for requirement in selector:
            if requirement.operator == "Exists":
                sets = self._items.get(requirement.key, {}).values()
                if not ways or (len(sets) < _size(ways[0]) and _size(sets) < _size(ways[0])):
                    ways.insert(0, sets)
        if not ways:
            return None
        found = set[T]().union(*ways[0])
        for others in ways[1:]:
            if len(others) == 1:
                found = found.intersection(*others)
            elif len(others) <= FEW:
                found = set[T]().union(*[found & each for each in others])
        return found


def _size(sets: Iterable[Collection[T]]) -> int:
    return sum(map(len, sets))
