"""NodeVolumeLimits: a CSI driver attaches only so many volumes to a node. Migrated in-tree volumes count too."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from asched.framework.hints import node_joins, pod_leaves
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, Rule
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.storage import MIGRATED, CSINode, Disk, PersistentVolume, PersistentVolumeClaim, StorageClass
from asched.plugins.volumes import claims_of
from asched.snapshot.columns import Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


def _disk_of(claim: PersistentVolumeClaim, catalog: Catalog) -> Disk | None:
    if volume := catalog.of(PersistentVolume).get(claim.volume):
        return volume.disk
    storage_class = catalog.of(StorageClass).get(claim.storage_class)  # It will provision one.
    return Disk(storage_class.provisioner, f"claim {claim.key}") if storage_class else None


def _disks_of(pod: Pod, catalog: Catalog) -> Iterator[Disk]:
    yield from pod.shape.spec.disks
    for key in pod.claims:
        if (claim := catalog.of(PersistentVolumeClaim).get(key)) and (disk := _disk_of(claim, catalog)):
            yield disk


def _driver(disk: Disk) -> str:
    return MIGRATED.get(disk.plugin, disk.plugin)


def _attached(row: Row, driver: str, catalog: Catalog) -> set[str]:
    return {
        disk.id
        for pod in row.pods.values()
        if pod.claims or pod.shape.spec.disks
        for disk in _disks_of(pod, catalog)
        if _driver(disk) == driver
    }


class Slots(Rule, frozen=True):
    """How many more volumes the driver can attach. All pods share this column, so it is patched and seldom built."""

    reads: ClassVar[Reads] = Reads.PODS
    driver: str

    def one(self, row: Row, snapshot: Snapshot) -> float:
        node = snapshot.catalog.of(CSINode).get(row.name)
        if node is None or self.driver not in node.limits:
            return np.inf
        return node.limits[self.driver] - len(_attached(row, self.driver, snapshot.catalog))


class CanAttach(Check, frozen=True):
    """It reads only the row's pods, but no two pods have the same disks, so there is nothing to cache."""

    evictable: ClassVar[bool] = True
    reason: ClassVar[str] = "node(s) exceed max volume count"
    driver: str
    disks: tuple[Disk, ...]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        node = snapshot.catalog.of(CSINode).get(row.name)
        if node is None or self.driver not in node.limits:
            return True
        attached = _attached(row, self.driver, snapshot.catalog)
        new = {disk.id for disk in self.disks} - attached
        return not new or len(attached) + len(new) <= node.limits[self.driver]

    def all(self, snapshot: Snapshot) -> Mask:
        passes: Mask = snapshot.cached(Slots(self.driver)) >= len(self.disks)
        # A node short of slots may still pass, if it has some of the disks already.
        for index in (snapshot.live & ~passes).nonzero()[0].tolist():
            passes[index] = self.one(snapshot.row_at(index), snapshot)
        return passes


class NodeVolumeLimits(FrameworkPlugin):
    name = "NodeVolumeLimits"
    points = ("preFilter", "filter")
    reads_requests = False
    wakes_on = (Node, Pod, CSINode, PersistentVolumeClaim, PersistentVolume, StorageClass)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        if not (pod.claims or pod.shape.spec.disks) or not snapshot.catalog.of(CSINode):
            return ()
        claims_of(pod, snapshot.catalog)
        by_driver: dict[str, list[Disk]] = {}
        for disk in _disks_of(pod, snapshot.catalog):
            by_driver.setdefault(_driver(disk), []).append(disk)
        return [CanAttach(driver, tuple(disks)) for driver, disks in by_driver.items()]

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if isinstance(old or new, Pod):
            if left := pod_leaves(old, new):
                return bool(left.claims or left.shape.spec.disks)
            arrived = pod_leaves(new, old)  # It may have attached the very disks that this pod needs.
            return arrived is not None and not set(_disks_of(pod, catalog)).isdisjoint(_disks_of(arrived, catalog))
        if isinstance(old or new, Node):
            return node_joins(old, new)
        return True  # Other pods' claims, volumes and classes decide what a full node has attached.
