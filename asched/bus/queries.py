"""The requests on `query.>` and their replies, as JSON."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, field

from asched.bus.messages import Message
from asched.objects.devices import DeviceUse
from asched.objects.pod import FINISHED, PAYLOAD_ANNOTATION
from asched.objects.reports import SEQUENCE_ANNOTATION

T = TypeVar("T")

PODS = "pods"
NODES = "nodes"
NODE = "node."
TENANT = "tenant."
OBJECTS = "objects"
QUEUES = "queues"
GANGS = "gangs"
STATUS = "status"
FATE = "fate"
EXPLAIN = "explain"
"""What follows `Names.query` in a subject."""
TENANT_TOPICS = (PODS, OBJECTS, QUEUES, GANGS, FATE, EXPLAIN)
"""What may follow `Names.tenant_query` and a namespace."""
QUEUED = "Queued"
"""The reason of a pending pod that has not been tried yet."""

Sequence = Annotated[int, Meta(ge=0)]
Phase = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]


class Sparse(Message, frozen=True, omit_defaults=True):
    pass


# Requests


class Stored(Sparse, frozen=True):
    """The sequences of acknowledgements: from `pods`, and from `nodes` or `reports`."""

    pods: Sequence = 0
    nodes: Sequence = 0


class Request(Sparse, frozen=True):
    """With `after`, the answer comes only once those messages have taken effect, or fails after `waitSeconds`."""

    after: Stored = Stored()
    wait_seconds: Annotated[float, Meta(ge=0, le=60)] = 1


class ListQuery(Request, frozen=True):
    """`labels` is a selector as kubectl takes it. With `continue`, only `limit` counts besides."""

    name: str = ""
    labels: str = ""
    limit: Annotated[int, Meta(ge=1)] = 1000
    continue_: str = field(default="", name="continue")
    position_only: bool = False
    changed_since: Sequence | None = None
    """Wait for changes after this `metadata.position`, and list only those. 0 lists all, and gives a position."""


class NodeQuery(ListQuery, frozen=True):
    """With `images`, each node has the images that it has reported."""

    images: bool = False


class PodQuery(ListQuery, frozen=True):
    """`until` needs a `name`. It holds the answer for up to `waitSeconds`, until that pod has got so far or is gone."""

    namespace: str = ""
    uid: str = ""
    node: str = ""
    phase: Phase | None = None
    pending: bool | None = None
    until: Literal["Decided", "Finished"] | None = None
    reason: str = ""
    search: str = ""
    offset: Annotated[int, Meta(ge=0)] = 0
    queue: str = ""
    """With the queues below it."""
    gang: str = ""


class ObjectQuery(ListQuery, frozen=True):
    """The names of all objects of one `kind`, for a producer that must find what it has since dropped."""

    kind: str = ""


class FateQuery(Request, frozen=True):
    """What happened to `pod`, which is `namespace/name`. With `uid`, only to the pod that has or had that uid."""

    pod: str = ""
    uid: str = ""


class ExplainQuery(Request, frozen=True):
    """`pod` is `namespace/name` or a manifest."""

    pod: str | dict[str, Any] = ""
    continue_: str = field(default="", name="continue")


# Pods and nodes, as far as asched keeps them


class OwnerReference(Message, frozen=True):
    kind: str
    name: str
    controller: bool = True


class ObjectMeta(Sparse, frozen=True):
    name: str
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    creation_timestamp: datetime | None = None
    owner_references: list[OwnerReference] = field(default_factory=list)


class ObjectView(Message, frozen=True):
    """An object of any kind, by its name and uid alone."""

    kind: str
    metadata: ObjectMeta

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}".removeprefix("/")


class Condition(Sparse, frozen=True):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    message: str = ""


class Resources(Message, frozen=True):
    """Of the whole pod: init containers, sidecars and overhead are counted in."""

    requests: dict[str, str]


class PodSpec(Sparse, frozen=True):
    scheduler_name: str
    priority: int
    resources: Resources
    node_name: str = ""
    queue: str = ""
    """Missing for the queue `default`."""
    gang: str = ""


class PodStatus(Sparse, frozen=True):
    phase: Phase
    conditions: list[Condition]
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    reserved_node_name: str = ""


class PodView(Message, frozen=True, tag_field="kind", tag="Pod"):
    """A pod. Its first condition is `PodScheduled`. One that has been told to stop has `DisruptionTarget` too."""

    metadata: ObjectMeta
    spec: PodSpec
    status: PodStatus
    api_version: str = "v1"

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def node(self) -> str:
        return self.spec.node_name

    @property
    def payload(self) -> str:
        return self.metadata.annotations.get(PAYLOAD_ANNOTATION, "")

    @property
    def sequence(self) -> int:
        """That of its binding, or 0 if asched made none."""
        return int(self.metadata.annotations.get(SEQUENCE_ANNOTATION, 0))

    @property
    def scheduled(self) -> Condition:
        """While it is pending, this says why."""
        return self.status.conditions[0]

    @property
    def evicted(self) -> bool:
        return any(condition.type == "DisruptionTarget" for condition in self.status.conditions)

    @property
    def finished(self) -> bool:
        return self.status.phase in FINISHED


class Taint(Sparse, frozen=True):
    key: str
    effect: str
    value: str = ""


class NodeSpec(Sparse, frozen=True):
    """The taints include those that its conditions or its silence call for."""

    taints: list[Taint] = field(default_factory=list)
    unschedulable: bool = False


class Image(Message, frozen=True):
    """An image that has several names is listed under each."""

    names: list[str]
    size_bytes: int


class NodeStatus(Sparse, frozen=True):
    """`requested` and `podCount` are of the pods that hold room there. A GPU that is shared counts as requested."""

    allocatable: dict[str, str]
    requested: dict[str, str]
    pod_count: int
    conditions: list[Condition]
    images: list[Image] = field(default_factory=list)
    """Only if the query asks for them. The largest comes first."""
    devices: dict[str, DeviceUse] = field(default_factory=dict)
    """Its GPUs, by resource."""


class NodeView(Message, frozen=True, tag_field="kind", tag="Node"):
    """A node. Its first condition is `Ready`. Any others say what it is short of."""

    metadata: ObjectMeta
    spec: NodeSpec
    status: NodeStatus
    api_version: str = "v1"

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def key(self) -> str:
        return self.metadata.name

    @property
    def ready(self) -> bool:
        return self.status.conditions[0].status == "True"


# Replies


class ListMeta(Sparse, frozen=True):
    """The list includes every decision up to `sequence` and every event up to `eventSequence`, and none after."""

    sequence: int
    event_sequence: int
    continue_: str = field(default="", name="continue")
    remaining_item_count: int = 0
    position: int = 0
    """For the next `changedSince`."""
    gone: list[str] | None = None
    """Present if the items are only those that changed: the keys of the others that did, and are no longer listed."""


class List(Message, Generic[T], frozen=True, tag_field="kind", tag=True):
    """One page. All pages of a listing show the same moment."""

    metadata: ListMeta
    items: list[T]
    api_version: str = "v1"

    @property
    def sequence(self) -> int:
        """Follow decisions after this one, and none is missed or seen twice."""
        return self.metadata.sequence


class Refusal(Sparse, frozen=True):
    """A message that had no effect. `sequence` and `index` are those of its rejection, if it is on `rejected`."""

    error: str
    time: datetime
    field: str = ""
    sequence: int = 0
    index: int = 0


class Fate(Sparse, frozen=True, tag_field="kind", tag=True):
    """`pod` is there while asched holds it, `removed` once it does not, and `rejection` if the last message failed."""

    outcome: Literal[
        "Pending",
        "Bound",
        "Running",
        "Terminating",
        "Succeeded",
        "Failed",
        "Deleted",
        "Replaced",
        "Rejected",
        "Unknown",
    ]
    message: str = ""
    uid: str = ""
    node: str = ""
    pod: PodView | None = None
    removed: datetime | None = None
    rejection: Refusal | None = None


class Explanation(Sparse, Generic[T], frozen=True, tag_field="kind", tag=True):
    """The report or, if it is too large, a part of its JSON after zlib. The next is on `query.explain.<worker>`."""

    report: T | None = None
    part: bytes = b""
    worker: str = ""
    continue_: str = field(default="", name="continue")


class Status(Message, frozen=True, tag_field="kind", tag=True):
    """Why a request got no other answer."""

    code: int
    reason: Literal["BadRequest", "NotFound", "Expired", "TooManyRequests", "InternalError", "Timeout"]
    message: str
    status: Literal["Failure"] = "Failure"
    api_version: str = "v1"
