"""The fold over LOG. It is deterministic, so every process that has read as far holds the same state."""

from collections.abc import Iterable
from sys import intern

from msgspec import field
from msgspec.structs import replace

from asched.objects.base import Deletion, Object, Value
from asched.objects.node import Node
from asched.objects.patches import Cancel, EvictionRequest, PodPatch
from asched.objects.pod import Pod
from asched.objects.policy import PodDisruptionBudget, PriorityClass, RuntimeClass
from asched.objects.reports import NodeReport, PodReport, Release, Spare
from asched.state.catalog import Catalog
from asched.state.fates import Refused
from asched.state.gangs import SweptMembers
from asched.state.lifecycle import Change, PodLifecycle
from asched.state.mix import StoredMix
from asched.state.outputs import Outputs
from asched.state.pulled import PulledImages
from asched.state.records import (
    BINDER,
    INTAKE,
    NODES,
    WRITERS,
    Adopt,
    Entry,
    Evict,
    Expire,
    Liveness,
    NodeChange,
    Outcome,
    Record,
    Renumber,
    SilenceConfirmed,
    Sweep,
)
from asched.state.requests import PodRequests


class InboxPosition(Value, frozen=True):
    """What the last entry of intake or nodes says beside its cursor. `Entry` describes the fields."""

    skip: int = 0
    stamp: int = 0
    rejected: int = 0


class Head(Value, frozen=True):
    """The small part of the state. A checkpoint starts with it."""

    position: int
    now: float
    cursors: dict[str, int]
    authors: dict[str, str]
    after_nodes: int
    decided: int
    noticed: int
    heartbeats: dict[str, bool]
    owner: str = ""
    deleted_nodes: tuple[str, ...] = ()
    stamp: int = 0
    inboxes: dict[str, InboxPosition] = field(default_factory=dict)


class State:
    def __init__(self, *, keep_outputs: bool = False) -> None:
        self.position = 0
        self.stamp = 0
        """When NATS stored the entry at `position`, where that is known."""
        self.cursors = dict.fromkeys(WRITERS, 0)
        self.authors = dict.fromkeys(WRITERS, "")
        self.inboxes = {INTAKE: InboxPosition(), NODES: InboxPosition()}
        self.after_nodes = 0
        """Where the node inbox ended when intake last looked. No pod waits for more of it."""
        self.heartbeats: dict[str, bool] = {}
        """The nodes that have sent any, and whether each is silent now."""
        self.deleted_nodes: dict[str, None] = {}
        """Kept while pods are on them, to tell them from nodes that have not been reported yet."""
        self.owner = ""
        """Who has claimed the pod inbox. It evicts for taints and lost nodes itself."""
        self.catalog = Catalog()
        self.outputs = Outputs(keep=keep_outputs)
        self._changes: list[Change] = []
        self.lifecycle = PodLifecycle(self.catalog, self.outputs, self._changes.append)
        self.pods = self.lifecycle.by_key
        self.nodes = self.catalog.of(Node)
        self._requests = PodRequests(self.lifecycle, self.catalog, self.outputs, self._changes)

    def apply(self, position: int, entry: Entry) -> list[Change]:
        self.position = self.catalog.gangs.position = position
        self.lifecycle.now = max(self.lifecycle.now, entry.time)
        self.cursors[entry.writer] = entry.cursor
        self.authors[entry.writer] = entry.author
        self.outputs.wall_time = entry.wall_time or entry.time
        if entry.writer == INTAKE:
            self.after_nodes = entry.after_nodes
            self.owner = entry.owner
        if entry.writer == BINDER:
            self.outputs.forget(entry.cursor, entry.noticed)
        else:
            self.inboxes[entry.writer] = InboxPosition(entry.skip, entry.stamp, entry.rejected)
        return self.fold(entry.records)

    def fold(self, records: Iterable[Record]) -> list[Change]:
        for record in records:
            if isinstance(record, Pod):
                self.lifecycle.put(record)
            else:
                self._fold_other(record)
        return self._take_changes()

    def is_lost(self, node: str) -> bool:
        """Whether no report can be expected of this node's pods."""
        return self.heartbeats.get(node, False) or node in self.deleted_nodes

    def head(self) -> Head:
        return Head(
            position=self.position,
            now=self.lifecycle.now,
            cursors=dict(self.cursors),
            authors=dict(self.authors),
            after_nodes=self.after_nodes,
            decided=self.outputs.decided,
            noticed=self.outputs.noticed,
            heartbeats=dict(self.heartbeats),
            owner=self.owner,
            stamp=self.stamp,
            inboxes=dict(self.inboxes),
            deleted_nodes=tuple(self.deleted_nodes),
        )

    def objects(self) -> list[Object]:
        """Everything, with the pods in order of arrival. Objects are immutable, so the list stays as it is."""
        return [*self.catalog, *self.catalog.pulled, *self.catalog.mix, *self.pods.values(), *self.catalog.gangs]

    def restore(self, head: Head, objects: Iterable[Object], departed: Iterable[tuple[str, float]]) -> None:
        """Fill an empty state from a checkpoint."""
        self.position = self.catalog.gangs.position = head.position
        self.lifecycle.now = head.now
        self.after_nodes = head.after_nodes
        self.cursors = dict(head.cursors)
        self.authors = dict(head.authors)
        self.heartbeats = dict(head.heartbeats)
        self.outputs.decided = head.decided
        self.outputs.noticed = head.noticed
        self.owner = head.owner
        self.stamp = head.stamp
        self.inboxes |= head.inboxes
        self.deleted_nodes = dict.fromkeys(head.deleted_nodes)
        for each in objects:
            if isinstance(each, Pod):
                self.lifecycle.store(None, each)
                self._changes.clear()
                if each.binding and each.placed and each.node not in self.nodes:  # Format 1 lists no deleted nodes.
                    self.deleted_nodes[each.node] = None
            elif isinstance(each, SweptMembers):
                if gang := self.catalog.gangs.by_key.get(each.key):
                    gang.swept = each.count
            elif isinstance(each, StoredMix):
                self.catalog.mix.restore(each)
            elif isinstance(each, PulledImages):
                self.catalog.pulled.add(each.key, each.images)
            else:
                self.catalog.put(_compact(each))
        self.lifecycle.departed.update(departed)
        self.lifecycle.sort_finished()

    def _take_changes(self) -> list[Change]:
        self._requests.end_fold()
        changes = self._changes.copy()
        self._changes.clear()
        return changes

    def _fold_other(self, record: Record) -> None:
        match record:
            case Outcome():
                for placement in record.placements:
                    self.lifecycle.place(placement)
            case Deletion(kind="Pod"):
                self.lifecycle.delete(record)
            case Deletion():
                self._delete(record)
            case PodReport():
                self.lifecycle.report(record)
            case Release():
                pod = self.pods.get(record.key)
                if self.owner and pod and pod.binding == record.binding:  # It still waits in the owner's cluster.
                    self.lifecycle.spare(Spare(record.key, record.uid, record.node))
                self.lifecycle.release(record)
            case Spare():
                self.lifecycle.spare(record)
            case Evict():
                if not record.lost or self.is_lost(record.node):  # Void if the node came back just in time.
                    self.lifecycle.evict(record)
            case Expire():
                if not self.owner:
                    self.lifecycle.expire(record)
            case Adopt():
                if record.node not in self.nodes:  # It was lost too, and is as good as deleted until it is sent again.
                    self.deleted_nodes[record.node] = None
                self.lifecycle.adopt(record, owned=bool(self.owner))
            case PodPatch() | Cancel() | EvictionRequest() | Refused():
                self._requests.fold(record, self)
            case Renumber():
                self.outputs.renumber(record)
            case SilenceConfirmed():
                pass
            case Sweep():
                self.lifecycle.sweep(record, owned=bool(self.owner))
                for name in record.nodes:
                    self.deleted_nodes.pop(name, None)
            case NodeChange():
                if node := self.nodes.get(record.node.key):
                    self._put(record.applied_to(node))
            case NodeReport():
                known = self.nodes.get(record.key) or Node(record.key, record.uid, record.labels, record.status)
                self._put(_compact(replace(known, status=record.merged_into(known.status))))
            case Liveness():
                if node := self.nodes.get(record.node):
                    self.heartbeats[node.key] = record.silent
                    self._put(node)
            case Node() if record.status.is_summary and record.key in self.nodes:
                self._put(record.over(self.nodes[record.key]))
            case _:
                self._put(_compact(record))

    def _put(self, new: Object) -> None:
        old = self.catalog.find(type(new).__name__, new.key)
        if isinstance(new, Node):
            new = replace(new, silent=self.heartbeats.get(new.key, new.silent))
            self.deleted_nodes.pop(new.key, None)
            if (
                isinstance(old, Node)
                and new.key in self.catalog.pulled.by_node
                and new.status.images != old.status.images
            ):
                self.catalog.pulled.forget(new.key)
        if new == (replace(old, spent=0) if isinstance(old, PodDisruptionBudget) else old):
            return
        self.catalog.put(new)
        self._changes.append((old, new))
        if isinstance(new, PriorityClass | RuntimeClass):
            self.lifecycle.readmit(new.key)

    def _delete(self, deletion: Deletion) -> None:
        old = self.catalog.find(deletion.kind, deletion.key)
        if old is None or (old.uid and deletion.uid not in ("", old.uid)):
            return
        self.catalog.remove(old)
        self._changes.append((old, None))
        if isinstance(old, Node):
            self.heartbeats.pop(old.key, None)
            self.catalog.pulled.forget(old.key)
            self.deleted_nodes[old.key] = None
            self.lifecycle.clear_nominations(old.key)


def _compact(new: Object) -> Object:
    """Most nodes hold the same images, whose names would otherwise be most of a large fleet's memory."""
    if not isinstance(new, Node) or not new.status.images:
        return new
    images = dict(zip(map(intern, new.status.images), new.status.images.values(), strict=True))
    return replace(new, status=replace(new.status, images=images))
