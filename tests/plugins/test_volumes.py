import pytest

from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import ZONE, claim, manifest, node, pod, storage_class, volume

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
