"""Changes to try on a simulated cluster, made as kubectl and the controllers would make them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from asched.engine.preemption.budgets import Budgets
from asched.objects.base import Deletion, Object
from asched.objects.node import Node
from asched.objects.owners import DAEMON_SET, STATIC, belongs_to_its_node
from asched.objects.pod import Pod
from asched.objects.storage import CSINode
from asched.simulation.simulator import Simulator
from asched.snapshot.snapshot import Snapshot
from asched.state.state import State
from asched.workloads.copies import anew, daemon_pod_on, static_pod_on, would_serve


class Drained(NamedTuple):
    pods: list[Pod]
    """As they were on their nodes."""
    unowned: list[str]
    """Those that no controller would create again."""
    protected: list[str]
    """Those whose budget allows no disruption now."""


def drain(simulator: Simulator, nodes: Collection[str]) -> Drained:
    """Cordon the nodes, and queue their pods again under the same names. DaemonSet and static pods stay."""
    state = simulator.state
    budgets = Budgets(simulator.worker.snapshot)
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
    state = simulator.state
    snapshot = simulator.worker.snapshot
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
    """A pod of each DaemonSet that would run on the new node."""
    by_owner = defaultdict[object, list[Pod]](list)
    for pod in state.pods.values():
        if pod.placed and pod.shape.owner and pod.shape.owner[0] == DAEMON_SET:
            by_owner[pod.namespace, pod.shape.owner].append(pod)
    # New nodes are still empty, as are those that nobody serves yet.
    old = [node for node in state.nodes.values() if snapshot.row_named[node.key].pods]
    return (pods[0] for pods in by_owner.values() if would_serve(new, pods, old))


def _copy_to(pod: Pod, node: str) -> Pod:
    assert pod.shape.owner
    return static_pod_on(node, pod) if pod.shape.owner[0] == STATIC else daemon_pod_on(node, pod)
