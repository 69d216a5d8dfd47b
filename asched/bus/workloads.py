"""The requests that the controller and the agents answer, and their replies, as JSON."""

from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, field

from asched.bus.messages import Message
from asched.bus.queries import Sequence, Sparse
from asched.workloads.managed.command import Command
from asched.workloads.managed.rows import Kind
from asched.workloads.managed.status import WorkloadView

T = TypeVar("T")

APPLY = "apply"
DELETE = "delete"
LIST = "list"
TASKS = "tasks"
"""What follows `Names.workloads` in a subject."""

Seconds = Annotated[float, Meta(ge=0, le=60)]


class Apply(Sparse, frozen=True):
    manifest: dict[str, Any]


class Applied(Message, frozen=True, tag_field="kind", tag=True):
    """The workload is stored. `ignored` names its fields that have no effect."""

    workload: WorkloadView
    ignored: list[str]


class Selection(Sparse, frozen=True):
    """The workloads that have each value that is given. A deletion needs a `namespace` and a `name`."""

    kind: Kind = "Job"
    namespace: str = ""
    name: str = ""
    uid: str = ""
    labels: str = ""
    pod: str = ""
    """For tasks: only the one of this name, whichever workload has it."""
    wait_seconds: Seconds = 0
    """For a list: how long to hold the answer until the first Job selected has ended."""
    continue_: str = field(default="", name="continue")


class Page(Sparse, Generic[T], frozen=True, tag_field="kind", tag="List"):
    items: list[T]
    continue_: str = field(default="", name="continue")


class Starting(Sparse, frozen=True):
    """A node asks what to run for a binding. Rank 0 of a gang says where the other ranks can reach it."""

    namespace: str
    name: str
    uid: str
    sequence: Sequence
    address: Annotated[str, Meta(pattern=r"^[\w.:%-]{0,253}\Z")] = ""
    port: Annotated[int, Meta(ge=0, le=65535)] = 0


class Assignment(Sparse, frozen=True, tag_field="kind", tag=True):
    """A pod that is no active task has no `command`. Only a gang's member has a master."""

    command: Command | None = None
    master_address: str = ""
    master_port: int = 0


class OutputQuery(Sparse, frozen=True):
    """With `waitSeconds`, the answer is held while the pod runs and has written nothing past `offset`."""

    namespace: str
    name: str
    uid: str
    offset: Sequence = 0
    wait_seconds: Seconds = 0


class Output(Message, frozen=True, tag_field="kind", tag=True):
    """`data` begins at `offset`, past the one asked for if older output was dropped. `size` counts all so far."""

    offset: int
    data: bytes
    size: int
    ended: bool
