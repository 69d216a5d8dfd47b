"""What Kubernetes' controllers would create for a workload, if none of it existed yet.

Names depend on the workload's kind and name alone, not on its template, so that applying an edited file updates the
same pods and deleting it finds them. Pods get no uid: a deleted uid is remembered, and could not be applied again.
"""

import hashlib
import itertools
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.parse import parse_manifest
from asched.objects.pod import Pod, Spec
from asched.objects.selectors import matches, selects_node
from asched.objects.taints import admit
from asched.workloads.schema import Manifest, Metadata, Workload

_MAX_NAME_CHARS = 253
_MAX_STEM_CHARS = 52  # With a dash and a hash, this still fits in a label's 63 characters.
_API_VERSIONS = {"ReplicationController": "v1", "Job": "batch/v1"}
_INDEX = "batch.kubernetes.io/job-completion-index"
_DAEMON_TOLERATIONS = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)


def deployment(workload: Workload) -> Iterator[Manifest]:
    """Its ReplicaSet, then that one's pods."""
    template = workload.spec.template
    revision = {"pod-template-hash": _revision(workload)}
    labels = template.metadata.labels | revision
    selector = workload.spec.selector or {"matchLabels": template.metadata.labels}
    replica_set = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": _metadata(workload, _stem(workload), labels, {}) | {"ownerReferences": [_owner(workload)]},
        "spec": {
            "replicas": workload.spec.replicas,
            "selector": selector | {"matchLabels": selector.get("matchLabels", {}) | revision},
            "template": {"metadata": _labelled(labels, template.metadata.annotations), "spec": template.spec},
        },
    }
    yield _copy(replica_set)
    owner = Workload("ReplicaSet", Metadata(_stem(workload), namespace=workload.metadata.namespace), workload.spec)
    for index in range(workload.spec.replicas):
        yield _pod(owner, f"{owner.name}-{index}", revision)


def replicas(workload: Workload) -> Iterator[Manifest]:
    """The pods of a ReplicaSet or a ReplicationController."""
    stem = _stem(workload)
    for index in range(workload.spec.replicas):
        yield _pod(workload, f"{stem}-{index}", {})


def stateful_set(workload: Workload) -> Iterator[Manifest]:
    """Each pod after its claims. All come at once, since nothing here waits for a pod to be ready."""
    spec = workload.spec
    revision = f"{workload.name[:_MAX_STEM_CHARS]}-{_revision(workload)}"
    for ordinal in range(spec.ordinals.start, spec.ordinals.start + spec.replicas):
        name = f"{workload.name}-{ordinal}"
        volumes = []
        for claim in spec.volume_claim_templates:
            claim_name = f"{claim.metadata.name}-{name}"
            labels = claim.metadata.labels | workload.match_labels
            metadata = _metadata(workload, claim_name, labels, claim.metadata.annotations)
            yield _copy({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim.spec})
            volumes.append({"name": claim.metadata.name, "persistentVolumeClaim": {"claimName": claim_name}})
        labels = {
            "controller-revision-hash": revision,
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        pod = _pod(workload, name, labels)
        pod["spec"]["hostname"] = name
        if spec.service_name:
            pod["spec"]["subdomain"] = spec.service_name
        if volumes:
            claimed = [volume["name"] for volume in volumes]
            others = [volume for volume in pod["spec"].get("volumes", []) if volume.get("name") not in claimed]
            pod["spec"]["volumes"] = volumes + others
        yield pod


def job(workload: Workload) -> Iterator[Manifest]:
    """The pods that run at one time."""
    labels: dict[str, str] = {}
    if not workload.spec.manual_selector:
        for prefix in ("", "batch.kubernetes.io/"):
            labels |= {f"{prefix}job-name": workload.name, f"{prefix}controller-uid": _owner(workload)["uid"]}
    stem = _stem(workload)
    for index in itertools.islice(_unfinished_indexes(workload), _running_count(workload)):
        pod = _pod(workload, f"{stem}-{index}", labels)
        if workload.spec.completion_mode == "Indexed":
            for field in ("labels", "annotations"):
                pod["metadata"].setdefault(field, {})[_INDEX] = str(index)
            pod["spec"]["hostname"] = f"{workload.name}-{index}"
        yield pod


def _running_count(workload: Workload) -> int:
    spec, status = workload.spec, workload.status
    ended = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
    if spec.suspend or any(c.type in ended and c.status == "True" for c in status.conditions):
        return 0
    if spec.completions is None:
        return 0 if status.succeeded else spec.parallelism  # The first success ends a work queue.
    return max(0, min(spec.parallelism, spec.completions - status.succeeded))


def _unfinished_indexes(workload: Workload) -> Iterator[int]:
    index = 0
    for span in filter(None, workload.status.completed_indexes.split(",")):  # Such as "1,3-5", in rising order.
        first, _, last = span.partition("-")
        yield from range(index, int(first))
        index = max(index, int(last or first) + 1)
    yield from itertools.count(index)


def pod_count(workload: Workload) -> int:
    """Of any kind but a DaemonSet, whose count is that of its `daemon_nodes`."""
    return _running_count(workload) if workload.kind == "Job" else workload.spec.replicas


def allows(spec: Spec, node: Node) -> bool:
    """The DaemonSet controller's test of a node: selector, affinity and taints, but not resources."""
    return (
        matches(spec.node_selector, node.labels)
        and selects_node(spec.node_affinity, node.key, node.labels)
        and admit(node.all_taints, spec.tolerations)
    )


def pin_to(node: str) -> Manifest:
    """The node selector term by which the DaemonSet controller ties a pod to its node."""
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}


def daemon_nodes(workload: Workload, nodes: Mapping[str, Node]) -> list[str]:
    """The names of the nodes that get a pod of the DaemonSet."""
    try:
        daemon = parse_manifest("Pod", _unpinned_daemon(workload))
    except InvalidError:
        return list(nodes)  # The fault is reported, with its place, when the pods are parsed.
    assert isinstance(daemon, Pod)
    return [name for name, node in nodes.items() if daemon.node in ("", name) and allows(daemon.shape.spec, node)]


def daemon_set(workload: Workload, nodes: Iterable[str]) -> Iterator[Manifest]:
    """A pod for each of the nodes, pinned there by node affinity."""
    stem = _stem(workload)
    unpinned = _unpinned_daemon(workload)
    for node_name in nodes:
        pod = _copy(unpinned)
        name = f"{stem}-{node_name}"
        pod["metadata"]["name"] = name if len(name) <= _MAX_NAME_CHARS else f"{stem}-{_hash(node_name)}"
        # The template's own terms have chosen the node, and give way to this one.
        affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
        affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": [pin_to(node_name)]}
        yield pod


def _unpinned_daemon(workload: Workload) -> Manifest:
    labels = {
        "controller-revision-hash": _revision(workload),
        "pod-template-generation": str(workload.metadata.generation),
    }
    pod = _pod(workload, _stem(workload), labels)
    _tolerate_node_conditions(pod["spec"])
    return pod


def _tolerate_node_conditions(spec: Manifest) -> None:
    tolerations = spec.setdefault("tolerations", [])
    network = [("network-unavailable", "NoSchedule")] if spec.get("hostNetwork") else []
    for condition, effect in (*_DAEMON_TOLERATIONS, *network):
        added = {"key": f"node.kubernetes.io/{condition}", "operator": "Exists", "effect": effect}
        # The template's own is replaced, so that its tolerationSeconds cannot evict a daemon.
        tolerations[:] = [added if added.items() <= own.items() else own for own in tolerations]
        if added not in tolerations:
            tolerations.append(added)


def _pod(workload: Workload, name: str, labels: dict[str, str]) -> Manifest:
    template = workload.spec.template
    metadata = _metadata(workload, name, template.metadata.labels | labels, template.metadata.annotations)
    metadata["ownerReferences"] = [_owner(workload)]
    return _copy({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.spec})


def _metadata(workload: Workload, name: str, labels: dict[str, str], annotations: dict[str, str]) -> Manifest:
    """Without a namespace where the workload has none, so that the caller's default applies to both."""
    namespace = {"namespace": workload.metadata.namespace} if workload.metadata.namespace else {}
    return {"name": name} | namespace | _labelled(labels, annotations)


def _labelled(labels: dict[str, str], annotations: dict[str, str]) -> Manifest:
    return {field: value for field, value in (("labels", labels), ("annotations", annotations)) if value}


def _owner(workload: Workload) -> Manifest:
    identity = f"{workload.kind}/{workload.namespace}/{workload.name}"
    return {
        "apiVersion": _API_VERSIONS.get(workload.kind, "apps/v1"),
        "kind": workload.kind,
        "name": workload.name,
        "uid": workload.metadata.uid or str(uuid.uuid5(uuid.NAMESPACE_URL, identity)),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def _stem(workload: Workload) -> str:
    """The hash keeps apart the pods of a Job and a Deployment of one name, and those of names cut short."""
    return f"{workload.name[:_MAX_STEM_CHARS].rstrip('.-')}-{_hash([workload.kind, workload.name])[:5]}"


def _revision(workload: Workload) -> str:
    return _hash(msgspec.to_builtins(workload.spec.template))


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def _copy(manifest: Manifest) -> Manifest:
    """Several times faster than copy.deepcopy."""
    copied: Manifest = msgspec.to_builtins(manifest)
    return copied
