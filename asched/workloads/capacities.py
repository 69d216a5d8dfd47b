"""The storage that drivers report as free, which shrinks with each volume that they provision."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from asched.objects.parse import parse_as
from asched.objects.selectors import matches
from asched.objects.storage import CSIStorageCapacity, PersistentVolumeClaim, StorageClass
from asched.workloads.fields import Key, Manifest, field, key_of, merged
from asched.workloads.inventory import Inventory


class NoSpaceError(Exception):
    """The driver cannot make the volume where the scheduler wanted it."""


class Capacities:
    """Of valid objects. It writes what it changes to the inventory."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def are_reported(self, storage_class: StorageClass) -> bool:
        return bool(field(self._inventory.get(("CSIDriver", "", storage_class.provisioner)), "spec", "storageCapacity"))

    def take(self, claim: PersistentVolumeClaim, node_labels: Mapping[str, str]) -> Manifest:
        """The report that the volume comes out of, as it is afterwards. Raises NoSpaceError."""
        reports = self._by_class[claim.storage_class]
        for key, report in reports.items():
            if (report.largest_bytes or 0) >= claim.size_bytes and matches(report.nodes, node_labels):
                manifest = self._inventory.get(key) or {}
                if "capacity" in manifest:
                    free = max(0, report.free_bytes - claim.size_bytes)
                    largest = min(free, report.largest_bytes or 0)
                    manifest = merged(manifest, {"capacity": str(free), "maximumVolumeSize": str(largest)})
                    self._inventory.put(manifest)
                    reports[key] = parse_as(CSIStorageCapacity, manifest)
                return manifest
        raise NoSpaceError

    @cached_property
    def _by_class(self) -> dict[str, dict[Key, CSIStorageCapacity]]:
        reports = defaultdict[str, dict[Key, CSIStorageCapacity]](dict)
        for manifest in self._inventory.of_kind("CSIStorageCapacity"):
            report = parse_as(CSIStorageCapacity, manifest)
            reports[report.storage_class][key_of(manifest)] = report
        return reports
