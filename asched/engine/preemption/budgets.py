"""How many disruptions each PodDisruptionBudget still allows."""

from collections import Counter
from collections.abc import Iterable

from asched.objects.pod import Pod, PodSelector
from asched.objects.policy import PodDisruptionBudget
from asched.snapshot.snapshot import Snapshot


class Budgets:
    """Valid until the snapshot changes. Ask before a trial takes pods away."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._allowed: dict[str, int] = {}
        self._assumed: Counter[str] | None = None

    def protected(self, pods: Iterable[Pod]) -> set[str]:
        """The keys of the pods whose eviction, in this order, would overdraw a budget."""
        left: dict[str, int] = {}
        keys = set()
        for pod in pods:
            for budget in self._charged_for(pod) if not pod.evicted else ():
                left[budget.key] = left.get(budget.key, self.allowed(budget)) - 1
                if left[budget.key] < 0:
                    keys.add(pod.key)
        return keys

    def allowed(self, budget: PodDisruptionBudget) -> int:
        if (allowed := self._allowed.get(budget.key)) is None:
            allowed = self._allowed[budget.key] = self._allowance(budget)
        return allowed

    def _charged_for(self, pod: Pod) -> list[PodDisruptionBudget]:
        return [each for each in self._snapshot.catalog.budgets_over(pod.shape) if not each.accounts_for(pod.name)]

    def _allowance(self, budget: PodDisruptionBudget) -> int:
        if self._assumed is None:
            victims = self._snapshot.assumed_victims.values()
            self._assumed = Counter([each.key for pod in victims for each in self._charged_for(pod)])
        spent = budget.spent + self._assumed.get(budget.key, 0)
        if budget.allowed is not None:
            return budget.allowed - spent
        # No disruption controller wrote a status, so count as it would.
        placed, terminating = self._snapshot.pod_counter.totals(PodSelector(budget.selector, (budget.namespace,)))
        healthy = placed - terminating
        expected = max(placed, healthy + spent)
        if budget.max_unavailable is not None:
            return healthy - expected + _amount(budget.max_unavailable, expected)
        return healthy - _amount(budget.min_available or 0, expected)


def _amount(bound: int | str, expected: int) -> int:
    """A percentage rounds up."""
    return bound if isinstance(bound, int) else -(-int(bound.removesuffix("%")) * expected // 100)
