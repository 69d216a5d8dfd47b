"""From the files and options of `simulate` to a scenario."""

from collections.abc import Sequence

from asched.framework import wording
from asched.objects.parse import PluginInputs
from asched.objects.pod import Pod
from asched.simulation.scenario import NewNodes, Scenario
from asched.workloads.nodes import nodes_like
from asched_services.cli import terminal
from asched_services.cli.inputs import expanded, load_manifests, read_manifests, validated
from asched_services.cli.offline import arrivals_of, is_path, not_found, pod_key
from asched_services.manifests import Document


def read_scenario(files: Sequence[str], add_nodes: Sequence[tuple[int, str]], inputs: PluginInputs | None) -> Scenario:
    """`add_nodes` says how many to add, like which node or file."""
    documents = read_manifests(files)
    groups, new_nodes = _new_nodes(documents, add_nodes) if add_nodes else ([], [])
    arrivals = arrivals_of(expanded(documents, [each.manifest for each in new_nodes]) + new_nodes, inputs)
    daemon_sets = (each.object["metadata"] for each in documents if each.kind == "DaemonSet" and not each.is_event)
    names = {(each.get("namespace") or "default", each.get("name", "")) for each in daemon_sets}
    return Scenario(arrivals, groups, names)


def _new_nodes(
    documents: list[Document], add_nodes: Sequence[tuple[int, str]]
) -> tuple[list[NewNodes], list[Document]]:
    nodes = [each for each in documents if each.kind == "Node" and not each.is_deletion]
    named = {node.key: document for node, document in zip(validated(nodes), nodes, strict=True)}
    taken = set(named)
    groups = []
    new = []
    for how_many, like in add_nodes:
        if like not in named and not is_path(like):
            raise not_found("node", like, named)
        model = named.get(like) or _only("Node", like)
        validated([model])
        made = list(nodes_like(model.object, how_many, taken))
        names = [each["metadata"]["name"] for each in made]
        taken.update(names)
        groups.append(NewNodes(names, like if like in named else ""))
        new += [Document(each, model.source) for each in made]
    return groups, new


def model_pod(scenario: Scenario, name: str, inputs: PluginInputs | None) -> Pod:
    """A pod of the cluster, or the one that a file describes."""
    pods = {each.key: each for part in scenario.arrivals for each in part if isinstance(each, Pod)}
    if pod_key(name) in pods:
        return pods[pod_key(name)]
    if not is_path(name):
        raise not_found("pod", pod_key(name), pods)
    (pod,) = validated([_only("Pod", name)], inputs)
    assert isinstance(pod, Pod)
    return pod


def _only(kind: str, path: str) -> Document:
    """The file's one object of a kind. A workload's pods count as one."""
    found = [each for each in load_manifests([path]) if each.kind == kind and not each.is_deletion]
    origins = list({id(each.workload or each): each.workload or each for each in found}.values())
    if len(origins) != 1:
        places = f", at {wording.some([str(each.source) for each in origins])}" if origins else ""
        raise terminal.BadInput(f"{path}: expected one {kind} to copy, but found {len(origins) or 'none'}{places}")
    return found[0]
