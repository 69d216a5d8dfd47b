"""All that the controller remembers. It is stored as JSON, so a field may be added if it has a default."""

from typing import Literal

from msgspec import Struct, field

from asched.workloads.fields import Manifest
from asched.workloads.managed.command import Command
from asched.workloads.schema import Amount, Count, Natural

Kind = Literal["Job", "Deployment", "DaemonSet"]
State = Literal["active", "waiting", "done", "given-up", "past"]
"""A task that has ended is `waiting` for a successor, holds its slot for good as `done` or `given-up`, or is `past`."""


class _Fields(Struct, rename="camel", omit_defaults=True):
    pass


class RollingUpdate(_Fields):
    max_unavailable: Amount | None = None
    max_surge: Amount | None = None


class Strategy(_Fields):
    type: Literal["RollingUpdate", "Recreate", "OnDelete"] = "RollingUpdate"
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class Rules(_Fields):
    """A workload's spec without its template. No field means different things in two kinds."""

    parallelism: Count | None = None
    completions: Count | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    suspend: bool = False
    backoff_limit: Natural | None = None
    backoff_limit_per_index: Natural | None = None
    max_failed_indexes: Natural | None = None
    active_deadline_seconds: Natural | None = None
    ttl_seconds_after_finished: Natural | None = None
    replicas: Count | None = None
    paused: bool = False
    min_ready_seconds: Natural = 0
    strategy: Strategy | None = None
    update_strategy: Strategy | None = None


class Revision(_Fields):
    """One version of a template."""

    pod: Manifest
    command: Command
    references: dict[str, str] = {}
    """By variable, the pod's field that it holds."""


class _Row(_Fields, tag=True):
    uid: str

    @property
    def key(self) -> str:
        return f"{type(self).__name__}/{self.uid}"


class Definition(_Row):
    """A workload as it was applied."""

    kind: Kind
    namespace: str
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    rules: Rules
    revisions: dict[int, Revision]
    """The latest, and the earlier ones that tasks still have."""
    companions: list[Manifest] = []
    """What the scheduler reads beside its pods."""
    created: float = 0
    deleted: float | None = None

    @property
    def latest(self) -> int:
        return max(self.revisions)


class Progress(_Row):
    """A workload's counts. It shares its definition's uid."""

    tasks_made: int = 0
    revision: int = 0
    """That of new tasks. A paused Deployment does not move on to the latest."""
    slots_opened: int = 0
    succeeded: int = 0
    failed: int = 0
    failed_slots: int = 0
    started: float | None = None
    ended: float | None = None
    outcome: str = ""
    """Why a Job ends. It has ended once its tasks have too."""
    last_failure: str = ""
    restarting: bool = False
    """A gang's members are being stopped. What ended their run is judged once all have ended."""
    member_failed: bool = False
    member_disrupted: bool = False


class Task(_Row):
    """It shares its pod's uid."""

    owner: str
    name: str
    slot: int | str
    """A Job's count of the slots opened before, or a daemon's node."""
    revision: int
    state: State = "active"
    phase: Literal["Pending", "Running", "Succeeded", "Failed"] = "Pending"
    since: float = 0
    """When it entered its phase."""
    retry_at: float = 0
    failures: int = 0
    """In its slot so far."""
    avoid: tuple[str, ...] = ()
    """The nodes that could not start its predecessors."""
    node: str = ""
    stopping: bool = False
    cause: str = ""
    """Of its eviction."""
    reason: str = ""
    message: str = ""


class Meeting(_Row):
    """Where a gang's rank 0 listens. Its uid is the gang's namespace and name."""

    sequence: int
    """That of rank 0's binding."""
    address: str
    port: int
    since: float


Row = Definition | Progress | Task | Meeting


class Effects(Struct):
    """Store the rows first, and only then send: a successor sends again whatever its rows call for."""

    rows: dict[str, Row | None] = {}
    """By key. None removes one."""
    manifests: list[Manifest] = []

    def save(self, row: Row) -> None:
        self.rows[row.key] = row

    def drop(self, row: Row) -> None:
        self.rows[row.key] = None
