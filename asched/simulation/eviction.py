"""Which evictions the API server would refuse. Its rules for budgets are not those of preemption."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from asched.objects.policy import PodDisruptionBudget
from asched.objects.selectors import matches
from asched.workloads.fields import (
    POD,
    Manifest,
    controller_of,
    field,
    full_name,
    is_active,
    is_ready,
    mapping,
    namespace_of,
    phase_of,
)
from asched.workloads.inventory import Inventory

_UNSCALABLE = frozenset({"Job", "DaemonSet", "Node"})


class _Budget:
    """Its status counts as given. What that lacks is worked out as the disruption controller would."""

    def __init__(self, record: PodDisruptionBudget, manifest: Manifest, pods: list[Manifest]) -> None:
        self._record = record
        self._manifest = manifest
        self._pods = pods

    @cached_property
    def status(self) -> dict[str, int]:
        observed = field(self._manifest, "status", "observedGeneration")
        generation = field(self._manifest, "metadata", "generation")
        is_stale = isinstance(observed, int) and isinstance(generation, int) and observed < generation
        given = {} if is_stale else mapping(self._manifest, "status")
        return self._computed() | {name: value for name, value in given.items() if isinstance(value, int)}

    def _computed(self) -> dict[str, int]:
        least, most = self._record.min_available, self._record.max_unavailable
        pods = self._pods
        healthy = sum(map(is_ready, pods))
        if isinstance(least, int):
            expected = len(pods)
        else:  # It goes by the replicas of the pods' controllers, and allows nothing if one has no such number.
            kinds = [owner[0] for owner in map(controller_of, pods) if owner]
            expected = len(kinds) if _UNSCALABLE.isdisjoint(kinds) else 0
        desired = self._record.desired_healthy(expected)
        allowed = max(0, healthy - desired) if expected and (least, most) != (None, None) else 0
        return {"currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": allowed}

    def charges_for(self, pod: Manifest) -> bool:
        if is_ready(pod):
            return True
        if self._record.evicts_unhealthy:
            return False
        return not 0 < self.status["desiredHealthy"] <= self.status["currentHealthy"]


class Evictions:
    """Of pods that all run now. Pods are named by their keys."""

    def __init__(
        self, pods: Iterable[Manifest], inventory: Inventory, budgets: Mapping[str, PodDisruptionBudget]
    ) -> None:
        self.overlapped: list[str] = []
        """Those under several budgets, which are never evicted."""
        self.protected: list[str] = []
        """Those whose budget allows no disruption now."""
        self._charged = defaultdict[_Budget, list[str]](list)
        by_pod = _budgets(inventory, budgets)
        for pod in pods:
            if not is_active(pod) or phase_of(pod) == "Pending":
                continue
            over = by_pod[full_name(pod)]
            if len(over) > 1:
                self.overlapped.append(full_name(pod))
            elif over and over[0].charges_for(pod):
                allowed = over[0].status["disruptionsAllowed"]
                (self._charged[over[0]] if allowed > 0 else self.protected).append(full_name(pod))

    def stalled(self, unreplaced: Collection[str]) -> list[str]:
        """Those that stay because their budget is spent on pods that found no successor."""
        stalled = []
        for budget, keys in self._charged.items():
            stalled += [key for key in keys if key in unreplaced][budget.status["disruptionsAllowed"] :]
        return stalled


def _budgets(inventory: Inventory, records: Mapping[str, PodDisruptionBudget]) -> defaultdict[str, list[_Budget]]:
    """Those over each active pod."""
    having = defaultdict[tuple[str, ...], list[Manifest]](list)  # By namespace, and by namespace and label.
    for pod in filter(is_active, inventory.of_kind(POD) if records else ()):
        for label in ((), *mapping(pod, "metadata", "labels").items()):
            having[namespace_of(pod), *label].append(pod)
    budgets = defaultdict[str, list[_Budget]](list)
    for record in records.values():
        manifest = inventory.get(("PodDisruptionBudget", record.namespace, record.name)) or {}
        if record.selector == () and manifest.get("apiVersion") == "policy/v1beta1":
            continue  # Only since policy/v1 does an empty selector cover the namespace.
        needed = [
            (each.key, *each.values)
            for each in record.selector or ()
            if each.operator == "In" and len(each.values) == 1
        ]
        candidates = min((having[record.namespace, *label] for label in ((), *needed)), key=len)
        pods = [pod for pod in candidates if matches(record.selector, mapping(pod, "metadata", "labels"))]
        budget = _Budget(record, manifest, pods)
        for pod in pods:
            budgets[full_name(pod)].append(budget)
    return budgets
