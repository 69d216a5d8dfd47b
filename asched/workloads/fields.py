"""Reading manifests that are not validated yet, in which any field may have any type."""

from typing import Any

from asched.objects.parse import KINDS
from asched.objects.parse.selectors import REQUIRED
from asched.objects.pod import FINISHED

Manifest = dict[str, Any]
Key = tuple[str, str, str]
"""Kind, namespace and name. The namespace is empty for a kind that has none."""

POD = "Pod"
CLAIM = "PersistentVolumeClaim"
VOLUME = "PersistentVolume"
_CLUSTER_WIDE = frozenset(kind.name for kind in KINDS.values() if not kind.namespaced)


def field(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def text(value: Any, *path: str | int) -> str:
    """It repeats `field` to save a call, since it runs dozens of times for each pod of a dump."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return ""
    return value if isinstance(value, str) else ""


def mapping(value: Any, *path: str | int) -> Manifest:
    found = field(value, *path)
    return found if isinstance(found, dict) else {}


def mappings(value: Any, *path: str | int) -> list[Manifest]:
    found = field(value, *path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def merged(manifest: Manifest, patch: Manifest) -> Manifest:
    """A copy with the patch's fields, where None removes one. What is no mapping stays, for the parser to refuse."""
    if not isinstance(manifest, dict):
        return manifest
    result = dict(manifest)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name, {}), value) if isinstance(value, dict) else value
    return result


def name_of(manifest: Manifest) -> str:
    return text(manifest, "metadata", "name")


def namespace_of(manifest: Manifest) -> str:
    return text(manifest, "metadata", "namespace") or "default"


def key_of(manifest: Manifest) -> Key:
    kind = text(manifest, "kind")
    return kind, "" if kind in _CLUSTER_WIDE else namespace_of(manifest), name_of(manifest)


def full_name(manifest: Manifest) -> str:
    """The key of its record."""
    return "/".join(filter(None, key_of(manifest)[1:]))


def label(manifest: Manifest, key: str) -> str:
    return text(manifest, "metadata", "labels", key)


def annotation(manifest: Manifest, key: str) -> str:
    """YAML makes a boolean or a number of one that lacks its quotes."""
    value = field(manifest, "metadata", "annotations", key)
    return str(value).lower() if isinstance(value, int) else text(value)


def uid_of(manifest: Manifest) -> str:
    return text(manifest, "metadata", "uid")


def created_at(manifest: Manifest) -> str:
    """A text that sorts as the time does. What is not created yet is the newest."""
    return text(manifest, "metadata", "creationTimestamp") or "~"


def exists(manifest: Manifest) -> bool:
    """Whether it describes an object that a cluster has, and so has been through admission."""
    stamped = uid_of(manifest) or text(manifest, "metadata", "creationTimestamp")
    return bool(stamped or text(manifest, "status", "phase") or text(manifest, "spec", "nodeName"))


def is_deleting(manifest: Manifest) -> bool:
    return bool(field(manifest, "metadata", "deletionTimestamp"))


def controller_of(manifest: Manifest) -> Key | None:
    for reference in mappings(manifest, "metadata", "ownerReferences"):
        if reference.get("controller"):
            return text(reference, "kind"), namespace_of(manifest), text(reference, "name")
    return None


def phase_of(pod: Manifest) -> str:
    """A pod that was written with a node and no phase runs there."""
    return text(pod, "status", "phase") or ("Running" if text(pod, "spec", "nodeName") else "Pending")


def is_finished(pod: Manifest) -> bool:
    return phase_of(pod) in FINISHED


def is_active(pod: Manifest) -> bool:
    """Whether its controller counts it as a replica."""
    return not is_finished(pod) and not is_deleting(pod)


def is_ready(pod: Manifest) -> bool:
    """A running pod is, unless its conditions say otherwise."""
    verdicts = [
        str(each.get("status")) for each in mappings(pod, "status", "conditions") if each.get("type") == "Ready"
    ]
    return verdicts == ["True"] if verdicts else phase_of(pod) == "Running"


def daemon_node(pod: Manifest) -> str:
    """The node that it is on, or is pinned to."""
    terms = field(pod, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    return text(pod, "spec", "nodeName") or text(terms, 0, "matchFields", 0, "values", 0)
