"""What each controller makes of the pods that a dump holds, and the kinds that make Jobs."""

import pytest

from asched.workloads.purpose import Purpose
from asched_services.manifests import InputError, to_object
from tests.support.commands import asched, saved
from tests.support.manifests import ZONE, manifest, node, pod
from tests.workloads.builders import Expansion, Simulated, owned, template, workload

INDEX = "batch.kubernetes.io/job-completion-index"


def replica(name, revision="abc", **fields):
    return owned(name, "ReplicaSet", f"web-{revision}", labels={"app": "web", "pod-template-hash": revision}, **fields)


def replica_set(revision, number, **of):
    made = workload("ReplicaSet", of=of, uid=revision, replicas=9)
    made["metadata"] |= {
        "name": f"web-{revision}",
        "labels": {"pod-template-hash": revision},
        "annotations": {"deployment.kubernetes.io/revision": str(number)},
        "ownerReferences": [{"kind": "Deployment", "name": "web"}],
    }
    return made


def autoscaler(least, most, kind="Deployment"):
    spec = {"scaleTargetRef": {"kind": kind, "name": "web"}, "minReplicas": least, "maxReplicas": most}
    return manifest("HorizontalPodAutoscaler", "web", spec=spec) | {"apiVersion": "autoscaling/v2"}


def test_a_dump_at_rest_gets_no_pod_and_no_remark():
    dump = (
        workload("Deployment", uid="d", replicas=1),
        replica_set("old", 1, cpu=1),
        replica_set("abc", 2),
        replica("p"),
    )
    result = Expansion(*dump)
    assert (list(result.pods), result.remarks) == (["p"], [])


def test_an_edited_template_in_a_dump_starts_a_rollout():
    result = Expansion(workload("Deployment", of={"cpu": 2}, uid="d"), replica_set("abc", 1), replica("p"))
    assert result.remarks == ["Deployment web: has a new template, so a rollout replaces 1 of its pods"]


@pytest.mark.parametrize(("paused", "cpu"), [(False, 1), (True, 2)])
def test_new_replicas_join_the_newest_replica_set_whose_template_counts_during_a_pause(paused, cpu):
    deployment = workload("Deployment", of={"cpu": cpu}, replicas=2, paused=paused)
    result = Expansion(deployment, replica_set("abc", 10, cpu=1), replica_set("old", 9), replica("p"))
    (new,) = [to_object(each).shape for each in result.documents if each.workload]
    assert (new.owner, new.labels["pod-template-hash"]) == (("ReplicaSet", "web-abc"), "abc")
    assert new.spec.requests == {"cpu": 1000}


def test_pods_that_have_ended_or_are_terminating_are_replaced_under_free_names():
    pods = replica("web-643e9-0"), replica("web-643e9-1", phase="Failed"), replica("x", deleting=True)
    assert Expansion(workload("Deployment", replicas=3), *pods).new == ["web-643e9-2", "web-643e9-3"]


def test_scaling_down_deletes_the_pods_that_matter_least_first():
    cheap = {"controller.kubernetes.io/pod-deletion-cost": "-1"}
    pods = [
        replica("unscheduled"),
        replica("starting", node="a", phase="Pending"),
        replica("unready", node="b", ready=False),
        replica("cheap", node="c", annotations=cheap),
        replica("crowded", node="a", created="2019"),
        replica("young", node="d", created="2021"),
        replica("old", node="e", created="2020"),
    ]
    for count in range(len(pods)):
        kept = Expansion(workload("Deployment", replicas=len(pods) - count), *pods[::-1]).pods
        assert list(kept)[::-1] == [each["metadata"]["name"] for each in pods[count:]]


def test_a_rollout_keeps_its_surge():
    pods = [replica(f"p{number}", "old" if number else "new", node="a") for number in range(6)]
    assert len(Expansion(workload("Deployment", replicas=4), *pods).pods) == 5


def test_a_manifest_without_replicas_keeps_the_pods_that_run():
    assert list(Expansion(workload("Deployment"), replica("p"), replica("q")).pods) == ["p", "q"]


def test_a_stateful_set_fills_its_ordinals_and_deletes_the_rest():
    states = {0: {}, 1: {"phase": "Failed"}, 2: {"deleting": True}, 4: {}}
    pods = [owned(f"web-{ordinal}", "StatefulSet", node="a", **state) for ordinal, state in states.items()]
    result = Expansion(workload("StatefulSet", replicas=4), *pods)
    assert (result.new, sorted(result.pods)) == (["web-1", "web-3"], ["web-0", "web-1", "web-2", "web-3"])
    assert "status" not in result.pods["web-1"]


def test_a_node_written_into_a_dump_gets_its_daemon():
    result = Expansion(workload("DaemonSet"), owned("p", "DaemonSet", node="a"), node("a"), node("b"))
    assert result.new == ["web-4e9be-b"]


@pytest.mark.parametrize(("replicas", "expected"), [(None, 3), (1, 3), (4, 4), (9, 5), (0, 0)])
def test_an_autoscaler_holds_its_bounds_unless_its_target_is_scaled_to_zero(replicas, expected):
    given = {} if replicas is None else {"replicas": replicas}
    assert len(Expansion(workload("StatefulSet", **given), autoscaler(3, 5, "StatefulSet")).pods) == expected


def test_an_autoscaler_without_its_target_gets_a_warning():
    assert Expansion(autoscaler(3, 5)).remarks == [
        "HorizontalPodAutoscaler web: has no effect, since the input has no Deployment web"
    ]


@pytest.mark.parametrize(
    ("made", "word"), [(workload("Deployment", paused=True), "paused"), (workload("Job", suspend=True), "suspended")]
)
def test_a_paused_or_suspended_workload_makes_no_pods_and_says_so(made, word):
    result = Expansion(made)
    assert result.pods == {} and word in result.remarks[0]


@pytest.mark.parametrize(
    ("spec", "kept", "made"),
    [
        ({"parallelism": 3, "completions": 9}, 3, 2),
        ({"parallelism": 3, "completions": 3}, 3, 1),
        ({"parallelism": 3}, 3, 0),
        ({"parallelism": 3, "completions": 9, "podReplacementPolicy": "Failed"}, 3, 1),
        ({"parallelism": 3, "completions": 9, "backoffLimit": 0, "status": {"failed": 1}}, 3, 0),
        ({"parallelism": 0, "completions": 9}, 2, 0),
        ({"suspend": True}, 2, 0),
    ],
)
def test_a_job_counts_the_pods_that_it_has(spec, kept, made):
    pods = [
        owned(name, "Job", node="a", **state)
        for name, state in (("a", {}), ("b", {"phase": "Succeeded"}), ("c", {"deleting": True}))
    ]
    result = Expansion(workload("Job", **spec), *pods)
    assert (len(result.pods) - len(result.new), len(result.new)) == (kept, made)


def test_an_indexed_job_runs_the_indexes_that_are_neither_done_nor_running():
    status = {"succeeded": 1, "completedIndexes": "0", "failedIndexes": "3"}
    job = workload("Job", completionMode="Indexed", completions=5, parallelism=5, status=status)
    result = Expansion(job, owned("p", "Job", annotations={INDEX: "2"}))
    assert [result.pods[name]["metadata"]["labels"][INDEX] for name in result.new] == ["1", "4"]


def cron_job(**spec):
    job = {"spec": {"parallelism": 2, "template": template(**spec.pop("of", {}))}}
    return manifest("CronJob", "nightly", spec={"jobTemplate": job} | spec) | {"apiVersion": "batch/v1"}


def run_of_cron_job(**status):
    made = workload("Job", "nightly-29", parallelism=0, status=status)
    made["metadata"]["ownerReferences"] = [{"kind": "CronJob", "name": "nightly"}]
    return made


@pytest.mark.parametrize(
    ("manifests", "count"),
    [
        ([cron_job()], 2),
        ([cron_job(suspend=True)], 0),
        ([cron_job(), run_of_cron_job()], 0),
        ([cron_job(), owned("p", "Job", "nightly-29")], 0),
        ([cron_job(), run_of_cron_job(conditions=[{"type": "Complete", "status": "True"}])], 2),
    ],
)
def test_a_cron_job_is_one_run_unless_it_is_suspended_or_running(manifests, count):
    assert len(Expansion(*manifests).new) == count


def test_applying_a_cron_job_starts_nothing():
    result = Expansion(cron_job(), purpose=Purpose.APPLY)
    assert (result.pods, result.remarks) == (
        {},
        ["CronJob nightly: is left out, since asched starts nothing on a schedule"],
    )


def job_set(*jobs, annotations=None, **spec):
    made = manifest(
        "JobSet", "train", metadata={"annotations": annotations or {}}, spec={"replicatedJobs": list(jobs)} | spec
    )
    return made | {"apiVersion": "jobset.x-k8s.io/v1alpha2"}


def replicated(name, pods=1, of=None, **fields):
    spec = {"parallelism": pods, "completions": pods, "template": template(**of or {})}
    return {"name": name, "template": {"spec": spec}} | fields


def test_a_job_set_makes_the_indexed_jobs_that_need_not_wait():
    after = [
        replicated(status.lower(), dependsOn=[{"name": "w", "status": status}]) for status in ("Ready", "Complete")
    ]
    result = Expansion(job_set(replicated("w", 2, replicas=2), *after))
    labels = [each["metadata"]["labels"] for each in result.pods.values()]
    assert [(each["job-name"], each["jobset.sigs.k8s.io/job-global-index"], each[INDEX]) for each in labels] == [
        *((f"train-w-{job}", job, index) for job in "01" for index in "01"),
        ("train-ready-0", "2", "0"),
    ]
    assert result.remarks[0] == "JobSet train: makes no pods for complete until w completes"
    assert Expansion(job_set(replicated("w"), suspend=True)).pods == {}


def test_a_job_set_in_a_dump_makes_only_the_jobs_that_it_lacks():
    dump = workload("Job", "train-w-0", parallelism=0), owned("p", "Job", "train-w-1")
    assert [name[:9] for name in Expansion(job_set(replicated("w", replicas=3)), *dump).new] == ["train-w-2"]


def test_exclusive_placement_gives_each_job_a_domain_of_its_own():
    exclusive = job_set(
        replicated("w", 2, replicas=3), annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": ZONE}
    )
    result = Simulated([*(node(f"{zone}{number}", zone=zone) for zone in "ab" for number in "12"), exclusive])
    zones = {(name[:9], on[0]) for name, on in result.bound.items()}
    assert (len(result.bound), len(result.pending), len(zones), len({zone for _, zone in zones})) == (4, 2, 2, 2)


@pytest.mark.parametrize(
    ("made", "path"),
    [
        (cron_job(of={"cpu": "x"}), "CronJob nightly: spec.jobTemplate.spec.template.spec.containers"),
        (
            job_set(replicated("w", of={"cpu": "x"})),
            "JobSet train: spec.replicatedJobs[0].template.spec.template.spec.",
        ),
    ],
)
def test_a_fault_in_a_nested_template_is_traced_to_its_field(made, path):
    with pytest.raises(InputError) as caught:
        to_object(Expansion(made).documents[0])
    assert path in str(caught.value)


def custom(kind, **spec):
    return manifest(kind, "web", spec=spec) | {"apiVersion": "example.com/v1"}


@pytest.mark.parametrize(
    "made",
    [
        custom("Rollout", template=template()),
        custom("Rollout", workloadRef={"name": "other"}),
        custom("RayCluster", workerGroupSpecs=[{"template": template()}]),
        custom("Job", tasks=[{"template": template()}]),
        custom("Prometheus", replicas=2, resources={"requests": {"memory": "400Mi"}}),
        custom("SparkApplication", executor={"instances": 2, "memory": "1g"}),
        workload("Job", managedBy="example.com/other"),
        {"type": "ADDED", "object": workload("Deployment")},
    ],
)
def test_a_workload_that_is_left_out_is_named_and_fails_the_check(made):
    result = Simulated([node("a"), made], "--fail-on-pending", status=1)
    (name,) = result.json["leftOut"]
    assert name.endswith(" web") and f"{name}: " in result.told and "is left out" in result.told


@pytest.mark.parametrize(
    "manifests",
    [
        [custom("Rollout", template=template()), owned("p", "Rollout", node="a")],
        [custom("Rollout", template=template(), replicas=0)],
        [custom("MachineDeployment", replicas=2, template={"spec": {"version": "v1.34.3"}})],
        [custom("Workload", podSets=[{"template": template()}]) | {"apiVersion": "kueue.x-k8s.io/v1beta1"}],
        [custom("ClusterPolicy", rules=[{"pattern": template()}])],
        [workload("DaemonSet", of={"nodeSelector": {"kubernetes.io/os": "windows"}})],
    ],
)
def test_what_would_make_no_further_pod_passes_the_check(manifests):
    assert "leftOut" not in Simulated([node("a"), *manifests], "--fail-on-pending").json


@pytest.mark.parametrize("step", [1, -1])
def test_an_operators_kind_and_kubernetes_own_of_one_name_both_count(step):
    result = Simulated([node("a"), *[workload("Job"), custom("Job", tasks=[{"template": template()}])][::step]])
    assert (len(result.bound), result.json["leftOut"]) == (1, ["Job web"])


def test_the_settings_of_kustomize_and_helm_in_a_folder_are_skipped(tmp_path):
    saved(tmp_path / "app.yaml", node("a"), pod("p"))
    for name in ("kustomization.yaml", "Chart.yaml", "values.yaml"):
        saved(tmp_path / name, {"name": "app"})
    result = asched("simulate", "-f", tmp_path, "--fail-on-pending")
    assert [line.split(": ")[1:3] for line in result.stderr.splitlines()] == [
        [
            str(tmp_path / name),
            f"is skipped, and has no effect on the other files; to apply it, pipe `{command}` to `-f -`",
        ]
        for name, command in (("Chart.yaml", "helm template"), ("kustomization.yaml", "kubectl kustomize"))
    ]
