"""NodeVolumeLimits: a CSI driver attaches only so many volumes to a node. Migrated in-tree volumes count too."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from asched.framework.hints import node_joins, pod_leaves
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, Rule
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.storage import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeAttachment
from asched.plugins.volumes import claims_of, described, known_claims
from asched.snapshot.attachments import DiskKey, disks_of
from asched.snapshot.columns import Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


class Slots(Rule, frozen=True):
    """How many more volumes the driver can attach. All pods share this column, so it is patched and seldom built."""

    reads: ClassVar[Reads] = Reads.PODS
    driver: str

    def one(self, row: Row, snapshot: Snapshot) -> float:
        node = snapshot.catalog.of(CSINode).get(row.name)
        if node is None or self.driver not in node.limits:
            return np.inf
        return node.limits[self.driver] - snapshot.storage.attachments.count(self.driver, row.name)


class CanAttach(Check, frozen=True):
    """It reads only the row's pods, but no two pods have the same disks, so there is nothing to cache."""

    evictable: ClassVar[bool] = True
    reason: ClassVar[str] = "node(s) exceed max volume count"
    slots: Slots
    disks: tuple[DiskKey, ...]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        """As upstream, a disk needs a slot unless a pod on the node uses it, even if it is still attached there."""
        nodes_using = snapshot.storage.attachments.nodes_using
        new = sum([row.name not in nodes_using(disk) for disk in self.disks])
        return not new or new <= self.slots.one(row, snapshot)

    def all(self, snapshot: Snapshot) -> Mask | None:
        passes = self.whoever_leaves(snapshot)
        if np.count_nonzero(passes) == snapshot.node_count:  # A vacant row has no slots.
            return None
        sharing = {name for disk in self.disks for name in snapshot.storage.attachments.nodes_using(disk)}
        for row in map(snapshot.row_named.__getitem__, sharing):
            if not passes[row.index]:  # A node short of slots may still pass, as it has some of the disks already.
                passes[row.index] = self.one(row, snapshot)
        return passes

    def whoever_leaves(self, snapshot: Snapshot) -> Mask:
        passes: Mask = snapshot.cached(self.slots) >= len(self.disks)
        return passes


class NodeVolumeLimits(FrameworkPlugin):
    name = "NodeVolumeLimits"
    points = ("preFilter", "filter")
    reads_requests = False
    reads_claims = True
    wakes_on = (Node, Pod, CSINode, PersistentVolumeClaim, PersistentVolume, StorageClass, VolumeAttachment)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        if not (pod.claims or pod.shape.spec.disks) or not snapshot.catalog.of(CSINode):
            return ()
        claims_of(pod, snapshot.catalog)
        by_driver: dict[str, list[DiskKey]] = {}
        for disk in disks_of(pod, snapshot.catalog):
            if disk[0] in snapshot.storage.limited:
                by_driver.setdefault(disk[0], []).append(disk)
        return [CanAttach(Slots(driver), tuple(disks)) for driver, disks in by_driver.items()]

    def details(self, pod: Pod, catalog: Catalog) -> Iterable[str]:
        return (described(claim, catalog) for claim in known_claims(pod, catalog))

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if isinstance(old or new, Pod):
            if (left := pod_leaves(old, new)) and (left.claims or left.shape.spec.disks):
                return True
            arrived = pod_leaves(new, old)  # It may have attached the very disks that this pod needs.
            return arrived is not None and not set(disks_of(pod, catalog)).isdisjoint(disks_of(arrived, catalog))
        if isinstance(old or new, Node):
            return node_joins(old, new)
        if isinstance(new, VolumeAttachment):
            return old is not None
        return True  # Other pods' claims, volumes and classes decide what a full node has attached.
