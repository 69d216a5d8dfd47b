from math import inf

import msgspec
import pytest

from asched.explain.report import Report, report
from asched.objects.parse import parse_manifest
from tests.support.clusters import Simulation
from tests.support.commands import asched, asched_json, saved
from tests.support.manifests import (
    GPU,
    HOSTNAME,
    ZONE,
    affinity,
    anti_affinity,
    budget,
    claim,
    node,
    pod,
    pod_term,
    spread,
    taint,
    volume,
)

DB = {"app": "db"}
DISK = {"name": "data", "awsElasticBlockStore": {"volumeID": "vol-1"}}


@pytest.fixture
def explain(tmp_path):
    def run(manifests, *args):
        file = saved(tmp_path / "in.yaml", *manifests)
        assert asched("explain", "-f", file, *args).stdout.startswith("default/")
        return asched_json("explain", "-f", file, *args)

    return run


@pytest.mark.parametrize(
    ("manifests", "found", "change"),
    [
        pytest.param(
            [node("a"), pod("x", cpu="1500m", node="a"), pod("p", cpu="4")],
            {"detail": "needs 4 CPU; the most free is 2.5, on a"},
            "free 1.5 CPU, such as by moving default/x",
            id="room",
        ),
        pytest.param(
            [node("a"), pod("p", memory="12Gi")],
            {"detail": "needs 12Gi memory; the most free is 8Gi, on a; even empty, the largest has 8Gi"},
            "give it 12Gi memory (it has 8Gi)",
            id="size",
        ),
        pytest.param(
            [node("a"), pod("p", resources={GPU: 1})],
            {"detail": f"needs 1 {GPU}; these nodes have none"},
            f"give it 1 {GPU} (it has none)",
            id="device",
        ),
        pytest.param(
            [node("a", taints=[taint("gpu", value="yes"), taint("slow", "PreferNoSchedule")]), pod("p")],
            {"taints": {"gpu=yes:NoSchedule": 1}},
            "tolerate or remove the taint gpu=yes:NoSchedule",
            id="taint",
        ),
        pytest.param([node("a", unschedulable=True), pod("p")], {"detail": "cordoned"}, "uncordon it", id="cordon"),
        pytest.param(
            [node("a", labels={"disk": "hdd"}), pod("p", nodeSelector={"disk": "ssd"})],
            {"detail": "needs disk=ssd; nodes have disk: hdd"},
            "make it match disk=ssd (it has hdd)",
            id="label",
        ),
        pytest.param(
            [node("a"), pod("x", host_port=80, node="a"), pod("z", host_port=81, node="a"), pod("p", host_port=80)],
            {"detail": "needs host port 80/TCP", "pods": ["default/x"]},
            "move default/x, for its host port",
            id="port",
        ),
        pytest.param(
            [node("a", zone="east"), pod("p", affinity=affinity(pod_term(DB, ZONE)))],
            {"detail": f"must share its {ZONE} with a pod with app=db in namespace default; there is none"},
            f"run a pod with app=db in namespace default in {ZONE}=east",
            id="affinity",
        ),
        pytest.param(
            [
                *(node(name, zone="east") for name in "ab"),
                pod("x", labels=DB, node="b"),
                pod("z", node="a"),
                pod("p", affinity=anti_affinity(pod_term(DB, ZONE))),
            ],
            {"pods": ["default/x"], "nodes": ["a", "b"]},
            "move default/x, for anti-affinity",
            id="anti-affinity from another node",
        ),
        pytest.param(
            [node("a"), pod("x", node="a", affinity=anti_affinity(pod_term(DB))), pod("p", labels=DB)],
            {"pods": ["default/x"]},
            "move default/x, for anti-affinity",
            id="another pod's anti-affinity",
        ),
        pytest.param(
            [
                node("a", zone="east"),
                node("b", zone="west", unschedulable=True),
                pod("x", labels=DB, node="a"),
                pod("p", labels=DB, topologySpreadConstraints=[spread(DB)]),
            ],
            {"detail": f"needs a {ZONE} that has at most 0 of the pods with app=db in namespace default; east has 1"},
            f"raise maxSkew by 1, or move as many matching pods out of {ZONE}=east",
            id="spread",
        ),
        pytest.param(
            [
                node("a"),
                volume("v"),
                claim("data", volume="v", accessModes=["ReadWriteOncePod"]),
                pod("x", claims=["data"], node="a"),
                pod("p", claims=["data"]),
            ],
            {"pods": ["default/x"]},
            "stop default/x",
            id="exclusive claim",
        ),
        pytest.param(
            [node("a"), volume("v", nodes=["gone"]), claim("data", volume="v"), pod("p", claims=["data"])],
            {"plugin": "VolumeBinding"},
            f"make it match {HOSTNAME}=gone (it has a); it didn't match PersistentVolume's node affinity",
            id="volume",
        ),
        pytest.param(
            [node("a"), pod("x", node="a", volumes=[DISK]), pod("z", node="a"), pod("p", volumes=[DISK])],
            {"reason": "node(s) had no available disk", "detail": ""},
            "move default/x",
            id="a check with only a reason",
        ),
    ],
)
def test_a_refusal_comes_with_its_numbers_and_what_would_help(explain, manifests, found, change):
    result = explain(manifests, "p")
    assert (result["verdict"], result["reason"]) == ("Pending", "Unschedulable")
    group = next(group for group in result["refused"] if "a" in group["nodes"])
    assert {key: group[key] for key in found} == found
    assert result["nearMisses"][0] == {"node": "a", "changes": [change]}


def test_near_misses_count_every_rule_and_put_the_least_change_first(explain):
    nodes = [node("far"), node("near"), node("tainted", taints=[taint("x")]), node("both", cpu="1", unschedulable=True)]
    pods = [pod("x", cpu="3", node="far"), pod("z", cpu="2", node="near"), pod("p", cpu="3")]
    misses = explain([*nodes, *pods], "p")["nearMisses"]
    assert [miss["node"] for miss in misses] == ["near", "far", "tainted", "both"]
    assert misses[-1]["changes"] == ["uncordon it", "give it 3 CPU (it has 1)"]


def test_a_preemptor_is_shown_with_its_victims(explain):
    victim = pod("low", cpu="4", node="a", labels=DB, priority=1)
    result = explain([node("a"), victim, budget("db", DB, allowed=0), pod("p", cpu="1", priority=9)], "p")
    assert result["preemption"] == {
        "node": "a",
        "victims": [{"pod": "default/low", "priority": 1, "breaksBudget": True, "node": "a", "reclaimed": False}],
    }


def test_a_pod_is_explained_as_the_simulation_met_it(explain, tmp_path):
    manifests = [node("a"), node("b"), node("c", cpu="3"), *(pod(f"p{n}", cpu="3") for n in range(4))]
    bindings = asched_json("simulate", "-f", saved(tmp_path / "all.yaml", *manifests))["bindings"]
    reports = [explain(manifests, f"p{n}") for n in range(4)]
    assert [each["node"] for each in reports] == [*(each["node"] for each in bindings), None]
    assert [len(each["feasible"]) for each in reports] == [3, 2, 1, 0]
    best = reports[0]["feasible"][0]
    assert (best["total"], len(best["scores"])) == (sum(best["scores"]), len(reports[0]["plugins"]))


def test_without_a_name_one_of_each_kind_of_pending_pod_is_explained(explain):
    gated = pod("gated", schedulingGates=[{"name": "wait"}])
    reports = explain([node("a"), pod("fits"), pod("big-1", cpu="9"), pod("big-2", cpu="9"), gated])
    assert [(each["pod"], each["reason"]) for each in reports] == [
        ("default/big-1", "Unschedulable"),
        ("default/gated", "Gated"),
    ]


@pytest.mark.parametrize(("phase", "verdict"), [("Running", "Bound"), ("Failed", "Finished")])
def test_a_pod_that_came_with_its_node_has_no_recorded_reasons(explain, phase, verdict):
    result = explain([node("a"), pod("p", node="a", status={"phase": phase})], "p")
    assert (result["verdict"], result["node"], result["recorded"]) == (verdict, "a", None)


def test_the_text_does_not_grow_with_the_cluster(tmp_path):
    nodes = [node(f"n{n}", taints=[taint(f"t{n}")] if n % 2 else []) for n in range(300)]
    file = saved(tmp_path / "in.yaml", *nodes, pod("big", cpu="9"), pod("small"))
    for name in ("big", "small"):
        text = asched("explain", "-f", file, name).stdout
        assert text.count("\n") < 30
        assert len(text) < 2000


def report_on(simulation, manifest):
    result = report(simulation.worker.engine, simulation.state, parse_manifest("Pod", manifest))
    assert msgspec.json.decode(msgspec.json.encode(result), type=Report) == result
    return result


def test_a_bound_pod_has_the_scores_that_decided():
    simulation = Simulation(node("a"), node("b"))
    before = report_on(simulation, pod("p", cpu="1"))
    simulation.send(pod("p", cpu="1"))
    simulation.send(pod("later", cpu="3", node=before.node))
    after = report_on(simulation, pod("p", cpu="1"))
    assert (after.verdict, after.node, after.recorded.ties) == ("Bound", before.node, 2)
    assert after.recorded.scores == dict(zip(before.plugins, before.feasible[0].scores, strict=True))


def test_a_changed_pod_is_judged_in_place_of_the_running_one():
    simulation = Simulation(node("a"), pod("p", cpu="3"))
    assert report_on(simulation, pod("p", cpu="4")).verdict == "Fits"
    assert report_on(simulation, pod("other", cpu="4")).verdict == "Pending"


@pytest.mark.parametrize(("cpu", "verdict"), [("1", "Fits"), ("4", "Pending")], ids=["assumed", "nominated"])
def test_a_report_leaves_what_a_worker_assumes(cpu, verdict):
    simulation = Simulation(node("a"), pod("low", cpu="3", node="a"))
    simulation.apply([parse_manifest("Pod", pod("p", cpu=cpu, priority=9))])
    engine, snapshot = simulation.worker.engine, simulation.worker.snapshot
    engine.attempt(simulation.state.pods["default/p"])

    def view():
        row = snapshot.row_named["a"]
        nominees = snapshot.held.against(row, -inf)
        return dict(row.pods), dict(row.free), nominees, dict(snapshot.assumed_victims), engine.round_robin.picks

    before = view()
    assert report_on(simulation, pod("p", cpu=cpu, priority=9)).verdict == verdict
    assert view() == before


def test_room_that_is_held_for_a_nominee_is_said_to_be():
    simulation = Simulation(node("a"), pod("low", cpu="2", node="a"))
    simulation.apply([parse_manifest("Pod", pod("high", cpu="4", priority=9))])
    simulation.worker.engine.attempt(simulation.state.pods["default/high"])
    result = report_on(simulation, pod("p", cpu="1"))
    assert result.refused[0].pods == ["default/high"]
    assert result.near_misses[0].changes == ["allow for default/high, nominated there"]
