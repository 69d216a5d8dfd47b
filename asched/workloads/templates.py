"""The objects that a workload's controller makes from its templates. `controllers.py` decides which of them.

Names depend on the workload's kind and name alone, not on its template, so that applying an edited file updates the
same pods and deleting it finds them. Pods get no uid: a deleted uid is remembered, and could not be applied again.
"""

import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from asched.objects.parse.selectors import REQUIRED
from asched.workloads.fields import CLAIM, Manifest, merged
from asched.workloads.schema import Metadata, Template, Workload

TEMPLATE_HASH = "pod-template-hash"
JOB_INDEX = "batch.kubernetes.io/job-completion-index"
_STATEFUL_NAME = "statefulset.kubernetes.io/pod-name"
_MAX_NAME_CHARS = 253
_MAX_STEM_CHARS = 52  # With a dash and a hash, this still fits in a label's 63 characters.
_API_VERSIONS = {"ReplicationController": "v1", "Job": "batch/v1"}
_DAEMON_TOLERATIONS = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)


def replica_set(deployment: Workload, name: str, revision: str) -> Manifest:
    """The one that holds a Deployment's pods of one revision."""
    template = deployment.spec.template
    labels = template.metadata.labels | {TEMPLATE_HASH: revision}
    selector = deployment.spec.selector or {"matchLabels": template.metadata.labels}
    spec = {
        "replicas": 1 if deployment.spec.replicas is None else deployment.spec.replicas,
        "selector": merged(selector, {"matchLabels": {TEMPLATE_HASH: revision}}),
        "template": {"metadata": _labelled(labels, template.metadata.annotations), "spec": template.spec},
    }
    metadata = _metadata(deployment, name, labels, {}) | {"ownerReferences": [owner(deployment)]}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}


def deployment_pods(deployment: Workload, names: Iterable[str], replica_set: str, revision: str) -> Iterator[Manifest]:
    holder = Workload("ReplicaSet", Metadata(replica_set, namespace=deployment.metadata.namespace), deployment.spec)
    return (_pod(holder, name, {TEMPLATE_HASH: revision}) for name in names)


def replicas(workload: Workload, names: Iterable[str]) -> Iterator[Manifest]:
    """The pods of a ReplicaSet or a ReplicationController."""
    return (_pod(workload, name, {}) for name in names)


def stateful_pods(workload: Workload, ordinals: Iterable[int]) -> Iterator[Manifest]:
    """Each pod after its claims."""
    spec = workload.spec
    revision = revision_name(workload)
    for ordinal in ordinals:
        name = f"{workload.name}-{ordinal}"
        yield from (stateful_claim(workload, template, name) for template in spec.volume_claim_templates)
        labels = {
            "controller-revision-hash": revision,
            _STATEFUL_NAME: name,
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        pod = _pod(workload, name, labels)
        pod["spec"]["hostname"] = name
        if spec.service_name:
            pod["spec"]["subdomain"] = spec.service_name
        if claimed := [template.metadata.name for template in spec.volume_claim_templates]:
            own = [{"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}"}} for each in claimed]
            others = [volume for volume in pod["spec"].get("volumes", []) if volume.get("name") not in claimed]
            pod["spec"]["volumes"] = own + others
        yield pod


def stateful_claim(workload: Workload, template: Template, pod_name: str) -> Manifest:
    labels = template.metadata.labels | workload.match_labels
    metadata = _metadata(workload, f"{template.metadata.name}-{pod_name}", labels, template.metadata.annotations)
    return _copy({"apiVersion": "v1", "kind": CLAIM, "metadata": metadata, "spec": template.spec})


def job_pods(job: Workload, indexes: Iterable[int]) -> Iterator[Manifest]:
    """Unless the Job is indexed, an index only names the pod."""
    labels: dict[str, str] = {}
    if not job.spec.manual_selector:
        for prefix in ("", "batch.kubernetes.io/"):
            labels |= {f"{prefix}job-name": job.name, f"{prefix}controller-uid": owner(job)["uid"]}
    prefix = stem(job)
    for index in indexes:
        pod = _pod(job, f"{prefix}-{index}", labels)
        if job.spec.completion_mode == "Indexed":
            for field in ("labels", "annotations"):
                pod["metadata"].setdefault(field, {})[JOB_INDEX] = str(index)
            pod["spec"]["hostname"] = f"{job.name}-{index}"
        yield pod


def daemon_pods(workload: Workload, nodes: Iterable[str]) -> Iterator[Manifest]:
    unpinned = unpinned_daemon(workload)
    prefix = stem(workload)
    for node in nodes:
        yield pinned(_copy(unpinned), prefix, node)


def pinned(pod: Manifest, prefix: str, node: str) -> Manifest:
    """A daemon for one node. Its own terms have chosen the node, and give way to one that names it."""
    name = f"{prefix}-{node}"
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    patch = {
        "metadata": {
            "name": name if len(name) <= _MAX_NAME_CHARS else f"{prefix[: _MAX_STEM_CHARS + 6]}-{digest(node)}"
        },
        "spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}},
    }
    return merged(pod, patch)


def unpinned_daemon(workload: Workload) -> Manifest:
    labels = {
        "controller-revision-hash": revision_of(workload),
        "pod-template-generation": str(workload.metadata.generation),
    }
    pod = _pod(workload, stem(workload), labels)
    _tolerate_node_conditions(pod["spec"])
    return pod


def first_pod(workload: Workload) -> Manifest:
    """What any of its pods looks like, however many it has. A daemon is pinned to no node."""
    name = stem(workload)
    match workload.kind:
        case "Deployment":
            return next(deployment_pods(workload, [f"{name}-0"], name, revision_of(workload)))
        case "StatefulSet":
            return list(stateful_pods(workload, [workload.spec.ordinals.start]))[-1]
        case "Job":
            return next(job_pods(workload, [0]))
        case "DaemonSet":
            return unpinned_daemon(workload)
    return _pod(workload, f"{name}-0", {})


def name_prefix(workload: Workload) -> str:
    """What the names of its pods have before their number or their node."""
    return f"{workload.name if workload.kind == 'StatefulSet' else stem(workload)}-"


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
    metadata["ownerReferences"] = [owner(workload)]
    return _copy({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.spec})


def _metadata(workload: Workload, name: str, labels: dict[str, str], annotations: dict[str, str]) -> Manifest:
    """Without a namespace where the workload has none, so that the caller's default applies to both."""
    namespace = {"namespace": workload.metadata.namespace} if workload.metadata.namespace else {}
    return {"name": name} | namespace | _labelled(labels, annotations)


def _labelled(labels: dict[str, str], annotations: dict[str, str]) -> Manifest:
    return {field: value for field, value in (("labels", labels), ("annotations", annotations)) if value}


def owner(workload: Workload) -> Manifest:
    identity = f"{workload.kind}/{workload.namespace}/{workload.name}"
    return {
        "apiVersion": _API_VERSIONS.get(workload.kind, "apps/v1"),
        "kind": workload.kind,
        "name": workload.name,
        "uid": workload.metadata.uid or str(uuid.uuid5(uuid.NAMESPACE_URL, identity)),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def stem(workload: Workload) -> str:
    """The hash keeps apart the pods of a Job and a Deployment of one name, and those of names cut short."""
    return f"{workload.name[:_MAX_STEM_CHARS].rstrip('.-')}-{digest([workload.kind, workload.name])[:5]}"


def revision_of(workload: Workload) -> str:
    return digest(msgspec.to_builtins(workload.spec.template))


def revision_name(workload: Workload) -> str:
    return f"{workload.name[:_MAX_STEM_CHARS].rstrip('.')}-{revision_of(workload)}"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def _copy(manifest: Manifest) -> Manifest:
    """Several times faster than copy.deepcopy."""
    copied: Manifest = msgspec.to_builtins(manifest)
    return copied
