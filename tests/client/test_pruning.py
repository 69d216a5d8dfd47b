import json

import pytest

from asched.bus.client.batches import batches, flattened
from asched.bus.client.pruning import pruned
from asched.objects.parse import PluginInputs, Refusal, parse_message
from tests.objects.test_any_input import MANIFESTS, paths, replaced
from tests.support.manifests import container, manifest, node, pod

SECRET = "open-sesame"
CONTAINER = container(env=[{"name": "PASSWORD", "value": SECRET}], args=[SECRET], futureField=SECRET)
POD = pod("web") | {"spec": {"containers": [CONTAINER], "initContainers": [CONTAINER]}}
TEMPLATE = {
    "metadata": {"labels": {"app": "web"}, "annotations": {"a.example/copy": json.dumps(POD)}},
    "spec": POD["spec"],
}
KEPT = PluginInputs(("a.example/team",), ("a.example/team",), ("conditions", "usage"))


def annotated(annotations):
    return POD | {"metadata": {"name": "web", "annotations": annotations}}


def parsed(data, for_nodes):
    results = parse_message(data, nodes=for_nodes, inputs=KEPT)
    return [(each.error.field, each.error.cause) if isinstance(each, Refusal) else each for each in results]


@pytest.mark.parametrize(
    "item",
    [
        pytest.param(POD, id="pod"),
        pytest.param({"type": "MODIFIED", "object": POD}, id="event"),
        pytest.param({"kind": "PodList", "items": [{"metadata": {"name": "web"}, "spec": POD["spec"]}]}, id="list"),
        pytest.param(POD | {"spec": {"containers": CONTAINER}}, id="a mapping for a list"),
        pytest.param(POD | {"spec": [POD["spec"]]}, id="a list for a mapping"),
        pytest.param(POD | {"kind": None}, id="no kind"),
        *(
            pytest.param(manifest(kind, "web", spec={"template": TEMPLATE}), id=kind)
            for kind in ("ReplicationController", "ReplicaSet", "StatefulSet", "Deployment")
        ),
        pytest.param(manifest("Secret", "web", labels={"a": SECRET}, stringData={"a": SECRET}), id="Secret"),
        pytest.param(annotated({"kubectl.kubernetes.io/last-applied-configuration": json.dumps(POD)}), id="kubectl"),
        pytest.param(annotated({"objectset.rio.cattle.io/applied": SECRET}), id="a compressed copy"),
    ],
)
def test_what_asched_does_not_read_is_not_sent(item):
    [batch] = batches(flattened(item), 1 << 20)
    assert b'"web"' in batch.data
    assert SECRET.encode() not in batch.data


def test_what_a_plugin_may_read_is_sent():
    annotations = {"a.example/team": '{"spec": 1}', "asched.io/payload": json.dumps(POD)}
    assert json.loads(pruned(annotated(annotations)))["metadata"]["annotations"] == annotations
    status = {"usage": {"cpu": "1"}, "conditions": [{"type": "Ready", "status": "True", "reason": "Fine"}]}
    assert json.loads(pruned(node("a") | {"status": status}))["status"] == status


def test_a_manifest_without_a_kind_is_pruned_as_the_given_one():
    assert json.loads(pruned({"spec": {"nodeName": "a", "hostname": "b"}}, "Pod")) == {"spec": {"nodeName": "a"}}


@pytest.mark.parametrize("source", [*MANIFESTS, {"type": "DELETED", "object": POD}, manifest("Secret", "s", uid="u")])
def test_pruning_changes_neither_the_object_nor_the_rejection(source):
    for_nodes = source.get("kind") == "Node"
    wrong = (None, True, "x", 1.5, -1, 2**70, [], [None], [{"a": 1}], {}, {"a": [1]})
    damaged = [replaced(source, path, value) for path in paths(source) if path for value in wrong]
    for item in (source, *damaged):
        assert parsed(pruned(item), for_nodes) == parsed(json.dumps(item).encode(), for_nodes), item


def test_a_kind_that_is_rejected_keeps_what_names_it():
    named = manifest("Secret", "s", namespace="n", uid="u")
    assert json.loads(pruned(named | {"data": {"a": SECRET}})) == named


def test_of_two_faults_the_same_one_is_reported():
    item = {"spec": {"priority": "high", "containers": 1}, "metadata": 1, "kind": "Pod"}
    assert parsed(pruned(item), False)[0][0] == "spec.priority"
