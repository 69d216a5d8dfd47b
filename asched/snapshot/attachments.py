"""Which disks take up a CSI driver's slots on which nodes."""

from collections.abc import Collection
from typing import Any

from asched.objects.pod import Pod
from asched.objects.storage import (
    MIGRATED,
    Disk,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from asched.state.catalog import Catalog

DiskKey = tuple[str, str]
"""A driver, and what it calls the disk."""


def _disk_of(claim: PersistentVolumeClaim, catalog: Catalog) -> Disk | None:
    if volume := catalog.of(PersistentVolume).get(claim.volume):
        return volume.disk
    storage_class = catalog.of(StorageClass).get(claim.storage_class)  # It will provision one.
    return Disk(storage_class.provisioner, f"claim {claim.key}") if storage_class else None


def disks_of(pod: Pod, catalog: Catalog) -> tuple[DiskKey, ...]:
    """Each once. An in-tree volume counts for the driver that it was migrated to."""
    disks = list(pod.shape.spec.disks)
    for key in pod.claims:
        if (claim := catalog.of(PersistentVolumeClaim).get(key)) and (behind := _disk_of(claim, catalog)):
            disks.append(behind)
    return tuple({(MIGRATED.get(disk.plugin, disk.plugin), disk.id): None for disk in disks})


def attached_disks(attachment: VolumeAttachment, catalog: Catalog) -> tuple[DiskKey, ...]:
    """One at most. As upstream, only the attachment of a CSI volume counts."""
    volume = catalog.of(PersistentVolume).get(attachment.volume)
    return ((attachment.driver, volume.disk.id),) if volume and volume.disk and volume.disk.is_csi else ()


class _Holders:
    """Pods, or VolumeAttachments."""

    def __init__(self) -> None:
        self.by_key: dict[str, tuple[str, tuple[DiskKey, ...]]] = {}
        """The node and the disks of each."""
        self.by_disk: dict[DiskKey, dict[str, int]] = {}
        """How many of them hold it on each node."""


class Attachments:
    """A disk takes a slot while a pod on the node uses it, and after that for as long as its VolumeAttachment lasts."""

    def __init__(self) -> None:
        self._pods = _Holders()
        self._listed = _Holders()
        self._counts: dict[tuple[str, str], int] = {}
        """By driver and node."""

    def count(self, driver: str, node: str) -> int:
        return self._counts.get((driver, node), 0)

    def nodes_using(self, disk: DiskKey) -> Collection[str]:
        """Those with a pod that uses it."""
        return self._pods.by_disk.get(disk, ())

    def set_pod(self, key: str, node: str, disks: tuple[DiskKey, ...]) -> None:
        self._set(self._pods, self._listed, key, node, disks)

    def set_listed(self, key: str, node: str, disks: tuple[DiskKey, ...]) -> None:
        self._set(self._listed, self._pods, key, node, disks)

    def _set(self, holders: _Holders, others: _Holders, key: str, node: str, disks: tuple[DiskKey, ...]) -> None:
        old_node, old_disks = holders.by_key.pop(key, ("", ()))
        for disk in old_disks:
            nodes = holders.by_disk[disk]
            if not _add(nodes, old_node, -1) and old_node not in others.by_disk.get(disk, ()):
                _add(self._counts, (disk[0], old_node), -1)
            if not nodes:
                del holders.by_disk[disk]
        for disk in disks:
            if _add(holders.by_disk.setdefault(disk, {}), node, 1) == 1 and node not in others.by_disk.get(disk, ()):
                _add(self._counts, (disk[0], node), 1)
        if disks:
            holders.by_key[key] = node, disks


def _add(counts: dict[Any, int], key: object, change: int) -> int:
    """Keeps no zeros. Returns the new count."""
    if count := counts.get(key, 0) + change:
        counts[key] = count
    else:
        del counts[key]
    return count
