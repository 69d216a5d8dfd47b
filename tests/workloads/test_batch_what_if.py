"""Gangs and queues in files, and under each what-if."""

import pytest

from tests.support.commands import saved
from tests.support.manifests import manifest, node
from tests.workloads.builders import Simulated, owned, workload

SPELLINGS = ["coscheduling", "kubernetes", "volcano"]


def group(spelling, minimum):
    """The PodGroup, and what joins a pod to it."""
    version, spec, joining = {
        "coscheduling": (
            "scheduling.x-k8s.io/v1alpha1",
            {"minMember": minimum, "scheduleTimeoutSeconds": 10},
            {"labels": {"app": "web", "scheduling.x-k8s.io/pod-group": "g"}},
        ),
        "kubernetes": (
            "scheduling.k8s.io/v1alpha2",
            {"schedulingPolicy": {"gang": {"minCount": minimum}}},
            {"schedulingGroup": {"podGroupName": "g"}},
        ),
        "volcano": (
            "scheduling.volcano.sh/v1beta1",
            {"minMember": minimum, "queue": "default"},
            {"annotations": {"scheduling.k8s.io/group-name": "g"}},
        ),
    }[spelling]
    return manifest("PodGroup", "g", spec=spec) | {"apiVersion": version}, joining


def gang_job(spelling, size):
    made, joining = group(spelling, size)
    metadata = {name: joining.pop(name) for name in ("labels", "annotations") if name in joining}
    job = workload("Job", of={"cpu": 3} | joining, parallelism=size, completions=size, completionMode="Indexed")
    job["spec"]["template"]["metadata"] |= metadata
    return [made, job]


def queue(**spec):
    return manifest("Queue", "team", spec={"namespaces": ["default"]} | spec) | {"apiVersion": "asched.io/v1"}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_gang_needs_nodes_for_all_its_members(spelling):
    files = [node("a", cpu=4), *gang_job(spelling, 6)]
    assert len(Simulated(files).pending) == 6
    result = Simulated(files, "--nodes-needed", "a")
    assert (result.json["nodesNeeded"]["count"], len(result.bound), result.told) == (5, 6, "")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_gang_is_rescheduled_whole_and_drained_by_the_member(spelling):
    made, joining = group(spelling, 2)
    members = [owned(f"web-{on}", "Job", node=on, cpu=3, **joining) for on in "ab"]
    files = [node("a", cpu=4), node("b", cpu=4), made, *members]
    assert Simulated([*files, node("c", cpu=4)], "--drain", "a").bound == {"web-a": "c"}
    assert Simulated(files, "--drain", "a", "--reschedule").pending == ["web-a", "web-b"]


def test_copies_of_a_member_need_no_group(tmp_path):
    job = saved(tmp_path / "job.yaml", *gang_job("volcano", 2))
    assert Simulated([node(name, cpu=4) for name in "abc"], "--how-many", job).json["capacity"]["count"] == 3


def test_a_queues_limit_bounds_copies_and_needs_no_nodes():
    files = [node("a", cpu=8), queue(limit={"cpu": 3})]
    copies = Simulated([*files, workload("Deployment", of={"cpu": 1})], "--how-many", "web").json["capacity"]
    needed = Simulated([*files, workload("Deployment", of={"cpu": 2}, replicas=2)], "--nodes-needed", "a")
    assert (copies["count"], needed.json["nodesNeeded"]["count"], len(needed.pending)) == (2, 0, 1)


@pytest.mark.parametrize(
    ("made", "hint"),
    [
        (queue(limits={"cpu": 1}), "did you mean limit?"),
        (queue(limit={"memory": "64m"}), "did you mean 64Mi?"),
        (group("volcano", 1)[0] | {"spec": {"minMembers": 2}}, "did you mean minMember?"),
        (group("volcano", 1)[0] | {"kind": "PodGroups"}, "did you mean PodGroup?"),
        (group("volcano", 1)[0] | {"apiVersion": "scheduling.volcano.sh/v1"}, "scheduling.volcano.sh/v1beta1"),
        (group("kubernetes", 1)[0] | {"spec": {"minMember": 2}}, "spec.schedulingPolicy.gang.minCount"),
        (group("coscheduling", 1)[0] | {"spec": {"minCount": 2}}, "spec.minMember"),
        (queue() | {"apiVersion": "scheduling.volcano.sh/v1beta1"}, "Queue team: apiVersion: "),
        (workload("Job") | {"metadata": {"name": "j", "labels": {"asched.io/queue": "q"}}}, "does not reach the pods"),
    ],
)
def test_a_mistake_in_a_group_or_a_queue_gets_a_hint(made, hint):
    assert hint in Simulated([node("a"), made], status=2 * ("limits" in made["spec"])).told
