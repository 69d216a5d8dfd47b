"""What the volume plugins share: following a pod's claims."""

from collections.abc import Collection

from asched.framework import wording
from asched.framework.plugin import UnplaceableError
from asched.objects import limits
from asched.objects.base import Object
from asched.objects.errors import quote
from asched.objects.pod import MISSING_OBJECT, Pod
from asched.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from asched.state.catalog import Catalog


def not_found(kind: str, name: str) -> UnplaceableError:
    return UnplaceableError(f'{kind} "{name[: limits.TEXT]}" not found', MISSING_OBJECT)


def ephemeral_claims(pod: Pod) -> Collection[str]:
    return {f"{pod.key}-{name}" for name in pod.shape.spec.ephemeral_volumes}


def known_claims(pod: Pod, catalog: Catalog) -> list[PersistentVolumeClaim]:
    known = catalog.of(PersistentVolumeClaim)
    if len(pod.claims) == 1:  # The usual case, at a third of the cost.
        return [claim] if (claim := known.get(pod.claims[0])) else []
    return list(filter(None, map(known.get, dict.fromkeys(pod.claims))))


def claims_of(pod: Pod, catalog: Catalog) -> list[PersistentVolumeClaim]:
    """Raises if one is missing, unless it is an ephemeral volume's. VolumeBinding has its own words for that."""
    claims = known_claims(pod, catalog)
    if len(claims) < len(pod.claims):
        ephemeral = ephemeral_claims(pod)
        for key in pod.claims:
            if key not in catalog.of(PersistentVolumeClaim) and key not in ephemeral:
                raise not_found("persistentvolumeclaim", key.partition("/")[2])
    return claims


def described(claim: PersistentVolumeClaim, catalog: Catalog) -> str:
    """A clause that names the claim and its class, and says how the claim stands."""
    class_name = quote(claim.storage_class, 256)
    subject = f"claim {quote(claim.name, 256)} " + (
        f"of class {class_name}" if claim.storage_class else "with no class"
    )
    storage_class = catalog.of(StorageClass).get(claim.storage_class)
    if claim.volume:
        return f"{subject} {'is bound to' if claim.bound else 'asks for'} volume {quote(claim.volume, 256)}"
    if claim.storage_class and storage_class is None:
        return f"{subject} waits for that class to exist"
    if storage_class is None or not storage_class.waits_for_consumer:
        return f"{subject} waits to be bound"
    return f"{subject} needs {wording.size(claim.size_bytes)}"


def is_own_claim(pod: Pod, changed: Object | None) -> bool:
    return isinstance(changed, PersistentVolumeClaim) and changed.key in pod.claims


def bears_on_claims(pod: Pod, changed: Object | None, catalog: Catalog) -> bool:
    """Whether it is one of the pod's claims, or a volume or class that one of them has or might get."""
    if not isinstance(changed, PersistentVolume | StorageClass):
        return is_own_claim(pod, changed)
    claims = known_claims(pod, catalog)
    if isinstance(changed, StorageClass):
        return any(claim.storage_class == changed.key for claim in claims)
    return any(
        claim.volume == changed.key
        if claim.volume
        else claim.storage_class == changed.storage_class and changed.claim in ("", claim.key)
        for claim in claims
    )
