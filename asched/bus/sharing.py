"""What the queries for queues and gangs ask and list, as JSON."""

from typing import Literal

from msgspec import field

from asched.bus.messages import Message
from asched.bus.queries import ListQuery, ObjectMeta, Sparse


class GangQuery(ListQuery, frozen=True):
    """With `waiting`, only the gangs that are in that phase."""

    namespace: str = ""
    waiting: bool = False


class QueueSpec(Sparse, frozen=True):
    weight: float
    parent: str = ""
    quota: dict[str, str] = field(default_factory=dict)
    limit: dict[str, str] = field(default_factory=dict)
    namespaces: list[str] = field(default_factory=list)


class QueueStatus(Sparse, frozen=True):
    """Quantities by resource, with those of the queues below it. The resource `pods` counts the pods."""

    used: dict[str, str]
    share: dict[str, str]
    pending: dict[str, str]
    message: str = ""
    """Why it takes no pods, if it does not."""


class QueueView(Message, frozen=True, tag_field="kind", tag="Queue"):
    """A queue. In a list, it comes before those below it."""

    metadata: ObjectMeta
    spec: QueueSpec
    status: QueueStatus
    api_version: str = "asched.io/v1"

    @property
    def key(self) -> str:
        return self.metadata.name


class GangSpec(Sparse, frozen=True):
    """`minMember` is missing while its group is not known."""

    min_member: int | None = None
    queue: str = ""
    required_topology: str = ""
    preferred_topology: str = ""


class GangStatus(Sparse, frozen=True):
    """`pod` is the first pending member, and `reason` and `message` are that pod's."""

    phase: Literal["Waiting", "Running", "Idle"]
    pending: int
    placed: int
    succeeded: int
    pod: str = ""
    reason: str = ""
    message: str = ""
    reserved_node_names: list[str] = field(default_factory=list)


class GangView(Message, frozen=True, tag_field="kind", tag="Gang"):
    """A gang in any of its spellings. It exists while it has a group or a pod."""

    metadata: ObjectMeta
    spec: GangSpec
    status: GangStatus
    api_version: str = "asched.io/v1"

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"
