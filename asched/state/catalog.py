"""Every object that is not a pod, by kind."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

from asched.objects.base import Object
from asched.objects.pod import Shape
from asched.objects.policy import Namespace, PodDisruptionBudget, namespace_labels
from asched.objects.selectors import Labels, matches

T = TypeVar("T", bound=Object)


class Catalog:
    def __init__(self) -> None:
        self._kinds: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._budgets: defaultdict[str, dict[str, PodDisruptionBudget]] = defaultdict(dict)

    def of(self, kind: type[T]) -> dict[str, T]:
        """By key. The mapping stays current; do not write to it."""
        return self._kinds[kind.__name__]

    def of_kind(self, kind: str) -> dict[str, Any]:
        return self._kinds[kind]

    def find(self, kind: str, key: str) -> Object | None:
        return self._kinds[kind].get(key)

    def put(self, new: Object) -> None:
        self._kinds[type(new).__name__][new.key] = new
        if isinstance(new, PodDisruptionBudget):
            self._budgets[new.namespace][new.key] = new

    def remove(self, old: Object) -> None:
        del self._kinds[type(old).__name__][old.key]
        if isinstance(old, PodDisruptionBudget):
            del self._budgets[old.namespace][old.key]
            if not self._budgets[old.namespace]:
                del self._budgets[old.namespace]

    def __iter__(self) -> Iterator[Object]:
        for objects in self._kinds.values():
            yield from objects.values()

    def namespace_labels(self, name: str) -> Labels:
        return namespace_labels(name, self.of(Namespace).get(name))

    def budgets_over(self, shape: Shape) -> list[PodDisruptionBudget]:
        """As in upstream's preemption, an empty selector covers no pod, and a pod with no labels is never covered."""
        budgets = self._budgets.get(shape.namespace)
        if not budgets or not shape.labels:
            return []
        return [budget for budget in budgets.values() if budget.selector and matches(budget.selector, shape.labels)]
