"""The reply to the status query, as JSON."""

from msgspec import field

from asched.bus.messages import Message


class Positions(Message, frozen=True):
    """How far LOG covers the two inboxes, and how many decisions and events it has made."""

    log: int
    pods: int
    nodes: int
    decisions: int
    events: int


class PodCounts(Message, frozen=True):
    pending: int
    placed: int
    succeeded: int
    failed: int


class NodeCounts(Message, frozen=True):
    total: int
    ready: int
    cordoned: int


class PendingGroup(Message, frozen=True):
    """Pods that wait for the same cause, and the first few of them."""

    reason: str
    message: str
    count: int
    pods: list[str]


class HeldRoom(Message, frozen=True):
    """A reservation, with the first of its nodes. If it is a gang's, `pod` is the first member."""

    pod: str
    gang: str
    nodes: list[str]
    node_count: int
    starts_in_seconds: int | None
    """None if a pod in its way has no deadline."""


class Work(Message, frozen=True):
    """Of the steps `proposed` to the binder, `conflicts` were refused and their pods tried again."""

    bindings: int
    proposed: int
    conflicts: int

    def __add__(self, other: "Work") -> "Work":
        return Work(self.bindings + other.bindings, self.proposed + other.proposed, self.conflicts + other.conflicts)


class Latency(Message, frozen=True):
    """Bindings by their time from intake to commit. Each count is of those up to its bound; the last has no bound."""

    bounds_seconds: list[float]
    counts: list[int]


class Totals(Message, frozen=True):
    """Since this queue became the active one. `work` includes that of workers that have left."""

    work: Work
    workers: dict[str, Work]
    latency: Latency


class Summary(Message, frozen=True, tag_field="kind", tag=True):
    """The active queue's view. `reasons` counts every pending pod; `pending` has the largest groups."""

    queue: str
    queues: dict[str, int]
    workers: list[str]
    accepting: bool
    positions: Positions
    pods: PodCounts
    nodes: NodeCounts
    reasons: dict[str, int]
    pending: list[PendingGroup]
    totals: Totals
    owner: str = ""
    """Whose input alone is taken, such as a Kubernetes cluster's. Empty if anyone's is."""
    namespaces: dict[str, int] = field(default_factory=dict)
    """Pending pods by namespace, for the 1,000 namespaces that have the most."""
    lost_workers: dict[str, float] = field(default_factory=dict)
    """Workers that fell silent in the last five minutes without saying that they stop, and the seconds since."""
    queue_objects: int = 0
    """How many objects of the kind Queue there are."""
    waiting_gangs: int = 0
    held: list[HeldRoom] = field(default_factory=list)
