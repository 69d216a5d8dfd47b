import json
import random

import pytest

from asched.objects.errors import InvalidError
from asched.objects.parse.gangs import COSCHEDULING_LABEL
from asched.workloads.managed import controller
from tests.managed.bench import KEEP_S, Bench, workload
from tests.support.gpus import gpu_node
from tests.support.manifests import GPU, node


def job(**spec):
    return workload("Job", **spec)


def indexed(completions, parallelism=None, **spec):
    return job(completionMode="Indexed", completions=completions, parallelism=parallelism or completions, **spec)


def gang(size=3, **spec):
    return indexed(size, labels={COSCHEDULING_LABEL: "ring"}, **spec)


def avoided(pod):
    required = (
        pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    )
    return [each["values"][0] for each in required["nodeSelectorTerms"][0]["matchFields"]] if required else []


def test_eight_completions_run_three_at_a_time():
    bench = Bench(job(completions=8, parallelism=3))
    sizes = []
    while bench.live:
        sizes.append(len(bench.live))
        bench.succeed(next(iter(bench.live)))
    assert sizes == [3, 3, 3, 3, 3, 3, 2, 1]
    assert (bench.status.succeeded, bench.condition) == (8, ("Complete", "CompletionsReached"))


def test_a_work_queue_starts_nothing_after_its_first_success_and_ends_with_its_last_task():
    bench = Bench(job(parallelism=3))
    first, second, third = bench.live
    bench.succeed(first)
    bench.fail(second)
    bench.step(60)
    assert (list(bench.live), bench.condition) == ([third], None)
    bench.succeed()
    assert bench.condition[0] == "Complete"


def test_a_failed_task_is_retried_after_a_backoff_that_doubles_until_the_limit_is_passed():
    bench = Bench(job(backoffLimit=3))
    for delay_s in (1, 2, 4):
        bench.fail()
        bench.step(delay_s - 0.25)
        assert not bench.live
        bench.step(0.25)
        assert len(bench.live) == 1
    bench.fail()
    bench.step(600)
    assert (bench.live, bench.status.failed, bench.condition) == ({}, 4, ("Failed", "BackoffLimitExceeded"))
    assert "on a: Error: exit status 1" in bench.status.conditions[0].message


def test_a_job_that_fails_ends_only_once_its_other_tasks_have_stopped():
    bench = Bench(indexed(3, backoffLimit=0))
    bench.fail(bench.indexes[1])
    assert (len(bench.stopping), bench.condition[0]) == (2, "FailureTarget")
    bench.finish_stopping()
    assert (bench.status.failed, bench.condition[0]) == (1, "Failed")


def test_with_a_limit_per_index_the_other_indexes_go_on():
    bench = Bench(indexed(5, 2, backoffLimitPerIndex=1))
    bench.fail(bench.indexes[0])
    assert list(bench.indexes) == [1, 2]
    bench.step(1)
    bench.succeed()
    assert list(bench.indexes) == [0, 3]
    bench.fail(bench.indexes[0])
    bench.succeed()
    status = bench.status
    assert (status.completed_indexes, status.failed_indexes, bench.condition) == (
        "1-4",
        "0",
        ("Failed", "FailedIndexes"),
    )


def test_too_many_failed_indexes_end_the_job():
    bench = Bench(indexed(5, backoffLimitPerIndex=0, maxFailedIndexes=1))
    bench.fail(bench.indexes[0])
    assert not bench.stopping
    bench.fail(bench.indexes[1])
    assert (len(bench.stopping), bench.condition[1]) == (3, "MaxFailedIndexesExceeded")


def test_listed_indexes_reach_the_tasks():
    bench = Bench(indexed(3, metadata={"annotations": {"asched.io/indexes": "5,10-11"}}))
    assert {index: bench.command(name).env["JOB_COMPLETION_INDEX"] for index, name in bench.indexes.items()} == {
        5: "5",
        10: "10",
        11: "11",
    }


@pytest.mark.parametrize(
    ("cause", "reason", "counts"),
    [
        ("Preempted", "Preempted", False),
        ("Preempted", "", False),
        ("Reclaimed", "Reclaimed", False),
        ("Tainted", "Tainted", False),
        ("NodeLost", "NodeLost", False),
        ("Deleted", "Deleted", False),
        ("", "Lost", False),
        ("DeadlineExceeded", "DeadlineExceeded", True),
    ],
)
def test_only_a_task_that_is_at_fault_counts_as_failed(cause, reason, counts):
    bench = Bench(indexed(1, backoffLimit=0))
    [name] = bench.live
    if cause:
        bench.evict(name, cause)
    assert list(bench.live) == [name]
    bench.fail(reason=reason)
    assert (bench.status.failed, list(bench.indexes)) == ((1, []) if counts else (0, [0]))


def test_the_deadline_counts_anew_after_a_suspension_which_costs_no_failure():
    bench = Bench(indexed(2, activeDeadlineSeconds=10, backoffLimit=0))
    bench.succeed(bench.indexes[0])
    bench.step(9)
    bench.apply(indexed(2, activeDeadlineSeconds=10, backoffLimit=0, suspend=True))
    bench.finish_stopping()
    bench.step(60)
    assert (bench.live, bench.condition[0]) == ({}, "Suspended")
    bench.apply(indexed(2, activeDeadlineSeconds=10, backoffLimit=0))
    bench.step(9)
    assert (list(bench.indexes), bench.stopping) == ([1], [])
    bench.step(1)
    bench.finish_stopping()
    assert (bench.status.failed, bench.condition) == (0, ("Failed", "DeadlineExceeded"))


def test_lowering_parallelism_stops_tasks_that_have_not_started_first():
    bench = Bench(indexed(3))
    bench.run(bench.indexes[2])
    bench.apply(indexed(3, 1))
    bench.finish_stopping()
    assert list(bench.indexes) == [2]


def test_a_node_that_cannot_start_a_task_is_avoided_until_no_other_could():
    bench = Bench(job(backoffLimit=1))
    bench.set_nodes(node("a"), node("b"), node("cordoned", unschedulable=True))
    bench.fail(reason="StartError", on="a")
    assert (list(map(avoided, bench.live.values())), bench.status.failed) == ([["a"]], 0)
    bench.fail(reason="StartError", on="b")
    bench.step(1)
    assert (list(map(avoided, bench.live.values())), bench.status.failed) == ([[]], 1)


def test_a_task_that_no_node_can_start_fails_after_four_of_them():
    bench = Bench(job(backoffLimit=0), nodes="abcdefgh")
    for name in "abcd":
        assert bench.live
        bench.fail(reason="StartError", on=name)
    assert bench.condition[0] == "Failed"


def test_a_node_without_gpus_is_no_other_chance_for_a_task_with_a_fraction():
    manifest = job(backoffLimit=0)
    manifest["spec"]["template"]["metadata"]["annotations"] = {"asched.io/gpu-fraction": "0.25"}
    bench = Bench(manifest)
    bench.set_nodes(gpu_node("a", 1), gpu_node("b", 1), node("plain"))
    bench.fail(reason="StartError", on="a")
    assert list(map(avoided, bench.live.values())) == [["a"]]
    bench.fail(reason="StartError", on="b")
    assert bench.condition == ("Failed", "BackoffLimitExceeded")


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("nodes", ["ab", "abc", "abcd"])
def test_a_gang_avoids_nodes_only_while_the_others_could_hold_all_of_it(nodes, at_once):
    bench = Bench(gang(2, backoffLimit=0, container={"resources": {"limits": {GPU: "1"}}}))
    bench.set_nodes(*(gpu_node(name, 1) for name in nodes))
    for _ in nodes:
        members = list(bench.live.items())
        left = [name for name in nodes if not any(name in avoided(pod) for _, pod in members)]
        assert len(left) >= len(members)
        for (name, pod), on in zip(members[: 2 if at_once else 1], left, strict=False):
            uid = pod["metadata"]["uid"]
            bench.controller.ended(f"default/{name}", uid, bench.now, reason="StartError", node=on)
            del bench.live[name]
        bench.step()
        bench.finish_stopping()
    assert bench.condition == ("Failed", "BackoffLimitExceeded")


def test_a_job_whose_pod_the_scheduler_rejects_fails_at_once():
    bench = Bench(job())
    bench.fail(reason="Rejected")
    assert bench.condition == ("Failed", "Rejected")


def test_a_gang_restarts_whole_with_those_that_had_succeeded_and_counts_one_failure():
    bench = Bench(gang(4, backoffLimit=1))
    first = bench.indexes
    bench.succeed(first[0])
    bench.fail(first[1], first[2])
    bench.step(60)
    assert bench.stopping == list(bench.live) == [first[3]]
    bench.finish_stopping()
    assert bench.sent[-1]["type"] == "DELETED"
    assert bench.sent[-1]["object"]["metadata"]["name"] == first[0]
    bench.step(1)
    assert (sorted(bench.indexes), bench.status.failed, bench.status.succeeded) == ([0, 1, 2, 3], 1, 0)
    bench.succeed()
    assert (bench.status.completed_indexes, bench.condition[0]) == ("0-3", "Complete")


def test_ranks_that_crash_because_a_peer_was_lost_cost_the_gang_no_failure():
    bench = Bench(gang(backoffLimit=0))
    first = bench.indexes
    bench.fail(first[1], first[2])
    bench.evict(first[0], "Deleted")
    bench.fail(first[0], reason="NodeLost")
    assert (sorted(bench.indexes), bench.status.failed, bench.stopping) == ([0, 1, 2], 0, [])


def test_a_gang_past_its_limit_fails():
    bench = Bench(gang(backoffLimit=0))
    bench.fail(bench.indexes[0])
    bench.finish_stopping()
    bench.step(60)
    assert (bench.live, bench.condition) == ({}, ("Failed", "BackoffLimitExceeded"))


def test_deleting_cancels_gently_and_frees_the_name_at_once():
    bench = Bench(indexed(3, 2))
    old = bench.uid
    bench.delete()
    assert len(bench.stopping) == 2
    assert not [each for each in bench.sent if each.get("type") == "DELETED"]
    bench.step(1)
    bench.apply(indexed(1))
    bench.fail_over()
    bench.finish_stopping()
    assert (old in bench.controller.workloads, len(bench.live)) == (False, 1)


@pytest.mark.parametrize(("spec", "kept_s"), [({}, KEEP_S), ({"ttlSecondsAfterFinished": 5}, 5)])
def test_an_ended_job_is_forgotten_after_its_time(spec, kept_s):
    bench = Bench(job(**spec))
    bench.succeed()
    bench.step(kept_s - 1)
    assert bench.stored
    bench.step(1)
    assert not bench.stored


def test_past_the_limit_on_state_ended_jobs_go_first_and_then_new_ones_are_refused(monkeypatch):
    monkeypatch.setattr(controller, "STATE_BYTES", 120_000)
    bench = Bench(indexed(100, name="ended"))
    bench.succeed()
    for name in ("second", "third"):
        bench.apply(indexed(100, name=name))
    assert [each.definition.name for each in bench.controller.workloads.values()] == ["second", "third"]
    with pytest.raises(InvalidError, match="too many unfinished tasks"):
        bench.apply(indexed(100, name="fourth"))


def test_the_command_is_in_no_pod_and_goes_only_to_an_active_task():
    variables = [
        {"name": "KEY", "value": "sesame"},
        {"name": "WHERE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
    ]
    bench = Bench(job(container={"command": ["open", "sesame"], "args": ["$(KEY) sesame"], "env": variables}))
    [(name, pod)] = bench.live.items()
    command = bench.command(name, on="b")
    assert (command.args, command.env) == (["$(KEY) sesame"], {"KEY": "sesame", "WHERE": "b"})
    assert "sesame" not in json.dumps(bench.sent)
    assert bench.controller.command(f"default/{name}", "another uid", "b") is None
    bench.fail()
    assert bench.controller.command(f"default/{name}", pod["metadata"]["uid"], "b") is None


@pytest.mark.parametrize("seed", range(8))
def test_through_failovers_and_faults_each_index_succeeds_once_and_never_has_two_pods(seed):
    dice = random.Random(seed)
    is_gang = seed % 2
    bench = Bench(gang(4, backoffLimit=1000) if is_gang else indexed(12, 4, backoffLimit=1000))
    successes = []
    while not bench.condition:
        assert len(bench.indexes) == len(bench.live) <= 4
        if dice.random() < 0.3:
            known = set(bench.live)
            bench.fail_over()
            assert set(bench.live) == known
        if not bench.live:
            bench.step(400)
            continue
        index, name = dice.choice(list(bench.indexes.items()))
        if name in bench.stopping:
            bench.fail(name, reason="Deleted")
        elif dice.random() < 0.7:
            successes.append(index)
            bench.succeed(name)
        else:
            bench.fail(name, reason=dice.choice(["Error", "Lost", "StartError"]))
    assert sorted(successes[-4:] if is_gang else successes) == list(range(4 if is_gang else 12))


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (workload("StatefulSet"), "kind"),
        (job(name="x" * 64), "metadata.name"),
        (job(podFailurePolicy={"rules": [{}]}), "spec.podFailurePolicy"),
        (job(completions=10**6), "spec.completions"),
        (job(backoffLimitPerIndex=1), "spec.backoffLimitPerIndex"),
        (gang(backoffLimitPerIndex=1), "spec.backoffLimitPerIndex"),
        (indexed(2, metadata={"annotations": {"asched.io/indexes": "1-3"}}), "metadata.annotations[asched.io/indexes]"),
        (job(pod={"initContainers": [{"name": "first"}]}), "spec.template.spec.initContainers"),
        (job(pod={"containers": [{"name": "a"}, {"name": "b"}]}), "spec.template.spec.containers"),
        (job(pod={"nodeName": "a"}), "spec.template.spec.nodeName"),
        (job(container={"command": "make test"}), "spec.template.spec.containers[0].command"),
        (job(container={"args": ["a\0"]}), "spec.template.spec.containers[0].args[0]"),
        (job(container={"image": "--privileged"}), "spec.template.spec.containers[0].image"),
        (job(container={"env": [{"name": "A=B"}]}), "spec.template.spec.containers[0].env[0].name"),
        (
            job(container={"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"key": "k"}}}]}),
            "spec.template.spec.containers[0].env[0].valueFrom",
        ),
        (
            job(container={"resources": {"requests": {"cpu": "much"}}}),
            "spec.template.spec.containers[0].resources.requests[cpu]",
        ),
    ],
)
def test_what_an_agent_would_not_honour_is_refused_by_name(manifest, field):
    with pytest.raises(InvalidError) as caught:
        Bench(manifest)
    assert caught.value.field == field


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (job(container={"command": ["false"]}), "spec.template"),
        (job(completions=2), "spec.completions"),
        (job(metadata={"uid": "another"}), "metadata.name"),
    ],
)
def test_a_job_may_be_applied_again_but_not_turned_into_another(manifest, field):
    bench = Bench(job(), job())
    with pytest.raises(InvalidError) as caught:
        bench.apply(manifest)
    assert (caught.value.field, len(bench.sent)) == (field, 1)
