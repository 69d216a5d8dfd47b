"""A process's view of the cluster, assumed pods included: a row per node, with columns and indexes.

An event changes a few cells, and notes the row in a journal so that cached answers can be patched. Within a
transaction, rows reach the journal only once a column is asked for, so a "what if?" about single rows costs the caches
nothing.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from asched.objects.base import Object
from asched.objects.gangs import PodGroup
from asched.objects.node import Node
from asched.objects.pod import Pod, PodSelector
from asched.objects.policy import Namespace, PodDisruptionBudget, Service
from asched.objects.quantity import CPU, MEMORY, PODS
from asched.objects.queues import Queue
from asched.objects.selector_index import SelectorIndex
from asched.objects.storage import CSINode
from asched.snapshot.cache import Cache, Cacheable
from asched.snapshot.columns import Column, Reads
from asched.snapshot.gangs import PlacedMembers
from asched.snapshot.held_room import HeldRoom
from asched.snapshot.holdings import Holdings, hold_of_disks, hold_of_ports
from asched.snapshot.images import Images
from asched.snapshot.pod_counter import PodCounter
from asched.snapshot.queue_use import QueueUse
from asched.snapshot.residents import Residents
from asched.snapshot.resources import ResourceColumns
from asched.snapshot.row import ESTIMATED, Row
from asched.snapshot.storage import BEHIND_CLAIMS, Storage
from asched.snapshot.taints import Taints
from asched.snapshot.terms import Terms
from asched.snapshot.topology import Topologies, Topology
from asched.state.catalog import Catalog
from asched.state.lifecycle import Change
from asched.state.state import State

_ESTIMATED_CPU = ESTIMATED[CPU]
_ESTIMATED_MEMORY = ESTIMATED[MEMORY]


class Snapshot:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.width = 8
        """The length of every column. Rows beyond the nodes are vacant."""
        self.rows: list[Row | None] = [None] * self.width
        self.live = np.zeros(self.width, np.bool_)
        self.zeros = np.zeros(self.width)
        self.node_count = 0
        self.epoch = 0
        """Rises with every change that can alter the plan of a pod without claims."""
        self.namespaces_epoch = 0
        self._version = 0

        self.row_named: dict[str, Row] = {}
        self.row_of_pod: dict[str, Row] = {}
        self.held = HeldRoom()
        self.gangs = PlacedMembers(catalog)
        self.assumed_victims: dict[str, Pod] = {}
        """Evicted here, but not yet in LOG, so their budgets do not show it."""
        self.pod_counter = PodCounter(self)
        self.terms = Terms(catalog)
        self.residents = Residents(self)
        self.images = Images()
        self.storage = Storage(self, catalog, self._touch)
        self.ports = Holdings()
        self.disks = Holdings()
        self.topologies = Topologies(self.width)
        self.services = SelectorIndex[Service]()
        self.taints = Taints(self.width)
        self.priorities: dict[int, int] = {}
        """How many placed pods have each."""

        self._queue_use: QueueUse | None = None
        self._cache = Cache()
        self._journal = self._cache.journals[Reads.PODS]
        self._transaction: Transaction | None = None
        self._unjournaled: set[int] = set()
        self._vacant = list(reversed(range(self.width)))
        self._resources = ResourceColumns(self.width)
        self._names: list[str] = []
        self._order: NDArray[np.intp] | None = None

    @classmethod
    def of(cls, state: State) -> "Snapshot":
        snapshot = cls(state.catalog)
        snapshot.apply((None, each) for each in state.catalog)
        for pod in state.pods.values():
            snapshot.set_pod(pod.key, pod)
        return snapshot

    # Reading

    @property
    def version(self) -> int:
        """Rises with every change."""
        self._flush()
        return self._version

    @property
    def queue_use(self) -> QueueUse:
        """Kept from its first use on, so a cluster with no queues does not pay for it."""
        if self._queue_use is None:
            self._queue_use = QueueUse(self.catalog, self.row_named.values())
        return self._queue_use

    def cached(self, rule: Cacheable) -> NDArray[Any]:
        if self._unjournaled and rule.reads == Reads.PODS:
            self._flush()
        return self._cache.get(rule, self)

    def answers(self, rule: Cacheable) -> NDArray[Any] | None:
        """A rule's column, from the cache where that pays. Do not write to it."""
        if rule.reads == Reads.CLUSTER or (rule.reads == Reads.PODS and rule.is_vectorised):
            return rule.all(self)
        return self.cached(rule)

    def changed_rows(self, position: int) -> tuple[list[int] | None, int]:
        """The rows changed since `position`, None if too many to tell, and the position now."""
        self._flush()
        return self._journal.since(position), self._journal.end

    def allocatable(self, resource: str) -> Column:
        column = self._resources.allocatable.get(resource)
        return self._resources.make(resource)[0] if column is None else column

    def free(self, resource: str) -> Column:
        """Where a node has none of the resource, it may be 0 instead of negative."""
        column = self._resources.free.get(resource)
        return self._resources.make(resource)[1] if column is None else column

    def everywhere(self, resource: str) -> bool:
        """Whether every node has some."""
        return len(self._resources.offering.get(resource, ())) == self.node_count

    def offers_any(self, resources: Iterable[str]) -> bool:
        return not self._resources.offering.keys().isdisjoint(resources)

    def topology(self, key: str) -> Topology:
        return self.topologies.get(key)

    def descending(self) -> NDArray[np.intp]:
        """The indexes of the rows with nodes, in descending order of name."""
        if self._order is None:
            self._order = np.array([self.row_named[name].index for name in reversed(self._names)], np.intp)
        return self._order

    def row_at(self, index: int) -> Row:
        row = self.rows[index]
        assert row is not None
        return row

    def live_row(self, name: str) -> Row | None:
        row = self.row_named.get(name)
        return row if row is not None and row.index >= 0 else None

    # Following the state

    def apply(self, changes: Iterable[Change]) -> None:
        for old, new in changes:
            if isinstance(new, Pod):
                if new.node or new.nominated or old is not None:  # Most pods arrive with no room to hold.
                    self.set_pod(new.key, new)
            elif isinstance(old, Pod):
                self.set_pod(old.key, None)
            else:
                self._set_object(old, new)

    def set_pod(self, key: str, pod: Pod | None) -> None:
        """Make the snapshot agree with the state about one pod. This also forgets whatever was assumed of it."""
        assert not self._transaction, "what the state says is never rolled back"
        row = self.row_of_pod.get(key)
        if pod is not None and pod.placed:
            if row is not None and row.name == pod.node and _same_footprint(row.pods[key], pod):
                row.pods[key] = pod
            else:
                self.place(pod, pod.node)
        elif row is not None:
            self.remove(key)
        if self.assumed_victims:
            self.assumed_victims.pop(key, None)
        if pod is not None and pod.nominated:
            self.hold(pod, pod.nominated)
        else:
            self.stop_holding(key)

    def place(self, pod: Pod, node: str) -> None:
        if pod.key in self.row_of_pod:
            self.remove(pod.key)
        elif self._transaction:
            self._transaction.placed.setdefault(pod.key, None)
        row = self.row_named.get(node) or self.row_named.setdefault(node, Row(node))
        self.row_of_pod[pod.key] = row
        row.pods[pod.key] = pod
        self._account(pod, row, 1)

    def remove(self, key: str) -> None:
        row = self.row_of_pod.pop(key)
        if self._transaction:
            self._transaction.placed.setdefault(key, (row.pods[key], row.name))
        self._account(row.pods.pop(key), row, -1)
        if row.index < 0 and not row.pods:
            del self.row_named[row.name]

    def take_out(self, key: str) -> None:
        """So that a pod does not stand in its own way: it is on no node, and holds no room."""
        if key in self.row_of_pod:
            self.remove(key)
        self.stop_holding(key)

    def evict(self, key: str) -> None:
        """Assume that a placed pod has been told to stop."""
        row = self.row_of_pod[key]
        if not (victim := row.pods[key]).terminating:
            self.place(replace(victim, evicted=True), row.name)
            self.assumed_victims[key] = victim

    def hold(self, pod: Pod, node: str) -> None:
        """Hold room on the node for a pending pod."""
        held = self.held.of(pod.key)
        if not (held and held[1] == node and _same_footprint(held[0], pod) and held[0].reservation == pod.reservation):
            self.stop_holding(pod.key)
            if self._transaction:
                self._transaction.held.setdefault(pod.key, None)
            self.held.add(pod, node)
            self._touch(node)

    def stop_holding(self, key: str) -> None:
        if held := self.held.of(key):
            if self._transaction:
                self._transaction.held.setdefault(key, held)
            self.held.remove(key)
            self._touch(held[1])

    def transaction(self) -> "Transaction":
        """For `with`. What the block does to pods and held room is rolled back, unless it calls `commit`."""
        return Transaction(self)

    @contextmanager
    def with_holders(self, row: Row, priority: int) -> Iterator[None]:
        """As if the pods had come for which one of this priority must leave room on the row."""
        with self.transaction():
            for holder in self.held.against(row, priority):
                self.place(holder, row.name)
            yield

    def _touch(self, node: str) -> None:
        """Something changed that a rule about this node's pods may read."""
        if row := self.live_row(node):
            self._note_change(row.index)

    def _note_change(self, index: int) -> None:
        if self._transaction:
            self._unjournaled.add(index)
        else:
            self._journal.add(index)
            self._version += 1

    def _flush(self) -> None:
        while self._unjournaled:
            self._journal.add(self._unjournaled.pop())
            self._version += 1

    def _account(self, pod: Pod, row: Row, sign: int) -> None:
        spec = pod.shape.spec
        if row.layouts and (sign < 0 or not all(each.extend(pod, row.allocatable) for each in row.layouts.values())):
            row.layouts = None
        free = row.free
        index = row.index
        columns = self._resources.free
        cpu, memory = spec.held_estimate
        for resource, amount in (*spec.requests.items(), (PODS, 1), (_ESTIMATED_CPU, cpu), (_ESTIMATED_MEMORY, memory)):
            left = free[resource] = free.get(resource, 0) - sign * amount
            if index >= 0 and resource in columns:
                columns[resource][index] = left
        if pod.gang:
            self.gangs.count(pod, row, sign)
        if self._queue_use:
            self._queue_use.count(pod, sign)
        if index >= 0:
            self._index(pod, row, sign)
            self._note_change(index)

    def _index(self, pod: Pod, row: Row, sign: int) -> None:
        shape = pod.shape
        if count := self.priorities.get(shape.victim_priority, 0) + sign:
            self.priorities[shape.victim_priority] = count
        else:
            del self.priorities[shape.victim_priority]
        if shape.spec.pod_affinity:
            self.terms.count(shape.spec.pod_affinity, row, sign)
        if shape.spec.ports:
            self.ports.count(hold_of_ports(shape.spec.ports), row.index, sign)
        if shape.spec.disks:
            self.disks.count(hold_of_disks(shape.spec.disks), row.index, sign)
        if self.images.running is not None:
            self.images.count(pod, row, sign)
        if sign > 0:
            self.pod_counter.add(pod, row)
            if pod.claims or shape.spec.disks:
                self.storage.add_pod(pod, row)
        else:
            self.pod_counter.remove(pod, row, for_now=self._transaction is not None)
            if pod.claims or shape.spec.disks:
                self.storage.remove_pod(pod)

    def _set_object(self, old: Object | None, new: Object | None) -> None:
        either = new or old
        assert either is not None
        self._version += 1
        self.epoch += not isinstance(either, (PodDisruptionBudget, PodGroup, Queue, *BEHIND_CLAIMS))
        match either:
            case Node():
                self._set_node(either.key, either if new else None)
            case Namespace():
                self.namespaces_epoch += 1
                self.pod_counter.namespace_relabelled(either.key)
                self.terms.namespace_relabelled()
            case Service():
                if isinstance(old, Service):
                    self.services.remove(old)
                if new:
                    self.services.add(either, either.selector, either.namespace)
            case PodDisruptionBudget():
                self._touch_charged(old, new)
            case CSINode():
                self.storage.update(old, new)
                if row := self.live_row(either.key):
                    self._touch_node(row)
            case _:
                self.storage.update(old, new)

    def _touch_charged(self, old: Object | None, new: Object | None) -> None:
        """Notes the rows of the pods whose eviction a budget now counts and did not before, or the reverse."""
        budgets = [each for each in (old, new) if isinstance(each, PodDisruptionBudget)]
        first, last = budgets[0], budgets[-1]
        if old and new and first.selector == last.selector:
            keys = [f"{last.namespace}/{name}" for name in set(first.disrupted) ^ set(last.disrupted)]
            rows = {self.row_of_pod[key] for key in keys if key in self.row_of_pod}
        else:
            selectors = [PodSelector(each.selector or None, (each.namespace,)) for each in budgets]
            rows = {row for selector in selectors for _, row in self.pod_counter.matching(selector)}
        for row in rows:
            self._touch(row.name)

    def _set_node(self, name: str, node: Node | None) -> None:
        row = self.row_named.get(name) or self.row_named.setdefault(name, Row(name))
        was_live = row.index >= 0
        images = row.images
        allocatable = row.allocatable
        # Its pods are counted by its labels and taints, so they leave the counts while those change.
        recount = not was_live or node is None or node.labels != row.labels or node.all_taints != row.taints
        if was_live and recount:
            for pod in row.pods.values():
                self._index(pod, row, -1)
            self.taints.remove(row)
            self.topologies.remove(row)
        if not was_live:
            self._occupy(row)
        row.describe(node)
        self.images.update(row, images)
        if recount or row.allocatable is not allocatable:
            self._resources.update(row, allocatable)
        self._touch_node(row)
        if node is None:
            self._vacate(row)
        elif recount:
            self.topologies.add(row)
            self.taints.add(row)
            for pod in row.pods.values():
                self._index(pod, row, 1)

    def _touch_node(self, row: Row) -> None:
        self.storage.places.row_changed(row.index)
        for journal in self._cache.journals:
            journal.add(row.index)

    def _occupy(self, row: Row) -> None:
        if not self._vacant:
            self._widen(max(8, self.width // 32))
        row.index = self._vacant.pop()
        self.rows[row.index] = row
        self.live[row.index] = True
        self.node_count += 1
        place = bisect_left(self._names, row.name)
        if self._order is not None:
            self._order = np.insert(self._order, len(self._names) - place, row.index)
        self._names.insert(place, row.name)

    def _vacate(self, row: Row) -> None:
        self.rows[row.index] = None
        self.live[row.index] = False
        self._vacant.append(row.index)
        self.node_count -= 1
        del self._names[bisect_left(self._names, row.name)]
        if self._order is not None:
            self._order = self._order[self._order != row.index]
        row.index = -1
        if not row.pods:
            del self.row_named[row.name]

    def _widen(self, more: int) -> None:
        self._vacant = list(reversed(range(self.width, self.width + more)))
        self.width += more
        self.rows += [None] * more
        self.live = np.pad(self.live, (0, more))
        self.zeros = np.zeros(self.width)
        self._resources.widen(self.width)
        self.taints.widen(self.width)
        self.topologies.widen(self.width)
        self._cache.clear(Reads.NODE)


class Transaction:
    """Made by `Snapshot.transaction`. Transactions nest, and the rollback of one undoes those committed within it."""

    __slots__ = ("_committed", "_outer", "_snapshot", "_version", "held", "placed")

    def __init__(self, snapshot: Snapshot) -> None:
        self.placed: dict[str, tuple[Pod, str] | None] = {}
        self.held: dict[str, tuple[Pod, str] | None] = {}
        """Both say, of each pod that has changed, how it was at the start and on which node."""
        self._snapshot = snapshot
        self._outer = snapshot._transaction
        self._version = snapshot._version
        self._committed = False

    def __enter__(self) -> Self:
        self._snapshot._transaction = self
        return self

    def commit(self) -> None:
        self._committed = True

    def __exit__(self, *_: object) -> None:
        snapshot, outer = self._snapshot, self._outer
        if not self._committed:
            self._roll_back()
        snapshot._transaction = outer
        if outer:
            if self._committed:
                outer.placed = self.placed | outer.placed
                outer.held = self.held | outer.held
            return
        snapshot.pod_counter.sweep()
        if self._committed or snapshot._version != self._version:
            snapshot._flush()
        else:  # No column has seen the changes.
            snapshot._unjournaled.clear()

    def _roll_back(self) -> None:
        snapshot = self._snapshot
        for key, before in self.placed.items():
            row = snapshot.row_of_pod.get(key)
            if before is None:
                if row:
                    snapshot.remove(key)
            elif not (row and row.pods[key] is before[0] and row.name == before[1]):
                snapshot.place(*before)
                if not before[0].terminating:
                    snapshot.assumed_victims.pop(key, None)
        for key, before in self.held.items():
            if before:
                snapshot.hold(*before)
            else:
                snapshot.stop_holding(key)


def _same_footprint(one: Pod, other: Pod) -> bool:
    return one is other or (
        one.shape is other.shape
        and one.uid == other.uid
        and one.claims == other.claims
        and one.assigned == other.assigned
        and one.deleting == other.deleting
        and one.evicted == other.evicted
        and one.started == other.started
        and one.deadline_s == other.deadline_s
        and one.gang == other.gang
    )
