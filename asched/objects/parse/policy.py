"""The manifests of namespaces, Services, controllers, classes and budgets."""

import re
from typing import Any

from msgspec import field

from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_choice, check_labels, check_namespace, check_uid
from asched.objects.parse.pod import PREEMPTION_POLICIES
from asched.objects.parse.schema import Faults, Int32, Manifest, Metadata, Quantities, Schema, each, milli_amounts
from asched.objects.parse.selectors import LabelSelector, TolerationSchema, equality_selector, label_selector
from asched.objects.policy import (
    SYSTEM_PRIORITIES,
    Namespace,
    PodDisruptionBudget,
    PriorityClass,
    ReplicaSet,
    ReplicationController,
    RuntimeClass,
    Service,
    StatefulSet,
    namespace_labels,
)
from asched.objects.quantity import to_amount
from asched.objects.selectors import Selector

_MAX_USER_PRIORITY = 1_000_000_000


class NamespaceManifest(Manifest):
    def parse(self) -> Namespace:
        metadata = self.metadata
        name = check_namespace(metadata.name, "metadata.name")
        check_labels(metadata.labels, "metadata.labels")
        return Namespace(name, check_uid(metadata.uid, "metadata.uid"), metadata.labels | namespace_labels(name, None))


class EqualitySpec(Schema):
    selector: dict[str, str] = field(default_factory=dict)
    template: Manifest = field(default_factory=Manifest)


class ServiceManifest(Manifest):
    spec: EqualitySpec = field(default_factory=EqualitySpec)

    def parse(self) -> Service:
        selector = equality_selector(self.spec.selector, "spec.selector")
        return Service(*self.metadata.identity(namespaced=True), selector or None)


class ReplicationControllerManifest(Manifest):
    spec: EqualitySpec = field(default_factory=EqualitySpec)

    def parse(self) -> ReplicationController:
        selector = equality_selector(self.spec.selector or self.spec.template.metadata.labels, "spec.selector")
        return ReplicationController(*self.metadata.identity(namespaced=True), selector or None)


def _pod_selector(selector: LabelSelector | None, metadata: Metadata) -> Selector | None:
    """Up to v1.26 the API server took any values. kube-scheduler takes a selector with a bad one to match no pod."""
    return Faults(lenient=metadata.is_stored).part(lambda: label_selector(selector, "spec.selector"), None)


class SetSpec(Schema):
    selector: LabelSelector | None = None


class ReplicaSetManifest(Manifest):
    spec: SetSpec = field(default_factory=SetSpec)

    def parse(self) -> ReplicaSet:
        return ReplicaSet(*self.metadata.identity(namespaced=True), _pod_selector(self.spec.selector, self.metadata))


class StatefulSetManifest(Manifest):
    spec: SetSpec = field(default_factory=SetSpec)

    def parse(self) -> StatefulSet:
        selector = _pod_selector(self.spec.selector, self.metadata)
        return StatefulSet(*self.metadata.identity(namespaced=True), selector)


class PriorityClassManifest(Manifest):
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: str = ""

    def parse(self) -> PriorityClass:
        name, uid = self.metadata.identity(namespaced=False)
        if name.startswith("system-") and self.value != SYSTEM_PRIORITIES.get(name):
            raise InvalidError(
                "metadata.name", "the prefix 'system-' is for the two built-in classes, with their values"
            )
        if self.value > _MAX_USER_PRIORITY and name not in SYSTEM_PRIORITIES:
            raise InvalidError("value", f"must be at most {_MAX_USER_PRIORITY}")
        policy = check_choice(self.preemption_policy, PREEMPTION_POLICIES, "preemptionPolicy")
        return PriorityClass(name, uid, self.value, self.global_default, policy)


class Overhead(Schema):
    pod_fixed: Quantities = field(default_factory=dict)


class Scheduling(Schema):
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[TolerationSchema, ...] = ()


class RuntimeClassManifest(Manifest):
    overhead: Overhead = field(default_factory=Overhead)
    scheduling: Scheduling = field(default_factory=Scheduling)

    def parse(self) -> RuntimeClass:
        overhead = milli_amounts(self.overhead.pod_fixed, "overhead.podFixed")
        return RuntimeClass(
            *self.metadata.identity(namespaced=False),
            overhead={resource: to_amount(resource, amount) for resource, amount in overhead.items() if amount},
            node_selector=equality_selector(self.scheduling.node_selector, "scheduling.nodeSelector"),
            tolerations=each(self.scheduling.tolerations, "scheduling.tolerations", TolerationSchema.parse),
        )


class BudgetSpec(Schema):
    selector: LabelSelector | None = None
    min_available: Int32 | str | None = None
    max_unavailable: Int32 | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Schema):
    disruptions_allowed: Int32 | None = None
    disrupted_pods: dict[str, Any] = field(default_factory=dict)


def _count_or_percent(value: int | str | None, path: str) -> int | str | None:
    if value is None or re.fullmatch(r"0{0,99}(100|[0-9]{1,2})%" if isinstance(value, str) else r"[0-9]+", str(value)):
        return value
    raise InvalidError(path, f"{quote(value)} must be a count or a percentage such as 25%")


class BudgetManifest(Manifest):
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)

    def parse(self) -> PodDisruptionBudget:
        spec = self.spec
        if spec.min_available is not None and spec.max_unavailable is not None:
            raise InvalidError("spec", "minAvailable and maxUnavailable cannot both be set")
        return PodDisruptionBudget(
            *self.metadata.identity(namespaced=True, free_name=True),
            selector=_pod_selector(spec.selector, self.metadata),
            allowed=self.status.disruptions_allowed,
            disrupted=tuple(sorted(self.status.disrupted_pods)),
            min_available=_count_or_percent(spec.min_available, "spec.minAvailable"),
            max_unavailable=_count_or_percent(spec.max_unavailable, "spec.maxUnavailable"),
            evicts_unhealthy=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        )
