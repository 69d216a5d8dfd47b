"""What the volume plugins share: following a pod's claims."""

from asched.framework.plugin import UnplaceableError
from asched.objects.base import Object
from asched.objects.pod import MISSING_OBJECT, Pod
from asched.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from asched.state.catalog import Catalog


def not_found(kind: str, name: str) -> UnplaceableError:
    return UnplaceableError(f'{kind} "{name}" not found', MISSING_OBJECT)


def claims_of(pod: Pod, catalog: Catalog) -> list[PersistentVolumeClaim]:
    known = catalog.of(PersistentVolumeClaim)
    for key in pod.claims:
        if key not in known:
            raise not_found("persistentvolumeclaim", key.partition("/")[2])
    return [known[key] for key in pod.claims]


def is_own_claim(pod: Pod, changed: Object | None) -> bool:
    return isinstance(changed, PersistentVolumeClaim) and changed.key in pod.claims


def bears_on_claims(pod: Pod, changed: Object | None, catalog: Catalog) -> bool:
    """Whether it is one of the pod's claims, or a volume or class that one of them has or might get."""
    if not isinstance(changed, PersistentVolume | StorageClass):
        return is_own_claim(pod, changed)
    claims = filter(None, map(catalog.of(PersistentVolumeClaim).get, pod.claims))
    if isinstance(changed, StorageClass):
        return any(claim.storage_class == changed.key for claim in claims)
    return any(
        claim.volume == changed.key if claim.volume else claim.storage_class == changed.storage_class
        for claim in claims
    )
