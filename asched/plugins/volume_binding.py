"""VolumeBinding: a pod goes where its volumes are, or where the claims that wait for it can get one."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from asched.framework.hints import node_relabelled, pod_leaves
from asched.framework.plugin import Args, FrameworkPlugin, UnplaceableError
from asched.framework.rules import Check, Finding, Score
from asched.objects import limits
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node
from asched.objects.pod import MISSING_OBJECT, Pod
from asched.objects.selectors import NodeSelector, NodeTerm, Requirement, Selector
from asched.objects.storage import (
    CINDER,
    EBS,
    GCE_PD,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from asched.plugins.node_affinity import IsSelected
from asched.plugins.node_resources_fit import RatioArgs, ShapePoint
from asched.plugins.volume_matching import Waiting, checks_for
from asched.plugins.volume_scoring import StorageUse
from asched.plugins.volumes import bears_on_claims, described, ephemeral_claims, known_claims, not_found
from asched.snapshot.columns import Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog

_CSI_ZONE = {
    EBS: "topology.ebs.csi.aws.com/zone",
    GCE_PD: "topology.gke.io/zone",
    CINDER: "topology.cinder.csi.openstack.org/zone",
}
_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
_OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"


def _migrated_affinity(volume: PersistentVolume, csi_key: str) -> NodeSelector:
    """An in-tree volume's zones, under the label that its CSI driver puts on nodes."""
    used = {requirement.key for term in volume.node_affinity for requirement in term.labels}
    is_beta = ZONE not in used and (BETA_ZONE in used or (ZONE not in volume.labels and BETA_ZONE in volume.labels))
    zone_key = BETA_ZONE if is_beta else ZONE
    renamed = {zone_key: csi_key} | ({BETA_REGION: REGION} if is_beta else {})
    added: tuple[Requirement, ...] = ()
    if zone_key not in used and (zones := volume.labels.get(zone_key)):
        added = (Requirement(csi_key, "In", tuple(zones.split("__"))),)
    terms = volume.node_affinity or ((NodeTerm(),) if added else ())
    return tuple(
        NodeTerm(
            (*(Requirement(renamed.get(r.key, r.key), r.operator, r.values) for r in term.labels), *added), term.names
        )
        for term in terms
    )


class Migrates(Check, frozen=True):
    """The node has handed this in-tree plugin over to its CSI driver."""

    reads: ClassVar[Reads] = Reads.NODE
    plugin: str

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        node = snapshot.catalog.of(CSINode).get(row.name)
        return node is not None and self.plugin in node.migrated


class ReachesMigrated(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    reason: ClassVar[str] = _OUT_OF_REACH
    migrates: Migrates
    as_csi: IsSelected
    as_in_tree: IsSelected

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return (self.as_csi if self.migrates.one(row, snapshot) else self.as_in_tree).one(row, snapshot)

    def all(self, snapshot: Snapshot) -> Mask:
        return np.where(snapshot.cached(self.migrates), self.as_csi.all(snapshot), self.as_in_tree.all(snapshot))


Reaches = IsSelected | ReachesMigrated


def _reaches(volume: PersistentVolume) -> Reaches | None:
    plain = IsSelected((), volume.node_affinity, _OUT_OF_REACH)
    if volume.disk and volume.disk.plugin in _CSI_ZONE and (volume.node_affinity or volume.labels):
        as_csi = IsSelected((), _migrated_affinity(volume, _CSI_ZONE[volume.disk.plugin]))
        return ReachesMigrated(Migrates(volume.disk.plugin), as_csi, plain)
    return plain if volume.node_affinity else None


class ReachesVolumes(Check, frozen=True):
    """It reads only the node. But a local volume's column serves one pod, and would push others out of the cache."""

    reason: ClassVar[str] = _OUT_OF_REACH
    volumes: tuple[tuple[PersistentVolumeClaim, Reaches], ...]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return all(reaches.one(row, snapshot) for _, reaches in self.volumes)

    def all(self, snapshot: Snapshot) -> Mask:
        passes = np.ones(snapshot.width, np.bool_)
        for _, reaches in self.volumes:
            passes &= reaches.all(snapshot)
        return passes

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        return rows & self.all(snapshot)

    def after_evicting(self, snapshot: Snapshot, priority: int) -> Mask:
        return self.all(snapshot)

    def _first_unmet(self, row: Row, snapshot: Snapshot) -> tuple[PersistentVolumeClaim, Check]:
        return next(each for each in self.volumes if not each[1].one(row, snapshot))

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        claim, reaches = self._first_unmet(rows[0], snapshot)
        needs = reaches.finding(rows, snapshot).detail
        return Finding(described(claim, snapshot.catalog) + (needs and f", which {needs}"))

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return self._first_unmet(row, snapshot)[1].remedy(row, leavers, snapshot)


def _check_usable(pod: Pod, catalog: Catalog) -> None:
    ephemeral = ephemeral_claims(pod)
    for key in pod.claims:
        name = key.partition("/")[2][: limits.TEXT]
        if (claim := catalog.of(PersistentVolumeClaim).get(key)) is None:
            if key not in ephemeral:
                raise not_found("persistentvolumeclaim", name)
            message = f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
            raise UnplaceableError(message, MISSING_OBJECT)
        if claim.lost:
            volume = claim.volume[: limits.TEXT]
            message = f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{volume}"'
            raise UnplaceableError(message, MISSING_OBJECT)
        if claim.deleting:
            raise UnplaceableError(f'persistentvolumeclaim "{name}" is being deleted')
        if key in ephemeral and not _owns(pod, claim):
            raise UnplaceableError(f"PVC {key} was not created for pod {pod.key} (pod is not owner)")


def _owns(pod: Pod, claim: PersistentVolumeClaim) -> bool:
    """A producer cannot know a uid that asched makes up, so then the name decides."""
    return claim.owner is None or (claim.owner == pod.name and (not pod.named_uid or claim.owner_uid in ("", pod.uid)))


def _waiting(claim: PersistentVolumeClaim, catalog: Catalog) -> Waiting | None:
    """For a claim that is not bound. None if binding it is not up to the scheduler."""
    if claim.volume:  # Kubernetes' controller would bind it at once, but asched may be running without one.
        volume = catalog.of(PersistentVolume).get(claim.volume)
        return Waiting(claim, None) if volume and volume.would_bind(claim) else None
    storage_class = catalog.of(StorageClass).get(claim.storage_class)
    if storage_class is None or not storage_class.waits_for_consumer:
        return None
    if storage_class.provisioner in _NO_PROVISIONER:
        return Waiting(claim, None)
    driver = catalog.of(CSIDriver).get(storage_class.provisioner)
    return Waiting(claim, storage_class.topologies, driver is not None and driver.reports_capacity)


def _all_waiting(claims: list[PersistentVolumeClaim], catalog: Catalog) -> tuple[Waiting, ...] | None:
    """None if one of the claims must be bound by others first."""
    unbound = [claim for claim in claims if not claim.bound]
    waiting = tuple(filter(None, (_waiting(claim, catalog) for claim in unbound)))
    named = [claim.volume for claim in unbound if claim.volume]
    return waiting if len(waiting) == len(unbound) and len(set(named)) == len(named) else None


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: int = 600
    shape: tuple[ShapePoint, ...] = ()

    def errors(self) -> Sequence[InvalidError]:
        errors = [InvalidError("bindTimeoutSeconds", "must not be negative")] * (self.bind_timeout_seconds < 0)
        return [*errors, *RatioArgs(self.shape).shape_errors("shape")] if self.shape else errors


class VolumeBinding(FrameworkPlugin):
    name = "VolumeBinding"
    points = ("preFilter", "filter", "reserve", "preBind", "preScore", "score")
    reads_requests = False
    reads_claims = True
    args_type = VolumeBindingArgs
    wakes_on = (
        Node,
        Pod,
        CSINode,
        PersistentVolumeClaim,
        PersistentVolume,
        StorageClass,
        CSIDriver,
        CSIStorageCapacity,
    )
    wakes_on_arrivals = False
    gives_every_reason = True

    def __init__(self, args: VolumeBindingArgs) -> None:
        self._curve = RatioArgs(args.shape).curve() if args.shape else ()

    @classmethod
    def effective_args(cls, args: VolumeBindingArgs) -> object:
        return args.shape or None

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        if not pod.claims:
            return ()
        catalog = snapshot.catalog
        _check_usable(pod, catalog)
        claims = known_claims(pod, catalog)
        if (waiting := _all_waiting(claims, catalog)) is None:
            raise UnplaceableError("pod has unbound immediate PersistentVolumeClaims")
        confined = []
        for claim in claims:
            if claim.bound:
                if (volume := catalog.of(PersistentVolume).get(claim.volume)) is None:
                    raise not_found("persistentvolume", claim.volume)
                if reaches := _reaches(volume):
                    confined.append((claim, reaches))
        return [ReachesVolumes(tuple(confined)), *checks_for(waiting)] if confined else checks_for(waiting)

    def score(self, pod: Pod, snapshot: Snapshot) -> Score | None:
        if not (self._curve and pod.claims):
            return None
        waiting = _all_waiting(known_claims(pod, snapshot.catalog), snapshot.catalog)
        return StorageUse(waiting, self._curve) if waiting else None

    def details(self, pod: Pod, catalog: Catalog) -> Iterable[str]:
        """Of the claims that are most likely to blame."""
        claims = known_claims(pod, catalog)
        volumes = catalog.of(PersistentVolume)
        bound = [(claim, volumes.get(claim.volume)) for claim in claims if claim.bound]
        unbound = [claim for claim in claims if not claim.bound]
        broken = [claim for claim in claims if claim.lost or claim.deleting]
        broken += [claim for claim in unbound if _waiting(claim, catalog) is None]
        broken += [claim for claim, volume in bound if volume is None]
        confined = [claim for claim, volume in bound if volume and _reaches(volume)]
        return (described(claim, catalog) for claim in broken or unbound + confined)

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        match new or old:
            case Pod():
                left = pod_leaves(old, new)
                return left is not None and bool(left.volumes)
            case CSINode() | CSIDriver():
                return True
            case CSIStorageCapacity():
                claims = known_claims(pod, catalog)
                return any(_nodes_with_room(new, claim) not in (None, _nodes_with_room(old, claim)) for claim in claims)
        if isinstance(old, PersistentVolume) and old.claim in pod.claims:
            return True  # While it was meant for that claim, it excluded all other volumes.
        if isinstance(old, PersistentVolumeClaim) and bears_on_claims(
            pod, catalog.of(PersistentVolume).get(old.volume), catalog
        ):
            return True  # While that claim named the volume, no other could take it.
        return node_relabelled(old, new) or bears_on_claims(pod, new, catalog)


def _nodes_with_room(capacity: Object | None, claim: PersistentVolumeClaim) -> Selector | None:
    if not isinstance(capacity, CSIStorageCapacity) or claim.bound or capacity.storage_class != claim.storage_class:
        return None
    return capacity.nodes if capacity.largest_bytes is not None and capacity.largest_bytes >= claim.size_bytes else None
