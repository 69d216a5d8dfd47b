from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from tests.support import manifests as m
from tests.support.commands import asched, asched_json, saved
from tests.support.sharing import gang, in_queue, queue


def timed(manifest, at=None, runs=None):
    metadata = dict(manifest["metadata"])
    if at is not None:
        metadata["creationTimestamp"] = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=at)).isoformat()
    if runs is not None:
        metadata["annotations"] = {"asched.io/duration": str(runs)}
    return manifest | {"metadata": metadata}


def job(name, at, runs, *, labels=None, cpu="1", **spec):
    pod = timed(m.pod(name, cpu=cpu, labels=labels), runs=runs)
    template = {
        "metadata": {key: pod["metadata"].get(key, {}) for key in ("labels", "annotations")},
        "spec": pod["spec"],
    }
    return timed(m.manifest("Job", name, spec={"template": template, **spec}) | {"apiVersion": "batch/v1"}, at)


@pytest.fixture
def replay(tmp_path):
    return lambda *manifests: asched_json("simulate", "--replay", "-f", saved(tmp_path / "in.yaml", *manifests))


def times(entries):
    return {each["pod"].removeprefix("default/"): each["time"] for each in entries}


def test_a_pod_runs_for_its_duration_or_its_deadline_or_for_ever(replay):
    result = replay(
        m.node("node", cpu="1"),
        timed(m.pod("a", cpu="1", activeDeadlineSeconds=500), 100, 60),
        timed(m.pod("b", cpu="1", activeDeadlineSeconds=30), 110),
        timed(m.pod("c", cpu="1", activeDeadlineSeconds=20), 120, 999),
        timed(m.pod("d", cpu="1"), 130),
        timed(m.pod("e", cpu="1"), 140),
    )
    assert times(result["bindings"]) == {"a": 0, "b": 60, "c": 90, "d": 110}
    assert result["evictions"] == [{"pod": "default/c", "node": "node", "time": 110, "cause": "DeadlineExceeded"}]
    assert [each["pod"] for each in result["pending"]] == ["default/e"]
    assert result["replay"]["waits"] == {"jobs": 4, "mean": 50, "median": 60, "longest": 80}


def test_nodes_arrive_too_and_a_gang_counts_as_one_job(replay):
    members = [timed(each, 0, 100) for each in gang("job", 2, cpu="1")]
    result = replay(m.node("a", cpu="1"), timed(m.node("b", cpu="1"), 20), *members)
    assert times(result["bindings"]) == {"job-0": 20, "job-1": 20}
    assert result["replay"]["waitsBySize"] == {"up to 2 CPUs": {"jobs": 1, "mean": 20, "median": 20, "longest": 20}}
    periods = [(each["utilisation"]["cpu"], each["podsPending"]) for each in result["replay"]["periods"]]
    assert periods == [(0, 2)] * 2 + [(1, 0)] * 10


def test_a_pod_that_came_with_a_node_ends_too(replay):
    result = replay(m.node("node", cpu="1"), timed(m.pod("old", cpu="1", node="node"), runs=45), m.pod("new", cpu="1"))
    assert times(result["bindings"]) == {"new": 45}


def test_a_job_goes_on_until_it_has_its_completions(replay):
    result = replay(m.node("node"), job("sweep", 0, 10, completions=5, parallelism=2))
    assert list(times(result["bindings"]).values()) == [0, 0, 10, 10, 20]


def test_an_hour_in_which_victims_are_sent_again_has_no_loop(replay):
    random = Random(0)
    queues = [queue(name, quota={"cpu": quota}) for name, quota in {"a": 4, "b": 3, "c": 1}.items()]
    jobs = [
        job(
            f"job-{n}", 30 * n, random.randint(30, 400), labels=in_queue(random.choice("abc")), cpu=random.choice("123")
        )
        for n in range(120)
    ]
    result = replay(m.node("node"), m.node("o"), *queues, *jobs)
    assert not result["pending"]
    assert len(result["bindings"]) == len(jobs) + len(result["evictions"])
    assert {each["cause"] for each in result["evictions"]} == {"Reclaimed"}
    assert len({(each["pod"], each["time"]) for each in result["evictions"]}) == len(result["evictions"]) < len(jobs)


@pytest.mark.parametrize(
    ("metadata", "error"),
    [
        ({"annotations": {"asched.io/duration": "1h"}}, "asched.io/duration]: '1h' is not a number of seconds"),
        ({"annotations": {"asched.io/duration": "-1"}}, "asched.io/duration]: '-1' is not a number of seconds"),
        ({"creationTimestamp": "Monday"}, "creationTimestamp: 'Monday' is not a time"),
    ],
)
def test_a_bad_time_is_named(tmp_path, metadata, error):
    file = saved(tmp_path / "in.yaml", m.node("node"), m.pod("p", metadata=metadata))
    assert error in asched("simulate", "--replay", "-f", file, status=2).output
