"""What happens to a claim before any pod is scheduled: it gets the default class, and is bound or provisioned.

A claim whose class waits for its first consumer is left to the scheduler, unless it and a volume name each other.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.parse import parse_as
from asched.objects.parse.storage import BETA_CLASS, BIND_COMPLETED
from asched.objects.selectors import matches
from asched.objects.storage import MIGRATED, PersistentVolume, PersistentVolumeClaim, StorageClass
from asched.workloads.capacities import Capacities
from asched.workloads.fields import (
    CLAIM,
    POD,
    VOLUME,
    Key,
    Manifest,
    annotation,
    created_at,
    exists,
    field,
    is_deleting,
    key_of,
    mapping,
    mappings,
    merged,
    name_of,
    namespace_of,
    text,
    uid_of,
)
from asched.workloads.inventory import Inventory

_DEFAULT_MARKS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_SHARED_MODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})
_R = TypeVar("_R", bound=Object)


class _Offer(NamedTuple):
    manifest: Manifest
    volume: PersistentVolume


def ephemeral_claims(pod: Manifest) -> Iterator[tuple[int, Manifest]]:
    """The claim of each ephemeral volume, with that volume's index."""
    for index, volume in enumerate(mappings(pod, "spec", "volumes")):
        if template := mapping(volume, "ephemeral", "volumeClaimTemplate"):
            owner = {"apiVersion": "v1", "kind": POD, "name": name_of(pod), "controller": True}
            given = {
                name: value
                for name, value in mapping(template, "metadata").items()
                if name in ("labels", "annotations")
            }
            metadata = given | {
                "name": f"{name_of(pod)}-{text(volume, 'name')}",
                "namespace": namespace_of(pod),
                "ownerReferences": [owner | {"uid": uid} if (uid := uid_of(pod)) else owner],
            }
            yield index, {"apiVersion": "v1", "kind": CLAIM, "metadata": metadata, "spec": template.get("spec", {})}


def claim_names(pod: Manifest) -> Iterator[str]:
    for volume in mappings(pod, "spec", "volumes"):
        if name := text(volume, "persistentVolumeClaim", "claimName"):
            yield name
        elif "ephemeral" in volume:
            yield f"{name_of(pod)}-{text(volume, 'name')}"


class VolumeController:
    """It writes what it changes to the inventory. An invalid object is left as it is, for the parser to name."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._capacities = Capacities(inventory)

    def with_default_class(self, claim: Manifest) -> Manifest:
        """An empty `storageClassName` asks for no class. Only one that is left out gets the default."""
        given = field(claim, "spec", "storageClassName"), field(claim, "metadata", "annotations", BETA_CLASS)
        if not self._default_class or given != (None, None):
            return claim
        return merged(claim, {"spec": {"storageClassName": self._default_class}})

    def free_unclaimed(self) -> None:
        """A volume without a `claimRef` becomes available, whatever it was."""
        for volume in list(self._inventory.of_kind(VOLUME)):
            if text(volume, "status", "phase") not in ("", "Available") and not field(volume, "spec", "claimRef"):
                self._inventory.put(merged(volume, {"status": {"phase": "Available"}}))

    def sync(self, claim: Manifest) -> list[Manifest]:
        """Returns what has changed: nothing, the claim, or a volume and the claim."""
        if is_deleting(claim):
            return []
        if named := text(claim, "spec", "volumeName"):
            return self._sync_named(claim, named)
        if (wanted := _record(claim, PersistentVolumeClaim)) is None:
            return []
        volume = self._reserved_for(claim, wanted)
        if volume is None and not self._waits(wanted):
            volume = self._best_free(wanted) or self._provisioned(claim, wanted)
        if volume:
            return self._bind(claim, volume)
        if (classed := self.with_default_class(claim)) is not claim:  # A default class also serves older claims.
            self._inventory.put(classed)
            return self.sync(classed) or [classed]
        return []

    def complete(self, claim_key: str, volume_name: str, node_labels: Mapping[str, str]) -> list[Manifest]:
        """Binds a waiting claim to the volume that the scheduler chose. With no name, that is one to be provisioned.

        Only a volume that several nodes can share, or that uses up a reported capacity, is made. Any other stays with
        the node of its first pod. Raises NoSpaceError.
        """
        namespace, _, name = claim_key.partition("/")
        claim = self._inventory.get((CLAIM, namespace, name))
        if claim is None or (wanted := _record(claim, PersistentVolumeClaim)) is None or wanted.bound:
            return []
        volume = self._inventory.get((VOLUME, "", volume_name))
        storage_class = self._classes.get(wanted.storage_class)
        if not volume_name and storage_class and self._capacities.are_reported(storage_class):
            report = self._capacities.take(wanted, node_labels)
            volume = self._provisioned(claim, wanted)
            return [report, *(self._bind(claim, _confined(volume, report)) if volume else ())]
        if not volume_name and not _SHARED_MODES.isdisjoint(wanted.access_modes):
            volume = self._provisioned(claim, wanted)
        return self._bind(claim, volume) if volume else []

    def detach(self, leaving: Sequence[Manifest]) -> list[Manifest]:
        """Deletes and returns the VolumeAttachments that only these pods needed. Call it once the pods are gone."""
        mounts = self._mounts(leaving)
        attachments = list(self._inventory.of_kind("VolumeAttachment")) if mounts else []
        unused = mounts - self._mounts(self._inventory.of_kind(POD)) if attachments else set()
        detached = [
            each
            for each in attachments
            if (text(each, "spec", "nodeName"), text(each, "spec", "source", "persistentVolumeName")) in unused
        ]
        for each in detached:
            self._inventory.remove(key_of(each))
        return detached

    def _mounts(self, pods: Iterable[Manifest]) -> set[tuple[str, str]]:
        """The pairs of node and volume."""
        claims = ((pod, (CLAIM, namespace_of(pod), name)) for pod in pods for name in claim_names(pod))
        return {
            (text(pod, "spec", "nodeName"), text(self._inventory.get(key), "spec", "volumeName")) for pod, key in claims
        }

    def release(self, key: Key) -> list[Manifest]:
        """Deletes a claim. Returns the watch event for its volume, if it had one."""
        claim = self._inventory.get(key) or {}
        self._inventory.remove(key)
        volume = self._inventory.get((VOLUME, "", text(claim, "spec", "volumeName")))
        if volume is None:
            return []
        offer = _record(volume, PersistentVolume)
        storage_class = self._classes.get(offer.storage_class) if offer else None
        is_local = storage_class is not None and storage_class.provisioner == _NO_PROVISIONER
        if offer and is_local and text(volume, "spec", "persistentVolumeReclaimPolicy") in ("Delete", "Recycle"):
            # The provisioner of local disks wipes the disk and offers it again.
            volume = merged(volume, {"spec": {"claimRef": None}, "status": {"phase": "Available"}})
            self._inventory.put(volume)
            self.__dict__.pop("_offers", None)
            return [{"type": "MODIFIED", "object": volume}]
        self._inventory.remove(key_of(volume))
        return [{"type": "DELETED", "object": volume}]

    @cached_property
    def _classes(self) -> dict[str, StorageClass]:
        records = (_record(each, StorageClass) for each in self._inventory.of_kind("StorageClass"))
        return {each.key: each for each in records if each}

    @cached_property
    def _default_class(self) -> str:
        """Of several, the newest, and of those the first by name."""
        classes = self._inventory.of_kind("StorageClass")
        marked = [each for each in classes if any(annotation(each, mark) == "true" for mark in _DEFAULT_MARKS)]
        return name_of(max(sorted(marked, key=name_of), key=created_at, default={}))

    @cached_property
    def _offers(self) -> dict[Key | str, list[_Offer]]:
        """By the claim that they are reserved for, or else by class. The closest fit comes first."""
        found = (
            _Offer(each, volume)
            for each in self._inventory.of_kind(VOLUME)
            if (volume := _record(each, PersistentVolume))
        )
        offers = defaultdict[Key | str, list[_Offer]](list)
        for offer in sorted(
            found, key=lambda each: (len(each.volume.access_modes), each.volume.size_bytes, each.volume.key)
        ):
            offers[_claim_named_by(offer.manifest) or offer.volume.storage_class].append(offer)
        return offers

    def _sync_named(self, claim: Manifest, name: str) -> list[Manifest]:
        volume = self._inventory.get((VOLUME, "", name))
        if volume is None:
            return []
        is_bound = BIND_COMPLETED in mapping(claim, "metadata", "annotations")
        if _claim_named_by(volume):
            return self._bind(claim, volume) if not is_bound and _is_meant_for(volume, claim) else []
        if not is_bound:
            wanted = _record(claim, PersistentVolumeClaim)
            offer = _record(volume, PersistentVolume)
            if not (wanted and offer and wanted.storage_class == offer.storage_class and _suits(offer, wanted)):
                return []
        return self._bind(claim, volume)

    def _waits(self, claim: PersistentVolumeClaim) -> bool:
        storage_class = self._classes.get(claim.storage_class)
        return storage_class is not None and storage_class.waits_for_consumer

    def _reserved_for(self, claim: Manifest, wanted: PersistentVolumeClaim) -> Manifest | None:
        """Such a volume need not have the claim's class or labels."""
        for offer in self._offers.get(key_of(claim), ()):
            if self._is_untouched(offer) and _is_meant_for(offer.manifest, claim) and _suits(offer.volume, wanted):
                return offer.manifest
        return None

    def _best_free(self, wanted: PersistentVolumeClaim) -> Manifest | None:
        offers = self._offers.get(wanted.storage_class, [])
        for index, offer in enumerate(offers):
            if (
                _suits(offer.volume, wanted)
                and matches(wanted.selector, offer.volume.labels)
                and self._is_untouched(offer)
            ):
                return offers.pop(index).manifest
        return None

    def _is_untouched(self, offer: _Offer) -> bool:
        return self._inventory.get((VOLUME, "", offer.volume.key)) is offer.manifest

    def _provisioned(self, claim: Manifest, wanted: PersistentVolumeClaim) -> Manifest | None:
        """Nothing says in which of the allowed topologies the volume would be made, so all of them reach it.

        A dump's claim that could have been served at once, and still waits, is one that the provisioner has failed.
        """
        storage_class = self._classes.get(wanted.storage_class)
        if not storage_class or storage_class.provisioner == _NO_PROVISIONER:
            return None
        class_manifest = self._inventory.get(("StorageClass", "", storage_class.key)) or {}
        has_failed = exists(claim) and exists(class_manifest) and not storage_class.waits_for_consumer
        if has_failed or field(claim, "spec", "selector") is not None:  # Provisioners refuse a selector.
            return None
        name = f"pvc-{uid_of(claim) or uuid.uuid5(uuid.NAMESPACE_URL, wanted.key)}".lower()
        spec: Manifest = {
            "capacity": {"storage": str(wanted.size_bytes)},
            "accessModes": list(wanted.access_modes),
            "volumeMode": wanted.volume_mode,
            "storageClassName": storage_class.key,
            "csi": {"driver": MIGRATED.get(storage_class.provisioner, storage_class.provisioner), "volumeHandle": name},
        }
        if wanted.attributes_class:
            spec["volumeAttributesClassName"] = wanted.attributes_class
        if topologies := mappings(class_manifest, "allowedTopologies"):
            terms = [
                {"matchExpressions": [each | {"operator": "In"} for each in mappings(term, "matchLabelExpressions")]}
                for term in topologies
            ]
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
        return {"apiVersion": "v1", "kind": VOLUME, "metadata": {"name": name}, "spec": spec}

    def _bind(self, claim: Manifest, volume: Manifest) -> list[Manifest]:
        reference = {"namespace": namespace_of(claim), "name": name_of(claim), "uid": uid_of(claim) or None}
        bound = {"status": {"phase": "Bound"}}
        completed = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": name_of(volume)}}
        pair = [merged(volume, {"spec": {"claimRef": reference}} | bound), merged(claim, completed | bound)]
        for each in pair:
            self._inventory.put(each)
        return pair


def _record(manifest: Manifest, kind: type[_R]) -> _R | None:
    try:
        return parse_as(kind, manifest)
    except InvalidError:
        return None


def _confined(volume: Manifest, report: Manifest) -> Manifest:
    """To the nodes that reach the storage of a CSIStorageCapacity."""
    labels = mapping(report, "nodeTopology", "matchLabels")
    expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]
    expressions += mappings(report, "nodeTopology", "matchExpressions")
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}
    return merged(volume, {"spec": {"nodeAffinity": affinity}}) if expressions else volume


def _claim_named_by(volume: Manifest) -> Key | None:
    reference = mapping(volume, "spec", "claimRef")
    return (CLAIM, text(reference, "namespace") or "default", text(reference, "name")) if reference else None


def _is_meant_for(volume: Manifest, claim: Manifest) -> bool:
    """A reference with a uid is to one claim, and not to a later one of the same name."""
    uid = text(volume, "spec", "claimRef", "uid")
    is_stripped = exists(claim) and not uid_of(claim)
    return _claim_named_by(volume) == key_of(claim) and (uid in ("", uid_of(claim)) or is_stripped)


def _suits(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """Its class and labels aside."""
    return (
        volume.size_bytes >= claim.size_bytes
        and volume.volume_mode == claim.volume_mode
        and set(claim.access_modes) <= set(volume.access_modes)
        and volume.attributes_class == claim.attributes_class
        and not volume.deleting
    )
