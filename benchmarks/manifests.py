"""Builds the plain Kubernetes manifests that workloads are made of."""

from typing import Any

Manifest = dict[str, Any]
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
MIB = 1 << 20
EBS = "ebs.csi.aws.com"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
GROUP_LABEL, QUEUE_LABEL = "scheduling.x-k8s.io/pod-group", "asched.io/queue"


def name_of(manifest: Manifest) -> str:
    return manifest["metadata"]["name"]


def node_name(index: int) -> str:
    return f"node-{index:06}"


def deletion(manifest: Manifest) -> Manifest:
    return {"type": "DELETED", "object": {key: manifest[key] for key in ("apiVersion", "kind", "metadata")}}


def is_deletion(change: Manifest) -> bool:
    return change.get("type") == "DELETED"


def manifest(kind: str, name: str, api: str = "v1", **fields: Any) -> Manifest:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def node(index: int, cpu: str = "4", memory: str = "32Gi", name: str = "", **more: str) -> Manifest:
    name = name or node_name(index)
    room = {"cpu": cpu, "memory": memory, "pods": "110", **more}
    ready = [{"type": "Ready", "status": "True"}]
    result = manifest("Node", name, status={"capacity": room, "allocatable": room, "conditions": ready})
    result["metadata"]["labels"] = {HOST: name, ZONE: f"zone-{index % 3}"}
    return result


def pod(name: str, app: str, requests: Manifest | None = None, image: str = "pause:3.10", **spec: Any) -> Manifest:
    requests = {"cpu": "100m", "memory": "500Mi"} if requests is None else requests
    extended = {key: value for key, value in requests.items() if "/" in key}
    resources = {"requests": requests, **({"limits": extended} if extended else {})}
    result = manifest(
        "Pod", name, spec={"containers": [{"name": "main", "image": image, "resources": resources}], **spec}
    )
    result["metadata"] |= {"namespace": "default", "labels": {"app": app}}
    return result


def labelled(each: Manifest, key: str, value: str) -> Manifest:
    metadata = each["metadata"]
    return each | {"metadata": metadata | {"labels": metadata.get("labels", {}) | {key: value}}}


def pod_group(name: str, minimum: int) -> Manifest:
    return manifest("PodGroup", name, "scheduling.x-k8s.io/v1alpha1", spec={"minMember": minimum})


def queue(name: str, **spec: Any) -> Manifest:
    return manifest("Queue", name, "asched.io/v1", spec=spec)


def term(app: str, key: str) -> Manifest:
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def required(kind: str, app: str, key: str) -> Manifest:
    return {"affinity": {kind: {REQUIRED: [term(app, key)]}}}


def preferred(kind: str, app: str, key: str) -> Manifest:
    terms = [{"weight": 50, "podAffinityTerm": term(app, key)}]
    return {"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}


def selected_nodes(key: str, values: list[str]) -> Manifest:
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}


def node_affinity(key: str, values: list[str]) -> Manifest:
    return {"affinity": {"nodeAffinity": {REQUIRED: selected_nodes(key, values)}}}


def spread(app: str, key: str, when: str, skew: int) -> Manifest:
    return {"topologySpreadConstraints": [term(app, key) | {"maxSkew": skew, "whenUnsatisfiable": when}]}
