import pytest

from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import (
    HOSTNAME,
    STORED,
    ZONE,
    attachment,
    capacity,
    claim,
    configuration,
    csi_driver,
    csi_node,
    manifest,
    node,
    pod,
    profile,
    storage_class,
    volume,
)

NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
NODES = (node("a", zone="east"), node("b", zone="west"), node("c", zone="west"))
LOCAL = storage_class("local")


def local_volume(name, on, **fields):
    return volume(name, storage_class="local", nodes=[on], **fields)


def local_claim(name, **fields):
    return claim(name, storage_class="local", **fields)


@pytest.mark.parametrize(
    ("wanted", "feasible"),
    [
        pytest.param({}, ["a", "b"], id="any volume"),
        pytest.param({"size": "2Gi"}, ["b"], id="size"),
        pytest.param({"selector": {"matchLabels": {"speed": "fast"}}}, ["a"], id="selector"),
        pytest.param({"accessModes": ["ReadWriteMany"]}, [], id="access mode"),
        pytest.param({"volumeMode": "Block"}, [], id="volume mode"),
        pytest.param({"volumeAttributesClassName": "gold"}, [], id="attributes class"),
    ],
)
def test_a_waiting_claim_leads_its_pod_to_a_volume_that_suits_it(wanted, feasible):
    volumes = local_volume("small", "a", labels={"speed": "fast"}), local_volume("large", "b", size="5Gi")
    scheduler = scheduler_with(*NODES, LOCAL, *volumes, local_claim("data", **wanted))
    explanation = scheduler.explain(pod("new", claims=["data"]))
    assert (explanation.feasible, explanation.rejected["c"]) == (feasible, [NO_VOLUME])


def test_one_volume_serves_one_claim_until_its_pod_leaves():
    claims = local_claim("one"), local_claim("two")
    pods = pod("first", claims=["one"]), pod("second", claims=["two"])
    simulation = Simulation(*NODES, LOCAL, local_volume("only", "a"), *claims, *pods)
    assert (simulation.bound, list(simulation.waiting)) == ({"first": "a"}, ["second"])
    simulation.delete(pods[0])
    assert simulation.bound["second"] == "a"


def test_a_small_claim_leaves_the_large_volume_to_the_large_claim():
    volumes = local_volume("a-large", "a", size="5Gi"), local_volume("b-small", "a")
    claims = local_claim("big", size="3Gi"), local_claim("little")
    simulation = Simulation(*NODES, LOCAL, *volumes, *claims, pod("new", claims=["big", "little"]))
    assert dict(simulation.bindings[0].volumes) == {"default/big": "a-large", "default/little": "b-small"}


def test_a_class_provisions_in_its_topologies_and_a_second_user_follows_the_first():
    west = [{"matchLabelExpressions": [{"key": ZONE, "values": ["west"]}]}]
    cloud = storage_class("cloud", provisioner="csi.example.com", allowedTopologies=west)
    scheduler = scheduler_with(*NODES, cloud, claim("data", storage_class="cloud"))
    assert scheduler.explain(pod("first", claims=["data"])).feasible == ["b", "c"]
    chosen = scheduler.schedule(pod("first", claims=["data"])).node
    assert scheduler.explain(pod("second", claims=["data"])).feasible == [chosen]


def test_a_pod_waits_for_its_claim_then_its_class_then_a_volume():
    simulation = Simulation(*NODES, pod("new", claims=["data"]))
    for reason, words, arrival in [
        ("MissingObject", 'persistentvolumeclaim "data" not found', local_claim("data")),
        ("Unschedulable", "pod has unbound immediate PersistentVolumeClaims", LOCAL),
        ("Unschedulable", f"3 {NO_VOLUME}", local_volume("late", "b")),
    ]:
        assert simulation.waiting["new"][0] == reason and words in simulation.waiting["new"][1]
        simulation.send(arrival)
    assert simulation.bound == {"new": "b"}


def test_a_claim_takes_another_volume_once_the_one_meant_for_it_is_deleted():
    meant = local_volume("meant", "gone", claimRef={"name": "data"})
    objects = LOCAL, meant, local_volume("free", "a"), local_claim("data")
    simulation = Simulation(*NODES, *objects, pod("new", claims=["data"]))
    assert simulation.bound == {}
    simulation.delete(meant)
    assert simulation.bound == {"new": "a"}


def test_a_slot_frees_up_when_another_pods_claim_turns_out_to_use_another_driver():
    limit = manifest("CSINode", "a", spec={"drivers": [{"name": "csi.example.com", "allocatable": {"count": 1}}]})
    theirs = storage_class("cloud", provisioner="csi.example.com"), claim("theirs", storage_class="cloud")
    ours = volume("v1"), claim("ours", volume="v1"), volume("v2", driver="other.example.com")
    users = pod("old", node="a", claims=["theirs"]), pod("new", claims=["ours"])
    simulation = Simulation(node("a"), limit, *theirs, *ours, *users)
    assert "exceed max volume count" in simulation.waiting["new"][1]
    simulation.send(claim("theirs", volume="v2"))
    assert simulation.bound == {"new": "a"}


def test_a_volume_with_an_attributes_class_serves_only_a_claim_that_asks_for_it():
    gold = {"volumeAttributesClassName": "gold"}
    objects = LOCAL, local_volume("v", "a", **gold), local_claim("plain"), local_claim("gold", **gold)
    simulation = Simulation(*NODES, *objects, pod("plain", claims=["plain"]), pod("gold", claims=["gold"]))
    assert simulation.bound == {"gold": "a"}


@pytest.mark.parametrize(("uid", "feasible"), [("", ["a"]), ("ours", ["a"]), ("of-an-earlier-claim", ["b"])])
def test_a_claim_ref_with_a_uid_is_for_that_claim_alone(uid, feasible):
    volumes = local_volume("meant", "a", claimRef={"name": "data", "uid": uid}), local_volume("free", "b")
    scheduler = scheduler_with(*NODES, LOCAL, *volumes, local_claim("data", metadata={"uid": "ours"}))
    assert scheduler.explain(pod("new", claims=["data"])).feasible == feasible


@pytest.mark.parametrize(
    ("fields", "feasible"),
    [
        pytest.param({}, ["b"], id="free"),
        pytest.param({"claimRef": {"name": "data"}}, ["b"], id="meant for it"),
        pytest.param({"claimRef": {"name": "other"}}, [], id="another's"),
        pytest.param({"size": "1Mi"}, [], id="too small"),
        pytest.param({"storage_class": "fast"}, [], id="of another class"),
    ],
)
def test_a_new_claim_gets_the_volume_that_it_names_if_the_controller_would_bind_them(fields, feasible):
    scheduler = scheduler_with(*NODES, volume("v", nodes=["b"], **fields), claim("data", volume="v", bound=False))
    assert scheduler.explain(pod("new", claims=["data"])).feasible == feasible


def test_a_named_volume_goes_to_one_of_the_claims_that_name_it_and_to_no_other():
    claims = local_claim("any"), *(local_claim(name, volume="v", bound=False) for name in ("one", "two"))
    pods = [pod(name, claims=[name]) for name in ("any", "one", "two")]
    simulation = Simulation(*NODES, LOCAL, local_volume("v", "a"), *claims, *pods)
    assert simulation.bound == {"one": "a"}
    simulation.delete(*pods[1:], *claims[1:])
    assert simulation.bound["any"] == "a"


LVM = storage_class("lvm", provisioner="csi.example.com")
NO_SPACE = "node(s) did not have enough free storage"


def room_on(name, size, **fields):
    return capacity(name, storage_class="lvm", size=size, labels={HOSTNAME: name}, **fields)


@pytest.mark.parametrize(("reports", "feasible"), [(True, ["a"]), (False, ["a", "b", "c"])])
def test_a_driver_that_reports_capacity_provisions_only_where_the_volume_fits(reports, feasible):
    rooms = room_on("a", "5Gi"), room_on("b", "100Gi", largest="1Gi")
    objects = LVM, csi_driver(reports_capacity=reports), *rooms, claim("data", storage_class="lvm", size="2Gi")
    explanation = scheduler_with(*NODES, *objects).explain(pod("new", claims=["data"]))
    assert explanation.feasible == feasible
    assert explanation.rejected == {name: [NO_SPACE] for name in "abc" if name not in feasible}


def test_a_pod_is_placed_once_a_driver_reports_room_for_it():
    objects = LVM, csi_driver(), room_on("b", "1Mi"), claim("data", storage_class="lvm")
    simulation = Simulation(*NODES, *objects, pod("new", claims=["data"]))
    assert f"3 {NO_SPACE}" in simulation.waiting["new"][1]
    simulation.send(room_on("b", "1Gi"))
    assert simulation.bound == {"new": "b"}


def test_with_a_shape_nodes_are_scored_by_how_full_their_storage_would_be():
    emptiest = {"shape": [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}]}
    offers = room_on("a", "10Gi"), room_on("b", "4Gi"), volume("v", storage_class="lvm", nodes=["c"], size="2Gi")
    objects = LVM, csi_driver(), *offers, claim("data", storage_class="lvm")
    scheduler = scheduler_with(*NODES, *objects, config=configuration(profile(args={"VolumeBinding": emptiest})))
    assert scheduler.explain(pod("new", claims=["data"])).scores["VolumeBinding"] == {"a": 90, "b": 75, "c": 50}


def test_a_volume_takes_a_slot_until_it_is_detached_and_only_one_while_its_pod_runs():
    volumes = [each for name in "xyz" for each in (volume(name), claim(name, volume=name))]
    old, still_attached = pod("old", node="a", claims=["x"]), attachment("x-a", volume="x", node="a")
    simulation = Simulation(node("a"), csi_node("a", 2), *volumes, old, still_attached, pod("second", claims=["y"]))
    simulation.delete(old)
    simulation.send(pod("third", claims=["z"]))
    assert (simulation.bound, list(simulation.waiting)) == ({"second": "a"}, ["third"])
    simulation.delete(still_attached)
    assert simulation.bound["third"] == "a"


def owned_by(name, uid):
    return {"ownerReferences": [{"kind": "Pod", "name": name, "uid": uid, "controller": True}]}


@pytest.mark.parametrize(
    ("metadata", "is_ours"),
    [
        pytest.param(owned_by("job", "ours"), True, id="its own"),
        pytest.param({}, True, id="written by hand, with no owner"),
        pytest.param(owned_by("job", "earlier"), False, id="an earlier pod's of that name"),
        pytest.param(STORED, False, id="from an API server, with no owner"),
    ],
)
def test_the_claim_of_an_ephemeral_volume_must_belong_to_the_pod(metadata, is_ours):
    job = pod("job", uid="ours", volumes=[{"name": "scratch", "ephemeral": {}}])
    simulation = Simulation(node("a"), LVM, job)
    assert "waiting for ephemeral volume controller to create" in simulation.waiting["job"][1]
    simulation.send(claim("job-scratch", storage_class="lvm", metadata=metadata))
    assert ("job" in simulation.bound) == is_ours
    assert is_ours or "(pod is not owner)" in simulation.waiting["job"][1]


@pytest.mark.parametrize(
    ("objects", "ending"),
    [
        ([claim("data", storage_class="fast")], "of class 'fast' waits for that class to exist."),
        ([claim("data")], "with no class waits to be bound."),
        ([LOCAL, local_claim("data", size="2Gi")], "of class 'local' needs 2Gi."),
        ([local_volume("v", "gone"), local_claim("data", volume="v")], "of class 'local' is bound to volume 'v'."),
    ],
)
def test_a_pods_message_names_the_claim_that_holds_it_back_and_its_class(objects, ending):
    fine = volume("anywhere"), claim("fine", volume="anywhere")
    simulation = Simulation(*NODES, *fine, *objects, pod("new", claims=["fine", "data"]))
    assert simulation.waiting["new"][1].endswith(f". The claim 'data' {ending}")
