"""Managed Jobs in gangs and queues, on a machine with four GPUs."""

import pytest

from tests.jobs.site import HOLD, Site, until
from tests.managed.bench import workload
from tests.support.commands import saved

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("four")) as site:
        site.up("--agent", ASCHED_GPUS="4")
        site.ready("up")
        specs = {"narrow": {"limit": {GPU: 2}}, "owner": {"quota": {GPU: 1}}, "guest": {}}
        queues = [
            {"apiVersion": "asched.io/v1", "kind": "Queue", "metadata": {"name": name}, "spec": spec}
            for name, spec in specs.items()
        ]
        site.run("apply", "-f", saved(site.folder / "queues.yaml", *queues))
        yield site


def started(site, job, count):
    until(f"{count} starts of {job}", lambda: len(site.starts(job)) >= count)
    return [name for name, _ in site.starts(job)]


def end(site, job):
    return site.ended(job)["type"], site.json("get", "jobs", job)["status"]["failed"]


def test_a_queues_limit_holds_back_the_rest_of_an_array(four):
    four.submit("limited", HOLD, "--queue", "narrow", "--gpus", 1, "--array", "0-2")
    first = started(four, "limited", 2)
    until("the third to be held", lambda: "OverLimit" in four.run("get", "pods", "-o", "json").stdout)
    assert len(four.starts("limited")) == 2
    four.let_go(*first)
    four.let_go(*started(four, "limited", 3))
    assert end(four, "limited") == ("Complete", 0)


@pytest.mark.parametrize(("job", "shape", "again"), [("array", "--array=0-3", 1), ("gang", "--gang=4", 4)])
def test_what_is_reclaimed_runs_again_with_no_failure_and_a_gang_does_so_whole(four, job, shape, again):
    four.submit(job, HOLD, "--queue", "guest", "--gpus", 1, shape)
    started(four, job, 4)
    four.submit(f"owner-{job}", "true", "--queue", "owner", "--gpus", 1, "--wait")
    four.let_go(*started(four, job, 4 + again))
    assert end(four, job) == ("Complete", 0)
    assert len(four.starts(job)) == 4 + again
    pods = four.json("get", "pods", "-l", f"job-name={job}")["items"]
    assert "Reclaimed" in [pod["status"].get("reason") for pod in pods]


def test_a_job_that_joins_a_pod_group_restarts_whole_when_a_rank_fails(four):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "trio"}}
    await_all = 'until [ "$(grep -c ^trio "$0/starts")" -ge 3 ]; do sleep 0.1; done'
    script = f'{await_all}; echo "$RANK/$WORLD_SIZE"; [ "$RANK" != 1 ] || ! mkdir "$0/failed" 2>/dev/null'
    job = workload(
        "Job",
        "trio",
        container={"command": four.script(script)},
        labels={"scheduling.x-k8s.io/pod-group": "trio"},
        completionMode="Indexed",
        completions=3,
        parallelism=3,
    )
    four.run("apply", "--managed", "-f", saved(four.folder / "trio.yaml", job, group | {"spec": {"minMember": 3}}))
    assert end(four, "trio") == ("Complete", 1)
    assert len(four.starts("trio")) == 6
    assert four.run("logs", "trio").stdout.split()[1::2] == ["0/3", "1/3", "2/3"]
