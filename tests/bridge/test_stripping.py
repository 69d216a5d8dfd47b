import json
from pathlib import Path

import pytest
from msgspec import Raw

from asched.bus.formats import pack
from asched.objects import limits
from asched.objects.parse import KINDS, parse_manifest, parse_message
from asched.state.admission import admitted
from asched.state.catalog import Catalog
from asched_services.bridge.stripping import Stripper
from conformance import corpus
from tests.support.manifests import STORED, anti_affinity, claim, container, manifest, node, pod, pod_term, volume

RECORDED = corpus.load(Path(__file__).parents[1] / "conformance" / "sample")
SECRET = "hunter2"
NOTES = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "asched.io/payload": SECRET}}


def as_stored(source):
    return source | {"metadata": STORED | source["metadata"]}


def stripped(source, *, own_victims=True, other_victims=False):
    """Without its kind, as an item of a list."""
    raw = Raw(json.dumps({key: value for key, value in as_stored(source).items() if key != "kind"}))
    return Stripper({"asched"}, own_victims=own_victims, other_victims=other_victims).strip(source["kind"], raw)


def as_intake_reads(seen, kind="Pod"):
    [parsed] = parse_message(seen.manifest, nodes=kind == "Node")
    return parsed


def as_admitted(source):
    if source["kind"] != "Pod":
        return as_stored(source)
    return as_stored(source) | {"spec": {"priority": 0} | source["spec"]}


@pytest.mark.parametrize("family", RECORDED)
def test_stripping_changes_nothing_that_placement_reads(family):
    scenarios = RECORDED[family]["scenarios"]
    probes = [corpus.running(step, "a") for each in scenarios for step in each["steps"] if "probe" in step]
    sources = probes + [each for scenario in scenarios for each in scenario["objects"]]
    published = [each for each in sources if each["kind"] != "Pod" or "nodeName" in each["spec"]]
    published = [each for each in published if each.get("status", {}).get("phase") != "Succeeded"]
    assert {each["kind"] for each in published} >= {"Pod", "Node"}
    for source in published:
        kept = stripped(source, other_victims=True).manifest
        assert parse_manifest(source["kind"], kept) == parse_manifest(source["kind"], as_admitted(source))


@pytest.mark.parametrize("kind", KINDS)
def test_no_env_argument_or_unread_annotation_is_published(kind):
    app = container(env=[{"name": "KEY", "value": SECRET}], args=[SECRET], command=[SECRET])
    mounts = [{"name": "key", "secret": {"secretName": SECRET}}]
    pod_spec = {"nodeName": "a", "containers": [app], "initContainers": [app], "volumes": mounts}
    spec = pod_spec | {"template": {"metadata": NOTES, "spec": pod_spec}, "attacher": "p"}
    source = manifest(
        kind, "x", metadata=NOTES, spec=spec, provisioner="p", parameters={"key": SECRET}, storageClassName="c"
    )
    kept = stripped(source).manifest
    assert json.loads(kept)["kind"] == KINDS[kind].name
    assert SECRET.encode() not in kept


def test_the_annotations_that_placement_reads_stay():
    read = {"pv.kubernetes.io/bind-completed": "yes", "volume.kubernetes.io/selected-node": "a"}
    source = claim("data", volume="disk")
    source["metadata"]["annotations"] = NOTES["annotations"] | read
    assert json.loads(stripped(source).manifest)["metadata"]["annotations"] == read


@pytest.mark.parametrize(
    ("details", "published", "pending"),
    [
        pytest.param({"schedulerName": "asched"}, True, True, id="ours, pending"),
        pytest.param({"schedulerName": "asched", "node": "a"}, True, False, id="ours, running"),
        pytest.param({"schedulerName": "other"}, False, False, id="another's, pending"),
        pytest.param({"schedulerName": "other", "node": "a"}, True, False, id="another's, running"),
        pytest.param({"schedulerName": "asched", "metadata": {"deletionTimestamp": "t"}}, False, False, id="deleted"),
    ],
)
def test_asched_is_told_of_running_pods_and_of_its_own_pending_ones(details, published, pending):
    seen = stripped(pod("web", **details))
    assert (bool(seen.manifest), seen.pending) == (published, pending)


@pytest.mark.parametrize(
    ("scheduler", "options", "claimed", "preemptible"),
    [
        ("asched", {}, "false", True),
        ("asched", {"own_victims": False}, "true", False),
        ("other", {}, "true", False),
        ("other", {"other_victims": True}, "false", True),
    ],
)
def test_the_options_say_who_can_be_a_victim_whatever_the_pod_claims(scheduler, options, claimed, preemptible):
    notes = {"annotations": {"asched.io/preemptible": claimed}}
    seen = stripped(pod("web", node="a", schedulerName=scheduler, metadata=notes), **options)
    assert as_intake_reads(seen).shape.spec.preemptible == seen.preemptible == preemptible


def of_many_nodes(count):
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n" * 250]}]}] * count
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


@pytest.mark.parametrize(
    ("tolerations", "affinity"),
    [([{"key": "age", "operator": "Sometime"}], {}), ([], of_many_nodes(1100))],
    ids=["an operator of a newer version", "too large to be kept whole"],
)
def test_a_running_pod_counts_in_full_whatever_else_it_has(tolerations, affinity):
    plain = {"node": "a", "cpu": "2", "host_port": 80, "claims": ["data"], "labels": {"app": "web"}}
    apart = anti_affinity(pod_term({"app": "noisy"}))
    expected = as_intake_reads(stripped(pod("web", affinity=apart, **plain)))
    parsed = as_intake_reads(stripped(pod("web", affinity=apart | affinity, tolerations=tolerations, **plain)))
    assert len(pack(parsed)) < limits.OBJECT_BYTES
    assert (parsed.node, parsed.claims, parsed.shape.labels) == ("a", ("default/data",), {"app": "web"})
    for field in ("requests", "ports", "pod_affinity"):
        assert getattr(parsed.shape.spec, field) == getattr(expected.shape.spec, field)


def test_a_running_pod_whose_ports_alone_are_too_large_still_holds_its_room():
    ports = [{"hostPort": port} for port in range(1, 20_000)]
    parsed = as_intake_reads(stripped(pod("media", node="a", containers=[container(cpu="2", ports=ports)])))
    assert (parsed.node, parsed.shape.spec.requests) == ("a", {"cpu": 2000})


def test_a_node_with_more_images_than_can_be_kept_keeps_the_first():
    names = [f"example.com/{'x' * 200}:{number}" for number in range(2000)]
    parsed = as_intake_reads(stripped(node("a", images=dict.fromkeys(names, 1))), "Node")
    assert len(pack(parsed)) < limits.OBJECT_BYTES
    assert list(parsed.status.images)[:500] == names[:500]


def test_a_pods_status_is_passed_on_only_while_it_is_being_resized():
    def running(applied, reason):
        sizes = [{"name": "app", "resources": {"requests": {"cpu": applied}}}]
        status = {"phase": "Running", "containerStatuses": sizes, "conditions": [{"type": "Ready", "reason": reason}]}
        return stripped(pod("web", node="a", cpu="1", status=status))

    assert running("1", "").manifest == running("1", "ContainersNotReady").manifest
    assert as_intake_reads(running("3", "")).shape.spec.requests == {"cpu": 3000}


def test_a_node_is_barred_by_its_taints_alone_and_has_only_the_room_that_it_states():
    source = node("a", pods=None)
    source["status"]["conditions"] = [{"type": "MemoryPressure", "status": "True"}]
    parsed = as_intake_reads(stripped(source), "Node")
    assert (list(parsed.all_taints), parsed.status.allocatable["pods"]) == ([], 0)


@pytest.mark.parametrize(("uid", "is_meant"), [(STORED["uid"], True), ("of-an-earlier-claim", False)])
def test_a_released_volume_is_not_meant_for_a_new_claim_of_the_same_name(uid, is_meant):
    parsed = as_intake_reads(stripped(volume("disk", claimRef={"namespace": "default", "name": "data", "uid": uid})))
    assert parsed.is_meant_for(as_intake_reads(stripped(claim("data")))) == is_meant


@pytest.mark.parametrize("runtime", ["changed", "deleted"])
def test_classes_that_changed_after_a_pod_was_admitted_do_not_change_it(runtime):
    catalog = Catalog()
    rules = {"overhead": {"podFixed": {"cpu": "1"}}, "scheduling": {"nodeSelector": {"sandbox": "yes"}}}
    catalog.put(parse_manifest("RuntimeClass", manifest("RuntimeClass", "changed", **rules)))
    catalog.put(parse_manifest("PriorityClass", manifest("PriorityClass", "usual", value=7, globalDefault=True)))
    sent = as_intake_reads(stripped(pod("web", cpu="1", schedulerName="asched", runtimeClassName=runtime)))
    assert admitted(sent, catalog) == sent


def test_a_fraction_of_a_gpu_is_unsupported_and_says_why():
    asking = {"annotations": {"asched.io/gpu-fraction": "0.5"}}
    spec = as_intake_reads(stripped(pod("part", metadata=asking, schedulerName="asched"))).shape.spec
    assert "the kubelet picks whole GPUs" in spec.unsupported
    assert spec.fraction is None
