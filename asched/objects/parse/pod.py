"""A pod's manifest. Equal pods are validated and summed once, then share the resulting shape."""

from functools import partial
from typing import Annotated, Any, TypeVar

from msgspec import Meta, field, msgpack
from msgspec.structs import replace

from asched.objects import limits
from asched.objects.errors import InvalidError, quote
from asched.objects.gangs import GANG_ANNOTATION
from asched.objects.names import check_choice, check_key, check_labels, check_name
from asched.objects.parse.affinity import AffinitySchema, SpreadSchema, spread_constraints
from asched.objects.parse.devices import with_devices
from asched.objects.parse.gangs import COSCHEDULING_LABEL, KUEUE_LABEL, membership, stated_rank
from asched.objects.parse.pod_status import PodStatus, Resize
from asched.objects.parse.requests import Demand, InitRequest, Milli, Resources, demand, lone_demand, pod_level_requests
from asched.objects.parse.schema import (
    Faults,
    Int32,
    Manifest,
    Metadata,
    Quantities,
    Schema,
    each,
    milli_amounts,
    timestamp,
    unique,
)
from asched.objects.parse.selectors import TolerationSchema, equality_selector
from asched.objects.parse.storage import PodVolume
from asched.objects.pod import (
    DEFAULT_SCHEDULER,
    PAYLOAD_ANNOTATION,
    PREEMPTIBLE_ANNOTATION,
    HostPort,
    Owner,
    Pod,
    Shape,
    Spec,
)
from asched.objects.taints import Toleration

PHASES = ("", "Pending", "Running", "Succeeded", "Failed", "Unknown")
PREEMPTION_POLICIES = ("", "PreemptLowerPriority", "Never")
_OWNER_VERSIONS = {"ReplicationController": "v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1"}
_NO_AFFINITY = AffinitySchema()
_NEVER_EVICTED = (Toleration(),)  # In place of tolerations that cannot be read.

T = TypeVar("T")
PortNumber = Annotated[int, Meta(ge=0, le=65535)]


class Port(Schema):
    container_port: PortNumber = 0
    host_port: PortNumber = 0
    protocol: str = ""
    host_ip: str = field(default="", name="hostIP")

    def parse(self, host_network: bool, *, of_sidecar: bool) -> HostPort:
        protocol = check_choice(self.protocol or "TCP", ("TCP", "UDP", "SCTP"), "protocol")
        if host_network and not of_sidecar and self.container_port and self.host_port not in (0, self.container_port):
            raise InvalidError("hostPort", "must equal containerPort when hostNetwork is true")
        number = self.host_port or (self.container_port if host_network else 0)
        return HostPort(number, protocol, self.host_ip or "0.0.0.0")


class RestartRule(Schema):
    action: str = ""


class Container(Schema):
    name: str = ""
    image: str = ""
    resources: Resources | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()

    def requests(self) -> Milli:
        return self.resources.of_container() if self.resources else {}

    def init_request(self) -> InitRequest:
        return InitRequest(self.requests(), sidecar=self.restart_policy == "Always")


class Named(Schema):
    name: str = ""


class SchedulingGroup(Schema):
    pod_group_name: str = ""


class PodSpec(Schema):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    node_name: str = ""
    scheduler_name: str = ""
    resources: Resources | None = None
    overhead: Quantities | None = None
    priority: Int32 | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    runtime_class_name: str = ""
    node_selector: dict[str, str] | None = None
    affinity: AffinitySchema | None = None
    tolerations: tuple[TolerationSchema, ...] = ()
    topology_spread_constraints: tuple[SpreadSchema, ...] = ()
    host_network: bool = False
    host_users: bool = True
    volumes: tuple[PodVolume, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[Named, ...] = ()
    active_deadline_seconds: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Any = None

    def demand(self, resize: Resize | None = None) -> Demand:
        apps = each(self.containers, "spec.containers", Container.requests)
        if len(apps) == 1 and not (self.init_containers or self.resources or self.overhead or resize):
            return lone_demand(apps[0])
        inits = each(self.init_containers, "spec.initContainers", Container.init_request)
        overhead = milli_amounts(self.overhead, "spec.overhead") if self.overhead else {}
        pod_level = pod_level_requests(self.resources, apps, inits) if self.resources else {}
        if resize:
            apps = tuple(map(resize.of_container, [container.name for container in self.containers], apps))
            inits = tuple(
                InitRequest(resize.of_container(container.name, init.amounts), True) if init.sidecar else init
                for container, init in zip(self.init_containers, inits, strict=True)
            )
            pod_level = resize.of_pod(pod_level, overhead)
        return demand(apps, inits, pod_level, overhead)

    def parse(self, namespace: str, labels: dict[str, str], *, stored: bool) -> Spec:
        if not self.containers:
            raise InvalidError("spec.containers", "must have at least one container")
        faults = Faults(lenient=stored)
        affinity = self.affinity or _NO_AFFINITY
        on_nodes = faults.part(lambda: affinity.node_affinity.parse("spec.affinity.nodeAffinity", stored=stored), None)
        required, preferred = on_nodes or ((), ())
        spread = self.topology_spread_constraints
        spec = Spec(
            *self.demand(),
            images=tuple([container.image for container in self.containers]),
            scheduler_name=_scheduler_name(self.scheduler_name),
            priority=self.priority,
            priority_class=_optional_name(self.priority_class_name, "spec.priorityClassName"),
            preemption_policy=faults.part(
                lambda: check_choice(self.preemption_policy, PREEMPTION_POLICIES, "spec.preemptionPolicy"), ""
            ),
            init_images=tuple([container.image for container in self.init_containers]),
            tolerations=faults.part(
                lambda: each(self.tolerations, "spec.tolerations", TolerationSchema.parse), _NEVER_EVICTED
            ),
            node_selector=equality_selector(self.node_selector or {}, "spec.nodeSelector"),
            node_affinity=required,
            node_preferences=preferred,
            pod_affinity=affinity.on_pods(namespace, labels, faults) if self.affinity else None,
            spread=faults.part(lambda: spread_constraints(spread, labels, "spec.topologySpreadConstraints"), ()),
            ports=self._host_ports(),
            disks=tuple([disk for volume in self.volumes if (disk := volume.disk())]),
            runtime_class="" if stored else _optional_name(self.runtime_class_name, "spec.runtimeClassName"),
            has_overhead=bool(self.overhead),
            has_pod_resources=bool(self.resources and (self.resources.requests or self.resources.limits)),
            gates=each(self.scheduling_gates, "spec.schedulingGates", lambda gate: check_key(gate.name, "name")),
            unsupported="spec.resourceClaims"
            if self.resource_claims
            else "spec.workloadRef"
            if self.workload_ref
            else "",
            volume_images=tuple([volume.image.reference for volume in self.volumes if volume.image]),
            ephemeral_volumes=tuple([volume.name for volume in self.volumes if volume.ephemeral]),
            node_features=self._node_features(),
        )
        if faults.first:
            return replace(spec, unsupported=f"{faults.first.field} ({faults.first.cause})")
        if _term_count(spec) > limits.POD_TERMS:
            fields = "spec.affinity and spec.topologySpreadConstraints"
            return replace(spec, unsupported=f"having over {limits.POD_TERMS} terms on other pods in {fields}")
        return spec

    def reads_of(self, namespace: str, labels: dict[str, str]) -> list[str | None]:
        """What `parse` takes from these two."""
        if not (self.affinity or self.topology_spread_constraints):
            return []
        terms = self.affinity.terms() if self.affinity else []
        keys = [key for term in terms for key in term.match_label_keys + term.mismatch_label_keys]
        keys += [key for spread in self.topology_spread_constraints for key in spread.match_label_keys]
        return [namespace, *map(labels.get, keys)]

    def _host_ports(self) -> tuple[HostPort, ...]:
        """Of the containers that keep running: the apps and the sidecars."""
        ports: list[HostPort] = []
        for path, containers in (("initContainers", self.init_containers), ("containers", self.containers)):
            for index, container in enumerate(containers):
                if container.ports and (path == "containers" or container.restart_policy == "Always"):
                    parse = partial(Port.parse, host_network=self.host_network, of_sidecar=path != "containers")
                    ports += each(container.ports, f"spec.{path}[{index}].ports", parse)
        return unique([port for port in ports if port.port])

    def _node_features(self) -> tuple[str, ...]:
        features = []
        rules = (rule for each in self.containers + self.init_containers for rule in each.restart_policy_rules)
        if any(rule.action == "RestartAllContainers" for rule in rules):
            features.append("RestartAllContainersOnContainerExits")
        if self.host_network and not self.host_users:
            features.append("UserNamespacesHostNetworkSupport")
        return tuple(features)


def _optional_name(name: str, path: str) -> str:
    return name and check_name(name, path)


def _scheduler_name(name: str) -> str:
    """The API server takes any text. What no profile can be called is kept short and printable, for messages."""
    return (name if len(name) <= 253 and name.isprintable() else quote(name)) or DEFAULT_SCHEDULER


def _term_count(spec: Spec) -> int:
    terms = spec.pod_affinity
    return len(spec.spread) + (len(terms.required) + len(terms.forbidden) + len(terms.preferred) if terms else 0)


class PodManifest(Manifest):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus | None = None

    def parse(self) -> Pod:
        """The uid stays empty if the manifest has none."""
        metadata, spec = self.metadata, self.spec
        key, uid = metadata.identity(namespaced=True)
        namespace = metadata.namespace or "default"
        node = _optional_name(spec.node_name, "spec.nodeName")
        claims: tuple[str, ...] = ()
        deadline_s = spec.active_deadline_seconds or 0
        gang = None
        if (
            metadata.annotations
            or spec.scheduling_group
            or COSCHEDULING_LABEL in metadata.labels
            or KUEUE_LABEL in metadata.labels
        ):
            group_name = spec.scheduling_group.pod_group_name if spec.scheduling_group else ""
            # A pod that runs counts in full, whatever is wrong with what it says of its gang.
            gang = Faults(lenient=bool(node)).part(partial(membership, metadata, group_name), None)
            spec.scheduling_group = None
        # The node, the deadline, the claims and the names of most volumes differ between equal pods.
        spec.node_name = ""
        spec.active_deadline_seconds = None
        if volumes := spec.volumes:
            names = each(volumes, "spec.volumes", lambda volume: volume.claim_name(metadata.name))
            claims = tuple([f"{namespace}/{name}" for name in names if name])
            spec.volumes = tuple([volume for volume in volumes if volume.ephemeral or volume.image or volume.disk()])
        shape = _shape(namespace, metadata, spec)
        pod = Pod(
            key,
            uid,
            with_devices(shape, metadata, has_node=bool(node)) if metadata.annotations else shape,
            named_uid=bool(uid),
            node=node,
            claims=claims,
            payload=_payload(metadata) if metadata.annotations else "",
            deleting=bool(metadata.deletion_timestamp),
            deadline_s=deadline_s,
            gang=gang,
            rank=stated_rank(metadata.annotation(GANG_ANNOTATION)) if gang and node else None,
        )
        return self._with_status(pod, self.status) if self.status else pod

    def is_resizing(self) -> bool:
        """Whether the status may give the pod another size than the spec does."""
        spec, status = self.spec, self.status
        if status is None:
            return False
        if spec.resources and status.differs_from(spec.resources.requests):
            return True
        sizes = status.by_container()
        return bool(sizes) and any(
            each.name in sizes and sizes[each.name].differs_from(each.resources.requests if each.resources else {})
            for each in spec.containers + spec.init_containers
        )

    def _with_status(self, pod: Pod, status: PodStatus) -> Pod:
        faults = Faults(lenient=self.metadata.is_stored)  # The API server checks next to nothing of a status.
        shape = pod.shape
        if self.is_resizing() and (held := faults.part(lambda: self.spec.demand(Resize(status)), None)):
            shape = shape.with_spec(_sized(shape.spec, held))
        pod = replace(
            pod,
            shape=shape,
            phase=faults.part(lambda: check_choice(status.phase, PHASES, "status.phase"), "Unknown"),
            started=timestamp(status.start_time, "status.startTime") if status.start_time else None,
        )
        if status.nominated_node_name and pod.pending and not shape.spec.gates:
            return replace(pod, nominated=check_name(status.nominated_node_name, "status.nominatedNodeName"))
        return pod


def _sized(spec: Spec, size: Demand) -> Spec:
    requests, held, asked = size
    return replace(spec, requests=requests, held_estimate=held, asked_estimate=asked)


def _payload(metadata: Metadata) -> str:
    payload = metadata.annotation(PAYLOAD_ANNOTATION)
    if (size := len(payload.encode())) > limits.PAYLOAD_BYTES:
        cause = f"has {size} bytes; the limit is {limits.PAYLOAD_BYTES}"
        raise InvalidError(f"metadata.annotations[{PAYLOAD_ANNOTATION}]", cause)
    return payload


def _is_preemptible(metadata: Metadata) -> bool:
    value = metadata.annotation(PREEMPTIBLE_ANNOTATION) or "true"
    return check_choice(value, ("true", "false"), f"metadata.annotations[{PREEMPTIBLE_ANNOTATION}]") == "true"


def _owner(metadata: Metadata) -> Owner | None:
    for owner in metadata.owner_references:
        if owner.controller and owner.api_version in ("", _OWNER_VERSIONS.get(owner.kind, owner.api_version)):
            return owner.kind, owner.name
    return None


_encode = msgpack.Encoder().encode
_recent_shapes: dict[bytes, Shape] = {}
_recent_specs: dict[bytes, Spec] = {}
"""By all but the containers' resources and the labels that no term reads, in which alone a batch of jobs may differ."""
_RECENT, _RECENT_KEY_BYTES = 4096, 4096  # Not `lru_cache`, which would have to hash the manifest itself.


def _shape(namespace: str, metadata: Metadata, spec: PodSpec) -> Shape:
    labels = metadata.labels
    owner = _owner(metadata) if metadata.owner_references else None
    preemptible = not metadata.annotations or _is_preemptible(metadata)
    stored = metadata.is_stored
    fingerprint = _fingerprint((namespace, labels, owner, spec, stored, preemptible))
    if shape := _recent_shapes.get(fingerprint):
        return shape
    sizes = [container.resources for container in spec.containers]
    for container in spec.containers:
        container.resources = None
    unsized = _fingerprint((spec.reads_of(namespace, labels), spec, stored, preemptible))
    for container, size in zip(spec.containers, sizes, strict=True):
        container.resources = size
    check_labels(labels, "metadata.labels")
    if alike := _recent_specs.get(unsized):
        parsed = _sized(alike, spec.demand())
    else:
        parsed = _remember(
            _recent_specs, unsized, replace(spec.parse(namespace, labels, stored=stored), preemptible=preemptible)
        )
    if len(parsed.requests) > limits.RESOURCES:
        parsed = replace(parsed, unsupported=f"requesting over {limits.RESOURCES} kinds of resource in spec.containers")
    return _remember(_recent_shapes, fingerprint, Shape.of(namespace, labels, owner, parsed))


def _fingerprint(parts: tuple[object, ...]) -> bytes:
    try:
        return _encode(parts)
    except OverflowError:  # A bare quantity beyond 64 bits.
        return b""


def _remember(recent: dict[bytes, T], fingerprint: bytes, value: T) -> T:
    if 0 < len(fingerprint) <= _RECENT_KEY_BYTES:
        if len(recent) >= _RECENT:
            recent.clear()
        recent[fingerprint] = value
    return value
