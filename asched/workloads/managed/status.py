"""Managed workloads and their tasks in their public form, which has no command."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from asched.workloads.managed.rows import Kind, Rules


class _Fields(Struct, rename="camel", omit_defaults=True):
    pass


class WorkloadMeta(_Fields):
    namespace: str
    name: str
    uid: str
    creation_timestamp: datetime
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    deletion_timestamp: datetime | None = None


class WorkloadCondition(_Fields):
    type: Literal["Complete", "Failed", "FailureTarget", "Suspended"]
    status: Literal["True"]
    reason: str
    message: str = ""


class WorkloadStatus(_Fields):
    """Each kind has the fields that it has in Kubernetes."""

    active: int | None = None
    ready: int | None = None
    terminating: int | None = None
    succeeded: int | None = None
    failed: int | None = None
    completed_indexes: str = ""
    failed_indexes: str = ""
    start_time: datetime | None = None
    completion_time: datetime | None = None
    """Unlike in Kubernetes, a failed Job has one too."""
    conditions: list[WorkloadCondition] = []
    replicas: int | None = None
    updated_replicas: int | None = None
    available_replicas: int | None = None
    desired_number_scheduled: int | None = None
    updated_number_scheduled: int | None = None
    number_available: int | None = None


class WorkloadView(_Fields):
    """A managed Job, Deployment or DaemonSet, without its template."""

    api_version: str
    kind: Kind
    metadata: WorkloadMeta
    spec: Rules
    status: WorkloadStatus

    @property
    def end(self) -> WorkloadCondition | None:
        """Of a Job that has ended, with all its tasks."""
        return next((each for each in self.status.conditions if each.type in ("Complete", "Failed")), None)


class TaskView(_Fields):
    """One pod of a managed workload. It is kept for as long as the workload."""

    namespace: str
    name: str
    uid: str
    phase: str
    index: int | None = None
    node: str = ""
    reason: str = ""
    message: str = ""
    replaced: bool = False
    """Another task has taken its place."""


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
