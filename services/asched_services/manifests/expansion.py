"""Decides which workloads still need their pods, and puts those in the workload's place."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from asched_services.manifests import controllers
from asched_services.manifests.controllers import Fits
from asched_services.manifests.document import Document, InputError, Manifest
from asched_services.manifests.workload import Workload, is_workload, parse_workload

_Key = tuple[str, str, str]  # Kind, namespace, name.

_KEPT = ("ReplicaSet", "ReplicationController", "StatefulSet")  # Default spreading reads their selectors.
_CONTROLLERS = {
    "Deployment": controllers.deployment,
    "ReplicaSet": controllers.replicas,
    "ReplicationController": controllers.replicas,
    "StatefulSet": controllers.stateful_set,
    "Job": controllers.job,
}


def expand(
    documents: Sequence[Document],
    nodes: Iterable[Manifest] = (),
    *,
    fits: Fits,
    warn: Callable[[InputError], object] = lambda warning: None,
) -> list[Document]:
    """Replaces each workload with what its controller would create, unless the input holds its pods already.

    ReplicaSets, ReplicationControllers and StatefulSets stay in the result, as does all that is no workload.
    What is created has the workload's source. Raises InputError.

    A DaemonSet gets a pod for each node, of the input or of `nodes`, for which `fits(pod, node)` is true. Like the
    controller, `fits` should check node name, node selector, node affinity and taints, but not resources. If the
    input holds pods of the DaemonSet, only the nodes that are new to the input get one.
    """
    held = _Held(documents)
    new_nodes = {name: node for node in nodes if (name := _key(node)[2]) and name not in held.nodes}
    # Of a workload given twice, the later counts.
    latest = {_key(document.manifest): document for document in documents if is_workload(document.manifest)}
    result = []
    for document in documents:
        if not is_workload(document.manifest):
            result.append(document)
            continue
        if document.manifest["kind"] in _KEPT:
            result.append(document)
        key = _key(document.manifest)
        # A dump's workloads have a uid. Whoever wrote one by hand expects it to have some effect.
        if key in held.owned and not _text(document.manifest, "metadata", "uid"):
            warn(document.error("", "the input already holds its pods, which stay as they are"))
        if (latest[key] is not document and key[2]) or _is_settled(document.manifest, held):
            continue
        created = _create(parse_workload(document), held, new_nodes, fits)
        result += [
            Document(manifest, document.source, document) for manifest in created if _key(manifest) not in held.keys
        ]
    return result


class _Held:
    """What the input holds. Nothing in it is validated yet, so any field may have any type."""

    def __init__(self, documents: Sequence[Document]) -> None:
        objects: dict[_Key, Manifest] = {}
        for document in documents:
            if document.is_deletion:
                objects.pop(_key(document.object), None)
            else:
                objects[_key(document.object)] = document.object
        self.keys = objects.keys()
        self.nodes = {name: node for (kind, _, name), node in objects.items() if kind == "Node" and name}
        self.owned: defaultdict[_Key, list[Manifest]] = defaultdict(list)
        for (kind, namespace, _), manifest in objects.items():
            if kind in ("Pod", "ReplicaSet"):
                for owner_kind, owner_name in _owners(manifest):
                    self.owned[owner_kind, namespace, owner_name].append(manifest)


def _is_settled(manifest: Manifest, held: _Held) -> bool:
    """Whether there is nothing to create, whatever the spec says."""
    if _text(manifest, "metadata", "deletionTimestamp"):
        return True
    return manifest["kind"] != "DaemonSet" and _key(manifest) in held.owned


def _create(workload: Workload, held: _Held, new_nodes: dict[str, Manifest], fits: Fits) -> Iterator[Manifest]:
    if workload.kind != "DaemonSet":
        return _CONTROLLERS[workload.kind](workload)
    pods = held.owned.get((workload.kind, workload.namespace, workload.name))
    if not pods:
        return controllers.daemon_set(workload, held.nodes | new_nodes, fits)
    served = {_daemon_node(pod) for pod in pods}
    return controllers.daemon_set(workload, {name: n for name, n in new_nodes.items() if name not in served}, fits)


def _owners(manifest: Manifest) -> Iterator[tuple[str, str]]:
    references = _field(manifest, "metadata", "ownerReferences")
    for reference in references if isinstance(references, list) else ():
        kind, name = _text(reference, "kind"), _text(reference, "name")
        yield kind, name
        # A dump may leave out the ReplicaSet between a Deployment and its pods. It is named after both.
        revision = _text(manifest, "metadata", "labels", "pod-template-hash")
        if kind == "ReplicaSet" and revision:
            yield "Deployment", name.rpartition("-")[0]


def _daemon_node(pod: Manifest) -> str:
    required = _field(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    return _text(pod, "spec", "nodeName") or _text(required, "nodeSelectorTerms", 0, "matchFields", 0, "values", 0)


def _key(manifest: Any) -> _Key:
    namespace = _text(manifest, "metadata", "namespace") or "default"
    return _text(manifest, "kind"), namespace, _text(manifest, "metadata", "name")


def _text(value: Any, *path: str | int) -> str:
    found = _field(value, *path)
    return found if isinstance(found, str) else ""


def _field(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
