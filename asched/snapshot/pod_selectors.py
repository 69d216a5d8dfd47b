"""Selectors of pods, which choose namespaces as well as labels."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from msgspec.structs import replace

from asched.objects.memo import FEW
from asched.objects.pod import PodSelector, Shape
from asched.objects.selector_index import LabelIndex, SelectorIndex
from asched.objects.selectors import Labels, Requirement, Selector, matches
from asched.state.catalog import Catalog

T = TypeVar("T")
# In an index, a pod's namespace and that namespace's labels are more labels, under keys that no real label can have.
_NAMESPACE = "/"
_OPPOSITES = {"NotIn": "In", "DoesNotExist": "Exists"}
_MOST_EXCLUSIONS = 3
"""Each doubles the parts."""


def selects(selector: PodSelector, shape: Shape, catalog: Catalog) -> bool:
    return matches(selector.labels, shape.labels) and (
        shape.namespace in selector.namespaces
        or matches(selector.namespace_labels, catalog.namespace_labels(shape.namespace))
    )


def signed_parts(selector: PodSelector) -> list[tuple[PodSelector, int]]:
    """Selectors without exclusions whose counts, each times its sign, add up to this one's.

    "The pods of any job but mine" is a different selector for every job, and each matches nearly all pods. As "the pods
    of any job" less "those of mine", it is one count that all jobs share, and a small one.
    """
    labels = selector.labels or ()
    exclusions = [each for each in labels if each.operator in _OPPOSITES][-_MOST_EXCLUSIONS:]
    if not exclusions:
        return [(selector, 1)]
    parts = [(tuple([each for each in labels if each not in exclusions]), 1)]
    for exclusion in exclusions:
        excluded = replace(exclusion, operator=_OPPOSITES[exclusion.operator])
        parts += [((*part, excluded), -sign) for part, sign in parts]
    return [(replace(selector, labels=part), sign) for part, sign in parts]


def _of_namespace(name: str, catalog: Catalog) -> Labels:
    return {_NAMESPACE + key: value for key, value in catalog.namespace_labels(name).items()} | {_NAMESPACE: name}


def _in_listed(selector: PodSelector) -> Selector:
    return (Requirement(_NAMESPACE, "In", selector.namespaces),)


def _in_selected(namespace_labels: Selector) -> Selector:
    return tuple([replace(each, key=_NAMESPACE + each.key) for each in namespace_labels])


class PodSelectorIndex(Generic[T]):
    """Finds the selectors that may match a pod."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._index = SelectorIndex[T]()
        self.remove = self._index.remove

    def add(self, item: T, selector: PodSelector) -> None:
        if selector.labels is None:
            return
        if len(selector.namespaces) > FEW:
            self._index.add(item, selector.labels + _in_listed(selector), None)
        else:
            for namespace in selector.namespaces:
                self._index.add(item, selector.labels, namespace)
        if selector.namespace_labels is not None:
            self._index.add(item, selector.labels + _in_selected(selector.namespace_labels), None)

    def candidates(self, shape: Shape) -> Iterable[T]:
        found = self._index.candidates(shape.labels, shape.namespace)
        if self._index.covers(None):
            found |= self._index.candidates({**shape.labels, **_of_namespace(shape.namespace, self._catalog)}, None)
        return found


class ShapeIndex(Generic[T]):
    """Finds the items, each standing for the pods of one shape, that a selector may match."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._index = LabelIndex[T]()
        self._namespaces: dict[str, tuple[Labels, set[T]]] = {}
        """Each one's labels as they are filed, and its items. To relabel one, remove all its items."""

    def add(self, item: T, shape: Shape) -> None:
        if (known := self._namespaces.get(shape.namespace)) is None:
            known = self._namespaces[shape.namespace] = _of_namespace(shape.namespace, self._catalog), set()
        known[1].add(item)
        self._index.add(item, known[0])
        self._index.add(item, shape.labels)

    def remove(self, item: T, shape: Shape) -> None:
        labels, items = self._namespaces[shape.namespace]
        items.remove(item)
        if not items:
            del self._namespaces[shape.namespace]
        self._index.remove(item, labels)
        self._index.remove(item, shape.labels)

    def within(self, namespace: str) -> list[T]:
        return list(self._namespaces[namespace][1]) if namespace in self._namespaces else []

    def candidates(self, selector: PodSelector) -> set[T]:
        found: set[T] = set()
        if selector.labels is None:
            return found
        if selector.namespaces:
            found = self._index.candidates(selector.labels + _in_listed(selector)) or found
        if selector.namespace_labels is not None:
            selected = self._index.candidates(selector.labels + _in_selected(selector.namespace_labels))
            found.update(*[items for _, items in self._namespaces.values()] if selected is None else [selected])
        return found
