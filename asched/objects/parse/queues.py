"""The manifest of a Queue."""

from typing import Annotated

from msgspec import Meta, field

from asched.objects import limits
from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_name, check_namespace, check_value
from asched.objects.parse.schema import Manifest, Quantities, Schema, each, milli_amounts
from asched.objects.quantity import CPU, MAX_REQUEST, MEMORY, PODS, STORAGE
from asched.objects.queues import Amounts, Queue


class QueueSpec(Schema, forbid_unknown_fields=True):
    """A misspelt limit must not pass for none."""

    parent: str = ""
    weight: Annotated[float, Meta(gt=0, le=1e6)] = 1
    quota: Quantities = field(default_factory=dict)
    limit: Quantities = field(default_factory=dict)
    namespaces: tuple[str, ...] = ()


def _amounts(quantities: Quantities, path: str) -> Amounts:
    limits.check_count(quantities, limits.RESOURCES, path)
    amounts = milli_amounts(quantities, path)
    for resource in amounts:  # A limit on what no pod can ask for would limit nothing.
        is_known = resource in (CPU, MEMORY, STORAGE, PODS) or "/" in resource or resource.startswith("hugepages-")
        if not is_known or resource.startswith(("requests.", "limits.", "count/")):
            cause = "must be pods, or a resource as a pod requests it, such as cpu or nvidia.com/gpu"
            raise InvalidError(f"{path}[{resource}]", cause)
    return {resource: min(amount, MAX_REQUEST) for resource, amount in sorted(amounts.items())}


class QueueManifest(Manifest):
    spec: QueueSpec = field(default_factory=QueueSpec)

    def parse(self) -> Queue:
        name, uid = self.metadata.identity(namespaced=False)
        check_value(name, "metadata.name")  # Pods name it in a label.
        spec = self.spec
        if spec.parent and check_name(spec.parent, "spec.parent") == name:
            raise InvalidError("spec.parent", "must be another queue")
        quota, limit = _amounts(spec.quota, "spec.quota"), _amounts(spec.limit, "spec.limit")
        for resource, amount in quota.items():
            if amount > limit.get(resource, amount):
                cause = f"{quote(spec.quota[resource])} is more than the limit of {quote(spec.limit[resource])}"
                raise InvalidError(f"spec.quota[{resource}]", cause)
        namespaces = each(spec.namespaces, "spec.namespaces", lambda namespace: check_namespace(namespace, ""))
        return Queue(name, uid, quota, limit, spec.parent, spec.weight, tuple(sorted(set(namespaces))))
