"""New pods made from running ones, for when the input has a controller's pods but not its manifest."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from asched.objects.node import Node
from asched.objects.parse.schema import read
from asched.objects.parse.selectors import NodeSelectorTerm
from asched.objects.pod import Pod, Shape
from asched.workloads.controllers import allows, pin_to


def anew(pod: Pod, key: str) -> Pod:
    """The pod as its controller would create it. The claims of its ephemeral volumes go with the old pod."""
    claims = tuple(claim for claim in pod.claims if not claim.startswith(f"{pod.key}-"))
    return Pod(key, "", pod.sent or pod.shape, claims=claims)


def static_pod_on(node: str, model: Pod) -> Pod:
    """The kubelet names a static pod after its node, and asks no scheduler."""
    shape = model.sent or model.shape
    assert shape.owner
    key = f"{model.key.removesuffix(f'-{model.node}')}-{node}"
    return Pod(key, "", Shape.of(shape.namespace, shape.labels, (shape.owner[0], node), shape.spec), node=node)


def daemon_pod_on(node: str, model: Pod) -> Pod:
    """The pod that the model's DaemonSet would create for another node."""
    shape = model.sent or model.shape
    assert shape.owner
    pinned = replace(shape.spec, node_affinity=(read(pin_to(node), NodeSelectorTerm).parse(),))
    return replace(anew(model, f"{model.namespace}/{shape.owner[1]}-{node}"), shape=shape.with_spec(pinned))


def would_serve(new: Node, daemons: Sequence[Pod], nodes: Iterable[Node]) -> bool:
    """Whether the DaemonSet that runs `daemons` on some of `nodes` would run a pod on a new node too.

    The controller replaces a pod's node affinity with its node's name. So a DaemonSet counts only if it is on every
    node that its selector and tolerations allow: otherwise an affinity that cannot be seen is at work.
    """
    spec = replace(daemons[0].shape.spec, node_affinity=())
    served = {pod.node for pod in daemons}
    return allows(spec, new) and all(node.key in served for node in nodes if allows(spec, node))
