"""A pod, and the shape that it shares with its equals."""

from functools import lru_cache
from weakref import ref

from msgspec import msgpack
from msgspec.structs import replace

from asched.objects.base import Object, Value
from asched.objects.gangs import Member, Rank
from asched.objects.images import to_pull
from asched.objects.selectors import NodeSelector, NodeTerm, Selector
from asched.objects.storage import Disk
from asched.objects.taints import Toleration

DEFAULT_SCHEDULER = "default-scheduler"
PAYLOAD_ANNOTATION = "asched.io/payload"
PREEMPTIBLE_ANNOTATION = "asched.io/preemptible"
FINISHED = ("Succeeded", "Failed")

Owner = tuple[str, str]
"""The kind and name of a pod's controller."""

VOLUMES = "volumes"


class Assignment(Value, frozen=True):
    """Something that a plugin reserves for a pod as it is bound. The Binding lists it in `asched.io/<kind>`."""

    request: str
    """What it serves. For a volume, the key of a claim that waited for its first consumer."""
    item: str
    """What was reserved. For a volume its name, or "" to provision one."""
    kind: str = VOLUMES
    share: int = 0
    """Of a device that is shared, in thousandths."""


class Fraction(Value, frozen=True):
    """A request for part of one device."""

    share: int
    """In thousandths."""
    resource: str = ""
    """Empty for whichever kind of GPU the node has."""


class HostPort(Value, frozen=True):
    port: int
    protocol: str
    ip: str


class PodSelector(Value, frozen=True, cache_hash=True):
    """Pods with these labels, in the namespaces listed or selected."""

    labels: Selector | None
    namespaces: tuple[str, ...]
    namespace_labels: Selector | None = None


class PodTerm(Value, frozen=True, cache_hash=True):
    pods: PodSelector
    topology_key: str
    weight: int = 0
    """Of a preferred term: positive attracts, negative repels."""


class PodAffinity(Value, frozen=True):
    required: tuple[PodTerm, ...] = ()
    forbidden: tuple[PodTerm, ...] = ()
    preferred: tuple[PodTerm, ...] = ()


class Spread(Value, frozen=True):
    topology_key: str
    max_skew: int
    hard: bool
    selector: Selector | None
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


class Spec(Value, frozen=True):
    """All that placement reads of a pod's spec."""

    requests: dict[str, int]
    """Init containers, sidecars and overhead included. No amount is 0."""
    held_estimate: tuple[int, int]
    """CPU and memory as scores count them once the pod is placed, with stand-ins for missing requests."""
    asked_estimate: tuple[int, int]
    """The same while it is being placed, when upstream leaves pod-level resources out."""
    images: tuple[str, ...] = ()
    scheduler_name: str = DEFAULT_SCHEDULER
    priority: int | None = None
    priority_class: str = ""
    preemption_policy: str = ""
    init_images: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Selector = ()
    node_affinity: NodeSelector = ()
    node_preferences: tuple[NodeTerm, ...] = ()
    pod_affinity: PodAffinity | None = None
    spread: tuple[Spread, ...] = ()
    ports: tuple[HostPort, ...] = ()
    disks: tuple[Disk, ...] = ()
    runtime_class: str = ""
    """Empty if an API server has applied it already."""
    has_overhead: bool = False
    gates: tuple[str, ...] = ()
    unsupported: str = ""
    """What it asks for that asched cannot do, by the name of the field."""
    has_pod_resources: bool = False
    preemptible: bool = True
    annotations: tuple[tuple[str, str | None], ...] = ()
    """Those that plugins read, with None for one that was looked for and not found. Of any other, nothing is known."""
    volume_images: tuple[str, ...] = ()
    ephemeral_volumes: tuple[str, ...] = ()
    """Their names. The claim of each is named after the pod and the volume."""
    node_features: tuple[str, ...] = ()
    """Those that its node must declare."""
    fraction: Fraction | None = None
    stated_devices: tuple[Assignment, ...] = ()
    """Those that a pod which came with a node says that it uses."""

    @property
    def pulls(self) -> tuple[str, ...]:
        """All of its images, fully qualified."""
        return to_pull(self.init_images + self.images + self.volume_images)


_encode = msgpack.Encoder().encode
_load_spec = lru_cache(maxsize=1024)(msgpack.Decoder(Spec).decode)
_load_parts = msgpack.Decoder(tuple[str, dict[str, str], Owner | None, bytes]).decode


class Shape:
    """What pods that are equal for placement share. There is one instance per value, so `is` compares them."""

    __slots__ = (
        "__weakref__",
        "labels",
        "labels_key",
        "namespace",
        "owner",
        "priority",
        "spec",
        "spec_key",
        "stored",
        "victim_priority",
    )

    def __init__(
        self, stored: bytes, namespace: str, labels: dict[str, str], owner: Owner | None, spec: Spec, spec_key: bytes
    ) -> None:
        self.stored = stored
        self.namespace = namespace
        self.labels = labels
        self.owner = owner
        self.spec = spec
        self.spec_key = spec_key
        self.labels_key = stored[: -len(spec_key)]  # Shapes with the same key look alike to any selector.
        self.priority = spec.priority or 0
        self.victim_priority = self.priority if spec.preemptible else 2**31  # Only a pod above this may evict it.
        _instances.add(self)

    @classmethod
    def of(cls, namespace: str, labels: dict[str, str], owner: Owner | None, spec: Spec) -> "Shape":
        if len(labels) > 1:
            labels = dict(sorted(labels.items()))
        spec_key = _encode(spec)
        stored = _encode((namespace, labels, owner, spec_key))
        return _instances.get(stored) or cls(stored, namespace, labels, owner, spec, spec_key)

    @classmethod
    def load(cls, stored: bytes) -> "Shape":
        if known := _instances.get(stored):
            return known
        namespace, labels, owner, spec_key = _load_parts(stored)
        return cls(stored, namespace, labels, owner, _load_spec(spec_key), spec_key)

    def with_spec(self, spec: Spec) -> "Shape":
        return Shape.of(self.namespace, self.labels, self.owner, spec)

    def differs_only_in_size(self, other: "Shape") -> bool:
        """Both ask for the same resources, in any amounts."""
        if self.labels != other.labels or self.namespace != other.namespace or self.owner != other.owner:
            return False
        spec, theirs = self.spec, other.spec
        return spec.requests.keys() == theirs.requests.keys() and theirs == replace(
            spec, requests=theirs.requests, held_estimate=theirs.held_estimate, asked_estimate=theirs.asked_estimate
        )

    def __repr__(self) -> str:
        return f"Shape({self.namespace!r}, {self.labels}, {self.spec})"


class _Instances:
    """A WeakValueDictionary with no Python callback per entry: every process adds one for each pod of a new size."""

    _SPARE = 4096

    def __init__(self) -> None:
        self._refs: dict[bytes, ref[Shape]] = {}
        self._sweep_at = self._SPARE

    def get(self, stored: bytes) -> Shape | None:
        return found() if (found := self._refs.get(stored)) else None

    def add(self, shape: Shape) -> None:
        self._refs[shape.stored] = ref(shape)
        if len(self._refs) > self._sweep_at:
            for stored in list(self._refs):
                if self.get(stored) is None:
                    self._refs.pop(stored, None)
            self._sweep_at = len(self._refs) * 5 // 4 + self._SPARE


_instances = _Instances()


class Failure(Value, frozen=True):
    """Why an attempt placed nothing."""

    reason: str
    """`Unschedulable`, `Gated`, `MissingObject`, `Unsupported`, `OverLimit` or `SchedulerError`."""
    message: str
    plugins: tuple[str, ...] = ()
    """Those that refused: the queue asks them which changes could help."""
    crowded: bool = False
    """Some node was refused only for what other pods hold, so a pod that leaves could help."""
    may_reserve: bool = False
    """Its profile reserves room, and some node would have enough once the pods have ended that ever will."""


UNKNOWN_TIME = 1e15
"""An expected time from here on is no forecast. It only ranks what will end some day before what may never end."""


class Reservation(Value, frozen=True):
    """The terms on which a pod holds room on its nominated node until running pods end. Times are LOG's."""

    ready_at: float
    shortfall: float
    """The least share of its requests that it has lacked there, summed over a gang. A lower one is progress."""
    cost: float
    """By which its node compared with others."""
    lapses_at: float
    stalls: int = 0
    """How often its reservations have made no progress."""
    stalled_on: tuple[str, ...] = ()
    """The last few nodes on which that happened."""


UNSCHEDULABLE = "Unschedulable"
GATED = "Gated"
MISSING_OBJECT = "MissingObject"
UNSUPPORTED = "Unsupported"
OVER_LIMIT = "OverLimit"
SCHEDULER_ERROR = "SchedulerError"


class Pod(Object, frozen=True):
    shape: Shape
    named_uid: bool = False
    """The producer gave the uid. One that asched made up never replaces a pod."""
    node: str = ""
    claims: tuple[str, ...] = ()
    """The keys of its PersistentVolumeClaims."""
    payload: str = ""
    deleting: bool = False
    phase: str = ""
    started: float | None = None

    # The rest is written by the fold. A producer can set only `nominated`, and only on a new pod.
    sent: Shape | None = None
    """The shape as sent, where priority and runtime classes changed it."""
    missing: str = ""
    """Why its classes cannot be applied yet."""
    binding: int = 0
    """The sequence of its binding, if asched made it."""
    evicted: bool = False
    nominated: str = ""
    attempts: int = 0
    failure: Failure | None = None
    since: float = 0
    """When it was bound, was last reported as failing, or finished."""
    reason: str = ""
    message: str = ""
    """Its node's word or, while it is pending, the last failure that was announced."""
    assigned: tuple[Assignment, ...] = ()
    rationale: bytes = b""
    """Why it went to its node. It stays encoded, since it is seldom read."""
    arrived: float = 0
    """When intake first read it."""
    preemptor: str = ""
    """The uid of the pod that it was evicted for."""
    deadline_s: int = 0
    """The producer's `activeDeadlineSeconds`. It is not in the shape, since equal jobs often differ in it."""
    reservation: Reservation | None = None
    """It stays when the nomination ends, for its count of stalls."""
    gang: Member | None = None
    """From the producer, as the deadline is."""
    rank: Rank | None = None
    """A pod that comes with a node may state it."""

    @property
    def volumes(self) -> dict[str, str]:
        """The volume that was reserved for each of its claims that waited."""
        return {each.request: each.item for each in self.assigned if each.kind == VOLUMES}

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED

    @property
    def placed(self) -> bool:
        """It holds resources on its node."""
        return bool(self.node) and self.phase not in FINISHED

    @property
    def pending(self) -> bool:
        return not self.node and not self.deleting and self.phase not in FINISHED

    @property
    def unit(self) -> str:
        """Names what is placed together: its gang, or else the pod itself."""
        return f"gang {self.gang.gang}" if self.gang else self.key

    @property
    def reserves(self) -> bool:
        """It holds room on its nominated node without having evicted anybody."""
        return self.reservation is not None and bool(self.nominated)

    @property
    def terminating(self) -> bool:
        return self.deleting or self.evicted
