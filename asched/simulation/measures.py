"""How good a placement is, in the figures by which two configurations can be compared."""

from collections import Counter, defaultdict
from statistics import pstdev

from msgspec import Struct

from asched.objects.node import BETA_ZONE, ZONE
from asched.objects.owners import belongs_to_its_node
from asched.objects.quantity import CPU, MEMORY
from asched.objects.queues import in_thousandths, usage_on
from asched.simulation.simulator import Simulator
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class Figures(Struct, rename="camel"):
    """Shares are from 0 to 1, and None where there is nothing to measure."""

    pods_bound: int
    pods_pending: int
    pods_preempted: int
    nodes: int
    nodes_used: int
    """Those with a pod other than DaemonSet and static pods."""
    utilisation: dict[str, float]
    """Requests over allocatable on the nodes used, for CPU, memory and whatever else is requested."""
    cpu_imbalance: float | None
    """The standard deviation of the share of CPU requested, over the nodes that are not cordoned."""
    node_spread: float | None
    """The nodes that each controller's replicas are on, over the most that they could be on."""
    zone_spread: float | None
    image_bytes_to_pull: int
    """For the pods bound, once per node and image."""
    pulls_of_unknown_size: int
    """No node lists these images, so they are not in the sum."""


def figures(simulator: Simulator) -> Figures:
    snapshot = Snapshot.of(simulator.state)
    rows = [row for row in snapshot.rows if row]
    used = list(filter(_is_used, rows))
    open_rows = [row for row in rows if not row.unschedulable or _is_used(row)]
    loads = [1 - row.free[CPU] / whole for row in rows if not row.unschedulable and (whole := row.allocatable.get(CPU))]
    pulls = _pulls(rows, snapshot)
    return Figures(
        pods_bound=len(simulator.bindings),
        pods_pending=len(simulator.pending()),
        pods_preempted=len(simulator.evictions),
        nodes=len(rows),
        nodes_used=len(used),
        utilisation=_utilisation(used),
        cpu_imbalance=round(pstdev(loads), 4) if loads else None,
        node_spread=_spread({row: row.name for row in open_rows}),
        zone_spread=_spread({row: zone for row in open_rows if (zone := zone_of(row.labels))}),
        image_bytes_to_pull=sum(filter(None, pulls)),
        pulls_of_unknown_size=pulls.count(None),
    )


def zone_of(labels: dict[str, str]) -> str | None:
    return labels.get(ZONE) or labels.get(BETA_ZONE)


def _utilisation(rows: list[Row]) -> dict[str, float]:
    requested = Counter({CPU: 0, MEMORY: 0})
    for row in rows:
        for pod in row.pods.values():
            requested.update(usage_on(pod.shape.spec, row.allocatable))
    whole = {resource: sum(row.allocatable.get(resource, 0) for row in rows) for resource in sorted(requested)}
    return {name: round(requested[name] / in_thousandths(name, amount), 4) for name, amount in whole.items() if amount}


def _spread(domains: dict[Row, str]) -> float | None:
    by_owner = defaultdict[object, list[str]](list)
    for row, domain in domains.items():
        for pod in row.pods.values():
            if pod.shape.owner and not belongs_to_its_node(pod):
                by_owner[pod.namespace, pod.shape.owner].append(domain)
    replicated = [each for each in by_owner.values() if len(each) > 1]
    count = len(set(domains.values()))
    most = sum(min(len(each), count) for each in replicated)
    return round(sum(len(set(each)) for each in replicated) / most, 4) if most else None


def _is_used(row: Row) -> bool:
    return not all(map(belongs_to_its_node, row.pods.values()))


def _pulls(rows: list[Row], snapshot: Snapshot) -> list[int | None]:
    """The size of each. A node has the images that it lists, and those of the pods that it ran before."""
    sizes = {name: max(by_row.values()) for name, by_row in snapshot.images.sizes.items()}
    pulls: list[int | None] = []
    for row in rows:
        had = set[str]()
        needed = set[str]()
        for pod in row.pods.values():
            (needed if pod.binding else had).update(pod.shape.spec.pulls)
        for names in map(snapshot.images.spellings, needed - had):
            if row.images.keys().isdisjoint(names):
                pulls.append(max((sizes[name] for name in names), default=None))
    return pulls
