import random

import pytest

from tests.support.commands import asched, asched_json, saved
from tests.support.manifests import (
    HOSTNAME,
    MB,
    affinity,
    anti_affinity,
    budget,
    claim,
    configuration,
    manifest,
    node,
    pod,
    pod_term,
    priority_class,
    profile,
    taint,
)


@pytest.fixture
def simulate(tmp_path):
    def run(manifests, *args):
        return asched_json("simulate", "-f", saved(tmp_path / "in.yaml", *manifests), *args)

    return run


def placed(entries):
    return {each["pod"].removeprefix("default/"): each["node"] for each in entries}


def owned(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


def workload(kind, name, template, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": template["spec"]}
    spec |= {"selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest(kind, name, uid=f"{name}-uid", spec=spec) | {"apiVersion": "apps/v1"}


def daemon_pod(name, on, **spec):
    """As the controller makes it."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
    pin = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    return pod(f"{name}-{on}", cpu="1", node=on, affinity=pin, metadata=owned("DaemonSet", name), **spec)


def dump(*, with_workloads):
    """Each node has 4 CPU. A daemon takes 1, and two replicas of 1.5 run on `a`."""
    nodes = [node("a", zone="east"), node("b", zone="west"), node("c", zone="west")]
    replicas = [pod(f"db-{n}", cpu="1500m", node="a", metadata=owned("StatefulSet", "db")) for n in range(2)]
    workloads = [workload("DaemonSet", "logs", pod("", cpu="1")), workload("StatefulSet", "db", pod(""), replicas=2)]
    return [*nodes, *(daemon_pod("logs", on) for on in "abc"), *replicas, *(workloads if with_workloads else ())]


def test_each_pod_is_bound_or_pending_with_its_reason(simulate):
    pods = [
        pod("fits"),
        pod("big", cpu="9"),
        pod("gated", schedulingGates=[{"name": "wait"}]),
        pod("classless", priorityClassName="gold"),
        pod("dynamic", resourceClaims=[{"name": "gpu"}]),
    ]
    result = simulate([node("a"), *pods])
    assert (result["bindings"], result["evictions"]) == ([{"pod": "default/fits", "node": "a"}], [])
    assert {each["pod"]: each["reason"] for each in result["pending"]} == {
        "default/big": "Unschedulable",
        "default/gated": "Gated",
        "default/classless": "MissingObject",
        "default/dynamic": "Unsupported",
    }
    assert result["pending"][0]["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_nodes_get_what_a_kubelet_would_give_them(simulate):
    bare = manifest("Node", "bare", status={"allocatable": {"cpu": "1"}})
    down = node("down")
    down["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    result = simulate([bare, down, pod("p", nodeSelector={HOSTNAME: "bare"}), pod("q", cpu="2")])
    assert placed(result["bindings"]) == {"p": "bare"}


def test_the_order_of_the_input_does_not_matter(simulate):
    manifests = [
        priority_class("usual", 10, globalDefault=True),
        *(node(f"n{n}") for n in range(3)),
        *(pod(f"low-{n}", cpu="3", node=f"n{n}", priority=0) for n in range(2)),
        *(pod(f"p{n}", cpu=str(1 + n % 3)) for n in range(12)),
    ]
    expected = simulate(manifests)
    assert all(expected[part] for part in ("bindings", "pending", "evictions"))
    for seed in range(3):
        assert simulate(random.Random(seed).sample(manifests, len(manifests))) == expected


def test_pods_are_taken_oldest_first_and_then_by_name(simulate):
    old = pod("z", metadata={"creationTimestamp": "2020-01-01T00:00:00Z"})
    assert list(placed(simulate([node("a"), pod("p-10"), pod("p-9"), old])["bindings"])) == ["z", "p-9", "p-10"]


def test_watch_events_keep_their_order(simulate):
    events = [("ADDED", pod("gone")), ("DELETED", pod("gone")), ("DELETED", pod("back")), ("ADDED", pod("back"))]
    result = simulate([node("a"), *({"type": kind, "object": each} for kind, each in events)])
    assert placed(result["bindings"]) == {"back": "a"}


@pytest.mark.parametrize("metadata", [{}, {"deletionTimestamp": "2025-01-01T00:00:00Z"}], ids=["running", "leaving"])
def test_victims_leave_at_once(simulate, metadata):
    result = simulate([node("a"), pod("low", cpu="4", node="a", metadata=metadata), pod("high", cpu="4", priority=9)])
    assert (placed(result["bindings"]), placed(result["evictions"])) == ({"high": "a"}, {"low": "a"})


def test_a_pod_that_is_bound_and_later_preempted_is_in_both_lists(simulate):
    pods = [  # Each waits for the one before it, so the lowest priority is bound first.
        pod("filler", cpu="4", labels={"app": "filler"}),
        pod("buddy", labels={"app": "buddy"}, priority=9, affinity=affinity(pod_term({"app": "filler"}))),
        pod("last", cpu="4", priority=5, affinity=affinity(pod_term({"app": "buddy"}))),
    ]
    result = simulate([node("a"), *pods])
    assert list(placed(result["bindings"])) == ["filler", "buddy", "last"]
    assert placed(result["evictions"]) == {"filler": "a"}


@pytest.mark.parametrize(("cpu", "status"), [("1", 0), ("9", 1)])
def test_fail_on_pending_sets_the_exit_status(tmp_path, cpu, status):
    file = saved(tmp_path / "in.yaml", node("a"), pod("p", cpu=cpu))
    asched("simulate", "-f", file)
    asched("simulate", "-f", file, "--fail-on-pending", status=status)


@pytest.mark.parametrize("with_workloads", [True, False])
class TestOnADump:
    def test_nothing_is_created_again(self, simulate, with_workloads):
        result = simulate(dump(with_workloads=with_workloads))
        assert result["bindings"] == result["pending"] == []

    @pytest.mark.parametrize("how", [("--drain", "a"), ("--drain", f"{HOSTNAME}=a"), ("--drain-zone", "east")])
    def test_a_drain_moves_all_but_daemons(self, simulate, with_workloads, how):
        result = simulate(dump(with_workloads=with_workloads), *how)
        assert placed(result["drainedPods"]) == {"db-0": "a", "db-1": "a"}
        assert sorted(placed(result["bindings"]).values()) == ["b", "c"]

    def test_a_new_node_gets_its_daemons_before_other_pods_fill_it(self, simulate, with_workloads):
        waiting = [pod("a-four", cpu="4"), *(pod(f"b-three-{n}", cpu="3") for n in range(4))]
        result = simulate([*dump(with_workloads=with_workloads), *waiting], "--add-nodes", 2, "a")
        daemons = [on for name, on in placed(result["bindings"]).items() if name.startswith("logs-")]
        assert daemons == result["addedNodes"] == ["a-new-1", "a-new-2"]
        assert [each["pod"] for each in result["pending"]] == ["default/a-four"]

    def test_a_node_from_a_file_gets_the_daemons_that_run_everywhere(self, simulate, with_workloads, tmp_path):
        model = saved(tmp_path / "node.yaml", node("large", cpu="64"))
        result = simulate([*dump(with_workloads=with_workloads), daemon_pod("gpu", "b")], "--add-nodes", 1, model)
        assert [(name[:4], on) for name, on in placed(result["bindings"]).items()] == [("logs", "large-new-1")]


def test_a_drain_leaves_static_pods_and_does_not_revive_those_that_ended(simulate):
    pods = [
        pod("etcd-a", node="a", metadata=owned("Node", "a")),
        pod("done", node="a", status={"phase": "Succeeded"}),
        pod("leaving", node="a", metadata={"deletionTimestamp": "2025-01-01T00:00:00Z"}),
        pod("web", node="a", status={"phase": "Running"}),
    ]
    assert placed(simulate([node("a"), node("b"), *pods], "--drain", "a")["bindings"]) == {"web": "b"}


def test_a_drain_warns_of_what_a_real_one_would_meet(tmp_path):
    guarded = pod("guarded", node="a", labels={"app": "db"}, metadata=owned("StatefulSet", "db"))
    manifests = [node("a"), pod("bare", node="a"), guarded, budget("db", {"app": "db"}, allowed=0, minAvailable=1)]
    assert asched("simulate", "-f", saved(tmp_path / "in.yaml", *manifests), "--drain", "a").stderr.splitlines() == [
        "Warning: no controller would create these again after a real drain: default/bare",
        "Warning: a PodDisruptionBudget would hold up a real drain of default/guarded",
    ]


def test_a_pool_can_be_replaced_by_new_nodes_like_its_own(simulate):
    result = simulate([node("a", zone="east"), pod("web", node="a")], "--drain-zone", "east", "--add-nodes", 1, "a")
    assert placed(result["bindings"]) == {"web": "a-new-1"}


def test_a_new_node_has_the_models_taints_and_static_pods_but_not_its_troubles(simulate):
    taints = [taint("gpu"), taint("node.kubernetes.io/unreachable", "NoExecute")]
    model = node("a", taints=taints, unschedulable=True)
    static = pod("proxy-a", cpu="1", node="a", metadata=owned("Node", "a"))
    solitary = {"labels": {"app": "x"}, "affinity": anti_affinity(pod_term({"app": "x"}))}
    tolerant = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
    pods = [pod("plain"), pod("whole", cpu="4", **tolerant), *(pod(f"x{n}", **solitary, **tolerant) for n in range(2))]
    assert list(placed(simulate([model, static, *pods], "--add-nodes", 2, "a")["bindings"])) == ["x0", "x1"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--drain", "node-l"), "the files have no node node-l; did you mean node-1?"),
        (("--drain-zone", "easy"), "the files have no zone easy; did you mean east?"),
        (("--drain", "pool=old"), "the files have no node with pool set to old"),
        (("--add-nodes", 1, "node-2"), "the files have no node node-2; did you mean node-1?"),
        (("--how-many", "wep"), "the files have no pod or workload default/wep; did you mean default/web?"),
        (("--compare", "pack"), "--compare: pack is neither a file nor one of default-scheduler, asched-pack"),
    ],
)
def test_a_what_if_about_something_unknown_is_refused(tmp_path, args, message):
    file = saved(tmp_path / "in.yaml", node("node-1", zone="east"), pod("web"))
    assert asched("simulate", "-f", file, *args, status=2).stderr.startswith(f"Error: {message}")


def test_copies_are_counted_after_the_pending_pods_and_never_preempt(simulate):
    manifests = [node("a"), node("b", cpu="2"), pod("web", cpu="1", node="a", priority=9), pod("low", cpu="3")]
    assert simulate(manifests, "--how-many", "web")["capacity"] == {
        "pod": "default/web",
        "count": 2,
        "nodes": {"b": 2},
        "limit": "0/2 nodes are available: 2 Insufficient cpu.",
    }


def test_copies_of_a_workloads_pod_keep_away_from_each_other(simulate, tmp_path):
    template = pod("", affinity=anti_affinity(pod_term({"app": "web"})))
    model = saved(tmp_path / "web.yaml", workload("Deployment", "web", template, replicas=2))
    assert simulate([node(name) for name in "abc"], "--how-many", model)["capacity"]["count"] == 3


def test_two_configurations_are_measured_on_the_same_input(simulate, tmp_path):
    nodes = [node("a", zone="east", images={"app:1": 100 * MB}), node("b", zone="west"), node("c", zone="west")]
    pods = [pod(f"db-{n}", cpu="1", node="a", metadata=owned("StatefulSet", "db")) for n in range(3)]
    most = {"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}
    packing = saved(tmp_path / "pack.yaml", configuration(profile(scores={"NodeResourcesFit": 1}, args=most)))
    result = simulate([*nodes, *pods], "--reschedule", "--compare", packing)
    same = {"podsBound": 3, "podsPending": 0, "podsPreempted": 0, "nodes": 3, "pullsOfUnknownSize": 0}
    assert result["figures"] == same | {
        "nodesUsed": 3,
        "utilisation": {"cpu": 0.25, "memory": 0},
        "cpuImbalance": 0,
        "nodeSpread": 1,
        "zoneSpread": 1,
        "imageBytesToPull": 200 * MB,
    }
    assert result["compared"]["figures"] == same | {
        "nodesUsed": 1,
        "utilisation": {"cpu": 0.75, "memory": 0},
        "cpuImbalance": 0.3536,
        "nodeSpread": 0.3333,
        "zoneSpread": 0.5,
        "imageBytesToPull": 100 * MB,
    }


def test_a_profile_can_stand_in_for_the_default(simulate):
    result = simulate([node("a"), node("b"), pod("p", cpu="1"), pod("q", cpu="1")], "--compare", "asched-pack")
    assert (result["figures"]["nodesUsed"], result["compared"]["figures"]["nodesUsed"]) == (2, 1)


def test_long_lists_are_cut_unless_the_output_is_wide(tmp_path):
    file = saved(tmp_path / "in.yaml", node("a"), *(pod(f"p{n}") for n in range(40)))
    assert asched("simulate", "-f", file).stdout.count("default/p") == 30
    assert asched("simulate", "-f", file, "-o", "wide").stdout.count("default/p") == 40


def test_the_short_text_names_a_claim_that_keeps_a_pod_pending(tmp_path):
    file = saved(tmp_path / "in.yaml", node("a"), claim("data", storage_class="fast"), pod("p", claims=["data"]))
    (line,) = [each for each in asched("simulate", "-f", file).stdout.splitlines() if "For default/p" in each]
    assert "'data'" in line and "'fast'" in line


def test_the_images_to_pull_include_those_of_image_volumes(tmp_path):
    holder = node("holder", images={"app:1": 5 * MB, "model:1": 100 * MB}, unschedulable=True)
    reader = pod("reader", volumes=[{"name": "model", "image": {"reference": "model:1"}}])
    result = asched_json("simulate", "-f", saved(tmp_path / "in.yaml", holder, node("empty"), reader))
    assert result["figures"]["imageBytesToPull"] == 105 * MB
