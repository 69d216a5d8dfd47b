"""Controllers adopt the objects that match their selectors and have no controller."""

from collections import defaultdict
from collections.abc import Iterator

from asched.objects.errors import InvalidError
from asched.objects.parse.selectors import LabelSelector, label_selector
from asched.objects.selectors import Selector, matches
from asched.workloads import controllers, schema, templates
from asched.workloads.fields import (
    POD,
    Manifest,
    controller_of,
    is_deleting,
    mapping,
    mappings,
    merged,
    namespace_of,
)
from asched.workloads.inventory import Inventory
from asched.workloads.schema import Workload

# A Deployment's own ReplicaSets also select by their hash, so it gets no bare pod.
_ADOPTERS = {
    "ReplicaSet": ("Deployment",),
    POD: ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"),
}


def adopted(inventory: Inventory) -> Iterator[Manifest]:
    """Each with its new owner."""
    for kind, owner_kinds in _ADOPTERS.items():
        orphans = defaultdict[str, list[Manifest]](list)
        for each in inventory.of_kind(kind):
            if not (controller_of(each) or is_deleting(each)):
                orphans[namespace_of(each)].append(each)
        for owner in [each for owner_kind in owner_kinds for each in inventory.of_kind(owner_kind)]:
            if (candidates := orphans.get(namespace_of(owner))) and (adopter := _adopter(owner)):
                workload, selector = adopter
                left = orphans[workload.namespace] = []
                for each in candidates:
                    if matches(selector, mapping(each, "metadata", "labels")) and _is_member(each, workload):
                        references = [*mappings(each, "metadata", "ownerReferences"), templates.owner(workload)]
                        yield merged(each, {"metadata": {"ownerReferences": references}})
                    else:
                        left.append(each)


def _adopter(manifest: Manifest) -> tuple[Workload, Selector] | None:
    if schema.schema_of(manifest) is not Workload or is_deleting(manifest):
        return None
    try:
        workload = schema.parse_workload(manifest)
        given = workload.spec.selector
        if workload.kind == "ReplicationController":
            given = {"matchLabels": given or workload.spec.template.metadata.labels}
        selector = label_selector(schema.convert(given, LabelSelector, ""), "")
    except InvalidError:
        return None  # The fault is reported when the workload is planned.
    has_own_selector = workload.kind != "Job" or workload.spec.manual_selector
    return (workload, selector) if selector and has_own_selector else None


def _is_member(orphan: Manifest, workload: Workload) -> bool:
    return workload.kind != "StatefulSet" or controllers.ordinal_of(orphan, workload.name) is not None
