"""Where the API server keeps each kind."""

from functools import cache

_GROUPS = {
    "ReplicaSet": "apps",
    "StatefulSet": "apps",
    "PriorityClass": "scheduling.k8s.io",
    "RuntimeClass": "node.k8s.io",
    "PodDisruptionBudget": "policy",
    "StorageClass": "storage.k8s.io",
    "CSINode": "storage.k8s.io",
    "Event": "events.k8s.io",
}


@cache
def _root_and_plural(kind: str) -> tuple[str, str]:
    root = f"/apis/{_GROUPS[kind]}/v1" if kind in _GROUPS else "/api/v1"
    return root, kind.lower() + ("es" if kind.endswith("s") else "s")


def collection(kind: str, namespace: str = "") -> str:
    root, plural = _root_and_plural(kind)
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


def item(kind: str, key: str) -> str:
    namespace, _, name = key.rpartition("/")
    return f"{collection(kind, namespace)}/{name}"
