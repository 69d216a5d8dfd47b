"""Where the API server keeps each kind."""

from asched.objects.parse import KINDS


def collection(kind: str, namespace: str = "", api_version: str = "") -> str:
    """Without `api_version`, in the kind's preferred one."""
    entry = KINDS[kind]
    root = f"/{'apis' if entry.group else 'api'}/{api_version or entry.api_versions[0]}"
    return f"{root}/namespaces/{namespace}/{entry.plural}" if namespace else f"{root}/{entry.plural}"


def item(kind: str, key: str) -> str:
    namespace, _, name = key.rpartition("/")
    return f"{collection(kind, namespace)}/{name}"
