"""How a pod joins a gang, and the manifests of the three kinds of PodGroup."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, field

from asched.objects import limits
from asched.objects.errors import InvalidError, quote
from asched.objects.gangs import (
    GANG_ANNOTATION,
    CoschedulingGroup,
    KubernetesGroup,
    Member,
    Rank,
    Topology,
    VolcanoGroup,
)
from asched.objects.names import check_key, check_name
from asched.objects.parse.schema import Int32, Manifest, Metadata, Quantities, Schema, milli_amounts, read
from asched.objects.quantity import MAX_REQUEST, PODS, to_amount
from asched.objects.queues import DEFAULT_QUEUE

COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"
KUEUE_LABEL = "kueue.x-k8s.io/pod-group-name"
KUEUE_COUNT = "kueue.x-k8s.io/pod-group-total-count"
_VOLCANO_NAMES = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
_PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"
_INDEXES = ("batch.kubernetes.io/job-completion-index", "kueue.x-k8s.io/pod-group-pod-index")
_UNSUPPORTED = (
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
    "kueue.x-k8s.io/podset-group-name",
)
GANG_ANNOTATIONS = (KUEUE_COUNT, *_VOLCANO_NAMES, _REQUIRED_TOPOLOGY, _PREFERRED_TOPOLOGY, *_INDEXES, *_UNSUPPORTED)
"""All that a pod's membership is read from."""

_is_count = re.compile(r"[0-9]{1,9}").fullmatch
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


def membership(metadata: Metadata, group_name: str) -> Member | None:
    """`group_name` is that of `spec.schedulingGroup`. Of several spellings, the first here counts."""
    labels = metadata.labels
    minimum = 0
    if name := group_name:
        kind, path = KubernetesGroup.__name__, "spec.schedulingGroup.podGroupName"
    elif name := labels.get(COSCHEDULING_LABEL, ""):
        kind, path = CoschedulingGroup.__name__, f"metadata.labels[{COSCHEDULING_LABEL}]"
    elif name := labels.get(KUEUE_LABEL, ""):
        kind, path = "", f"metadata.labels[{KUEUE_LABEL}]"
        if not (_is_count(count := metadata.annotation(KUEUE_COUNT)) and (minimum := int(count))):
            cause = f"{quote(count)} must be a whole number from 1" if count else f"is required with {KUEUE_LABEL}"
            raise InvalidError(f"metadata.annotations[{KUEUE_COUNT}]", cause)
    elif metadata.annotations and (key := next(filter(metadata.annotation, _VOLCANO_NAMES), "")):
        name, kind, path = metadata.annotation(key), VolcanoGroup.__name__, f"metadata.annotations[{key}]"
    else:
        return None
    indexes = (metadata.annotation(key) or labels.get(key, "") for key in _INDEXES)
    index = next((int(each) for each in indexes if _is_count(each)), None)
    gang = f"{metadata.namespace or 'default'}/{name if name in labels.values() else check_name(name, path)}"
    return Member(gang, kind, minimum, _topology(metadata), index, _unsupported(metadata, minimum))


class StatedRank(Schema):
    """The annotation `asched.io/gang`. asched always writes the gang's `name`, and a producer need not."""

    rank: Count
    size: Count
    leader: Annotated[str, Meta(max_length=253)]
    name: str = ""


def read_rank(annotations: Mapping[str, str]) -> StatedRank | None:
    """None if it is absent or unreadable: a member that comes with a node counts in full all the same."""
    if not (text := annotations.get(GANG_ANNOTATION)):
        return None
    try:
        return read(text.encode(errors="replace"), StatedRank)
    except InvalidError:
        return None


def stated_rank(annotation: str) -> Rank | None:
    stated = read_rank({GANG_ANNOTATION: annotation})
    return Rank(stated.rank, stated.size, stated.leader) if stated else None


def _topology(metadata: Metadata) -> Topology | None:
    for key in (_REQUIRED_TOPOLOGY, _PREFERRED_TOPOLOGY):
        if label := metadata.annotation(key):
            return Topology(check_key(label, f"metadata.annotations[{key}]"), required=key == _REQUIRED_TOPOLOGY)
    return None


def _unsupported(metadata: Metadata, minimum: int, **fields: object) -> str:
    """The first of the spec's `fields` that is set, or else anything else that is not honoured."""
    names = [f"spec.{name}" for name, value in fields.items() if value]
    names += [f"the annotation {key}" for key in _UNSUPPORTED if metadata.annotation(key)]
    return next(iter(names), f"a minimum of over {limits.GANG:,} members" if minimum > limits.GANG else "")


def _least_resources(quantities: Quantities) -> tuple[tuple[str, int], ...]:
    """Volcano writes them as a ResourceQuota would. The limits and counts among those take no room."""
    limits.check_count(quantities, limits.RESOURCES, "spec.minResources")
    wanted = {name.removeprefix("requests."): each for name, each in quantities.items()}
    wanted = {
        name: each for name, each in wanted.items() if not name.startswith(("limits.", "count/")) and name != PODS
    }
    amounts = milli_amounts(wanted, "spec.minResources")
    return tuple((name, to_amount(name, amount, MAX_REQUEST)) for name, amount in sorted(amounts.items()) if amount)


class CoschedulingSpec(Schema):
    min_member: Count = 1
    min_resources: Quantities = field(default_factory=dict)


class CoschedulingManifest(Manifest):
    spec: CoschedulingSpec = field(default_factory=CoschedulingSpec)

    def parse(self) -> CoschedulingGroup:
        metadata, spec = self.metadata, self.spec
        return CoschedulingGroup(
            *metadata.identity(namespaced=True),
            spec.min_member,
            _topology(metadata),
            _unsupported(metadata, spec.min_member),
            _least_resources(spec.min_resources),
        )


class VolcanoSpec(CoschedulingSpec):
    min_task_member: dict[str, Count] = field(default_factory=dict)
    queue: str = ""
    priority_class_name: str = ""
    network_topology: Any = None
    sub_group_policy: Any = None


class VolcanoManifest(Manifest):
    spec: VolcanoSpec = field(default_factory=VolcanoSpec)

    def parse(self) -> VolcanoGroup:
        metadata, spec = self.metadata, self.spec
        ignored = {"networkTopology": spec.network_topology, "subGroupPolicy": spec.sub_group_policy}
        return VolcanoGroup(
            *metadata.identity(namespaced=True),
            spec.min_member,
            _topology(metadata),
            _unsupported(metadata, spec.min_member, **ignored),
            _least_resources(spec.min_resources),
            has_task_minimums=0 < sum(spec.min_task_member.values()) <= spec.min_member,  # As Volcano has it.
            priority_class=spec.priority_class_name,
            queue="" if spec.queue == DEFAULT_QUEUE else spec.queue,
        )


class GangPolicy(Schema):
    min_count: Annotated[int, Meta(ge=1, le=2**31 - 1)]


class SchedulingPolicy(Schema):
    gang: GangPolicy | None = None


class TopologyConstraint(Schema):
    key: str = ""


class SchedulingConstraints(Schema):
    topology: tuple[TopologyConstraint, ...] = ()


class KubernetesSpec(Schema):
    scheduling_policy: SchedulingPolicy = field(default_factory=SchedulingPolicy)
    scheduling_constraints: SchedulingConstraints = field(default_factory=SchedulingConstraints)
    disruption_mode: str | dict[str, Any] = ""
    priority: Int32 | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    parent_composite_pod_group_name: str = ""
    resource_claims: tuple[Any, ...] = ()


class KubernetesManifest(Manifest):
    spec: KubernetesSpec = field(default_factory=KubernetesSpec)

    def parse(self) -> KubernetesGroup:
        """A group with the basic policy is a gang of at least one."""
        metadata, spec = self.metadata, self.spec
        minimum = spec.scheduling_policy.gang.min_count if spec.scheduling_policy.gang else 1
        constraints = spec.scheduling_constraints.topology
        topology = _topology(metadata)
        if constraints:
            topology = Topology(check_key(constraints[0].key, "spec.schedulingConstraints.topology[0].key"), True)
        ignored = {
            "parentCompositePodGroupName": spec.parent_composite_pod_group_name,
            "resourceClaims": spec.resource_claims,
            "schedulingConstraints.topology[1]": constraints[1:],
        }
        mode = spec.disruption_mode
        return KubernetesGroup(
            *metadata.identity(namespaced=True),
            minimum,
            topology,
            _unsupported(metadata, minimum, **ignored),
            is_evicted_whole=mode in ("PodGroup", "All") if isinstance(mode, str) else "all" in mode,
            priority=spec.priority or None,  # Admission writes 0 where there is no class.
            priority_class=spec.priority_class_name,
            preemption_policy="Never" if spec.preemption_policy == "Never" else "",
        )
