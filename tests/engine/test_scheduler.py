import pytest

from asched import Scheduler
from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import configuration, manifest, node, pod, service, taint


def test_schedule_assumes_the_pod_until_it_is_deleted():
    scheduler = scheduler_with(node("a"))
    assert [scheduler.schedule(pod(name, cpu="3")).node for name in ("one", "two")] == ["a", None]
    scheduler.delete({"kind": "Pod", "metadata": {"name": "one"}})
    assert scheduler.schedule(pod("two", cpu="3")).node == "a"


def test_schedule_never_preempts():
    scheduler, urgent = scheduler_with(node("a"), pod("old", node="a", cpu="4")), pod("urgent", cpu="4", priority=9)
    assert scheduler.schedule(urgent).node is None
    preemption = scheduler.explain(urgent).preemption
    assert (preemption.node, preemption.victims) == ("a", ["default/old"])


def test_a_placed_pod_stays_where_it_is_and_counts_once():
    scheduler, same = scheduler_with(node("a"), node("b")), pod("same", cpu="2")
    assert [scheduler.schedule(same).node for _ in range(3)] == ["b"] * 3
    scheduler.apply(same)
    assert scheduler.explain(pod("new", cpu="2")).feasible == ["a", "b"]
    assert scheduler.explain(pod("new", cpu="3")).feasible == ["a"]


def test_another_uid_replaces_a_pod_and_a_stale_delete_does_nothing():
    scheduler = scheduler_with(node("a"))
    assert [scheduler.schedule(pod("web", cpu="4", uid=uid)).node for uid in ("old", "new")] == ["a", "a"]
    scheduler.delete(pod("web", uid="old"))
    assert scheduler.explain(pod("other", cpu="1")).feasible == []


@pytest.mark.parametrize(
    ("fields", "holds"),
    [
        ({}, True),
        ({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}, True),
        ({"status": {"phase": "Succeeded"}}, False),
        ({"status": {"phase": "Failed"}}, False),
    ],
)
def test_a_pinned_pod_holds_its_room_until_it_finishes_even_if_its_node_comes_later(fields, holds):
    scheduler = scheduler_with(pod("old", node="a", cpu="4", **fields), node("a"))
    assert scheduler.schedule(pod("new", cpu="1")).node == (None if holds else "a")


def test_explain_gives_each_nodes_reasons_or_scores():
    nodes = node("big"), node("half"), node("small", cpu="1"), node("tainted", taints=[taint("k")])
    scheduler = scheduler_with(*nodes, pod("old", node="half", cpu="2", memory="4Gi"))
    found = scheduler.explain(pod("new", cpu="2", memory="2Gi"))
    assert (found.node, found.feasible, found.message, found.preemption) == ("big", ["big", "half"], None, None)
    assert found.rejected == {"small": ["Insufficient cpu"], "tainted": ["node(s) had untolerated taint(s)"]}
    assert found.scores == {
        "TaintToleration": {"big": 300, "half": 300},
        "NodeResourcesFit": {"big": 62, "half": 12},
        "NodeResourcesBalancedAllocation": {"big": 87, "half": 87},
        "ImageLocality": {"big": 0, "half": 0},
    }
    assert found.totals == {"big": 449, "half": 399}


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([], "no nodes available to schedule pods"),
        (
            [node("a"), node("b"), node("c", unschedulable=True)],
            "0/3 nodes are available: 1 node(s) were unschedulable, 2 Insufficient cpu.",
        ),
    ],
)
def test_explain_says_why_a_pod_fits_nowhere(nodes, message):
    found = scheduler_with(*nodes).explain(pod("new", cpu="5"))
    assert (found.node, found.feasible, found.totals, found.message) == (None, [], {}, message)


def test_explain_treats_a_placed_pod_as_not_yet_placed_and_leaves_it_there():
    scheduler = scheduler_with(node("a"), pod("old", node="a", cpu="4"))
    assert scheduler.explain(pod("old", cpu="4")).feasible == ["a"]
    assert scheduler.explain(pod("new", cpu="4")).feasible == []


def test_it_adds_nothing_that_a_kubelet_would():
    bare = manifest("Node", "a", status={"capacity": {"cpu": "4"}})
    assert scheduler_with(bare).explain(pod("new")).rejected == {"a": ["Too many pods"]}
    assert Simulation(bare, pod("new")).bound == {"new": "a"}


def test_of_two_pods_pinned_with_one_host_port_only_the_last_to_leave_frees_it():
    objects = node("a"), pod("one", node="a", host_port=80), pod("two", node="a", host_port=80)
    scheduler, simulation = scheduler_with(*objects), Simulation(*objects, pod("new", host_port=80))
    scheduler.delete(pod("one"))
    scheduler.explain(pod("two"))
    assert scheduler.explain(pod("new", host_port=80)).feasible == []
    scheduler.delete(pod("two"))
    assert scheduler.schedule(pod("new", host_port=80)).node == "a"
    simulation.delete(pod("one"))
    assert simulation.bound == {}
    simulation.delete(pod("two"))
    assert simulation.bound == {"new": "a"}


@pytest.mark.parametrize(
    ("method", "argument", "named"),
    [
        ("apply", pod("old", node="a", cpu="lots"), r"spec\.containers\[0\]\.resources\.requests"),
        ("apply", node("a", cpu="-1"), r"status\.allocatable"),
        ("apply", node("a", taints=[taint("k", "Sometimes")]), r"spec\.taints\[0\]\.effect"),
        ("apply", manifest("Secret", "s"), "kind"),
        ("apply", {"metadata": {"name": "a"}}, "kind"),
        ("apply", "kind: Pod", "a manifest is a mapping, not str"),
        ("delete", {"kind": "Pod", "metadata": {}}, r"metadata\.name"),
        ("delete", None, "a manifest is a mapping, not NoneType"),
        ("schedule", pod("old", containers=[]), r"spec\.containers"),
        ("schedule", service("s", {}), "kind"),
        ("explain", pod("old", priority="high"), r"spec\.priority"),
        ("explain", [pod("old")], "a manifest is a mapping, not list"),
    ],
)
def test_bad_input_raises_a_value_error_that_names_the_field_and_changes_nothing(method, argument, named):
    scheduler, probe = scheduler_with(node("a"), pod("old", node="a", cpu="1")), pod("new", cpu="1")
    before = scheduler.explain(probe)
    with pytest.raises(ValueError, match=named):
        getattr(scheduler, method)(argument)
    assert scheduler.explain(probe) == before


def test_a_bad_configuration_raises_a_value_error_that_names_the_field():
    with pytest.raises(ValueError, match="podInitialBackoffSeconds"):
        Scheduler(configuration(podInitialBackoffSeconds=0))


def test_changing_a_manifest_after_it_was_applied_changes_nothing():
    applied = node("a", labels={"disk": "ssd"})
    scheduler = scheduler_with(applied)
    applied["metadata"]["labels"]["disk"] = "tape"
    assert scheduler.schedule(pod("new", nodeSelector={"disk": "ssd"})).node == "a"
