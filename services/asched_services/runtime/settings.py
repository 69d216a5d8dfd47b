"""What `asched run` can be told. Each service reads its own part."""

from dataclasses import dataclass, field

from asched.bus.jetstream.access import Access
from asched.bus.names import Names
from asched.bus.store import Storage
from asched.commit.committer import Expiry
from asched.config.configuration import Configuration


@dataclass(frozen=True)
class BridgeSettings:
    kubeconfig: str | None
    schedulers: frozenset[str]
    preempt_others: bool
    dry_run: bool


@dataclass(frozen=True)
class DashboardSettings:
    host: str
    port: int
    allowed_hosts: tuple[str, ...]
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Settings:
    access: Access
    names: Names
    storage: Storage
    configuration: Configuration
    metrics_host: str
    metrics_port: int
    heartbeat_grace_s: float
    expiry: Expiry
    checkpoint_bytes: int
    max_pending: int
    max_pending_bytes: int
    bridge: BridgeSettings
    dashboard: DashboardSettings
