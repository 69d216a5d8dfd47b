"""What a tenant may send: objects of its own namespace that claim no more than any other team's."""

from asched.objects.base import Object
from asched.objects.errors import InvalidError, quote
from asched.objects.parse.kinds import Kind
from asched.objects.pod import PREEMPTIBLE_ANNOTATION, Pod

_SYSTEM_CLASSES = "system-"
_BEARING_ON_ALL = ("CSIStorageCapacity",)
"""Kinds that have a namespace, and yet count for the pods of every other."""


def check_kind(kind: Kind) -> None:
    if not kind.namespaced or kind.name in _BEARING_ON_ALL:
        raise InvalidError("kind", f"a {kind.name} is cluster-wide, so a tenant may not send it")


def check_namespace_is(tenant: str, namespace: str, field: str) -> None:
    if namespace != tenant:
        raise InvalidError(field, f"{quote(namespace)} is not the tenant's namespace, {tenant}")


def confined(parsed: Object, tenant: str) -> Object:
    """Returns the object or deletion, if that tenant may send it."""
    check_namespace_is(tenant, parsed.namespace, "metadata.namespace")
    if isinstance(parsed, Pod):
        _check_pod(parsed)
    return parsed


def _check_pod(pod: Pod) -> None:
    spec = pod.shape.spec
    if pod.node:
        raise InvalidError("spec.nodeName", "a tenant may not set it: select the node by its labels")
    if pod.nominated:
        raise InvalidError("status.nominatedNodeName", "a tenant may not set it")
    if spec.priority is not None:
        raise InvalidError("spec.priority", "a tenant may not set it: name a class in spec.priorityClassName")
    if spec.priority_class.startswith(_SYSTEM_CLASSES):
        raise InvalidError("spec.priorityClassName", f"a tenant may not use {quote(spec.priority_class)}")
    if not spec.preemptible:
        raise InvalidError(f"metadata.annotations[{PREEMPTIBLE_ANNOTATION}]", "a tenant may not set it to false")
