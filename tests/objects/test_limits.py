import pytest

from asched.objects import limits
from asched.objects.errors import InvalidError
from asched.objects.parse import Refusal, parse_manifest, parse_message, parse_report
from asched.objects.pod import Pod
from tests.objects.builders import container, encode, error_of, manifest, node, parse, pod, spec_of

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


LONG = {
    "containers": lambda n: pod(containers=[container()] * n, initContainers=[container()] * n),
    "an image's name": lambda n: pod(containers=[container(image="x" * n)]),
    "volumes": lambda n: pod(volumes=[{"name": "v"}] * n),
    "tolerations": lambda n: pod(tolerations=expressions(n)),
    "node selector terms": lambda n: pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}] * n}}}),
    "expressions": lambda n: manifest("ReplicaSet", spec={"selector": {"matchExpressions": expressions(n)}}),
    "taints": lambda n: manifest("Node", spec={"taints": taints(n)}),
    "drivers": lambda n: manifest("CSINode", spec={"drivers": [{}] * n}),
    "labels": lambda n: pod(metadata={"labels": keys(n)}, nodeSelector=keys(n)),
    "a node's resources": lambda n: node(allocatable=keys(n)),
    "a node's images": lambda n: node(images=[{"names": ["app"]}] * n),
}


@pytest.mark.parametrize("what", LONG)
def test_only_an_objects_size_bounds_its_lists(what):
    parsed = parse(LONG[what](3000))
    assert not (isinstance(parsed, Pod) and parsed.shape.spec.unsupported)


def anti_affinity(count):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone"}] * count}}


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        (limits.RESOURCES, lambda n: pod(containers=[container({key: 1}) for key in keys(n)])),
        (limits.POD_TERMS, lambda n: pod(topologySpreadConstraints=constraints(n))),
        (limits.POD_TERMS, lambda n: pod(topologySpreadConstraints=constraints(1), affinity=anti_affinity(n - 1))),
    ],
    ids=["resources", "spread", "affinity and spread together"],
)
def test_a_pod_that_would_cost_too_many_columns_is_kept_whole_but_not_placed(limit, make):
    assert not spec_of(make(limit)).unsupported
    spec = spec_of(make(limit + 1))
    assert f"over {limit} " in spec.unsupported
    assert len(spec.requests) + len(spec.spread) + len(spec.pod_affinity.forbidden if spec.pod_affinity else ()) > limit


def test_a_payload_past_its_limit_is_refused_by_name():
    def carrying(size):
        return pod(metadata={"annotations": {"asched.io/payload": "é" + "x" * (size - 2)}})

    assert parse(carrying(limits.PAYLOAD_BYTES)).payload
    error = error_of(carrying(limits.PAYLOAD_BYTES + 1))
    assert error.field == "metadata.annotations[asched.io/payload]"
    assert f"the limit is {limits.PAYLOAD_BYTES}" in error.cause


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
