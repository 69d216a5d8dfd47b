"""Every object that is not a pod, by kind."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

from asched.objects.base import Object
from asched.objects.pod import Shape
from asched.objects.policy import Namespace, PodDisruptionBudget, namespace_labels
from asched.objects.queues import Queue
from asched.objects.selector_index import SelectorIndex
from asched.objects.selectors import Labels, matches
from asched.state.gangs import Gangs
from asched.state.mix import Mix
from asched.state.pulled import Pulled
from asched.state.queue_tree import QueueTree

T = TypeVar("T", bound=Object)


class Catalog:
    def __init__(self) -> None:
        self._kinds: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._budgets = SelectorIndex[str]()
        self.indebted: set[str] = set()
        """The keys of the budgets that have no status and have spent something."""
        self.pulled = Pulled()
        self.mix = Mix()
        self.gangs = Gangs(self.find)
        self.queues = self.of(Queue)
        self._queue_tree: QueueTree | None = None

    @property
    def queue_tree(self) -> QueueTree:
        """A new one after any change of a queue."""
        if self._queue_tree is None:
            self._queue_tree = QueueTree(self.queues)
        return self._queue_tree

    def of(self, kind: type[T]) -> dict[str, T]:
        """By key. The mapping stays current; do not write to it."""
        return self._kinds[kind.__name__]

    def of_kind(self, kind: str) -> dict[str, Any]:
        return self._kinds[kind]

    def find(self, kind: str, key: str) -> Object | None:
        return self._kinds[kind].get(key)

    def put(self, new: Object) -> None:
        objects = self._kinds[type(new).__name__]
        old = objects.get(new.key)
        if isinstance(new, PodDisruptionBudget):
            if old is None or old.selector != new.selector:
                self._budgets.remove(new.key)
                self._budgets.add(new.key, new.selector, new.namespace)
            if new.allowed is None and new.spent:
                self.indebted.add(new.key)
            else:
                self.indebted.discard(new.key)
        elif isinstance(new, Queue):
            self._queue_tree = None
        objects[new.key] = new

    def remove(self, old: Object) -> None:
        del self._kinds[type(old).__name__][old.key]
        if isinstance(old, PodDisruptionBudget):
            self._budgets.remove(old.key)
            self.indebted.discard(old.key)
        elif isinstance(old, Queue):
            self._queue_tree = None

    def __iter__(self) -> Iterator[Object]:
        for objects in self._kinds.values():
            yield from objects.values()

    def namespace_labels(self, name: str) -> Labels:
        return namespace_labels(name, self.of(Namespace).get(name))

    def budgets_over(self, shape: Shape) -> list[PodDisruptionBudget]:
        """As in upstream's preemption, an empty selector covers no pod, and a pod with no labels is never covered."""
        if not (self._budgets.covers(shape.namespace) and shape.labels):
            return []
        return [budget for budget in self.budgets_covering(shape) if budget.selector]

    def budgets_covering(self, shape: Shape) -> list[PodDisruptionBudget]:
        """As for the eviction API, where an empty selector covers the namespace."""
        if not self._budgets.covers(shape.namespace):
            return []
        budgets = self.of(PodDisruptionBudget)
        keys = sorted(self._budgets.candidates(shape.labels, shape.namespace))  # In one order in every process.
        return [budgets[key] for key in keys if matches(budgets[key].selector, shape.labels)]
