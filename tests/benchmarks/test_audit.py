from dataclasses import replace

import pytest

from benchmarks import releases
from benchmarks.audit import audit, split_gangs
from benchmarks.manifests import (
    GROUP_LABEL,
    HOST,
    ZONE,
    deletion,
    labelled,
    node,
    node_affinity,
    node_name,
    pod,
    pod_group,
    required,
    spread,
)
from benchmarks.scenarios.preemption import audit_evictions, full_cluster
from benchmarks.workloads import Workload

A, B, C, TAINTED = map(node_name, range(4))  # A, B and C are in three zones.
SPREAD = spread("web", ZONE, "DoNotSchedule", 1)


def cluster(*pending, running=()):
    nodes = [node(i, pods="2") for i in range(4)]
    nodes[1]["status"]["allocatable"]["nvidia.com/gpu"] = "1"
    nodes[3]["spec"] = {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}
    return Workload(nodes, list(pending), list(running))


def with_port(manifest):
    manifest["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return manifest


def old(app="web", on=A, **spec):
    return pod("old", app, nodeName=on, **spec)


@pytest.mark.parametrize(
    ("fault", "new", "running", "wrong"),
    [
        ("overcommits cpu", pod("new", "web", {"cpu": "4"}), [old()], A),
        ("overcommits memory", pod("new", "web", {"memory": "32Gi"}), [old()], A),
        ("overcommits nvidia.com/gpu", pod("new", "web", {"nvidia.com/gpu": "1"}), [], A),
        ("overcommits pods", pod("new", "web"), [old(), pod("older", "web", nodeName=A)], A),
        ("takes a used host port", with_port(pod("new", "web")), [with_port(old())], A),
        ("ignores a taint", pod("new", "web"), [], TAINTED),
        ("breaks node affinity", pod("new", "web", **node_affinity(ZONE, ["zone-1"])), [], A),
        ("breaks its anti-affinity", pod("new", "db", **required("podAntiAffinity", "web", HOST)), [old()], A),
        ("breaks another pod's anti-affinity", pod("new", "db"), [old(**required("podAntiAffinity", "db", HOST))], A),
        ("breaks its affinity", pod("new", "web", **required("podAffinity", "web", ZONE)), [old(on=B)], A),
        ("breaks its node selector", pod("new", "web", nodeSelector={ZONE: "zone-1"}), [], A),
        ("exceeds maxSkew", pod("new", "web", **SPREAD), [old()], A),
        ("names an unknown node", pod("new", "web"), [], "nowhere"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("exact_order", [True, False])
def test_a_broken_rule_is_a_fault_and_a_kept_one_is_not(fault, new, running, wrong, exact_order):
    work = cluster(new, running=running)
    assert audit(work, [("new", wrong)], exact_order)[0] == f"new on {wrong} {fault}"
    assert audit(work, [("new", B)], exact_order) == []


def test_a_job_keeps_out_the_other_jobs_of_its_namespace():
    mine, theirs, foreign = releases.exclusive_job("a"), releases.exclusive_job("b"), releases.exclusive_job("c", "far")
    work = cluster(
        mine.pod(1), running=[mine.pod(0, nodeName=A), theirs.pod(0, nodeName=B), foreign.pod(0, nodeName=C)]
    )
    assert [len(audit(work, [("a-1", at)])) for at in (A, B, C)] == [0, 2, 0]


def test_a_pod_must_be_where_its_volume_is():
    database = releases.stateful_set("db")
    storage, uses = releases.bound_claim(database, 0, "zone-1")
    work = replace(cluster(database.pod(0, **uses)), objects=storage)
    assert audit(work, [("db-0", A)]) == [f"db-0 on {A} is out of its volume's reach"]
    assert audit(work, [("db-0", B)]) == []


def test_a_pod_that_ends_leaves_its_room():
    work = cluster(running=[old()])
    work.arrive(pod("new", "web", {"cpu": "4"}), after=[deletion(old())])
    assert audit(work, [("new", A)]) == []


def test_earlier_bindings_count_against_later_ones():
    work = cluster(pod("x", "web", {"cpu": "3"}), pod("y", "web", {"cpu": "3"}))
    assert audit(work, [("x", A), ("y", A)]) == [f"y on {A} overcommits cpu"]


def test_a_second_node_is_a_fault_but_a_repeated_binding_is_not():
    work = cluster(pod("x", "web", {"cpu": "3"}))
    assert audit(work, [("x", A), ("x", A)]) == []
    assert audit(work, [("x", A), ("x", B)]) == [f"x is bound to both {A} and {B}"]


def test_binding_a_pod_that_was_not_pending_is_a_fault():
    assert audit(cluster(), [("x", A)]) == [f"x on {A} is not a pod that should be bound"]


def test_a_pod_may_be_left_pending_only_if_it_fits_nowhere():
    work = cluster(pod("small", "web"), pod("huge", "web", {"cpu": "5"}))
    assert audit(work, []) == [f"small is left pending though it fits on {A}"]


def test_skew_that_evens_out_is_a_fault_only_in_exact_order():
    work = cluster(*(pod(name, "web", **SPREAD) for name in "wxyz"))
    bindings = [("w", A), ("x", A), ("y", B), ("z", C)]
    assert audit(work, bindings) == [f"x on {A} exceeds maxSkew"]
    assert audit(work, bindings, exact_order=False) == []


@pytest.mark.parametrize(
    ("victims", "faults"),
    [
        ({A: [0, 2, 4]}, []),
        ({A: [0, 2, 4, 6]}, [f"{A} lost 4 pods, not 3"]),
        ({A: [0, 2, 1]}, [f"low-1 was evicted from {A}, where it does not run"]),
        ({A: [0, 2, 4], B: [1, 3, 5]}, ["2 nodes lost pods for 1 preemptors"]),
    ],
)
def test_a_preemptor_may_evict_only_what_makes_room(victims, faults):
    evictions = [(f"low-{number}", at) for at, numbers in victims.items() for number in numbers]
    assert audit_evictions(full_cluster(nodes=2, preemptors=1, equal=True), evictions) == faults


@pytest.mark.parametrize(("order", "whole"), [("", True), ("xab", True), ("aabxc", True), ("a", False), ("axb", False)])
def test_a_gangs_minimum_is_bound_in_a_row_or_not_at_all(order, whole):
    pods = [pod("x", "app"), *(labelled(pod(name, "app"), GROUP_LABEL, "job") for name in "abc")]
    faults = split_gangs([pod_group("job", 2)], pods, [(name, "node") for name in order])
    assert faults == ([] if whole else ["gang job is not bound whole"])
