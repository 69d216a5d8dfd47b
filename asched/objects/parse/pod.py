"""A pod's manifest. Equal pods are validated and summed once, then share the resulting shape."""

from typing import Annotated, Any, TypeVar

from msgspec import Meta, field, msgpack
from msgspec.structs import replace

from asched.objects import limits
from asched.objects.errors import InvalidError
from asched.objects.names import check_choice, check_free_name, check_key, check_labels, check_name
from asched.objects.parse.affinity import AffinitySchema, SpreadSchema, spread_constraints
from asched.objects.parse.requests import Demand, InitRequest, Milli, Resources, demand, lone_demand
from asched.objects.parse.schema import (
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
from asched.objects.storage import Disk

PHASES = ("", "Pending", "Running", "Succeeded", "Failed", "Unknown")
PREEMPTION_POLICIES = ("", "PreemptLowerPriority", "Never")
_OWNER_VERSIONS = {"ReplicationController": "v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1"}

T = TypeVar("T")
PortNumber = Annotated[int, Meta(ge=0, le=65535)]


class Port(Schema):
    container_port: PortNumber = 0
    host_port: PortNumber = 0
    protocol: str = ""
    host_ip: str = field(default="", name="hostIP")

    def parse(self, host_network: bool) -> HostPort:
        protocol = check_choice(self.protocol or "TCP", ("TCP", "UDP", "SCTP"), "protocol")
        if host_network and self.container_port and self.host_port not in (0, self.container_port):
            raise InvalidError("hostPort", "must equal containerPort when hostNetwork is true")
        number = self.host_port or (self.container_port if host_network else 0)
        return HostPort(number, protocol, self.host_ip or "0.0.0.0")


class Container(Schema):
    image: str = ""
    resources: Resources | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""

    def image_name(self) -> str:
        if len(self.image) > limits.IMAGE_NAME:
            raise InvalidError("image", f"has {len(self.image)} characters; the limit is {limits.IMAGE_NAME}")
        return self.image

    def requests(self) -> Milli:
        return self.resources.of_container() if self.resources else {}

    def init_request(self) -> InitRequest:
        policy = check_choice(self.restart_policy, ("", "Always", "OnFailure", "Never"), "restartPolicy")
        return InitRequest(self.requests(), sidecar=policy == "Always")


class Named(Schema):
    name: str = ""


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
    volumes: tuple[PodVolume, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[Named, ...] = ()

    def demand(self) -> Demand:
        apps = each(self.containers, "spec.containers", Container.requests, limits.CONTAINERS)
        if len(apps) == 1 and not (self.init_containers or self.resources or self.overhead):
            return lone_demand(apps[0])
        inits = each(self.init_containers, "spec.initContainers", Container.init_request, limits.CONTAINERS)
        overhead = milli_amounts(self.overhead, "spec.overhead") if self.overhead else {}
        return demand(apps, inits, self.resources, overhead)

    def parse(self, namespace: str, labels: dict[str, str], disks: tuple[Disk, ...]) -> Spec:
        if not self.containers:
            raise InvalidError("spec.containers", "must have at least one container")
        affinity = self.affinity
        required, preferred = affinity.node_affinity.parse("spec.affinity.nodeAffinity") if affinity else ((), ())
        return Spec(
            *self.demand(),
            images=each(self.containers, "spec.containers", Container.image_name, limits.CONTAINERS),
            scheduler_name=check_free_name(self.scheduler_name or DEFAULT_SCHEDULER, "spec.schedulerName"),
            priority=self.priority,
            priority_class=_optional_name(self.priority_class_name, "spec.priorityClassName"),
            preemption_policy=check_choice(self.preemption_policy, PREEMPTION_POLICIES, "spec.preemptionPolicy"),
            init_images=each(self.init_containers, "spec.initContainers", Container.image_name, limits.CONTAINERS),
            tolerations=each(self.tolerations, "spec.tolerations", TolerationSchema.parse),
            node_selector=equality_selector(self.node_selector or {}, "spec.nodeSelector"),
            node_affinity=required,
            node_preferences=preferred,
            pod_affinity=affinity.on_pods(namespace, labels) if affinity else None,
            spread=spread_constraints(self.topology_spread_constraints, labels, "spec.topologySpreadConstraints"),
            ports=self._host_ports(),
            disks=disks,
            runtime_class=_optional_name(self.runtime_class_name, "spec.runtimeClassName"),
            has_overhead=bool(self.overhead),
            has_pod_resources=bool(self.resources and (self.resources.requests or self.resources.limits)),
            gates=each(self.scheduling_gates, "spec.schedulingGates", lambda gate: check_key(gate.name, "name")),
            unsupported="spec.resourceClaims" if self.resource_claims else "",
        )

    def _host_ports(self) -> tuple[HostPort, ...]:
        """Of the containers that keep running: the apps and the sidecars."""
        ports: list[HostPort] = []
        for path, containers in (("initContainers", self.init_containers), ("containers", self.containers)):
            for index, container in enumerate(containers):
                if container.ports and (path == "containers" or container.restart_policy == "Always"):
                    where = f"spec.{path}[{index}].ports"
                    ports += each(container.ports, where, lambda port: port.parse(self.host_network), limits.PORTS)
        return unique([port for port in ports if port.port])


def _optional_name(name: str, path: str) -> str:
    return name and check_name(name, path)


class PodStatus(Schema):
    phase: str = ""
    start_time: Any = None


class PodManifest(Manifest):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus | None = None

    def parse(self) -> Pod:
        """The uid stays empty if the manifest has none."""
        metadata, spec, status = self.metadata, self.spec, self.status
        key, uid = metadata.identity(namespaced=True)
        namespace = metadata.namespace or "default"
        node = _optional_name(spec.node_name, "spec.nodeName")
        claims: tuple[str, ...] = ()
        disks: tuple[Disk, ...] = ()
        if volumes := spec.volumes:
            names = each(volumes, "spec.volumes", lambda volume: volume.claim_name(metadata.name), limits.VOLUMES)
            claims = tuple([f"{namespace}/{name}" for name in names if name])
            disks = tuple([disk for volume in volumes if (disk := volume.disk())])
        spec.node_name, spec.volumes = "", ()  # They differ between equal pods.
        return Pod(
            key,
            uid,
            _shape(namespace, metadata, spec, disks),
            named_uid=bool(uid),
            node=node,
            claims=claims,
            payload=_payload(metadata) if metadata.annotations else "",
            deleting=bool(metadata.deletion_timestamp),
            phase=check_choice(status.phase, PHASES, "status.phase") if status else "",
            started=timestamp(status.start_time, "status.startTime") if status and status.start_time else None,
        )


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
"""By all but the containers' resources, which is often the only thing in which a batch of jobs differs."""
_RECENT, _RECENT_KEY_BYTES = 4096, 4096  # Not `lru_cache`, which would have to hash the manifest itself.


def _shape(namespace: str, metadata: Metadata, spec: PodSpec, disks: tuple[Disk, ...]) -> Shape:
    labels = metadata.labels
    owner = _owner(metadata) if metadata.owner_references else None
    preemptible = not metadata.annotations or _is_preemptible(metadata)
    fingerprint = _fingerprint((namespace, labels, owner, spec, disks, preemptible))
    if shape := _recent_shapes.get(fingerprint):
        return shape
    sizes = [container.resources for container in spec.containers]
    for container in spec.containers:
        container.resources = None
    unsized = _fingerprint((namespace, labels, spec, disks, preemptible))
    for container, size in zip(spec.containers, sizes, strict=True):
        container.resources = size
    if alike := _recent_specs.get(unsized):
        requests, held, asked = spec.demand()
        parsed = replace(alike, requests=requests, held_estimate=held, asked_estimate=asked)
    else:
        check_labels(labels, "metadata.labels")
        parsed = _remember(
            _recent_specs, unsized, replace(spec.parse(namespace, labels, disks), preemptible=preemptible)
        )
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
