"""Every metric, under kube-scheduler's name where it has one. Only that service which sets a metric exports it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, product

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from asched.objects.parse import KINDS
from asched_services.runtime.buckets import Buckets

disable_created_metrics()  # type: ignore[no-untyped-call]


class PodHistogram(Buckets, Collector):
    """For what is measured of every pod. The library's own costs 1 µs a value, and this 0.04 µs in a loan of 200."""

    def __init__(self, name: str, documentation: str, bounds: list[float]) -> None:
        super().__init__(bounds)
        self._name = name
        self._documentation = documentation

    def collect(self) -> Iterator[HistogramMetricFamily]:
        buckets = zip([*map(str, self.bounds), "+Inf"], accumulate(self.counts.copy()), strict=True)
        yield HistogramMetricFamily(self._name, self._documentation, list(buckets), self.total)


class Prepared(Collector):
    """Exports whatever it was last given."""

    def __init__(self) -> None:
        self.families: Sequence[Metric] = []

    def collect(self) -> Sequence[Metric]:
        return self.families


ACTIVE = Gauge("asched_active", "1 while this process does its service's work, 0 while it stands by or starts.")
RESTARTS = Counter("asched_restarts", "Times that this process lost its lease or fell behind LOG, and began again.")
LOG_POSITION = Gauge("asched_log_position", "The last entry of LOG that this process has read or written.")

RECORDS = Counter("asched_inbox_records", "Objects and reports appended to LOG.", registry=None)
REJECTED = Counter("asched_inbox_rejected", "Items refused as invalid.", registry=None)
SILENT_NODES = Gauge("asched_silent_nodes", "Nodes that have stopped sending heartbeats.", registry=None)

PENDING = Gauge("scheduler_pending_pods", "Pending pods, by queue.", ["queue"], registry=None)
WORKERS = Gauge("asched_workers", "Workers that are taking loans.", registry=None)
INBOX_CLOSED = Gauge("asched_inbox_closed", "1 while new pods are refused because too many are pending.", registry=None)
SHARING = Prepared()
"""Those of queue_metrics.py."""

ATTEMPTS = Counter("scheduler_schedule_attempts", "Attempts, by result.", ["result", "profile"], registry=None)
ALGORITHM = PodHistogram(
    "scheduler_scheduling_algorithm_duration_seconds",
    "The time that one attempt takes.",
    [0.00005 * 2**power for power in range(15)],
)

BINDINGS = Counter("asched_bindings", "Bindings committed.", registry=None)
PROPOSED = Counter("asched_proposed", "Steps that workers proposed.", registry=None)
CONFLICTS = Counter("asched_conflicts", "Proposed steps that were refused, and tried again at once.", registry=None)
MISMATCHES = Counter("asched_configuration_mismatches", "Proposals made under another configuration.", registry=None)
PREEMPTIONS = Counter("scheduler_preemption_attempts", "Preemptions committed.", registry=None)
VICTIMS = Histogram(
    "scheduler_preemption_victims", "Victims per preemption.", buckets=[1, 2, 4, 8, 16, 32, 64], registry=None
)
LATENCY = PodHistogram(
    "scheduler_pod_scheduling_sli_duration_seconds",
    "From intake to the commit of the binding.",
    [0.0025 * 2**power for power in range(20)],
)
UNPUBLISHED = Gauge("asched_unpublished_decisions", "Bindings and evictions not yet stored.", registry=None)
LOG_FILL = Gauge("asched_log_fill_ratio", "How full LOG is. Input pauses at 0.8.", registry=None)
CHECKPOINT_POSITION = Gauge("asched_checkpoint_position", "That of the last checkpoint saved.", registry=None)

API_REQUESTS = Counter("rest_client_requests", "Requests to the API server.", ["code", "method"], registry=None)
LISTS = Counter("asched_bridge_lists", "Whole lists read from the API server.", ["kind"], registry=None)
BINDS = Counter("asched_bridge_binds", "Bindings taken to the API server, by result.", ["result"], registry=None)
BACKLOG = Gauge("asched_bridge_backlog", "Pods with a decision or a status still to write.", ["kind"], registry=None)
UNREADABLE = Counter("asched_bridge_unreadable", "Objects seen that asched would refuse.", ["kind"], registry=None)
DROPPED_EVENTS = Counter("asched_bridge_dropped_events", "Events that were never written.", registry=None)

_OF_SERVICE: dict[str, Sequence[Collector]] = {
    "intake": (RECORDS, REJECTED),
    "nodes": (RECORDS, REJECTED, SILENT_NODES),
    "queue": (PENDING, WORKERS, INBOX_CLOSED, SHARING),
    "worker": (ATTEMPTS, ALGORITHM),
    "bridge": (API_REQUESTS, LISTS, BINDS, BACKLOG, UNREADABLE, DROPPED_EVENTS),
    "binder": (
        BINDINGS,
        PROPOSED,
        CONFLICTS,
        MISMATCHES,
        PREEMPTIONS,
        VICTIMS,
        LATENCY,
        UNPUBLISHED,
        LOG_FILL,
        CHECKPOINT_POSITION,
    ),
}


def expect_attempts(profiles: Iterable[str]) -> None:
    """Start each series at 0: `increase()` misses the step that creates one. An unknown scheduler's profile is ""."""
    for result, profile in product(("scheduled", "unschedulable", "error"), (*profiles, "")):
        ATTEMPTS.labels(result, profile)


def reset() -> None:
    """When a service starts again. A gauge's function would keep the old state alive beside the new one."""
    RESTARTS.inc()
    ACTIVE.set(0)
    LOG_FILL.set(0)
    for gauge in (LOG_POSITION, SILENT_NODES, WORKERS, INBOX_CLOSED, UNPUBLISHED):
        gauge.set_function(lambda: 0)


def export(service: str) -> None:
    if service == "bridge":  # As in `expect_attempts`.
        for result in ("bound", "needless", "released"):
            BINDS.labels(result)
        for kind in KINDS:
            UNREADABLE.labels(kind)
    for metric in _OF_SERVICE.get(service, ()):
        REGISTRY.register(metric)
