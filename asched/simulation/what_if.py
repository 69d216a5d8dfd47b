"""Changes to try on a simulated cluster, made as kubectl and the controllers would make them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from asched.cluster.snapshot import Snapshot
from asched.cluster.state import State
from asched.engine.budgets import Budgets
from asched.engine.owners import DAEMON_SET, STATIC, belongs_to_its_node
from asched.objects.base import Deletion, Object
from asched.objects.node import Node
from asched.objects.pod import Pod, Shape
from asched.objects.selectors import NodeTerm, Requirement, matches
from asched.objects.storage import CSINode
from asched.objects.taints import admit
from asched.simulation.simulator import Simulator


class Drained(NamedTuple):
    pods: list[Pod]
    """As they were on their nodes."""
    unowned: list[str]
    """Those that no controller would create again."""
    protected: list[str]
    """Those whose budget allows no disruption now."""


def anew(pod: Pod, key: str) -> Pod:
    """As its controller would create it. The claims of ephemeral volumes go with the old pod, and are left out."""
    claims = tuple(claim for claim in pod.claims if not claim.startswith(f"{pod.key}-"))
    return Pod(key, "", pod.sent or pod.shape, claims=claims)


def drain(simulator: Simulator, nodes: Collection[str]) -> Drained:
    """Cordon the nodes, and queue their pods again under the same names. DaemonSet and static pods stay."""
    state, budgets = simulator.state, Budgets(simulator.worker.snapshot)
    leaving = _movable(state, lambda pod: pod.node in nodes)
    moving = [pod for pod in leaving if not pod.terminating]
    drained = Drained(
        moving,
        [pod.key for pod in moving if not pod.shape.owner],
        [pod.key for pod in moving if budgets.protected([pod])],
    )
    simulator.apply(replace(state.nodes[name], unschedulable=True) for name in sorted(nodes))
    _requeue(simulator, leaving)
    return drained


def reschedule(simulator: Simulator) -> None:
    """Queue every running pod again, but for DaemonSet and static pods."""
    _requeue(simulator, _movable(simulator.state, lambda pod: True))


def _movable(state: State, chosen: Callable[[Pod], bool]) -> list[Pod]:
    return [pod for pod in state.pods.values() if pod.placed and chosen(pod) and not belongs_to_its_node(pod)]


def _requeue(simulator: Simulator, pods: list[Pod]) -> None:
    simulator.apply(Deletion(pod.key, pod.uid, "Pod") for pod in pods)
    simulator.apply(anew(pod, pod.key) for pod in pods if not pod.terminating)


def equip(simulator: Simulator, nodes: Sequence[str], like: str, expanded: Collection[tuple[str, str]]) -> None:
    """Give new nodes what `like` has besides its manifest: volume limits, static pods and DaemonSet pods.

    `like` is empty if their model is not in the cluster. `expanded` are the DaemonSets, by namespace and name, whose
    own manifests have given the nodes their pods. The others are known only from their pods.
    """
    state, snapshot = simulator.state, simulator.worker.snapshot
    if not nodes:
        return
    if row := snapshot.live_row(like):
        models = [pod for pod in row.pods.values() if belongs_to_its_node(pod) and not pod.terminating]
    else:
        models = list(_daemons_of_any_node(state, snapshot, state.nodes[nodes[0]]))
    models = [pod for pod in models if pod.shape.owner and (pod.namespace, pod.shape.owner[1]) not in expanded]
    added: list[Object] = [_copy_to(pod, name) for name in nodes for pod in models]
    if limits := state.catalog.of(CSINode).get(like):
        added += [replace(limits, key=name, uid="") for name in nodes]
    simulator.apply(added)


def _daemons_of_any_node(state: State, snapshot: Snapshot, new: Node) -> Iterator[Pod]:
    """A pod of each DaemonSet that would run on the new node.

    The controller replaces a pod's node affinity with its node's name. So a DaemonSet counts only if it is on every
    node that its selector and tolerations allow: otherwise an affinity that cannot be seen is at work.
    """
    by_owner = defaultdict[object, list[Pod]](list)
    for pod in state.pods.values():
        if pod.placed and pod.shape.owner and pod.shape.owner[0] == DAEMON_SET:
            by_owner[pod.namespace, pod.shape.owner].append(pod)
    # New nodes are still empty, as are those that nobody serves yet.
    old = [node for node in state.nodes.values() if snapshot.row_named[node.key].pods]
    for pods in by_owner.values():
        served = {pod.node for pod in pods}
        if any(_allowed(pods[0], [new])) and served.issuperset(_allowed(pods[0], old)):
            yield pods[0]


def _allowed(pod: Pod, nodes: Iterable[Node]) -> Iterator[str]:
    spec = pod.shape.spec
    return (n.key for n in nodes if matches(spec.node_selector, n.labels) and admit(n.all_taints, spec.tolerations))


def _copy_to(pod: Pod, node: str) -> Pod:
    shape = pod.sent or pod.shape
    assert shape.owner
    if shape.owner[0] == STATIC:  # The kubelet names it after the node, and no scheduler is asked.
        key = f"{pod.key.removesuffix(f'-{pod.node}')}-{node}"
        return Pod(key, "", Shape.of(shape.namespace, shape.labels, (STATIC, node), shape.spec), node=node)
    pin = NodeTerm(names=(Requirement("metadata.name", "In", (node,)),))
    copy = anew(pod, f"{pod.namespace}/{shape.owner[1]}-{node}")
    return replace(copy, shape=shape.with_spec(replace(shape.spec, node_affinity=(pin,))))
