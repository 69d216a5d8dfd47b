from copy import deepcopy
from datetime import datetime

import pytest
from msgspec import msgpack

from asched.objects.errors import InvalidError
from asched.objects.parse import parse_manifest
from asched.objects.pod import HostPort, PodSelector, Shape, _instances
from asched.objects.selectors import Requirement, matches, selects_node
from asched.objects.storage import EBS, Disk
from asched.objects.taints import Taint, admit
from asched.state.records import store_shape
from tests.objects.builders import container, error_of, parse, pod, spec_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def on_nodes(*terms):
    return pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}})


def repelled(labels=None, **term):
    return pod(metadata={"labels": labels}, affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", **term}]}})


def spread(*changes):
    base = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    return pod(topologySpreadConstraints=[base | change for change in changes])


def test_a_bare_pod_gets_the_defaults():
    parsed = parse(pod())
    assert (parsed.key, parsed.uid, parsed.named_uid, parsed.pending) == ("default/a", "", False, True)
    assert parsed.shape.spec.scheduler_name == "default-scheduler"


def test_null_means_absent():
    nulls = pod(metadata={"namespace": None, "labels": None}, nodeName=None, tolerations=None, affinity=None)
    assert parse(nulls) == parse(pod())


def test_a_dumped_pod_keeps_its_place_and_state():
    metadata = {"namespace": "shop", "uid": "u1", "deletionTimestamp": "2025-01-01T00:00:00Z"}
    status = {"phase": "Running", "startTime": "1970-01-01T01:01:00+01:00"}
    parsed = parse(pod(metadata=metadata, nodeName="n1", schedulerName="My_Scheduler") | {"status": status})
    assert (parsed.key, parsed.uid, parsed.node, parsed.started) == ("shop/a", "u1", "n1", 60)
    assert parsed.named_uid and parsed.placed and parsed.terminating


def test_a_time_that_yaml_has_decoded_is_read_as_utc():
    assert parse_manifest("Pod", pod() | {"status": {"startTime": datetime(1970, 1, 2)}}).started == 86400


def test_env_args_and_secrets_are_not_kept_but_the_payload_is():
    app = container(env=[{"name": "K", "value": "hidden"}], args=["hidden"], command=["hidden"])
    source = pod(
        metadata={"annotations": {"last-applied": "hidden", "asched.io/payload": "run this"}},
        containers=[app | {"envFrom": [{"secretRef": {"name": "hidden"}}]}],
        initContainers=[app],
        imagePullSecrets=[{"name": "hidden"}],
        volumes=[{"name": "v", "secret": {"secretName": "hidden"}}, {"name": "w", "rbd": {"keyring": "hidden"}}],
    )
    stored = msgpack.encode(parse(source), enc_hook=store_shape)
    assert b"hidden" not in stored
    assert b"run this" in stored


def test_shapes_in_use_stay_the_only_ones_and_the_others_are_forgotten():
    spec = parse(pod()).shape.spec
    kept = Shape.of("kept", {}, None, spec)
    count = 2 * len(_instances._refs) + 20_000
    for number in range(count):
        Shape.of(f"gone-{number}", {}, None, spec)
    assert Shape.load(kept.stored) is kept
    assert len(_instances._refs) < count


def test_pods_that_differ_only_in_what_placement_ignores_share_a_shape():
    def replica(name, labels, cpu):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        app = container({"cpu": cpu}, args=[name])
        return parse(pod(name, {"labels": labels}, nodeName=name, volumes=volumes, containers=[app])).shape

    first = replica("a", {"x": "1", "y": "2"}, "1")
    assert replica("b", {"y": "2", "x": "1"}, "1000m") is first
    assert replica("a", {"x": "1", "y": "3"}, "1") is not first
    assert replica("a", {"x": "1", "y": "2"}, "2") is not first


def test_parsing_leaves_the_manifest_as_it_was():
    source = pod(nodeName="n1", volumes=[{"name": "v", "ephemeral": {}}])
    before = deepcopy(source)
    parse(source)
    assert source == before


def test_volumes_become_claims_and_disks():
    volumes = [
        {"name": "x", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}},
        {"name": "y", "awsElasticBlockStore": {"volumeID": "vol-1"}},
        {"name": "z", "emptyDir": {}},
    ]
    parsed = parse(pod(volumes=volumes))
    assert (parsed.claims, parsed.shape.spec.disks) == (("default/data", "default/a-scratch"), (Disk(EBS, "vol-1"),))


@pytest.mark.parametrize(("host_network", "numbers"), [(False, [53, 80]), (True, [53, 80, 81])])
def test_host_ports_are_those_of_the_containers_that_keep_running(host_network, numbers):
    def listening(number, **rest):
        return container(ports=[{"containerPort": number, "hostPort": number}], **rest)

    inits = [listening(22), listening(53, restartPolicy="Always")]
    apps = [listening(80), container(ports=[{"containerPort": 81}])]
    ports = spec_of(pod(initContainers=inits, containers=apps, hostNetwork=host_network)).ports
    assert ports == tuple(HostPort(number, "TCP", "0.0.0.0") for number in numbers)


def test_the_owner_is_the_controller():
    owners = [{"kind": "Job", "name": "j"}, {"kind": "ReplicaSet", "name": "r", "controller": True}]
    assert parse(pod(metadata={"ownerReferences": owners})).shape.owner == ("ReplicaSet", "r")


def test_resource_claims_are_marked_unsupported():
    assert spec_of(pod(resourceClaims=[{"name": "gpu"}])).unsupported == "spec.resourceClaims"


@pytest.mark.parametrize(
    ("term", "selected"),
    [
        ({"matchExpressions": [expression("gen", "In", "4", "05")]}, True),
        ({"matchExpressions": [expression("absent", "NotIn", "x")]}, True),
        ({"matchExpressions": [expression("gen", "Exists"), expression("gen", "DoesNotExist")]}, False),
        ({"matchExpressions": [expression("gen", "Gt", "4"), expression("gen", "Lt", "10")]}, True),
        ({"matchExpressions": [expression("gen", "Gt", "5")]}, False),
        ({"matchExpressions": [expression("gen", "Lt", "9" * 19)]}, False),
        ({"matchFields": [expression("metadata.name", "In", "n1")]}, True),
        ({"matchFields": [expression("metadata.name", "NotIn", "n1")]}, False),
        ({}, False),
    ],
)
def test_node_affinity_selects_as_kubernetes_does(term, selected):
    assert selects_node(spec_of(on_nodes(term)).node_affinity, "n1", {"gen": "05"}) is selected


@pytest.mark.parametrize(
    ("toleration", "admitted"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "k", "value": "v"}, True),
        ({"key": "k"}, False),
        ({"key": "k", "operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_tolerations_match_by_key_value_and_effect(toleration, admitted):
    taints = [Taint("k", "NoSchedule", "v"), Taint("soft", "PreferNoSchedule")]
    assert admit(taints, spec_of(pod(tolerations=[toleration])).tolerations) is admitted


@pytest.mark.parametrize(
    ("term", "pods"),
    [
        ({}, PodSelector(None, ("default",))),
        ({"labelSelector": {}, "namespaces": ["x"]}, PodSelector((), ("x",))),
        ({"labelSelector": {}, "namespaceSelector": {}}, PodSelector((), (), ())),
    ],
)
def test_a_term_looks_in_the_pods_namespace_unless_told_otherwise(term, pods):
    assert spec_of(repelled(**term)).pod_affinity.forbidden[0].pods == pods


@pytest.mark.parametrize(
    ("key", "written", "tenants"),
    [
        pytest.param("matchLabelKeys", [], ["a"], id="match"),
        pytest.param("matchLabelKeys", [expression("tenant", "In", "b")], ["b"], id="a dump, relabelled since"),
        pytest.param("mismatchLabelKeys", [], ["b", "c", None], id="mismatch"),
        pytest.param("mismatchLabelKeys", [expression("tenant", "Exists")], ["b", "c"], id="any other tenant"),
        pytest.param("mismatchLabelKeys", [expression("tenant", "NotIn", "b")], ["c", None], id="beside a NotIn"),
    ],
)
def test_label_keys_are_merged_into_the_selector(key, written, tenants):
    source = repelled({"tenant": "a"}, labelSelector={"matchExpressions": written}, **{key: ["tenant", "absent"]})
    selector = spec_of(source).pod_affinity.forbidden[0].pods.labels
    assert [each for each in ("a", "b", "c", None) if matches(selector, {"tenant": each} if each else {})] == tenants


def test_label_keys_that_a_dump_has_merged_are_not_merged_again():
    selector = {"matchExpressions": [expression("tenant", "NotIn", "a")]}
    source = repelled({"tenant": "a"}, labelSelector=selector, mismatchLabelKeys=["tenant"])
    assert spec_of(source).pod_affinity.forbidden[0].pods.labels == (Requirement("tenant", "NotIn", ("a",)),)


NODE_TERM = f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"
POD_TERM = f"spec.affinity.podAntiAffinity.{REQUIRED}[0]"
SPREAD = "spec.topologySpreadConstraints"
PORT = "spec.containers[0].ports[0]"
INVALID = [
    (pod(""), "metadata.name"),
    (pod("Web"), "metadata.name"),
    (pod("a" * 254), "metadata.name"),
    (pod("a\n"), "metadata.name"),
    (pod(metadata={"namespace": "a.>"}), "metadata.namespace"),
    (pod(metadata={"labels": {"a": 1}}), "metadata.labels"),
    (pod(metadata={"labels": {"a": "b c"}}), "metadata.labels[a]"),
    (pod(metadata={"labels": {"a" * 254 + "/b": ""}}), "metadata.labels"),
    (pod(containers=[]), "spec.containers"),
    (pod(containers={"image": "x"}), "spec.containers"),
    (pod(nodeName="*"), "spec.nodeName"),
    (pod(priority=2**31), "spec.priority"),
    (pod(preemptionPolicy="never"), "spec.preemptionPolicy"),
    (pod(nodeSelector={"gpu": True}), "spec.nodeSelector"),
    (pod(schedulingGates=[{}]), "spec.schedulingGates[0].name"),
    (pod(containers=[container(ports=[{"containerPort": 1, "hostPort": 65536}])]), f"{PORT}.hostPort"),
    (pod(containers=[container(ports=[{"containerPort": 1, "protocol": "tcp"}])]), f"{PORT}.protocol"),
    (pod(containers=[container(ports=[{"containerPort": 1, "hostPort": 2}])], hostNetwork=True), f"{PORT}.hostPort"),
    (pod(volumes=[{"name": "v", "persistentVolumeClaim": {}}]), "spec.volumes[0].persistentVolumeClaim.claimName"),
    (pod(tolerations=[{}]), "spec.tolerations[0].operator"),
    (pod(tolerations=[{"key": "k", "operator": "Exists", "value": "v"}]), "spec.tolerations[0].value"),
    (pod(tolerations=[{"key": "k", "tolerationSeconds": 1}]), "spec.tolerations[0].effect"),
    (on_nodes(), NODE_TERM),
    (on_nodes({"matchExpressions": [expression("k", "In")]}), f"{NODE_TERM}[0].matchExpressions[0].values"),
    (on_nodes({"matchExpressions": [expression("k", "Gt", "1", "2")]}), f"{NODE_TERM}[0].matchExpressions[0].values"),
    (on_nodes({"matchFields": [expression("spec.x", "In", "a")]}), f"{NODE_TERM}[0].matchFields[0].key"),
    (pod(affinity={"nodeAffinity": {PREFERRED: [{}]}}), f"spec.affinity.nodeAffinity.{PREFERRED}[0].weight"),
    (repelled(topologyKey=""), f"{POD_TERM}.topologyKey"),
    (repelled(matchLabelKeys=["k"]), f"{POD_TERM}.matchLabelKeys"),
    (repelled(labelSelector={}, matchLabelKeys=["k"], mismatchLabelKeys=["k"]), f"{POD_TERM}.matchLabelKeys"),
    (
        repelled(labelSelector={"matchExpressions": [expression("k", "Gt", "1")]}),
        f"{POD_TERM}.labelSelector.matchExpressions[0].operator",
    ),
    (spread({"maxSkew": 0}), f"{SPREAD}[0].maxSkew"),
    (spread({"minDomains": 2}), f"{SPREAD}[0].minDomains"),
    (spread({"nodeTaintsPolicy": "honor"}), f"{SPREAD}[0].nodeTaintsPolicy"),
    (spread({}, {"maxSkew": 2}), SPREAD),
    (pod() | {"status": {"startTime": "yesterday"}}, "status.startTime"),
]


@pytest.mark.parametrize(("source", "field"), INVALID)
def test_what_the_api_server_refuses_is_refused_by_field(source, field):
    assert error_of(source).field == field


@pytest.mark.parametrize(
    ("source", "field"),
    [
        (pod(containers=[container(image="\ud800")]), "spec.containers[0].image"),
        (pod(metadata={"annotations": {"asched.io/payload": "\ud800"}}), "metadata.annotations.asched.io/payload"),
        (
            pod(volumes=[{"persistentVolumeClaim": {"claimName": "\ud800"}}]),
            "spec.volumes[0].persistentVolumeClaim.claimName",
        ),
        (pod(**{"\ud800": 1}), "spec"),
    ],
)
def test_text_that_cannot_be_stored_is_refused(source, field):
    with pytest.raises(InvalidError, match="is not valid Unicode") as raised:
        parse_manifest("Pod", source)
    assert raised.value.field == field


def test_only_always_makes_a_sidecar_as_in_kubernetes():
    def asked(policy):
        inits = [container({"cpu": 1}, restartPolicy=policy)]
        return spec_of(pod(containers=[container({"cpu": 1})], initContainers=inits)).requests["cpu"]

    assert [asked(policy) for policy in ("Always", "always", "Never")] == [2000, 1000, 1000]


def test_an_error_shows_a_users_text_short_and_escaped():
    message = str(error_of(pod("\x1b[2J" + "x" * 10_000)))
    assert message.isprintable() and len(message) < 200
