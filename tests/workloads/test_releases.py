"""A release's manifests over a dump: rollouts, quotas and adoption."""

import pytest

from asched.workloads.purpose import Purpose
from tests.support.manifests import anti_affinity, manifest, node, pod, pod_term, priority_class
from tests.workloads.builders import (
    Expansion,
    Simulated,
    claim_spec,
    limit_range,
    new_claim,
    owned,
    workload,
)

NODES = [node(name, cpu=4) for name in "abc"]
APART = {"affinity": anti_affinity(pod_term({"app": "web"}))}
NEW_IMAGE = {"containers": [{"name": "app", "image": "app:2", "resources": {"requests": {"cpu": 1}}}]}


def dump(kind="Deployment", **of):
    """One pod on each node."""
    owner = ("ReplicaSet", "web-abc") if kind == "Deployment" else (kind, "web")
    labels = {"app": "web", "pod-template-hash": "abc"}
    pods = [owned(f"web-{number}", *owner, node=on, labels=labels, **of) for number, on in enumerate("abc")]
    return [*NODES, workload(kind, of=of, uid="u", replicas=3), *pods]


def rolling(surge, unavailable):
    return {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}


@pytest.mark.parametrize(
    ("cpu", "strategy", "bound", "pending"),
    [
        (2, {}, 3, 0),
        (3, {}, 0, 1),
        (3, rolling(1, 1), 3, 0),
        (3, rolling(0, "1%"), 3, 0),
        (3, rolling("100%", 0), 0, 3),
        (3, {"strategy": {"type": "Recreate"}}, 3, 0),
        (5, {"strategy": {"type": "Recreate"}}, 0, 3),
        (3, {"paused": True}, 0, 0),
    ],
)
def test_a_deployment_rolls_out_within_its_strategy(cpu, strategy, bound, pending):
    result = Simulated([*dump(cpu="1500m"), workload("Deployment", of={"cpu": cpu}, replicas=3, **strategy)])
    assert (len(result.bound), len(result.pending)) == (bound, pending)
    assert ("rollout of Deployment web would stall" in result.told) == (cpu == 3 and pending > 0)


def test_replicas_that_keep_apart_need_one_more_node_to_roll_out():
    files = [*dump(cpu=1, **APART), workload("Deployment", of=NEW_IMAGE | APART, replicas=3)]
    assert len(Simulated(files, "--fail-on-pending", status=1).pending) == 1
    result = Simulated(files, "--nodes-needed", "a")
    assert (result.json["nodesNeeded"]["count"], len(result.bound)) == (1, 3)


def test_a_rollout_goes_on_through_a_drain():
    result = Simulated([*dump(cpu=1), workload("Deployment", of={"cpu": 2}, replicas=3)], "--drain", "a")
    assert (len(result.bound), result.pending, "stall" in result.told) == (4, [], False)


@pytest.mark.parametrize("arrange", [lambda old, new: [new, *old], lambda old, new: [*old[:3], *old[4:], new]])
def test_a_rollout_needs_neither_the_dump_first_nor_its_workloads(arrange):
    assert len(Simulated(arrange(dump(cpu=1), workload("Deployment", of=NEW_IMAGE, replicas=3))).bound) == 3


@pytest.mark.parametrize(
    ("kind", "cpu", "strategy", "bound", "pending"),
    [
        ("StatefulSet", 4, {}, 3, 0),
        ("StatefulSet", 5, {}, 0, 3),
        ("StatefulSet", 5, {"rollingUpdate": {"partition": 2}}, 0, 1),
        ("StatefulSet", 5, {"type": "OnDelete"}, 0, 0),
        ("DaemonSet", 4, {}, 3, 0),
        ("DaemonSet", 3, {"rollingUpdate": {"maxSurge": 1}}, 3, 0),
        ("DaemonSet", 4, {"rollingUpdate": {"maxSurge": 1}}, 0, 3),
    ],
)
def test_other_workloads_follow_their_update_strategy(kind, cpu, strategy, bound, pending):
    result = Simulated([*dump(kind, cpu=1), workload(kind, of={"cpu": cpu}, replicas=3, updateStrategy=strategy)])
    assert (len(result.bound), len(result.pending)) == (bound, pending)


WRITTEN = {
    "name": "app",
    "image": "app:1",
    "imagePullPolicy": "",
    "args": [],
    "ports": [{"containerPort": 80}],
    "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
    "resources": {"requests": {"cpu": 0.5, "memory": "1024Mi"}, "limits": {}},
}
STORED = {
    "name": "app",
    "image": "app:1",
    "imagePullPolicy": "IfNotPresent",
    "terminationMessagePath": "/dev/termination-log",
    "ports": [{"containerPort": 80, "protocol": "TCP"}],
    "readinessProbe": {"httpGet": {"port": 80, "path": "/", "scheme": "HTTP"}, "periodSeconds": 10},
    "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
}


@pytest.mark.parametrize("has_workload", [True, False])
def test_defaults_and_spellings_start_no_rollout(has_workload):
    old = dump(containers=[STORED], dnsPolicy="ClusterFirst", securityContext={})
    old[3]["spec"]["template"]["metadata"]["annotations"] = {"kubectl.kubernetes.io/restartedAt": "2026"}
    old[3]["spec"]["template"]["metadata"]["name"] = "web"
    if not has_workload:
        del old[3]
    assert Simulated([*old, workload("Deployment", of={"containers": [WRITTEN]}, replicas=3)]).bound == {}


@pytest.mark.parametrize(
    ("old", "new"), [({"tolerations": [{"operator": "Exists"}]}, {}), ({}, {"nodeSelector": {"worker": ""}})]
)
def test_a_field_that_is_removed_or_has_an_empty_value_starts_a_rollout(old, new):
    assert "a rollout replaces 3" in Expansion(*dump(**old), workload("Deployment", of=new)).remarks[0]


def test_a_fault_in_the_new_template_names_its_field():
    result = Simulated([*dump(), workload("Deployment", of={"cpu": "x"})], status=2)
    assert "Deployment web: spec.template.spec.containers[0].resources" in result.told


def test_a_dumped_template_that_differs_from_its_pods_gets_a_warning():
    result = Expansion(workload("StatefulSet", of={"cpu": 2}, uid="u"), owned("web-0", "StatefulSet", cpu=1))
    assert result.new == [] and "has other resources than its pods" in result.remarks[0]


def test_apply_starts_no_rollout():
    result = Expansion(*dump(), workload("Deployment", of={"cpu": 2}, replicas=3), purpose=Purpose.APPLY)
    assert result.new == [] and "has a new template" in result.remarks[-1]


def test_a_changed_workload_of_an_unknown_kind_is_left_out():
    old, new = (workload("Rollout", of={"cpu": cpu}) | {"apiVersion": "argoproj.io/v1alpha1"} for cpu in (1, 2))
    files = [*NODES, old, owned("p", "Rollout", node="a")]
    assert "leftOut" not in Simulated([*files, old]).json
    assert Simulated([*files, new]).json["leftOut"] == ["Rollout web"]


def quota(hard, used=None, **spec):
    return manifest("ResourceQuota", "team", spec={"hard": hard} | spec, status={"used": used or {}})


def of_class(operator, *values):
    return {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("others", "made"),
    [
        ([quota({"pods": 3})], 3),
        ([quota({"requests.cpu": "2500m"})], 2),
        ([quota({"cpu": 3}), pod("running", cpu=2, node="a")], 1),
        ([quota({"cpu": 3}), pod("done", cpu=2, node="a", status={"phase": "Succeeded"})], 3),
        ([quota({"cpu": 3}, {"cpu": 2}), pod("running", cpu=1, node="a")], 1),
        ([quota({"limits.memory": "4Gi"})], 0),
        ([quota({"limits.memory": "4Gi"}), limit_range(default={"memory": "1Gi"})], 4),
        ([quota({"requests.nvidia.com/gpu": 0, "services": 0})], 5),
        ([quota({"pods": 1}, scopes=["BestEffort"])], 5),
        ([quota({"pods": 1}, scopes=["NotTerminating"])], 1),
        ([quota({"pods": 1}, scopeSelector=of_class("In", "usual"))], 5),
        (
            [quota({"pods": 1}, scopeSelector=of_class("In", "usual")), priority_class("usual", 1, globalDefault=True)],
            1,
        ),
    ],
)
def test_a_quota_refuses_the_pods_beyond_it(others, made):
    result = Expansion(workload("Deployment", of={"cpu": 1}, replicas=5), *others)
    assert (len(result.new), any("ResourceQuota team" in each for each in result.remarks)) == (made, made < 5)


def test_a_quota_on_a_storage_class_stops_a_stateful_set():
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec("fast", "4Gi")}]
    hard = {"fast.storageclass.storage.k8s.io/requests.storage": "10Gi"}
    made = workload("StatefulSet", replicas=3, volumeClaimTemplates=claims)
    result = Expansion(quota(hard), new_claim("other", "slow", "9Gi"), made)
    assert result.new == ["web-0", "web-1"] and "allows 10Gi" in result.remarks[0]


@pytest.mark.parametrize(("strategy", "bound"), [({}, 0), (rolling(1, 1), 3)])
def test_a_full_quota_stalls_a_rollout_that_needs_its_surge(strategy, bound):
    files = [*dump(cpu=1), quota({"pods": 3}), workload("Deployment", of=NEW_IMAGE, replicas=3, **strategy)]
    assert len(Simulated(files, "--fail-on-pending", status=int(not bound)).bound) == bound


def test_a_quota_lets_a_drained_pod_back_and_limits_copies():
    result = Simulated([*dump(cpu=1), quota({"pods": 5})], "--drain", "a", "--how-many", "web")
    assert (list(result.bound), result.json["capacity"]["count"]) == (["web-0"], 2)


@pytest.mark.parametrize(
    ("kind", "made"), [("ReplicaSet", 1), ("StatefulSet", 2), ("Deployment", 3)], ids=lambda each: str(each)
)
def test_a_controller_adopts_the_orphans_that_are_its_kind_of_child(kind, made):
    orphans = [pod(name, labels={"app": "web"}, node="a") for name in ("web-0", "stray")]
    others = pod("other", labels={"app": "db"}), pod("far", labels={"app": "web"}, namespace="far")
    assert len(Expansion(workload(kind, replicas=3), *orphans, *others).new) == made


def test_a_replay_says_that_it_plays_no_rollout_and_applies_no_quota():
    result = Simulated([*dump(), quota({"pods": 1}), workload("Deployment", of=NEW_IMAGE)], "--replay", status=2)
    assert "team: is not applied in a replay" in result.told and "cannot play a rollout" in result.told


def test_a_scaled_object_holds_its_minimum():
    spec = {"scaleTargetRef": {"name": "web"}, "minReplicaCount": 3, "idleReplicaCount": 0}
    scaled = manifest("ScaledObject", "web", spec=spec) | {"apiVersion": "keda.sh/v1alpha1"}
    result = Simulated([*NODES, workload("Deployment"), scaled])
    assert (len(result.bound), result.told) == (3, "")
