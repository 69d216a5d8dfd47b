"""New pods made from existing ones: the successor of one that is evicted, and further replicas."""

import uuid
from collections.abc import Iterator, Mapping
from itertools import count

from asched.workloads import controllers, templates
from asched.workloads.fields import (
    CLAIM,
    POD,
    Key,
    Manifest,
    controller_of,
    is_deleting,
    mapping,
    mappings,
    merged,
    name_of,
    namespace_of,
    text,
    uid_of,
)
from asched.workloads.inventory import Inventory
from asched.workloads.schema import Workload
from asched.workloads.volumes import ephemeral_claims

_KEPT_METADATA = ("namespace", "labels", "annotations", "ownerReferences", "creationTimestamp")
_CLAIM_FIELDS = ("accessModes", "resources", "selector", "storageClassName", "volumeMode", "volumeAttributesClassName")
_MAX_STEM_CHARS = 200


def anew(pod: Manifest, name: str) -> Manifest:
    """The pod as its controller would create it. It keeps what webhooks have added, and the claims that it names."""
    metadata = {key: value for key, value in pod["metadata"].items() if key in _KEPT_METADATA} | {"name": name}
    if uid := uid_of(pod):
        metadata["uid"] = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{uid}/{name}"))
    return {"apiVersion": "v1", "kind": POD, "metadata": metadata, "spec": merged(pod["spec"], {"nodeName": None})}


def is_replaced(pod: Manifest, inventory: Inventory, workloads: Mapping[Key, Workload]) -> bool:
    """Whether a controller creates another once this pod is gone. Most have done so if it is terminating already."""
    owner = controller_of(pod)
    if owner is None or owner[0] == "Node" or is_deleting(inventory.get(owner) or {}):
        return False
    if not is_deleting(pod):
        return True
    workload = workloads.get(owner)
    if workload is None:
        return owner[0] in ("StatefulSet", "DaemonSet")
    if workload.kind == "StatefulSet":
        replicas = workload.spec.replicas
        return replicas is None or controllers.ordinal_of(pod, workload.name) in controllers.ordinals(
            workload, replicas
        )
    if workload.kind == "Job":
        return controllers.waits_for_failure(workload) and not (workload.spec.suspend or workload.status.has_ended)
    return workload.kind == "DaemonSet"


def has_own_claims(pod: Manifest) -> bool:
    return bool(_stateful_volumes(pod)) or any(ephemeral_claims(pod))


def further_replicas(
    pod: Manifest, inventory: Inventory, workload: Workload | None
) -> Iterator[tuple[Manifest, list[Manifest]]]:
    """Endless copies under free names, each with the claims that its StatefulSet would make for it."""
    own = _stateful_volumes(pod)
    owner = controller_of(pod)
    is_stateful = owner is not None and owner[0] == "StatefulSet"
    prefix = owner[2] if owner and is_stateful else f"{name_of(pod)[:_MAX_STEM_CHARS].rstrip('.-')}-copy"
    for number in count(workload.spec.ordinals.start if workload else 0):
        name = f"{prefix}-{number}"
        if (POD, namespace_of(pod), name) in inventory:
            continue
        volumes = [
            merged(each, {"persistentVolumeClaim": {"claimName": f"{each['name']}-{name}"}}) if each in own else each
            for each in mappings(pod, "spec", "volumes")
        ]
        if workload:
            claims = [templates.stateful_claim(workload, each, name) for each in workload.spec.volume_claim_templates]
        else:
            models = ((each["name"], inventory.get((CLAIM, namespace_of(pod), _claim_name(each)))) for each in own)
            claims = [_claim_like(model, f"{volume}-{name}") for volume, model in models if model]
        yield merged(anew(pod, name), {"spec": {"volumes": volumes}}), claims


def _claim_name(volume: Manifest) -> str:
    return text(volume, "persistentVolumeClaim", "claimName")


def _stateful_volumes(pod: Manifest) -> list[Manifest]:
    """Those that come from a StatefulSet's claim templates."""
    owner = controller_of(pod)
    volumes = mappings(pod, "spec", "volumes") if owner and owner[0] == "StatefulSet" else []
    return [each for each in volumes if _claim_name(each) == f"{text(each, 'name')}-{name_of(pod)}"]


def _claim_like(model: Manifest, name: str) -> Manifest:
    spec = {key: value for key, value in mapping(model, "spec").items() if key in _CLAIM_FIELDS}
    return {
        "apiVersion": "v1",
        "kind": CLAIM,
        "metadata": {"name": name, "namespace": namespace_of(model)},
        "spec": spec,
    }
