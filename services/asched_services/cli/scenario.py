"""The files' cluster with the changes that `simulate` is asked to try."""

from collections.abc import Sequence
from typing import NamedTuple

from asched.cluster.state import State
from asched.engine import wording
from asched.engine.configuration import Configuration
from asched.objects.parse import Kept
from asched.objects.pod import Pod
from asched.simulation import Drained, Simulator, drain, equip, reschedule, zone_of
from asched_services.cli import terminal
from asched_services.cli.inputs import expanded, load_manifests, read_manifests, validated
from asched_services.cli.offline import arrivals_of, is_path, not_found, pod_key, settle
from asched_services.manifests import Document, nodes_like

__all__ = ["Changes", "Run", "Scenario"]


class Changes(NamedTuple):
    add_nodes: Sequence[tuple[int, str]] = ()
    """How many, like which node or file."""
    drain: Sequence[str] = ()
    """Names, or `label=value`."""
    drain_zones: Sequence[str] = ()
    reschedule: bool = False


class Run(NamedTuple):
    simulator: Simulator
    drained_nodes: list[str]
    drained: Drained


class Scenario:
    def __init__(self, files: Sequence[str], changes: Changes, kept: Kept | None) -> None:
        documents = read_manifests(files)
        self._changes, self._kept = changes, kept
        self._added: list[tuple[list[str], str]] = []
        new_nodes = self._new_nodes(documents)
        self.added_nodes = [name for names, _ in self._added for name in names]
        self._arrivals = arrivals_of(expanded(documents, [each.manifest for each in new_nodes]) + new_nodes, kept)
        daemon_sets = (each.object["metadata"] for each in documents if each.kind == "DaemonSet" and not each.is_event)
        self._daemon_sets = {(each.get("namespace") or "default", each.get("name", "")) for each in daemon_sets}

    def _new_nodes(self, documents: list[Document]) -> list[Document]:
        if not self._changes.add_nodes:
            return []
        nodes = [each for each in documents if each.kind == "Node" and not each.is_deletion]
        named = {node.key: document for node, document in zip(validated(nodes), nodes, strict=True)}
        taken, new = set(named), []
        for how_many, like in self._changes.add_nodes:
            if like not in named and not is_path(like):
                raise not_found("node", like, named)
            model = named.get(like) or _only("Node", like)
            validated([model])
            made = list(nodes_like(model.object, how_many, taken))
            names = [each["metadata"]["name"] for each in made]
            taken.update(names)
            self._added.append((names, like if like in named else ""))
            new += [Document(each, model.source) for each in made]
        return new

    def model_pod(self, name: str) -> Pod:
        """A pod of the cluster, or the one that a file describes."""
        pods = {each.key: each for part in self._arrivals for each in part if isinstance(each, Pod)}
        if pod_key(name) in pods:
            return pods[pod_key(name)]
        if not is_path(name):
            raise not_found("pod", pod_key(name), pods)
        (pod,) = validated([_only("Pod", name)], self._kept)
        assert isinstance(pod, Pod)
        return pod

    def run(self, configuration: Configuration) -> Run:
        simulator = Simulator(configuration)
        simulator.apply(self._arrivals.standing)
        if not simulator.state.nodes:
            terminal.warn("the files have no nodes")
        for names, like in self._added:
            equip(simulator, names, like, self._daemon_sets)
        nodes = self._nodes_to_drain(simulator.state)
        drained = drain(simulator, nodes)
        if self._changes.reschedule:
            reschedule(simulator)
        simulator.apply(self._arrivals.queued)
        settle(simulator)
        return Run(simulator, sorted(nodes), drained)

    def _nodes_to_drain(self, state: State) -> set[str]:
        added = set(self.added_nodes)  # They may be replacing the very pool that is drained.
        labels = {name: node.labels for name, node in state.nodes.items() if name not in added}
        chosen: set[str] = set()
        for wanted in self._changes.drain:
            key, is_label, value = wanted.partition("=")
            if is_label:
                chosen |= _having(f"node with {key} set to", value, {n: each.get(key) for n, each in labels.items()})
            else:
                chosen |= _having("node", wanted, {name: name for name in labels})
        for zone in self._changes.drain_zones:
            chosen |= _having("zone", zone, {name: zone_of(each) for name, each in labels.items()})
        return chosen


def _having(what: str, wanted: str, values: dict[str, str | None]) -> set[str]:
    if nodes := {name for name, value in values.items() if value == wanted}:
        return nodes
    raise not_found(what, wanted, sorted(set(filter(None, values.values()))))


def _only(kind: str, path: str) -> Document:
    """The file's one object of a kind. A workload's pods count as one."""
    found = [each for each in load_manifests([path]) if each.kind == kind and not each.is_deletion]
    origins = list({id(each.workload or each): each.workload or each for each in found}.values())
    if len(origins) != 1:
        places = f", at {wording.some([str(each.source) for each in origins])}" if origins else ""
        raise terminal.BadInput(f"{path}: expected one {kind} to copy, but found {len(origins) or 'none'}{places}")
    return found[0]
