"""Queues, gangs and held room in their public form."""

from collections.abc import Iterable, Iterator

from asched.bus.queries import ObjectMeta
from asched.bus.sharing import GangSpec, GangStatus, GangView, QueueSpec, QueueStatus, QueueView
from asched.bus.summary import HeldRoom
from asched.explain.queues import balances, quantities
from asched.explain.waiting import starts_in
from asched.objects.gangs import PodGroup
from asched.objects.parse import KINDS
from asched.objects.pod import Pod
from asched.objects.queues import Queue
from asched.queue.accounts import Accounts
from asched.state.catalog import Catalog
from asched.state.gangs import Gang, rank_order
from asched.state.queue_tree import ROOT, QueueTree
from asched_services.queries.views import queue_of, scheduled

_GROUP_KINDS = [name for name, kind in KINDS.items() if issubclass(kind.record, PodGroup)]
_HOLDERS = 10
_HELD_NODES = 100


def queues_below(parent: str, tree: QueueTree) -> Iterator[Queue]:
    """Each before its own children."""
    for name in tree.children.get(parent, ()):
        if not name.endswith("/"):
            yield tree.queues[name]
            yield from queues_below(name, tree)


def queue_views(accounts: Accounts, tree: QueueTree, name: str, tenant: str) -> list[QueueView]:
    """A tenant sees the queues that its pods may use and those above them, and no other namespace's name."""
    queues = list(queues_below(ROOT, tree))
    if tenant:
        usable = ["", *(each.key for each in queues if not tree.fault_of((tenant, each.key)))]
        visible = {above for label in usable for above in tree.path_of((tenant, label))}
        queues = [each for each in queues if each.key in visible]
    queues = [each for each in queues if name in ("", each.key)]
    found = balances(accounts, queues)
    views = []
    for queue in queues:
        namespaces = [each for each in queue.namespaces if tenant in ("", each)]
        spec = QueueSpec(queue.weight, queue.parent, quantities(queue.quota), quantities(queue.limit), namespaces)
        used, share, pending = map(quantities, found[queue.key])
        status = QueueStatus(used, share, pending, tree.faults.get(queue.key, ""))
        views.append(QueueView(ObjectMeta(queue.key, uid=queue.uid), spec, status))
    return views


def gang_keys(catalog: Catalog) -> list[str]:
    """Those with pods, the oldest first, and then the groups that have none."""
    groups = (key for kind in _GROUP_KINDS for key in catalog.of_kind(kind))
    return list(dict.fromkeys([*catalog.gangs.by_key, *groups]))


def is_waiting(gang: Gang | None) -> bool:
    """It has pending members, and either runs none or is below its minimum."""
    return bool(gang and gang.pending and (not gang.is_running or gang.lacks(next(iter(gang.pending.values())))))


def gang_view(key: str, catalog: Catalog) -> GangView:
    gang = catalog.gangs.by_key.get(key) or Gang(key, catalog.find)
    first = min(gang.pending.values(), key=rank_order, default=None)
    member = first or next(iter(gang.counted.values()), None)
    groups = (each for kind in _GROUP_KINDS if isinstance(each := catalog.find(kind, key), PodGroup))
    group = gang.group(member) if member else next(groups, None)
    topology = gang.topology(member) if member else group and group.topology
    spec = GangSpec(
        group.minimum if group else None,
        queue_of(member, catalog) if member else "",
        topology.key if topology and topology.required else "",
        topology.key if topology and not topology.required else "",
    )
    condition = scheduled(first) if first else None
    status = GangStatus(
        phase="Waiting" if is_waiting(gang) else "Running" if gang.is_running else "Idle",
        pending=len(gang.pending),
        placed=len(gang.counted) + gang.swept - gang.succeeded,
        succeeded=gang.succeeded,
        pod=first.key if first else "",
        reason=condition.reason if condition else "",
        message=condition.message if condition else "",
        reserved_node_names=sorted({pod.nominated for pod in gang.pending.values() if pod.reserves}),
    )
    namespace, _, name = key.partition("/")
    return GangView(ObjectMeta(name, namespace, group.uid if group else ""), spec, status)


def held_room(reservers: Iterable[Pod], now: float) -> list[HeldRoom]:
    units: dict[str, list[Pod]] = {}
    for pod in reservers:
        units.setdefault(pod.unit, []).append(pod)
    held = []
    for pods in list(units.values())[:_HOLDERS]:
        first = min(pods, key=rank_order)
        assert first.reservation
        nodes = sorted({pod.nominated for pod in pods})
        gang = first.gang.gang if first.gang else ""
        held.append(HeldRoom(first.key, gang, nodes[:_HELD_NODES], len(nodes), starts_in(first.reservation, now)))
    return held
