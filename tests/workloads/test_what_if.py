"""Drains, new nodes, copies, victims and the nodes needed."""

import json

import pytest

from tests.support.commands import asched_json, saved
from tests.support.manifests import (
    HOSTNAME,
    anti_affinity,
    budget,
    claim,
    manifest,
    node,
    pod,
    pod_term,
    storage_class,
    taint,
    volume,
)
from tests.workloads.builders import (
    DRIVER,
    Simulated,
    attach_limit,
    claim_spec,
    ephemeral,
    limit_range,
    new_claim,
    owned,
    provisioning,
    workload,
)

WEB = {"app": "web"}
HELD_UP = "Warning: a PodDisruptionBudget would hold up a real drain of web-0\n"


def web(number, on, **fields):
    return owned(f"web-{number}", "ReplicaSet", node=on, **fields)


def drain(*manifests):
    return Simulated([node("a"), node("b"), *manifests], "--drain", "a")


def with_status(made, generation=1, **status):
    return made | {"metadata": made["metadata"] | {"generation": generation}, "status": status}


@pytest.mark.parametrize(
    ("state", "guard", "told"),
    [
        ({}, budget("b", WEB, minAvailable=1), ""),
        ({}, budget("b", WEB, minAvailable=2), HELD_UP),
        ({}, budget("b", WEB, minAvailable="51%"), HELD_UP),
        ({"labels": {}}, budget("b", {}, maxUnavailable=0), HELD_UP),
        ({}, budget("b", {}, maxUnavailable=0) | {"apiVersion": "policy/v1beta1"}, ""),
        ({}, budget("b", WEB, maxUnavailable=0, namespace="other"), ""),
        ({"phase": "Pending"}, budget("b", WEB, minAvailable=2), ""),
        ({"ready": False}, budget("b", WEB, minAvailable=1), ""),
        ({"ready": False}, budget("b", WEB, minAvailable=2), HELD_UP),
        ({"ready": False}, budget("b", WEB, minAvailable=2, unhealthyPodEvictionPolicy="AlwaysAllow"), ""),
        ({}, budget("b", WEB, minAvailable=2, unhealthyPodEvictionPolicy="AlwaysAllow"), HELD_UP),
        ({}, with_status(budget("b", WEB, minAvailable=1), observedGeneration=1, disruptionsAllowed=0), HELD_UP),
        ({}, with_status(budget("b", WEB, minAvailable=1), 2, observedGeneration=1, disruptionsAllowed=0), ""),
    ],
)
def test_a_drain_is_held_up_where_the_eviction_api_would_refuse(state, guard, told):
    assert drain(web(0, "a", **state), web(1, "b"), guard).told == told


def test_a_pod_under_two_budgets_cannot_be_evicted_whatever_they_allow():
    result = drain(web(0, "a"), budget("b", WEB, allowed=5), budget("c", {}, allowed=5))
    assert result.told.endswith("more than one PodDisruptionBudget: web-0\n")


@pytest.mark.parametrize(("cpu", "told"), [(1, ""), (2, "would stall at web-1\n")])
def test_a_drain_stalls_once_pods_without_a_place_have_used_up_their_budget(cpu, told):
    result = drain(web(0, "a", cpu=cpu), web(1, "a", cpu=cpu), web(2, "b", cpu=3), budget("b", WEB, maxUnavailable=1))
    assert result.told.endswith(told) and bool(result.told) == bool(told)


def test_a_moved_pod_keeps_a_claim_whose_name_starts_with_its_own():
    storage = volume("v", nodes=["a"]), claim("web-0-data", volume="v")
    assert drain(web(0, "a", claims=["web-0-data"]), *storage).pending == ["web-0"]


@pytest.mark.parametrize(("limit", "pending"), [(1, []), (0, ["web-0"])])
def test_a_moved_pod_gets_a_new_ephemeral_volume(limit, pending):
    old = volume("v", nodes=["a"], claimRef={"name": "web-0-tmp"}), claim("web-0-tmp", volume="v")
    result = drain(web(0, "a", volumes=ephemeral("disk")), *old, provisioning("disk"), attach_limit("b", limit))
    assert result.pending == pending


def test_a_local_disk_serves_the_ephemeral_volume_of_a_rescheduled_pod_again():
    disk = volume("v", storage_class="local", claimRef={"name": "web-0-tmp"}, persistentVolumeReclaimPolicy="Delete")
    manifests = [node("a"), storage_class("local"), disk, claim("web-0-tmp", volume="v")]
    assert Simulated([*manifests, web(0, "a", volumes=ephemeral("local"))], "--reschedule").bound == {"web-0": "a"}


@pytest.mark.parametrize(("scale", "args"), [([], ["--reschedule"]), ([workload("ReplicaSet", replicas=0)], [])])
def test_the_volume_of_a_pod_that_has_left_is_detached(scale, args):
    spec = {"attacher": DRIVER, "nodeName": "a", "source": {"persistentVolumeName": "v"}}
    old = (
        volume("v"),
        claim("data", volume="v"),
        manifest("VolumeAttachment", "x", spec=spec),
        web(0, "a", claims=["data"]),
    )
    new = provisioning("disk"), pod("new", volumes=ephemeral("disk"), priority=1, preemptionPolicy="Never")
    assert Simulated([node("a"), attach_limit("a", 1), *old, *new, *scale], *args).bound == {"new": "a"}


def test_a_moved_pod_is_admitted_again():
    assert drain(web(0, "a"), limit_range(default={"cpu": 5})).pending == ["web-0"]
    refused = drain(web(0, "a", cpu=1), limit_range(min={"cpu": 2}))
    assert refused.json["leftOut"] == ["Pod web-0"] and "would refuse to create web-0: LimitRange" in refused.told


@pytest.mark.parametrize(
    ("kind", "controller", "returns"),
    [
        ("StatefulSet", [], True),
        ("StatefulSet", [workload("StatefulSet", replicas=0)], False),
        ("ReplicaSet", [], False),
        ("Job", [workload("Job", podReplacementPolicy="Failed")], True),
    ],
)
def test_a_terminating_pod_needs_a_place_if_its_successor_waits_for_it(kind, controller, returns):
    assert drain(owned("web-0", kind, node="a", deleting=True), *controller).bound == (
        {"web-0": "b"} if returns else {}
    )


def test_another_controllers_daemon_stays_in_a_drain_and_comes_with_a_new_node():
    mark = {"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}
    daemon = owned("x", "NodeAgent", "agent", node="a", annotations=mark, nodeSelector={HOSTNAME: "a"})
    result = Simulated([node("a"), daemon], "--drain", "a", "--add-nodes", 1, "a")
    assert (result.bound, result.pending) == ({"agent-a-new-1": "a-new-1"}, [])


@pytest.mark.parametrize(
    ("key", "lasts"),
    [
        ("node.cilium.io/agent-not-ready", False),
        ("karpenter.sh/disrupted", False),
        ("node.kubernetes.io/lifecycle", True),
    ],
)
def test_a_new_node_has_only_the_lasting_taints_of_its_model(key, lasts):
    result = Simulated([node("a", taints=[taint(key)]), pod("p")], "--add-nodes", 1, "a")
    assert result.pending == ["p"] * lasts


def test_a_new_node_gets_the_daemons_that_its_model_waits_for_or_was_too_ill_for():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    pin = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    pods = owned("x", "DaemonSet", "waiting", affinity=pin), owned("y", "DaemonSet", "elsewhere", node="b")
    result = Simulated(
        [node("a", taints=[taint("ToBeDeletedByClusterAutoscaler")]), node("b"), *pods], "--add-nodes", 1, "a"
    )
    assert result.bound == {"waiting-a-new-1": "a-new-1", "elsewhere-a-new-1": "a-new-1"}


def test_a_new_nodes_daemon_is_admitted_and_its_daemon_set_is_not_called_idle(tmp_path):
    model = saved(tmp_path / "node.yaml", node("gpu", labels={"gpu": "yes"}))
    manifests = [node("a"), limit_range(default={"cpu": 5}), workload("DaemonSet", of={"nodeSelector": {"gpu": "yes"}})]
    result = Simulated(manifests, "--add-nodes", 1, model)
    assert (result.pending, result.told) == (["web-4e9be-gpu-new-1"], "")


def test_a_new_node_has_its_models_volume_limit():
    manifests = [
        node("a"),
        attach_limit("a", 1),
        provisioning("disk"),
        workload("Job", of={"volumes": ephemeral("disk")}, parallelism=3),
    ]
    assert len(Simulated(manifests, "--add-nodes", 1, "a").pending) == 1


def room(manifests, name):
    return Simulated([node("a"), attach_limit("a", 3), *manifests], "--how-many", name).json["capacity"]["count"]


@pytest.mark.parametrize("waits", [False, True])
def test_each_copy_gets_its_own_claims(waits):
    disk = provisioning("disk", default=True, waits=waits)
    stateful = workload(
        "StatefulSet", replicas=0, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim_spec()}]
    )
    assert room([disk, stateful], "web") == 3
    assert room([disk, pod("p", volumes=ephemeral())], "p") == 2
    assert room([disk, new_claim("data"), pod("p", cpu="500m", claims=["data"])], "p") == 7


def test_copies_of_a_stateful_pod_get_claims_like_its_own_if_the_input_lacks_the_set():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-web-0"}}]
    storage = provisioning("disk"), volume("v"), claim("data-web-0", storage_class="disk", volume="v")
    assert room([*storage, owned("web-0", "StatefulSet", node="a", volumes=volumes)], "web-0") == 2


@pytest.mark.parametrize("name", ["shop/web", "shop/deploy/web", "shop/Deployment/web", "db"])
def test_a_workload_can_be_named_even_if_the_input_has_only_its_pods(name):
    deployment = workload("Deployment", of={"cpu": 1}, namespace="shop", replicas=0)
    assert room([deployment, owned("db-0", "StatefulSet", "db", node="a", cpu=1)], name) == 3


def test_a_name_of_two_workloads_is_refused():
    told = Simulated([node("a"), workload("Job"), workload("Deployment")], "--how-many", "web", status=2).told
    assert "write job/web or deployment/web" in told


def test_a_model_from_a_file_is_admitted_by_the_cluster_and_brings_its_claims(tmp_path):
    model = saved(tmp_path / "app.yaml", new_claim("data"), workload("Deployment", of={"claims": ["data"]}, replicas=0))
    assert room([provisioning("disk", default=True), limit_range(default={"cpu": 2})], model) == 2


def test_a_victim_is_created_again_and_may_preempt_in_turn():
    nodes = node("a", zone="east"), node("b")
    running = web(0, "a", cpu=4, priority=5), owned("db-0", "StatefulSet", "db", node="b", cpu=4)
    manifests = [*nodes, *running, pod("urgent", cpu=4, priority=9, nodeSelector={HOSTNAME: "a"})]
    result = Simulated(manifests, "--fail-on-pending", status=1)
    assert (result.bound, result.json["displacedPods"]) == ({"urgent": "a", "web-0": "b"}, ["db-0"])
    assert "and then fit nowhere: db-0" in result.told
    assert asched_json("explain", "db-0", "-f", "-", input=json.dumps(manifests))["verdict"] == "Pending"


def needed(manifests, *args):
    return Simulated([node("a"), *manifests], "--nodes-needed", "a", *args).json["nodesNeeded"]


@pytest.mark.parametrize(("replicas", "count"), [(1, 0), (2, 1), (6, 5), (9, 8)])
def test_the_nodes_needed_are_the_fewest_with_room_beside_their_daemons(replicas, count):
    manifests = [workload("DaemonSet", "logs", of={"cpu": 1}), workload("Deployment", of={"cpu": 2}, replicas=replicas)]
    assert needed(manifests) == {"node": "a", "count": count, "unhelped": []}


def test_pods_that_no_such_node_would_take_do_not_raise_the_count():
    apart = workload("Deployment", of={"affinity": anti_affinity(pod_term(WEB))}, replicas=4)
    assert needed([apart, pod("huge", cpu=9)]) == {"node": "a", "count": 3, "unhelped": ["huge"]}
    assert needed([pod("huge", cpu=9)])["count"] == 0


def test_the_nodes_needed_come_on_top_of_other_changes_and_spare_the_victims():
    assert needed([web(0, "a", cpu=3), pod("p", cpu=3)], "--drain", "a", "--add-nodes", 1, "a")["count"] == 1
    assert needed([pod("bare", node="a", cpu=4), pod("urgent", cpu=4, priority=9)])["count"] == 1


def test_a_new_node_has_the_storage_that_its_model_has_left():
    driver = manifest("CSIDriver", "csi.example.com", spec={"storageCapacity": True})
    left = manifest(
        "CSIStorageCapacity",
        "a",
        storageClassName="disk",
        capacity="1Gi",
        nodeTopology={"matchLabels": {HOSTNAME: "a"}},
    )
    manifests = [node("a"), driver, left, provisioning("disk", waits=True)]
    pods = pod("small", volumes=ephemeral("disk")), pod("large", volumes=ephemeral("disk", size="2Gi"))
    result = Simulated([*manifests, *pods], "--drain", "a", "--add-nodes", 1, "a")
    assert (result.bound, result.pending) == ({"small": "a-new-1"}, ["large"])
