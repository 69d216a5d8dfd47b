"""VolumeZone: a volume labelled with zones or regions is reachable only from those."""

from collections.abc import Iterable, Sequence

from asched.framework.hints import node_relabelled
from asched.framework.plugin import FrameworkPlugin, UnplaceableError
from asched.framework.rules import Check
from asched.objects.base import Object
from asched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node
from asched.objects.pod import Pod
from asched.objects.selectors import NodeTerm, Requirement
from asched.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from asched.plugins.node_affinity import IsSelected
from asched.plugins.volumes import bears_on_claims, claims_of, described, known_claims, not_found
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog

_SUCCESSOR = {ZONE: ZONE, REGION: REGION, BETA_ZONE: ZONE, BETA_REGION: REGION}
# A node with none of the labels is taken to be in a cluster of one zone.
_UNZONED = NodeTerm(tuple(Requirement(key, "DoesNotExist") for key in _SUCCESSOR))


def _within(key: str, values: tuple[str, ...]) -> IsSelected:
    terms = [_UNZONED, NodeTerm((Requirement(key, "In", values),))]
    if _SUCCESSOR[key] != key:
        terms.append(NodeTerm((Requirement(key, "DoesNotExist"), Requirement(_SUCCESSOR[key], "In", values))))
    return IsSelected((), tuple(terms), "node(s) had no available volume zone")


def _check_waits(claim: PersistentVolumeClaim, catalog: Catalog) -> None:
    if not claim.storage_class:
        raise UnplaceableError("PersistentVolumeClaim had no pv name and storageClass name")
    if (storage_class := catalog.of(StorageClass).get(claim.storage_class)) is None:
        raise not_found("storageclass.storage.k8s.io", claim.storage_class)
    if not storage_class.waits_for_consumer:
        raise UnplaceableError("PersistentVolume had no name")


class VolumeZone(FrameworkPlugin):
    name = "VolumeZone"
    points = ("preFilter", "filter")
    reads_requests = False
    reads_claims = True
    wakes_on = (Node, PersistentVolumeClaim, PersistentVolume, StorageClass)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        if not pod.claims:
            return ()
        checks = []
        for claim in claims_of(pod, snapshot.catalog):
            if not claim.volume:
                _check_waits(claim, snapshot.catalog)
            elif (volume := snapshot.catalog.of(PersistentVolume).get(claim.volume)) is None:
                raise not_found("persistentvolume", claim.volume)
            else:
                for key, text in volume.labels.items():
                    if key in _SUCCESSOR and all(values := tuple(text.split("__"))):
                        checks.append(_within(key, values))
        return checks

    def details(self, pod: Pod, catalog: Catalog) -> Iterable[str]:
        for claim in known_claims(pod, catalog):
            volume = catalog.of(PersistentVolume).get(claim.volume)
            if volume is None or not volume.labels.keys().isdisjoint(_SUCCESSOR):
                yield described(claim, catalog)

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        return new is not None and (node_relabelled(old, new) or bears_on_claims(pod, new, catalog))
