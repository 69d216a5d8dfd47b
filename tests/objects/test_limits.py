import pytest

from asched.objects import limits
from asched.objects.errors import InvalidError
from asched.objects.parse import Refusal, parse_manifest, parse_message, parse_report, requests
from tests.objects.builders import container, encode, error_of, manifest, node, parse, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def keys(count, value="1"):
    return {f"example.com/k{index}": value for index in range(count)}


def expressions(count):
    return [{"key": key, "operator": "Exists"} for key in keys(count)]


def constraints(count):
    return [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"} for key in keys(count)]


def taints(count):
    return [{"key": key, "effect": "NoSchedule"} for key in keys(count)]


def padded(message, size):
    return encode(message).ljust(size)


def nested(depth):
    """A pod that is this deep in a field that is not read."""
    return encode(pod())[:-1] + b', "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


BOUNDED = {
    "spec.containers": (limits.CONTAINERS, lambda n: pod(containers=[container()] * n)),
    "spec.initContainers": (limits.CONTAINERS, lambda n: pod(initContainers=[container()] * n)),
    "spec.containers[0].image": (limits.IMAGE_NAME, lambda n: pod(containers=[container(image="x" * n)])),
    "spec.containers[0].ports": (limits.PORTS, lambda n: pod(containers=[container(ports=[{}] * n)])),
    "spec.containers[0].resources.requests": (limits.RESOURCES, lambda n: pod(containers=[container(keys(n))])),
    "spec.containers[].resources": (limits.RESOURCES, lambda n: pod(containers=[container({k: 1}) for k in keys(n)])),
    "spec.volumes": (limits.VOLUMES, lambda n: pod(volumes=[{"name": "v"}] * n)),
    "spec.tolerations": (limits.TERMS, lambda n: pod(tolerations=expressions(n))),
    "spec.topologySpreadConstraints": (limits.TERMS, lambda n: pod(topologySpreadConstraints=constraints(n))),
    f"spec.affinity.podAffinity.{REQUIRED}": (
        limits.TERMS,
        lambda n: pod(affinity={"podAffinity": {REQUIRED: [{"topologyKey": "zone"}] * n}}),
    ),
    f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms": (
        limits.TERMS,
        lambda n: pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}] * n}}}),
    ),
    "spec.selector.matchExpressions": (
        limits.TERMS,
        lambda n: manifest("ReplicaSet", spec={"selector": {"matchExpressions": expressions(n)}}),
    ),
    "spec.taints": (limits.TERMS, lambda n: manifest("Node", spec={"taints": taints(n)})),
    "spec.drivers": (limits.TERMS, lambda n: manifest("CSINode", spec={"drivers": [{}] * n})),
    "metadata.labels": (limits.LABELS, lambda n: pod(metadata={"labels": keys(n)})),
    "spec.nodeSelector": (limits.LABELS, lambda n: pod(nodeSelector=keys(n))),
    "metadata.annotations[asched.io/payload]": (
        limits.PAYLOAD_BYTES,
        lambda n: pod(metadata={"annotations": {"asched.io/payload": "é" + "x" * (n - 2)}}),
    ),
    "status.allocatable": (limits.RESOURCES, lambda n: node(allocatable=keys(n))),
    "status.images": (limits.IMAGES, lambda n: node(images=[{"names": ["app"]}] * n)),
}


@pytest.mark.parametrize("field", BOUNDED)
def test_a_limit_is_reachable_and_one_more_is_refused_by_name(field):
    limit, make = BOUNDED[field]
    assert parse(make(limit)).name == "a"
    error = error_of(make(limit + 1))
    assert error.field == field
    assert f"the limit is {limit}" in error.cause


def test_a_list_that_is_too_long_is_refused_before_its_items_are_checked():
    assert error_of(pod(tolerations=[{"operator": "wrong"}] * (limits.TERMS + 1))).field == "spec.tolerations"


def test_too_many_resources_are_refused_before_they_are_summed(monkeypatch):
    monkeypatch.delattr(requests, "_peak")
    source = pod(initContainers=[container({key: 1}) for key in keys(limits.RESOURCES + 1)])
    assert error_of(source).field == "spec.containers[].resources"


def test_a_list_with_too_many_items_is_refused_as_one():
    assert (
        len(parse_message(encode({"kind": "List", "items": [0] * limits.LIST_ITEMS}), nodes=False)) == limits.LIST_ITEMS
    )
    [refusal] = parse_message(encode({"kind": "List", "items": [0] * (limits.LIST_ITEMS + 1)}), nodes=False)
    assert refusal.error.field == "items"
    assert f"the limit is {limits.LIST_ITEMS}" in refusal.error.cause


def test_a_message_that_is_too_large_is_refused_unread():
    assert parse_message(padded(pod(), limits.MESSAGE_BYTES), nodes=False) == [parse(pod())]
    too_large = b"?" * (limits.MESSAGE_BYTES + 1)
    for refusal in (*parse_message(too_large, nodes=False), parse_report(too_large, "a")):
        assert f"the limit is {limits.MESSAGE_BYTES}" in refusal.error.cause


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(nested(limits.NESTING + 1), id="one level too many"),
        pytest.param(b"[" + b"{}," * 500 + nested(limits.NESTING) + b"]", id="and after many shallow values"),
        pytest.param(b"[" * limits.MESSAGE_BYTES, id="nothing but brackets"),
        pytest.param(b'{"y": "' + b"]" * 200_000 + b'", ' + nested(200_000)[1:], id="hidden by brackets in a string"),
    ],
)
def test_deep_nesting_is_refused_by_name(data):
    for refusal in (*parse_message(data, nodes=False), parse_report(data, "a")):
        assert f"the limit of {limits.NESTING} levels" in refusal.error.cause


@pytest.mark.parametrize("data", [nested(limits.NESTING), encode(pod() | {"x": '\\"' + "[" * 500})], ids=len)
def test_nesting_up_to_the_limit_and_brackets_in_text_are_accepted(data):
    assert not isinstance(parse_message(data, nodes=False)[0], Refusal)


def test_a_dict_that_contains_itself_is_refused():
    source = pod(nodeName=None)
    source["itself"] = source
    with pytest.raises(InvalidError, match="nesting"):
        parse_manifest("Pod", source)


def test_a_long_reason_or_message_is_cut():
    status = {"reason": "r" * 5000, "message": "m" * 5000}
    report = parse_report(encode({"type": "STATUS", "object": manifest("Pod", status=status)}), "a")
    assert (report.reason, report.message) == ("r" * limits.TEXT, "m" * limits.TEXT)


def test_an_image_name_that_no_pod_could_use_is_dropped_from_a_node():
    assert parse(node(images=[{"names": ["app", "x" * (limits.IMAGE_NAME + 1)]}])).status.images == {"app": 0}
