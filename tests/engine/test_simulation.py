"""What makes a pod wait, and what ends the wait."""

import pytest

from asched.engine import rationale
from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import (
    GPU,
    MB,
    configuration,
    manifest,
    node,
    pod,
    priority_class,
    profile,
    service,
    spread,
    taint,
)

WEB = {"app": "web"}


def gated(*gates):
    return pod("new", schedulingGates=[{"name": gate} for gate in gates])


def test_a_pod_waits_until_its_last_gate_is_removed():
    simulation = Simulation(node("a"), gated("quota", "review"))
    assert simulation.waiting == {"new": ("Gated", "waiting for scheduling gates: quota, review")}
    simulation.send(gated("review"))
    assert simulation.waiting == {"new": ("Gated", "waiting for scheduling gates: review")}
    simulation.send(gated())
    assert simulation.bound == {"new": "a"}


def test_gates_hold_nothing_back_without_their_plugin():
    config = configuration(profile(multiPoint={"disabled": [{"name": "SchedulingGates"}]}))
    assert Simulation(node("a"), gated("quota"), config=config).bound == {"new": "a"}


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"schedulingGates": [{"name": "quota"}]}, "Gated", "quota"),
        ({"resourceClaims": [{"name": "gpu"}]}, "Unsupported", "spec.resourceClaims is not supported"),
        ({"schedulerName": "volcano"}, "MissingObject", '"volcano" not found; there are: asched, asched-batch'),
        ({"priorityClassName": "high"}, "MissingObject", 'priorityclass "high" not found'),
        ({"runtimeClassName": "kata"}, "MissingObject", 'runtimeclass "kata" not found'),
    ],
)
def test_a_pod_that_cannot_be_tried_says_why_and_holds_up_no_other(spec, reason, words):
    scheduler = scheduler_with(node("a"))
    found = scheduler.explain(pod("new", **spec))
    assert found.reason == reason and words in found.message
    assert scheduler.schedule(pod("new", **spec)).node is None
    simulation = Simulation(node("a"), pod("new", **spec), pod("next"))
    assert (simulation.waiting, simulation.bound) == ({"new": (reason, found.message)}, {"next": "a"})


def test_a_pod_is_scheduled_with_its_classes_once_both_have_arrived():
    nodes = node("a", labels={"runtime": "kata"}), node("b")
    waiting = pod("new", cpu="1", priorityClassName="high", runtimeClassName="kata")
    simulation = Simulation(*nodes, pod("old", node="a", cpu="4"), waiting)
    simulation.send(priority_class("high", 100))
    assert simulation.waiting == {"new": ("MissingObject", 'runtimeclass "kata" not found')}
    simulation.send(manifest("RuntimeClass", "kata", scheduling={"nodeSelector": {"runtime": "kata"}}))
    assert (simulation.bound, simulation.evicted) == ({"new": "a"}, ["old"])


@pytest.mark.parametrize(
    "spec",
    [
        {"priorityClassName": "high", "priority": 100},
        {"priorityClassName": "system-node-critical"},
        {"runtimeClassName": "kata", "overhead": {"cpu": "100m"}},
    ],
)
def test_a_class_is_not_needed_if_it_is_built_in_or_already_applied(spec):
    assert Simulation(node("a"), pod("new", **spec)).bound == {"new": "a"}


def test_pods_are_tried_by_priority_then_arrival():
    pods = [pod(name, priority=priority) for name, priority in (("z", 0), ("y", 5), ("x", 0), ("w", 9))]
    assert list(Simulation(node("a"), *pods).bound) == ["w", "y", "z", "x"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("default-scheduler", "idle"), ("asched", "idle"), ("asched-classic", "idle"), ("asched-pack", "busy")],
)
def test_the_scheduler_name_picks_a_built_in_profile(name, expected):
    objects = node("busy"), node("idle"), pod("old", node="busy", cpu="2", memory="4Gi")
    assert Simulation(*objects, pod("new", cpu="1", memory="2Gi", schedulerName=name)).bound == {"new": expected}


def test_packing_fills_gpus_before_cpus():
    nodes = [node(name, resources={GPU: 4}) for name in ("cpu-busy", "gpu-busy")]
    held = pod("one", node="cpu-busy", cpu="2", memory="4Gi"), pod("two", node="gpu-busy", resources={GPU: 2})
    trainer = pod("new", resources={GPU: 1}, schedulerName="asched-pack")
    assert Simulation(*nodes, *held, trainer).bound == {"new": "gpu-busy"}


def test_profiles_have_their_own_rules_and_share_one_cluster():
    config = configuration(profile("strict"), profile("lax", filter={"disabled": [{"name": "TaintToleration"}]}))
    nodes = node("a"), node("b", taints=[taint("k")])
    names = {"one": "strict", "two": "strict", "three": "lax", "four": "lax", "five": "default-scheduler"}
    simulation = Simulation(*nodes, config=config)
    for name, scheduler_name in names.items():
        simulation.send(pod(name, cpu="4", schedulerName=scheduler_name))
    assert simulation.bound == {"one": "a", "three": "b"}
    reasons = {name: reason for name, (reason, _) in simulation.waiting.items()}
    assert reasons == {"two": "Unschedulable", "four": "Unschedulable", "five": "MissingObject"}


def test_a_node_that_gains_a_topology_label_and_a_taint_at_once_wakes_a_spreading_pod():
    simulation = Simulation(node("a"), pod("new", labels=WEB, topologySpreadConstraints=[spread(WEB)]))
    assert "missing required label" in simulation.waiting["new"][1]
    simulation.send(node("a", zone="east", taints=[taint("k", "PreferNoSchedule")]))
    assert simulation.bound == {"new": "a"}


@pytest.mark.parametrize("name", ["default-scheduler", "asched-pack", "asched-classic"])
def test_the_recorded_rationale_is_what_explain_said_of_the_chosen_node(name):
    nodes = [node(each, zone=each, images={"app:1": 500 * MB}) for each in "ab"]
    objects = *nodes, node("c", taints=[taint("k", "PreferNoSchedule")]), service("web", WEB)
    scheduler, simulation = scheduler_with(*objects), Simulation(*objects)
    for number in range(6):
        new = pod(f"web-{number}", cpu="500m", labels=WEB, schedulerName=name)
        said = scheduler.explain(new)
        scheduler.schedule(new)
        simulation.send(new)
        bound = simulation.bindings[-1]
        recorded = rationale.read(bound.rationale)
        assert bound.node == said.node
        assert recorded.scores == {plugin: scores[bound.node] for plugin, scores in said.scores.items()}
        assert recorded.ties == list(said.totals.values()).count(said.totals[bound.node])
