"""Nodes as a kubelet registers them, and new nodes like a given one."""

from collections.abc import Collection, Iterable, Iterator
from itertools import count, islice

from asched.objects.node import HOSTNAME
from asched.objects.taints import CORDON
from asched.workloads.fields import Manifest, field, label, mapping, mappings, merged, name_of, text, uid_of

_OS_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")
_ARCHITECTURE_LABELS = ("kubernetes.io/arch", "beta.kubernetes.io/arch")

# These say what is happening to one machine, not what kind of machine it is.
_CONDITIONS = (
    *("not-ready", "unreachable", "unschedulable", "network-unavailable", "out-of-service", "out-of-disk"),
    *("memory-pressure", "disk-pressure", "pid-pressure"),
)
_PASSING_PREFIXES = (
    *(f"node.kubernetes.io/{condition}" for condition in _CONDITIONS),
    *("node.cloudprovider.kubernetes.io/", "node.cluster.x-k8s.io/", "readiness.k8s.io/"),
    *("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"),
    *(f"{kind}-taint.cluster-autoscaler.kubernetes.io/" for kind in ("startup", "status", "ignore")),
    *("karpenter.sh/disrupt", "karpenter.sh/unregistered"),
    *("aws-node-termination-handler/", "NodeWithImpairedVolumes"),
    *("cloud.google.com/impending-node-termination", "cloud.google.com/maintenance-window-started"),
    *("remediator.aks.microsoft.com/", "remediator.kubernetes.azure.com/"),
    *("weave.works/kured-node-reboot", "UpdateInProgress"),
)
_PASSING_SUFFIXES = ("/agent-not-ready", "/not-ready")  # Network and storage daemons lift these once they run.
_UPGRADING = ("eks.amazonaws.com/nodegroup", "unschedulable")
_OWN_STATUS = ("conditions", "images", "addresses", "volumesInUse", "volumesAttached", "podCount", "requested")
_NAME_LABELS = ("hostname", "/node", "nodename", "nodeid")
_MAX_STEM_CHARS = 50  # With its ending, a name still fits in the hostname label.


def registered(node: Manifest) -> Manifest:
    """With the labels that a kubelet sets, and the taint by which the node controller shows a cordon."""
    labels: dict[str, str] = {}
    for keys, reported, usual in ((_OS_LABELS, "operatingSystem", "linux"), (_ARCHITECTURE_LABELS, "architecture", "")):
        value = label(node, keys[0]) or label(node, keys[1]) or text(node, "status", "nodeInfo", reported) or usual
        labels |= {key: value for key in keys if value and key not in mapping(node, "metadata", "labels")}
    if labels:
        node = merged(node, {"metadata": {"labels": labels}})
    taints = field(node, "spec", "taints") or []
    if not isinstance(taints, list):
        return node
    others = [each for each in taints if (text(each, "key"), text(each, "effect")) != (CORDON.key, CORDON.effect)]
    cordoned = field(node, "spec", "unschedulable")
    is_listed = uid_of(node) or "podCount" in mapping(node, "status")
    if cordoned is True and others == taints:
        node = merged(node, {"spec": {"taints": [*taints, {"key": CORDON.key, "effect": CORDON.effect}]}})
    elif others != taints and (cordoned is False or (is_listed and not cordoned)):  # It was uncordoned by an edit.
        node = merged(node, {"spec": {"taints": others}})
    return node


def nodes_like(model: Manifest, how_many: int, taken: Collection[str]) -> Iterator[Manifest]:
    """With a valid model's labels, annotations, lasting taints and resources, but healthy and with no images."""
    model = registered(model)
    metadata = model["metadata"]
    taints = [each for each in mappings(model, "spec", "taints") if not _is_passing(each)]
    status = {name: value for name, value in mapping(model, "status").items() if name not in _OWN_STATUS}
    stem = name_of(model).partition(".")[0][:_MAX_STEM_CHARS].rstrip("-")
    names = (name for number in count(1) if (name := f"{stem}-new-{number}") not in taken)
    naming = _naming_labels(model)
    annotated = {"annotations": metadata["annotations"]} if "annotations" in metadata else {}
    for name in islice(names, how_many):
        yield {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": metadata["labels"] | dict.fromkeys(naming, name)} | annotated,
            "spec": {"taints": taints},
            "status": status,
        }


def _is_passing(taint: Manifest) -> bool:
    key = text(taint, "key")
    return (
        key.startswith(_PASSING_PREFIXES) or key.endswith(_PASSING_SUFFIXES) or (key, taint.get("value")) == _UPGRADING
    )


def _naming_labels(node: Manifest) -> dict[str, str]:
    """Storage drivers repeat the node's name in a label, to tie local volumes to the machine."""
    labels = {HOSTNAME: name_of(node)} | mapping(node, "metadata", "labels")
    names = (name_of(node), labels[HOSTNAME])
    return {key: value for key, value in labels.items() if value in names and key.endswith(_NAME_LABELS)}


def storage_like(model: Manifest, manifests: Iterable[Manifest], nodes: Collection[str]) -> Iterator[Manifest]:
    """For each of the nodes, what storage drivers say of the model: its volume limits and its own capacity."""
    naming = _naming_labels(model)
    for manifest in manifests:
        topology = mapping(manifest, "nodeTopology", "matchLabels")
        if manifest["kind"] == "CSINode" and name_of(manifest) == name_of(model):
            yield from (merged(manifest, {"metadata": {"name": node, "uid": None}}) for node in nodes)
        elif own := [key for key, value in naming.items() if topology.get(key) == value]:
            for node in nodes:
                metadata = {"name": f"{name_of(manifest)[:180].rstrip('.-')}-{node}", "uid": None}
                yield merged(
                    manifest, {"metadata": metadata, "nodeTopology": {"matchLabels": dict.fromkeys(own, node)}}
                )
