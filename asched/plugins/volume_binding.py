"""VolumeBinding: a pod goes where its volumes are, or where the claims that wait for it can get one."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from heapq import merge
from typing import ClassVar

import numpy as np
from msgspec import Struct

from asched.framework.hints import node_relabelled, pod_leaves
from asched.framework.plugin import Args, FrameworkPlugin, UnplaceableError
from asched.framework.rules import Check
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.memo import FEW
from asched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node
from asched.objects.pod import MISSING_OBJECT, Assignment, Pod
from asched.objects.selectors import NodeSelector, NodeTerm, Requirement, Selector, matches, selects_node
from asched.objects.storage import CINDER, EBS, GCE_PD, CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass
from asched.plugins.node_affinity import IsSelected
from asched.plugins.node_resources_fit import ShapePoint
from asched.plugins.volumes import bears_on_claims, claims_of, not_found
from asched.snapshot.columns import Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog

Label = tuple[str, str]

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


def _reaches(volume: PersistentVolume) -> Check | None:
    plain = IsSelected((), volume.node_affinity, _OUT_OF_REACH)
    if volume.disk and volume.disk.plugin in _CSI_ZONE and (volume.node_affinity or volume.labels):
        as_csi = IsSelected((), _migrated_affinity(volume, _CSI_ZONE[volume.disk.plugin]))
        return ReachesMigrated(Migrates(volume.disk.plugin), as_csi, plain)
    return plain if volume.node_affinity else None


Offer = tuple[str, NodeSelector]
"""A volume, with its node affinity."""


class _Pool(Struct, frozen=True, cache_hash=True, dict=True):
    """Volumes of one kind, smallest first."""

    sizes: tuple[int, ...]
    offers: tuple[Offer, ...]

    @classmethod
    def of(cls, volumes: list[PersistentVolume]) -> "_Pool":
        volumes = sorted(volumes, key=lambda volume: (volume.size_bytes, volume.key))
        offers = tuple([(volume.key, volume.node_affinity) for volume in volumes])
        return cls(tuple([volume.size_bytes for volume in volumes]), offers)

    @cached_property
    def _places(self) -> dict[Label | None, list[int]]:
        """By a label that a node must have to reach them, or None."""
        places: dict[Label | None, list[int]] = {}
        for place, (_, where) in enumerate(self.offers):
            for anchor in {anchor for term in where for anchor in _anchors(term.labels)} if where else (None,):
                places.setdefault(anchor, []).append(place)
        return places

    def fitting(self, size_bytes: int, row: Row | None) -> Iterable[Offer]:
        """Those of at least this size. With a row, most that it cannot reach are left out."""
        start = bisect_left(self.sizes, size_bytes)
        if row is None or len(self.offers) <= FEW:
            return self.offers[start:]
        lists = filter(None, map(self._places.get, (None, *row.labels.items())))
        return map(self.offers.__getitem__, merge(*(each[bisect_left(each, start) :] for each in lists)))


class _Market:
    """The volumes that could serve one pod's claims. Claims that differ only in size share one search."""

    def __init__(self, catalog: Catalog) -> None:
        self._by_claim: dict[str, list[PersistentVolume]] = {}
        for volume in catalog.of(PersistentVolume).values():
            self._by_claim.setdefault(volume.claim, []).append(volume)
        self._pools: dict[tuple[object, ...], _Pool] = {}

    def pool(self, claim: PersistentVolumeClaim) -> _Pool:
        """A volume that is already meant for the claim excludes the others."""
        if meant := [volume for volume in self._of_kind(claim, claim.key) if volume.size_bytes >= claim.size_bytes]:
            return _Pool.of(meant)
        needs = claim.storage_class, claim.volume_mode, claim.selector, claim.access_modes
        if needs not in self._pools:
            modes = set(claim.access_modes)
            free = [
                volume
                for volume in self._of_kind(claim, "")
                if volume.available and matches(claim.selector, volume.labels) and modes.issubset(volume.access_modes)
            ]
            self._pools[needs] = _Pool.of(free)
        return self._pools[needs]

    def _of_kind(self, claim: PersistentVolumeClaim, meant_for: str) -> list[PersistentVolume]:
        return [
            volume
            for volume in self._by_claim.get(meant_for, ())
            if volume.storage_class == claim.storage_class and volume.volume_mode == claim.volume_mode
        ]


class Waiting(Struct, frozen=True):
    """A claim that waits for its first consumer, and the ways in which it could be served."""

    claim: PersistentVolumeClaim
    pool: _Pool
    provisioned_in: NodeSelector | None
    """None if its class provisions nothing."""

    def ways(self, snapshot: Snapshot, row: Row | None = None) -> Iterator[Offer]:
        """What is left of them after other pods' choices, best first. The empty name means to provision."""
        offers = self.pool.fitting(self.claim.size_bytes, row)
        promise = snapshot.claims.promise(self.claim.key)
        if promise and promise[0]:
            yield from (offer for offer in offers if offer[0] == promise[0])
        elif selected := self.claim.selected_node or (promise[1].name if promise else ""):
            yield "", (NodeTerm(names=(Requirement("", "In", (selected,)),)),)
        else:
            yield from (offer for offer in offers if offer[0] not in snapshot.claims.reserved)
            if self.provisioned_in is not None:
                yield "", self.provisioned_in


def _anchors(selector: Selector) -> list[Label | None]:
    """Whatever the selector matches has exactly one of these labels. None stands for any."""
    for requirement in selector:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
    return [None]


def _as_bits(rows: Mask) -> int:
    return int.from_bytes(np.packbits(rows, bitorder="little").tobytes(), "little")


class CanServeClaims(Check, frozen=True):
    reason: ClassVar[str] = "node(s) didn't find available persistent volumes to bind"
    reserves: ClassVar[bool] = True
    waiting: tuple[Waiting, ...]
    """Smallest first, so that a small claim does not take the only large volume."""

    def choose(self, row: Row, snapshot: Snapshot) -> dict[str, str] | None:
        chosen: dict[str, str] = {}
        seen: set[str] = set()  # A volume that one claim has looked at is either taken or out of reach.
        for waiting in self.waiting:
            for volume, where in waiting.ways(snapshot, row):
                if volume not in seen:
                    if volume:
                        seen.add(volume)
                    if selects_node(where, row.name, row.labels):
                        chosen[waiting.claim.key] = volume
                        break
            else:
                return None
        return chosen

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return self.choose(row, snapshot) is not None

    def all(self, snapshot: Snapshot) -> Mask:
        """Sets of rows are the bits of an integer here: there is a step per claim and volume, and it must be cheap."""
        reach = cache(lambda where: _as_bits(snapshot.cached(IsSelected((), where))))
        passes = _as_bits(snapshot.live)
        untaken: dict[str, int] = {}
        for waiting in self.waiting:
            unserved = passes
            for volume, where in waiting.ways(snapshot):
                if not unserved:
                    break
                rows = untaken[volume] if volume in untaken else reach(where)
                if serves := unserved & rows:
                    rows ^= serves
                    unserved ^= serves
                if volume:
                    untaken[volume] = rows
            passes ^= unserved
        packed = np.frombuffer(passes.to_bytes(-(-snapshot.width // 8), "little"), np.uint8)
        return np.unpackbits(packed, count=snapshot.width, bitorder="little").astype(np.bool_)

    def reserve(self, row: Row, snapshot: Snapshot) -> tuple[Assignment, ...]:
        return tuple(Assignment(claim, volume) for claim, volume in (self.choose(row, snapshot) or {}).items())


def _waiting(claim: PersistentVolumeClaim, market: _Market, snapshot: Snapshot) -> Waiting:
    storage_class = snapshot.catalog.of(StorageClass).get(claim.storage_class)
    if claim.volume or storage_class is None or not storage_class.waits_for_consumer:
        raise UnplaceableError("pod has unbound immediate PersistentVolumeClaims")
    pool = market.pool(claim)
    return Waiting(claim, pool, None if storage_class.provisioner in _NO_PROVISIONER else storage_class.topologies)


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: int = 600
    shape: tuple[ShapePoint, ...] = ()

    def errors(self) -> Sequence[InvalidError]:
        errors = [InvalidError("bindTimeoutSeconds", "must not be negative")] * (self.bind_timeout_seconds < 0)
        if self.shape:
            errors.append(InvalidError("shape", "is not supported: it needs the alpha feature StorageCapacityScoring"))
        return errors


class VolumeBinding(FrameworkPlugin):
    name = "VolumeBinding"
    points = ("preFilter", "filter", "reserve", "preBind", "preScore", "score")
    reads_requests = False
    args_type = VolumeBindingArgs
    wakes_on = (Node, Pod, CSINode, PersistentVolumeClaim, PersistentVolume, StorageClass)
    wakes_on_arrivals = False

    @classmethod
    def effective_args(cls, args: VolumeBindingArgs) -> None:
        """Its args are only checked."""

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        if not pod.claims:
            return ()
        claims = claims_of(pod, snapshot.catalog)
        for claim in claims:
            if claim.lost:
                message = (
                    f'persistentvolumeclaim "{claim.name}" bound to non-existent persistentvolume "{claim.volume}"'
                )
                raise UnplaceableError(message, MISSING_OBJECT)
            if claim.deleting:
                raise UnplaceableError(f'persistentvolumeclaim "{claim.name}" is being deleted')
        waiting = []
        if unbound := {claim.key: claim for claim in claims if not claim.bound}:
            market = _Market(snapshot.catalog)
            waiting = [_waiting(claim, market, snapshot) for claim in unbound.values()]
        checks: list[Check] = []
        for claim in claims:
            if claim.bound:
                if (volume := snapshot.catalog.of(PersistentVolume).get(claim.volume)) is None:
                    raise not_found("persistentvolume", claim.volume)
                if check := _reaches(volume):
                    checks.append(check)
        if waiting:
            checks.append(CanServeClaims(tuple(sorted(waiting, key=lambda each: each.claim.size_bytes))))
        return checks

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if isinstance(old or new, Pod):
            left = pod_leaves(old, new)
            return left is not None and bool(left.volumes)
        if isinstance(old, PersistentVolume) and old.claim in pod.claims:
            return True  # While it was meant for that claim, it excluded all other volumes.
        return isinstance(old or new, CSINode) or node_relabelled(old, new) or bears_on_claims(pod, new, catalog)
