"""Whether a pod may be evicted on request, by the rules of Kubernetes' eviction API. Those of preemption differ."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Protocol

from asched.objects.errors import InvalidError
from asched.objects.pod import Pod
from asched.objects.policy import PodDisruptionBudget
from asched.state.catalog import Catalog
from asched.state.lifecycle import Change, PodLifecycle

_CENSUS_S = 60


class NodeHealth(Protocol):
    heartbeats: dict[str, bool]

    def is_lost(self, node: str) -> bool: ...


def _has_started(pod: Pod) -> bool:
    return pod.phase == "Running" or not pod.binding


def _is_starting(node: str, started: bool, nodes: NodeHealth) -> bool:
    """A node that sends no heartbeats may never report, so there a pod counts from its binding."""
    return not started and node in nodes.heartbeats


def _cover_the_same(old: object, new: object) -> bool:
    return (
        isinstance(old, PodDisruptionBudget) and isinstance(new, PodDisruptionBudget) and old.selector == new.selector
    )


class Disruptions:
    def __init__(self, lifecycle: PodLifecycle, catalog: Catalog) -> None:
        self._lifecycle = lifecycle
        self._catalog = catalog
        self._census: defaultdict[str, Counter[tuple[str, bool]]] | None = None
        """By budget, its pods that have not been told to stop: by node, "" if pending, and whether they have started.

        It is exact, and kept only while evictions are asked for, so that a drain costs one pass over the pods.
        """
        self._expires = 0.0

    def observe(self, changes: Iterable[Change]) -> None:
        if self._lifecycle.now > self._expires:
            self._census = None
        for old, new in changes if self._census is not None else ():
            if isinstance(old or new, PodDisruptionBudget) and not _cover_the_same(old, new):
                self._census = None
                return
            self._count(old, -1)
            self._count(new, 1)

    def budget_to_charge(self, pod: Pod, nodes: NodeHealth) -> PodDisruptionBudget | None:
        """For a placed pod. Raises InvalidError if it must stay for now."""
        budgets = self._catalog.budgets_covering(pod.shape)
        if not budgets:
            return None
        budget = budgets[0]
        if not _is_starting(pod.node, _has_started(pod), nodes):
            if len(budgets) > 1:
                raise InvalidError("", f"it is under more than one disruption budget: {budget.name}, {budgets[1].name}")
            if not self._allows(budget, pod, nodes):
                raise InvalidError("", f"evicting it would violate the disruption budget {budget.name}")
            if not budget.accounts_for(pod.name):
                return budget
        return budget if budget.allowed is None else None  # With no status, `spent` counts the pods to be replaced.

    def _allows(self, budget: PodDisruptionBudget, pod: Pod, nodes: NodeHealth) -> bool:
        is_healthy = not nodes.is_lost(pod.node)
        if budget.accounts_for(pod.name) or (budget.evicts_unhealthy and not is_healthy):
            return True
        if budget.allowed is not None:
            return budget.allowed > budget.spent
        if budget.min_available is None and budget.max_unavailable is None:
            return False
        counts = self._pods_under(budget)
        placed = counts.total() - counts["", True]
        healthy = sum(
            count
            for (node, started), count in counts.items()
            if node and not nodes.is_lost(node) and not _is_starting(node, started, nodes)
        )
        return healthy - is_healthy >= budget.desired_healthy(max(counts.total(), placed + budget.spent))

    def _pods_under(self, budget: PodDisruptionBudget) -> Counter[tuple[str, bool]]:
        if self._census is None:
            self._census = defaultdict(Counter)
            for pod in self._lifecycle.by_key.values():
                self._count(pod, 1)
        self._expires = self._lifecycle.now + _CENSUS_S
        return self._census[budget.key]

    def _count(self, pod: object, amount: int) -> None:
        if self._census is not None and isinstance(pod, Pod) and not (pod.finished or pod.terminating):
            for budget in self._catalog.budgets_covering(pod.shape):
                self._census[budget.key][pod.node, _has_started(pod)] += amount
