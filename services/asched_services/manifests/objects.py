"""From documents to the objects that asched keeps."""

from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.parse import KINDS, parse_manifest
from asched.objects.pod import Pod
from asched.objects.selectors import matches, selects_node
from asched.objects.taints import admit

from .document import Document, Manifest
from .workload import is_workload


def is_relevant(document: Document) -> bool:
    """Whether it bears on placement. Operators reuse the names of kinds: Longhorn has a Node, and Knative a Service."""
    group = str(document.object.get("apiVersion", "")).rpartition("/")[0]
    if "." in group and not group.endswith(".k8s.io"):
        return False
    return document.kind in KINDS or not document.kind or is_workload(document.manifest)


def daemon_fits(pod_manifest: Manifest, node_manifest: Manifest) -> bool:
    """The DaemonSet controller's test: name, selector, affinity and taints, but not resources."""
    try:
        pod, node = parse_manifest("Pod", pod_manifest), parse_manifest("Node", node_manifest, as_kubelet=True)
    except InvalidError:
        return True  # The fault is reported, with its place, when the objects are parsed.
    assert isinstance(pod, Pod) and isinstance(node, Node)
    spec = pod.shape.spec
    return (
        pod.node in ("", node.key)
        and matches(spec.node_selector, node.labels)
        and selects_node(spec.node_affinity, node.key, node.labels)
        and admit(node.all_taints, spec.tolerations)
    )
