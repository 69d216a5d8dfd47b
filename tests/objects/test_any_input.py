"""Any input gives a value that can be stored, or a clear error.

Random JSON would fail at `kind`, so most inputs here are sound manifests with one part replaced.
"""

import math
from datetime import date
from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from asched.objects.errors import InvalidError
from asched.objects.images import identities
from asched.objects.parse import KINDS, Refusal, parse_deletion, parse_manifest, parse_message, parse_report
from asched.objects.quantity import parse_milli
from asched.objects.selectors import matches, selects_node
from asched.state.records import Record, load_shape, store_shape
from tests.objects.builders import container, encode, manifest, node, pod
from tests.objects.test_other_kinds import EXAMPLES

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
load = msgpack.Decoder(Record, dec_hook=load_shape).decode

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
LABELS = {"app": "web"}
SELECTOR = {"matchLabels": LABELS, "matchExpressions": [{"key": "k", "operator": "In", "values": ["v"]}]}
NODE_TERM = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
POD_TERM = {"topologyKey": "zone", "labelSelector": SELECTOR, "namespaces": ["n"], "mismatchLabelKeys": ["app"]}
METADATA = {
    "namespace": "n",
    "uid": "u",
    "labels": LABELS,
    "annotations": {"asched.io/payload": "p", "asched.io/sequence": "7"},
    "ownerReferences": [{"kind": "ReplicaSet", "name": "r", "controller": True}],
}
POD = pod(
    metadata=METADATA,
    containers=[container({"cpu": 1}, {"memory": "1Gi"}, ports=[{"hostPort": 80, "hostIP": "10.0.0.1"}])],
    initContainers=[container(restartPolicy="Always")],
    resources={"limits": {"cpu": 2}},
    overhead={"cpu": 1},
    priority=1,
    schedulerName="s",
    tolerations=[{"key": "k", "effect": "NoExecute", "tolerationSeconds": 5}],
    affinity={
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [NODE_TERM]}},
        "podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": POD_TERM}]},
    },
    topologySpreadConstraints=[{"maxSkew": 1, "topologyKey": "z", "whenUnsatisfiable": "DoNotSchedule"}],
    volumes=[
        {"persistentVolumeClaim": {"claimName": "c"}},
        {"name": "e", "ephemeral": {}},
        {"rbd": {"image": "i", "monitors": ["m"]}},
    ],
) | {
    "status": {
        "phase": "Running",
        "startTime": "2025-01-01T00:00:00Z",
        "message": "m",
        "containerStatuses": [{"resources": {"requests": {"cpu": 2}}}],
    }
}
NODE = node(
    allocatable={"cpu": 1},
    conditions=[{"type": "Ready", "status": "True"}],
    images=[{"names": ["app"], "sizeBytes": 1}, {"repoTags": ["b"], "size": "1"}],
) | {"spec": {"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]}}
MANIFESTS = [POD, NODE, *(source for source, _ in EXAMPLES)]
MESSAGES = [*MANIFESTS, {"kind": "List", "items": [{"type": "DELETED", "object": NODE}, POD]}]
REPORTS = [{"type": "STATUS", "object": NODE}, *({"type": kind, "object": POD} for kind in ("STATUS", "RELEASED"))]

AWKWARD = [None, True, "", "\ud800", "\x00", "9" * 30, -1, 2**63, 2**64, -(2**64), 1e308, math.nan, [], [None], {}]
NOT_JSON = [10**5000, b"bytes", date(1, 1, 1), {1: 2}, {"\ud800": "x"}, {"x"}, object()]

texts = st.text(st.characters(exclude_categories=()), max_size=8)
values = st.recursive(
    st.sampled_from(AWKWARD) | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)


def paths(value):
    yield ()
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from ((key, *rest) for rest in paths(item))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def damaged(sources):
    places = st.sampled_from([(source, path) for source in sources for path in paths(source)])
    return st.builds(lambda place, new: encode(replaced(*place, new)), places, values)


def spliced(sources):
    def splice(data, start, length, new):
        start %= len(data)
        return data[:start] + new + data[start + length :]

    sound = st.sampled_from([encode(source) for source in sources])
    return st.builds(splice, sound, st.integers(0, 2000), st.integers(0, 3), st.binary(max_size=3))


def assert_clear(error):
    assert error.cause and str(error).isprintable() and len(str(error)) < 600


def assert_sound(result):
    if isinstance(result, Refusal):
        assert_clear(result.error)
        assert msgpack.decode(msgpack.encode(result.object)) == result.object
    else:
        assert load(msgpack.encode(result, enc_hook=store_shape)) == result


def outcome(parser, *arguments, **options):
    try:
        return parser(*arguments, **options)
    except InvalidError as error:
        return Refusal(error, {})


def test_the_inputs_start_sound_and_cover_every_kind():
    assert {parse_manifest(each["kind"], each).__class__.__name__ for each in MANIFESTS} == set(KINDS)
    assert not any(isinstance(parse_report(encode(each), "a"), Refusal) for each in REPORTS)


@pytest.mark.parametrize("source", MANIFESTS, ids=lambda source: source["kind"])
def test_every_field_of_a_dict_takes_every_awkward_value(source):
    for path, new in product(paths(source), AWKWARD + NOT_JSON):
        changed = replaced(source, path, new)
        assert_sound(outcome(parse_manifest, source["kind"], changed, as_kubelet=True))
        assert_sound(outcome(parse_deletion, source["kind"], changed))


@seeded
@given(damaged(MESSAGES) | spliced(MESSAGES) | st.binary())
def test_any_message_gives_objects_or_refusals(data):
    for result in parse_message(data, nodes=False) + parse_message(data, nodes=True):
        assert_sound(result)


@seeded
@given(damaged(REPORTS) | spliced(REPORTS) | st.binary())
def test_any_report_gives_a_record_or_a_refusal(data):
    assert_sound(parse_report(data, "a"))


@seeded
@given(texts | st.text("0123456789.+-eEinumkKMG ") | st.integers() | st.floats())
def test_any_quantity_gives_an_amount_or_an_error(quantity):
    try:
        assert parse_milli(quantity) >= 0
    except InvalidError as error:
        assert_clear(error)


@seeded
@given(
    st.integers(0, 10**12),
    st.text("0123456789", max_size=12),
    st.sampled_from([("", 1), ("n", "1e-9"), ("m", "1e-3"), ("G", 10**9), ("Gi", 2**30), ("e-2", "1e-2")]),
)
def test_a_quantity_agrees_with_exact_arithmetic(whole, fraction, unit):
    number, (suffix, factor) = f"{whole}.{fraction}", unit
    assert parse_milli(number + suffix) == math.ceil(Fraction(number) * Fraction(factor) * 1000)


words = st.sampled_from(["k", "7", "9" * 19, "", "a b", "\ud800"])
operators = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "in"])
expressions = st.fixed_dictionaries(
    {"key": st.just("k") | words, "operator": operators, "values": st.lists(words, max_size=2)}
)


@seeded
@given(st.lists(expressions, max_size=2), st.dictionaries(words, words | texts, max_size=2))
def test_any_selector_can_be_matched_or_is_refused(written, labels):
    selector = {"matchExpressions": written}
    group = outcome(parse_manifest, "ReplicaSet", manifest("ReplicaSet", spec={"selector": selector}))
    placed = outcome(
        parse_manifest, "Pod", pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [selector]}}})
    )
    assert_sound(group)
    assert_sound(placed)
    if written and not isinstance(placed, Refusal):
        selected = selects_node(placed.shape.spec.node_affinity, "n", labels)
        assert isinstance(group, Refusal) or selected == matches(group.selector, labels)


@seeded
@given(texts | st.lists(st.sampled_from(["app", "A", "docker.io", "localhost", "sha256", *"/:@."])).map("".join))
def test_any_image_reference_resolves_or_is_refused(reference):
    assert_sound(outcome(parse_manifest, "Pod", pod(containers=[container(image=reference)])))
    resolved = identities(reference)
    assert resolved and all("/" in identity for identity in resolved)
