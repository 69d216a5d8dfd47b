"""What producers and nodes send: plain facts for the audit, and the JSON that the services get."""

from typing import NamedTuple

from tests.support import manifests as m
from tests.support import sharing

TAINT = "maintenance"


class Term(NamedTuple):
    app: str
    topology: str


class PodSent(NamedTuple):
    name: str
    uid: str
    cpu_milli: int = 0
    memory_mb: int = 0
    app: str = ""
    priority: int = 0
    port: int = 0
    attracts: Term | None = None
    repels: Term | None = None
    spreads: Term | None = None
    gated: bool = False
    tolerant: bool = False
    node: str = ""
    deleting: bool = False
    batch: bool = False
    deadline_s: int = 0
    gpu_milli: int = 0
    """Below 1,000 it is a fraction."""
    gang: str = ""
    queue: str = ""

    reporter = ""

    @property
    def body(self):
        affinity = {}
        for term, build in ((self.attracts, m.affinity), (self.repels, m.anti_affinity)):
            if term:
                affinity |= build(m.pod_term({"app": term.app}, term.topology))
        labels = {"app": self.app, sharing.GROUP_LABEL: self.gang, sharing.QUEUE_LABEL: self.queue}
        metadata = {"deletionTimestamp": "2025-01-01T00:00:00Z"} if self.deleting else {}
        if 0 < self.gpu_milli < 1000:
            metadata["annotations"] = {"asched.io/gpu-fraction": str(self.gpu_milli / 1000)}
        return m.pod(
            self.name,
            uid=self.uid,
            cpu=f"{self.cpu_milli}m" if self.cpu_milli else None,
            memory=f"{self.memory_mb}Mi" if self.memory_mb else None,
            host_port=self.port,
            node=self.node or None,
            labels={key: value for key, value in labels.items() if value},
            metadata=metadata,
            resources={m.GPU: self.gpu_milli // 1000} if self.gpu_milli >= 1000 else None,
            priority=self.priority,
            schedulerName="asched-batch" if self.batch else None,
            activeDeadlineSeconds=self.deadline_s or None,
            affinity=affinity,
            topologySpreadConstraints=[m.spread({"app": term.app}, term.topology) for term in [self.spreads] if term],
            schedulingGates=[{"name": "wait"}] * self.gated,
            tolerations=[{"key": TAINT, "operator": "Exists"}] * self.tolerant,
        )


class NodeSent(NamedTuple):
    name: str
    cpu_milli: int
    memory_mb: int = 1 << 20
    zone: str = ""
    effect: str = ""
    """Of its taint, if it has one."""
    cordoned: bool = False
    gpus: int = 0

    reporter = ""

    @property
    def body(self):
        return m.node(
            self.name,
            cpu=f"{self.cpu_milli}m",
            memory=f"{self.memory_mb}Mi",
            resources={m.GPU: self.gpus} if self.gpus else None,
            zone=self.zone,
            taints=[m.taint(TAINT, self.effect)] if self.effect else [],
            unschedulable=self.cordoned,
        )


class GroupSent(NamedTuple):
    name: str
    minimum: int

    reporter = ""

    @property
    def body(self):
        return sharing.group(self.name, self.minimum)


class QueueSent(NamedTuple):
    name: str
    parent: str = ""
    quota_milli: int = 0
    limit_milli: int | None = None
    """Both are of CPU."""

    reporter = ""

    @property
    def body(self):
        quota = {"cpu": f"{self.quota_milli}m"} if self.quota_milli else {}
        limit = {} if self.limit_milli is None else {"cpu": f"{self.limit_milli}m"}
        return sharing.queue(self.name, parent=self.parent, quota=quota, limit=limit)


class Deleted(NamedTuple):
    kind: str
    name: str
    uid: str | None = None

    reporter = ""

    @property
    def body(self):
        custom = {"PodGroup": sharing.group(self.name, 1), "Queue": sharing.queue(self.name)}
        return {"type": "DELETED", "object": custom.get(self.kind) or m.manifest(self.kind, self.name, uid=self.uid)}


class Finished(NamedTuple):
    name: str
    uid: str
    reporter: str

    @property
    def body(self):
        return {"type": "STATUS", "object": m.manifest("Pod", self.name, uid=self.uid, status={"phase": "Succeeded"})}


class Released(NamedTuple):
    name: str
    uid: str
    reporter: str
    sequence: int

    @property
    def body(self):
        metadata = {"annotations": {"asched.io/sequence": str(self.sequence)}}
        return {"type": "RELEASED", "object": m.manifest("Pod", self.name, uid=self.uid, metadata=metadata)}
