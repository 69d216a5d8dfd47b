"""A pod's terms on other pods: affinity, anti-affinity and spreading."""

from typing import Annotated

from msgspec import Meta, field

from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_choice, check_key, check_namespace
from asched.objects.parse.schema import Faults, Schema, each, unique
from asched.objects.parse.selectors import (
    PREFERRED,
    REQUIRED,
    LabelSelector,
    NodeAffinitySchema,
    Weight,
    label_selector,
)
from asched.objects.pod import PodAffinity, PodSelector, PodTerm, Spread
from asched.objects.selectors import Labels, Requirement, Selector

Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]


def _with_own_labels(
    selector: Selector | None, keys: tuple[str, ...], operator: str, labels: Labels, path: str
) -> Selector | None:
    """Merge label keys into the selector, as the API server does once, on creation."""
    if not keys:
        return selector
    if selector is None:
        raise InvalidError(path, "needs a labelSelector")
    each(keys, path, lambda key: check_key(key, ""))
    # A dump already has them. A key to match cannot be there for another reason, so its value of that day stands.
    merged = {present.key for present in selector if present.operator == operator == "In"}
    own = tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels and key not in merged)
    return unique(selector + own)


class PodTermSchema(Schema):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def parse(self, namespace: str, labels: Labels, weight: int = 0) -> PodTerm:
        if both := set(self.match_label_keys).intersection(self.mismatch_label_keys):
            raise InvalidError("matchLabelKeys", f"{quote(min(both))} is in mismatchLabelKeys too")
        selector = label_selector(self.label_selector, "labelSelector")
        selector = _with_own_labels(selector, self.match_label_keys, "In", labels, "matchLabelKeys")
        selector = _with_own_labels(selector, self.mismatch_label_keys, "NotIn", labels, "mismatchLabelKeys")
        namespaces = each(self.namespaces, "namespaces", lambda name: check_namespace(name, ""))
        namespace_labels = label_selector(self.namespace_selector, "namespaceSelector")
        if not namespaces and namespace_labels is None:
            namespaces = (namespace,)
        pods = PodSelector(selector, namespaces, namespace_labels)
        return PodTerm(pods, check_key(self.topology_key, "topologyKey"), weight)


class PodPreference(Schema):
    weight: Weight
    pod_affinity_term: PodTermSchema

    def parse(self, namespace: str, labels: Labels, sign: int) -> PodTerm:
        try:
            return self.pod_affinity_term.parse(namespace, labels, sign * self.weight)
        except InvalidError as error:
            raise error.under("podAffinityTerm") from None


class PodAffinitySchema(Schema):
    required: tuple[PodTermSchema, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[PodPreference, ...] = field(default=(), name=PREFERRED)

    def parse(
        self, namespace: str, labels: Labels, sign: int, path: str, faults: Faults
    ) -> tuple[tuple[PodTerm, ...], tuple[PodTerm, ...]]:
        def required() -> tuple[PodTerm, ...]:
            return each(self.required, f"{path}.{REQUIRED}", lambda term: term.parse(namespace, labels))

        def preferred() -> tuple[PodTerm, ...]:
            return each(self.preferred, f"{path}.{PREFERRED}", lambda term: term.parse(namespace, labels, sign))

        return faults.part(required, ()), faults.part(preferred, ())


class AffinitySchema(Schema):
    node_affinity: NodeAffinitySchema = field(default_factory=NodeAffinitySchema)
    pod_affinity: PodAffinitySchema = field(default_factory=PodAffinitySchema)
    pod_anti_affinity: PodAffinitySchema = field(default_factory=PodAffinitySchema)

    def terms(self) -> list[PodTermSchema]:
        kinds = self.pod_affinity, self.pod_anti_affinity
        preferred = [preference.pod_affinity_term for kind in kinds for preference in kind.preferred]
        return [*self.pod_affinity.required, *self.pod_anti_affinity.required, *preferred]

    def on_pods(self, namespace: str, labels: Labels, faults: Faults) -> PodAffinity | None:
        required, liked = self.pod_affinity.parse(namespace, labels, 1, "spec.affinity.podAffinity", faults)
        forbidden, disliked = self.pod_anti_affinity.parse(
            namespace, labels, -1, "spec.affinity.podAntiAffinity", faults
        )
        if not (required or forbidden or liked or disliked):
            return None
        return PodAffinity(required, forbidden, liked + disliked)


class SpreadSchema(Schema):
    max_skew: Positive
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: Positive | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()

    def parse(self, labels: Labels) -> Spread:
        when = check_choice(self.when_unsatisfiable, ("DoNotSchedule", "ScheduleAnyway"), "whenUnsatisfiable")
        if self.min_domains and when != "DoNotSchedule":
            raise InvalidError("minDomains", "needs whenUnsatisfiable: DoNotSchedule")
        if not self.topology_key:  # The API server takes any other text, even one that no label can have.
            raise InvalidError("topologyKey", "is required")
        selector = label_selector(self.label_selector, "labelSelector")
        return Spread(
            topology_key=self.topology_key,
            max_skew=self.max_skew,
            hard=when == "DoNotSchedule",
            selector=_with_own_labels(selector, self.match_label_keys, "In", labels, "matchLabelKeys"),
            min_domains=self.min_domains or 1,
            honors_affinity=_honors(self.node_affinity_policy, "nodeAffinityPolicy"),
            honors_taints=_honors(self.node_taints_policy, "nodeTaintsPolicy"),
        )


def _honors(policy: str, path: str) -> bool:
    return check_choice(policy, ("Honor", "Ignore"), path) == "Honor"


def spread_constraints(constraints: tuple[SpreadSchema, ...], labels: Labels, path: str) -> tuple[Spread, ...]:
    parsed = each(constraints, path, lambda constraint: constraint.parse(labels))
    if len(parsed) > 1 and len({(spread.topology_key, spread.hard) for spread in parsed}) < len(parsed):
        raise InvalidError(path, "repeats a pair of topologyKey and whenUnsatisfiable")
    return parsed
