"""The snapshot's indexes of volumes, claims, attachments and capacity.

The catalog may be several changes ahead of the snapshot. So each change only says which entries to work out again, from
the catalog, and each index remembers what it entered.
"""

from collections import Counter
from collections.abc import Callable, Collection

from asched.objects.base import Object
from asched.objects.pod import Pod
from asched.objects.selectors import NodeTerm
from asched.objects.storage import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from asched.snapshot.attachments import Attachments, attached_disks, disks_of
from asched.snapshot.claims import Claims
from asched.snapshot.free_volumes import FreeVolumes
from asched.snapshot.row import Row
from asched.snapshot.stock import Places, Stock, Table
from asched.state.catalog import Catalog

BEHIND_CLAIMS = (PersistentVolume, PersistentVolumeClaim, StorageClass, CSIDriver, CSIStorageCapacity, VolumeAttachment)
"""The kinds that change the rules only of pods that have claims. The plans of those are never kept."""


class _Referrers:
    """The keys of the objects that name something in one field."""

    def __init__(self, field: str) -> None:
        self._field = field
        self._keys: dict[str, set[str]] = {}

    def of(self, name: str) -> Collection[str]:
        return self._keys.get(name, ())

    def update(self, old: Object | None, new: Object | None) -> None:
        if old and (name := getattr(old, self._field)):
            self._keys[name].remove(old.key)
            if not self._keys[name]:
                del self._keys[name]
        if new and (name := getattr(new, self._field)):
            self._keys.setdefault(name, set()).add(new.key)


class Storage:
    def __init__(self, table: Table, catalog: Catalog, touch: Callable[[str], None]) -> None:
        """`touch` is told of each node on which an object's change may have taken or freed a slot."""
        self.claims = Claims()
        self.places = Places(table)
        self.free = FreeVolumes(self.places)
        self.attachments = Attachments()
        self.limited = Counter[str]()
        """By driver: how many nodes limit its attachments."""
        self._catalog = catalog
        self._touch = touch
        self._capacities: dict[str, Stock] = {}
        self._no_capacity = Stock(self.places)
        self._volumes_by_claim = _Referrers("claim")
        self._claims_by_volume = _Referrers("volume")
        self._claims_by_class = _Referrers("storage_class")
        self._attachments_by_volume = _Referrers("volume")

    def meant_for(self, claim: PersistentVolumeClaim) -> list[PersistentVolume]:
        """The volumes whose `claimRef` is this claim."""
        volumes = map(self._catalog.of(PersistentVolume).__getitem__, self._volumes_by_claim.of(claim.key))
        return [volume for volume in volumes if volume.is_meant_for(claim)]

    def capacity(self, storage_class: str) -> Stock:
        """The size of each entry is that of the largest volume that it allows, and its worth is what is free."""
        return self._capacities.get(storage_class, self._no_capacity)

    def add_pod(self, pod: Pod, row: Row) -> None:
        self.claims.add(pod, row)
        self._reconsider(pod)
        self.attachments.set_pod(pod.key, row.name, disks_of(pod, self._catalog))

    def remove_pod(self, pod: Pod) -> None:
        self.claims.remove(pod)
        self._reconsider(pod)
        self.attachments.set_pod(pod.key, "", ())

    def update(self, old: Object | None, new: Object | None) -> None:
        match either := new or old:
            case PersistentVolume():
                self._volumes_by_claim.update(old, new)
                self._offer(either.key)
                self._recount_claims(self._claims_by_volume.of(either.key))
                for key in self._attachments_by_volume.of(either.key):
                    self._recount_attachment(key)
            case PersistentVolumeClaim():
                self._claims_by_volume.update(old, new)
                self._claims_by_class.update(old, new)
                for claim in (old, new):
                    if isinstance(claim, PersistentVolumeClaim) and claim.volume:
                        self._offer(claim.volume)
                self._recount_claims((either.key,))
            case StorageClass():
                if not (isinstance(old, StorageClass) and new and old.provisioner == either.provisioner):
                    self._recount_claims(self._claims_by_class.of(either.key))
            case VolumeAttachment():
                self._attachments_by_volume.update(old, new)
                self._recount_attachment(either.key)
                if isinstance(old, VolumeAttachment):
                    self._touch(old.node)
            case CSIStorageCapacity():
                self._update_capacity(old, new)
            case CSINode():
                self.limited -= Counter(old.limits.keys() if isinstance(old, CSINode) else ())
                self.limited += Counter(new.limits.keys() if isinstance(new, CSINode) else ())

    def _reconsider(self, pod: Pod) -> None:
        if pod.assigned:
            for name in filter(None, pod.volumes.values()):
                self._offer(name)

    def _offer(self, name: str) -> None:
        """Puts the volume among the free ones, or takes it out."""
        self.free.discard(name)
        volume = self._catalog.of(PersistentVolume).get(name)
        if volume and volume.available and not volume.claim and name not in self.claims.reserved:
            naming = filter(None, map(self._catalog.of(PersistentVolumeClaim).get, self._claims_by_volume.of(name)))
            if not any(claim.bound or volume.would_bind(claim) for claim in naming):
                self.free.add(volume)

    def _recount_claims(self, claims: Collection[str]) -> None:
        for claim in claims:
            for key, row in self.claims.users.get(claim, {}).items():
                self.attachments.set_pod(key, row.name, disks_of(row.pods[key], self._catalog))
                self._touch(row.name)

    def _recount_attachment(self, key: str) -> None:
        if attachment := self._catalog.of(VolumeAttachment).get(key):
            self.attachments.set_listed(key, attachment.node, attached_disks(attachment, self._catalog))
            self._touch(attachment.node)
        else:
            self.attachments.set_listed(key, "", ())

    def _update_capacity(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old, CSIStorageCapacity) and old.key in (stock := self.capacity(old.storage_class)).names():
            self.places.leave(stock.remove(old.key))
            if not stock:
                del self._capacities[old.storage_class]
        if isinstance(new, CSIStorageCapacity) and new.nodes is not None and new.largest_bytes is not None:
            place = self.places.enter((NodeTerm(new.nodes),) if new.nodes else ())
            if new.storage_class not in self._capacities:
                self._capacities[new.storage_class] = Stock(self.places)
            self._capacities[new.storage_class].add(new.key, new.largest_bytes, place, new.free_bytes)
