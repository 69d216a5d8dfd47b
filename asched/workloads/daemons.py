"""The pods that belong to a node, and those that a new node would get."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from asched.objects.node import HOSTNAME, Node
from asched.objects.owners import DAEMON_SET, STATIC
from asched.objects.parse import parse_as
from asched.objects.pod import Owner, Pod
from asched.workloads import controllers, templates
from asched.workloads.copies import anew
from asched.workloads.fields import (
    POD,
    Key,
    Manifest,
    annotation,
    controller_of,
    created_at,
    daemon_node,
    is_active,
    mapping,
    merged,
    name_of,
    namespace_of,
    text,
)
from asched.workloads.inventory import Inventory
from asched.workloads.schema import Workload

_DAEMON_MARK = "cluster-autoscaler.kubernetes.io/daemonset-pod"
_MIRROR_MARK = "kubernetes.io/config.mirror"


def node_bound_owner(pod: Manifest) -> Owner | None:
    """For a static pod, and for a daemon of any controller, the owner that it would have among Kubernetes' own."""
    kind, _, name = controller_of(pod) or ("", "", name_of(pod))
    if kind == STATIC or annotation(pod, _MIRROR_MARK):
        return STATIC, text(pod, "spec", "nodeName")
    return (DAEMON_SET, name) if DAEMON_SET in kind or annotation(pod, _DAEMON_MARK) == "true" else None


class Daemons:
    """Of a cluster as it is before any node is added. A DaemonSet that the input lacks is known from its pods."""

    def __init__(self, inventory: Inventory, workloads: Mapping[Key, Workload], nodes: Mapping[str, Node]) -> None:
        self._sets = [each for each in workloads.values() if each.kind == DAEMON_SET]
        self._static = defaultdict[str, list[Manifest]](list)
        self._inferred = defaultdict[Key, list[Manifest]](list)
        used = set()
        for pod in inventory.of_kind(POD):
            used.add(text(pod, "spec", "nodeName"))
            match node_bound_owner(pod):
                case (kind, node) if kind == STATIC:
                    self._static[node] += [pod] if is_active(pod) else []
                case (kind, name) if (key := (kind, namespace_of(pod), name)) not in workloads:
                    self._inferred[key].append(pod)
        self._nodes = [node for name, node in nodes.items() if name in used]  # Nobody serves an empty one yet.

    def of_new(self, nodes: Sequence[Node], model: str) -> Iterator[Manifest]:
        """For nodes that are alike. `model` is the node that they are like, or empty if that is not in the cluster."""
        for daemon_set in self._sets:
            yield from templates.daemon_pods(daemon_set, controllers.daemon_nodes(daemon_set, nodes))
        for pod in self._static[model] if model else ():
            yield from (_static_pod_on(node.key, pod, model) for node in nodes)
        for (_, _, name), pods in self._inferred.items():
            served = set(map(daemon_node, pods))
            newest = max(filter(is_active, pods), key=created_at, default=None)
            if newest and nodes and ((model and model in served) or self._would_serve(nodes[0], newest, served)):
                yield from (_daemon_pod_on(node.key, newest, name) for node in nodes)

    def _would_serve(self, new: Node, daemon: Manifest, served: Collection[str]) -> bool:
        """The controller replaces a pod's node affinity with its node's name. So a DaemonSet counts only if it is on
        every node that its selector and tolerations allow: otherwise an affinity that cannot be seen is at work.
        """
        spec = replace(parse_as(Pod, daemon).shape.spec, node_affinity=())
        allowed = (node for node in self._nodes if controllers.allows(spec, node))
        return controllers.allows(spec, new) and all(node.key in served for node in allowed)


def _static_pod_on(node: str, pod: Manifest, model: str) -> Manifest:
    """The kubelet names a static pod after its node, and asks no scheduler."""
    copy = anew(pod, f"{name_of(pod).removesuffix(f'-{model}')}-{node}")
    owner = {"apiVersion": "v1", "kind": STATIC, "name": node, "controller": True}
    return merged(copy, {"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": node}})


def _daemon_pod_on(node: str, pod: Manifest, owner: str) -> Manifest:
    copy = templates.pinned(anew(pod, f"{owner}-{node}"), owner, node)
    if HOSTNAME in mapping(copy, "spec", "nodeSelector"):  # Some controllers pin their daemons so.
        copy = merged(copy, {"spec": {"nodeSelector": {HOSTNAME: node}}})
    return copy
