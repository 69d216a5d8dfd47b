"""What LOG holds, and what the queue, the workers and the binder say to each other."""

from itertools import chain
from sys import intern
from typing import TYPE_CHECKING, Any, Union

from msgspec.structs import replace

from asched.objects.base import Deletion, Object, Value
from asched.objects.gangs import Rank
from asched.objects.node import Node
from asched.objects.parse import KINDS
from asched.objects.patches import Cancel, EvictionRequest, PodPatch
from asched.objects.pod import Assignment, Failure, Reservation, Shape
from asched.objects.reports import NodeReport, PodReport, Release, Spare
from asched.state.fates import Refused
from asched.state.gangs import SweptMembers
from asched.state.mix import StoredMix
from asched.state.pulled import PulledImages

INTAKE, NODES, BINDER = WRITERS = ("intake", "nodes", "binder")


class Tagged(Value, frozen=True, tag=True):
    """The class name is stored, so it must not change."""


class Bind(Tagged, frozen=True):
    key: str
    uid: str
    node: str
    assigned: tuple[Assignment, ...] = ()
    rationale: bytes = b""


class Fail(Tagged, frozen=True):
    """An attempt that placed nothing."""

    key: str
    uid: str
    failure: Failure
    nominated: str = ""
    """The node on which the pod waits: for its victims to leave or, with a reservation, for running pods to end."""
    reservation: Reservation | None = None


class Preempt(Tagged, frozen=True):
    """Evicts the victims, and holds their room for the pod."""

    key: str
    uid: str
    failure: Failure
    """Why it fits nowhere until they have left."""
    nominated: str
    victims: tuple[tuple[str, str], ...]
    """Their keys and uids. The members of a gang that goes whole may be on other nodes."""
    violations: int = 0
    """How many of them no disruption budget allowed for."""
    reclaimed: tuple[str, ...] = ()
    """The keys of those that go because their queue is over its quota."""


Step = Bind | Fail | Preempt
"""What becomes of one pod."""
Placement = tuple[Step, ...]
"""The unit that is proposed, rechecked and folded: its steps count all together or not at all."""


class WorkerHeartbeat(Value, frozen=True):
    """A worker is alive and has caught up."""

    worker: str
    leaving: bool = False
    stuck_on: str = ""
    """The pod whose attempt is about to outlast its loan."""


class Loan(Value, frozen=True):
    """Pods lent to one worker for one attempt each."""

    token: str
    worker: str
    position: int
    """The worker reads LOG at least this far first."""
    pods: list[str]
    earlier: list[str]
    """The worker's loans that are still open. It forgets what it assumed for any other."""
    worker_index: int = 0
    """Differs between workers, so that their round robins do."""
    others_wait: bool = False
    """Pods are waiting in line, so room that frees after `position` is not for these."""
    offered: bool = False
    """The queue has offered freed room to some of these pods, or to those of the worker's open loans."""
    reserver: str = ""
    """The pod whose turn it is to hold a reservation. Only one of higher priority may take its place."""


class Proposal(Value, frozen=True):
    token: str
    worker: str
    position: int
    """How far the worker had read LOG."""
    configuration: str
    placements: list[Placement]

    @property
    def steps(self) -> list[Step]:
        return list(chain.from_iterable(self.placements))


class Outcome(Tagged, frozen=True):
    """Ends a loan. Its pods that are in no placement here are tried again at once."""

    token: str
    judged: int
    """The worker's position."""
    checked: int
    """The binder's position: every binding here obeys the rules of the cluster as it was then."""
    placements: list[Placement]
    tried: int
    """How many steps the worker proposed."""

    @property
    def steps(self) -> list[Step]:
        return list(chain.from_iterable(self.placements))

    @property
    def conflicts(self) -> int:
        return self.tried - sum(map(len, self.placements))


class Evict(Tagged, frozen=True):
    """A taint drove a pod off its node."""

    key: str
    uid: str
    node: str
    taint: str
    lost: bool
    """The node is silent, so no report will come and the pod ends here."""


class Expire(Tagged, frozen=True):
    """A pod outlived its `activeDeadlineSeconds`."""

    key: str
    uid: str
    node: str


class NodeChange(Tagged, frozen=True):
    """A known node as it is now. Its images, most of its size, seldom change: it lists only those that did."""

    node: Node
    images_gone: list[str]

    @classmethod
    def between(cls, old: Node, new: Node) -> "NodeChange":
        before, after = old.status.images, new.status.images
        differing = sorted(before.items() ^ after.items())
        changed = {name: after[name] for name, _ in differing if name in after}
        gone = [name for name, _ in differing if name not in after]
        return cls(replace(new, status=replace(new.status, images=changed)), gone)

    def applied_to(self, old: Node) -> Node:
        images = old.status.images | {intern(name): size for name, size in self.node.status.images.items()}
        for name in self.images_gone:
            images.pop(name, None)
        return replace(self.node, status=replace(self.node.status, images=images))


class Liveness(Tagged, frozen=True):
    """A node began or ceased to send heartbeats."""

    node: str
    silent: bool


class SilenceConfirmed(Tagged, frozen=True):
    """The nodes service has been listening for a whole grace time, so the nodes marked silent really are."""


class Sweep(Tagged, frozen=True):
    """Forget what ended before these times. They are in LOG so that every follower forgets the same."""

    finished_before: float
    departed_before: float
    nodes: tuple[str, ...] = ()
    """Deleted nodes that no pod is left on."""


class Adopt(Tagged, frozen=True):
    """From `asched recover`: a pod's node has been told of a decision that LOG has lost."""

    key: str
    uid: str
    node: str
    binding: int
    """The sequence of its binding, or 0 if only its eviction was lost."""
    cause: str = ""
    """That of its eviction, if it has had one."""
    assigned: tuple[Assignment, ...] = ()
    rank: Rank | None = None


class Renumber(Tagged, frozen=True):
    """Outputs that LOG has lost were published as `agreed + 1` to `stored`, so its own after `agreed` follow those."""

    of_events: bool
    agreed: int
    stored: int


if TYPE_CHECKING:
    Stored = Object
else:
    Stored = Union[*(kind.record for kind in KINDS.values()), PulledImages, StoredMix, SweptMembers]
Record = (
    Stored
    | Deletion
    | PodPatch
    | Cancel
    | EvictionRequest
    | Refused
    | NodeChange
    | NodeReport
    | PodReport
    | Release
    | Spare
    | Outcome
    | Evict
    | Expire
    | Liveness
    | SilenceConfirmed
    | Sweep
    | Adopt
    | Renumber
)


class Entry(Value, frozen=True):
    writer: str
    """One of `WRITERS`."""
    author: str
    """Names one term of office of one process."""
    time: float
    """LOG's own clock, by which things expire. It runs on steadily when the wall clock jumps."""
    records: list[Record]
    cursor: int = 0
    """Intake and nodes: the last inbox message covered. The binder: the last decision known to be published."""
    skip: int = 0
    """How many items of the next inbox message are covered too, when one message fills several entries."""
    after_nodes: int = 0
    """Intake: these pods wait until LOG covers the node inbox this far."""
    noticed: int = 0
    """The binder: the last event known to be published."""
    owner: str = ""
    """Intake and nodes: whose input alone the inbox takes, if anyone has claimed it."""
    wall_time: float = 0
    """What the writer's wall clock said, for people to read. Format 1 has only `time`."""
    stamp: int = 0
    """Intake and nodes: that of the last inbox message covered, in whole or in part."""
    rejected: int = 0
    """Intake and nodes: the position of the last rejection that this writer stored."""


def store_shape(value: Any) -> bytes:
    """msgspec's `enc_hook` for anything that holds pods."""
    if isinstance(value, Shape):
        return value.stored
    raise NotImplementedError(type(value))


def load_shape(_: type, stored: bytes) -> Shape:
    """The matching `dec_hook`."""
    return Shape.load(stored)
