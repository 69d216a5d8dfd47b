"""From the files and options of `simulate` to what is asked."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from asched.framework import wording
from asched.objects.parse import PluginInputs
from asched.simulation.headroom import Model
from asched.simulation.scenario import Scenario
from asched.simulation.timeline import Timeline
from asched.simulation.what_if import STORAGE_KINDS, NewNodes
from asched.workloads.fields import CLAIM, POD, Key, Manifest, controller_of, full_name, is_active
from asched.workloads.inventory import by_owner
from asched.workloads.nodes import nodes_like
from asched.workloads.purpose import Outcome
from asched.workloads.schema import Workload, is_workload
from asched.workloads.templates import first_pod
from asched_services import manifests
from asched_services.cli import terminal
from asched_services.cli.inputs import expanded, read_manifests, validated, warn_of
from asched_services.cli.namespaces import with_default_namespace
from asched_services.cli.offline import is_path, not_found, pod_key, replay_of, scenario_of
from asched_services.manifests import Document

_SHORT_KINDS = {
    "deploy": "deployment",
    "sts": "statefulset",
    "rs": "replicaset",
    "rc": "replicationcontroller",
    "ds": "daemonset",
    "cj": "cronjob",
}


class Question(NamedTuple):
    scenario: Scenario
    left_out: list[str]
    """The kinds and names of what the scenario lacks."""
    pool: NewNodes | None
    """What to add until all fits."""
    model: Model | None
    """What to count the room for."""
    timeline: Timeline | None
    """What to replay."""


def read_question(
    files: Sequence[str],
    inputs: PluginInputs | None,
    namespace: str = "default",
    *,
    add_nodes: Sequence[tuple[int, str]] = (),
    nodes_needed: str | None = None,
    how_many: str | None = None,
    replay: bool = False,
) -> Question:
    """`add_nodes` says how many to add, like which node or file."""
    documents = with_default_namespace(read_manifests(files), namespace)
    if replay:  # Pods are admitted before the run, so those that end would never make room in a quota.
        warn_of([each.error("", "is not applied in a replay") for each in documents if each.kind == "ResourceQuota"])
        documents = [each for each in documents if each.kind != "ResourceQuota"]
    groups = [_new_nodes(documents, count, like) for count, like in add_nodes]
    pool = _new_nodes(documents, 0, nodes_needed) if nodes_needed else None
    prospects = [node for each in filter(None, (*groups, pool)) for node in nodes_like(each.model, 1, ())]
    given = expanded(documents, prospects=prospects)
    scenario, timeline = replay_of(given, inputs) if replay else (scenario_of(given, inputs), None)
    scenario = scenario._replace(new_nodes=groups)
    left_out = dict.fromkeys(each.subject for each in given.remarks(Outcome.LEFT_OUT, Outcome.REFUSED))
    model = _model(scenario, how_many, namespace) if how_many else None
    return Question(scenario, list(left_out), pool, model, timeline)


def _new_nodes(documents: Sequence[Document], how_many: int, like: str) -> NewNodes:
    named = {full_name(each.object): each for each in documents if each.kind == "Node" and not each.is_deletion}
    if like in named:
        validated([named[like]])
        return NewNodes(how_many, named[like].object)
    if not is_path(like):
        raise not_found("node", like, named)
    in_file = [each for each in read_manifests([like]) if not each.is_deletion]
    model = _only("Node", like, [each for each in in_file if each.kind == "Node"])
    storage = [each for each in in_file if each.kind in STORAGE_KINDS]
    validated([model, *storage])
    return NewNodes(how_many, model.object, [each.object for each in storage])


def _model(scenario: Scenario, name: str, default_namespace: str) -> Model:
    """A pod or a workload of the cluster, or the one that a file describes."""
    pods = {full_name(each): each for each in scenario.admission.inventory.of_kind(POD)}
    as_pod = pod_key(name, default_namespace)
    if pod := pods.get(as_pod):
        return _like_pod(pod, scenario.workloads)
    owned = by_owner(filter(is_active, pods.values()))
    owners = [*scenario.workloads, *(key for key in owned if key not in scenario.workloads)]
    named = [key for key in owners if _unabbreviated(name) in _spellings(key, default_namespace)]
    if len(named) > 1:
        choices = " or ".join(f"{namespace}/{kind.lower()}/{each}" for kind, namespace, each in named)
        raise terminal.BadInput(f"--how-many: {name} has several meanings; write {choices}")
    if named:
        workload = scenario.workloads.get(named[0])
        return _like_workload(workload) if workload else _like_pod(owned[named[0]][0], scenario.workloads)
    if not is_path(name):
        raise not_found("pod or workload", as_pod, [*pods, *(f"{key[1]}/{key[2]}" for key in owners)])
    return _model_in_file(name, scenario.inputs, default_namespace)


def _spellings(key: Key, default_namespace: str) -> tuple[str, ...]:
    kind, namespace, name = key
    bare = (name, f"{kind.lower()}/{name}")
    return (*(bare if namespace == default_namespace else ()), *(f"{namespace}/{each}" for each in bare))


def _unabbreviated(name: str) -> str:
    *scope, last = name.split("/")
    return "/".join([*(_SHORT_KINDS.get(each.lower(), each.lower()) for each in scope), last])


def _like_pod(pod: Manifest, workloads: Mapping[Key, Workload]) -> Model:
    owner = controller_of(pod)
    return Model(pod, workloads.get(owner) if owner and owner[0] == "StatefulSet" else None)


def _like_workload(workload: Workload) -> Model:
    return Model(first_pod(workload), workload if workload.kind == "StatefulSet" else None)


def _model_in_file(path: str, inputs: PluginInputs | None, namespace: str) -> Model:
    documents = [each for each in with_default_namespace(read_manifests([path]), namespace) if not each.is_deletion]
    origin = _only("Pod", path, [each for each in documents if each.kind == POD or is_workload(each.object)])
    with terminal.as_bad_input():
        result = manifests.expand([origin])
    validated(result.documents, inputs)
    if origin.kind == POD:
        model = Model(result.documents[-1].object)
    elif workload := next((each for key, each in result.expansion.workloads.items() if key[0] == origin.kind), None):
        model = _like_workload(workload)
    else:
        raise terminal.BadInput(str(origin.error("", "has no one kind of pod to copy")))
    claims = [each for each in documents if each.kind == CLAIM]
    validated(claims)
    return model._replace(claims=tuple(each.object for each in claims))


def _only(kind: str, path: str, found: Sequence[Document]) -> Document:
    if len(found) != 1:
        places = f", at {wording.some([str(each.source) for each in found])}" if found else ""
        raise terminal.BadInput(f"{path}: expected one {kind} to copy, but found {len(found) or 'none'}{places}")
    return found[0]
