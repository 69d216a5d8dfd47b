"""A pod that is decided without a plan of its own gets the node and the rationale that its plan would give."""

from random import Random

import pytest
from msgspec.structs import replace

from asched.commit.worker import forget
from asched.engine import kernel, rationale
from asched.engine.size_run import SizeRun
from asched.objects.pod import DEFAULT_SCHEDULER
from asched.plugin import Plugin, Reads
from asched.state.records import Bind
from tests.engine.histories import World, and_each_feature, for_histories
from tests.engine.test_kernel import PROFILES, random_cluster, random_size
from tests.support import manifests as m
from tests.support.clusters import scheduler_with
from tests.support.manifests import configuration, manifest, node, pod, profile
from tests.user_plugins.builders import enabling

JOB, WEB = {"app": "job"}, {"app": "web"}
OWNER = {"kind": "ReplicaSet", "name": "set", "controller": True}


@pytest.fixture(autouse=True)
def shortcuts(monkeypatch):
    """The pods that took the shortcut."""
    pytest.importorskip("numba")
    taken, pick = [], SizeRun.pick

    def counting(self, pod):
        if picked := pick(self, pod):
            taken.append(pod.key)
        return picked

    monkeypatch.setattr(kernel, "MIN_NODES", 0)
    monkeypatch.setattr(SizeRun, "pick", counting)
    return taken


def test_it_agrees_with_a_fresh_engine_whatever_happens_between_two_pods(shortcuts):
    @for_histories(30, sizes=[3, 8])
    @and_each_feature(3, size=4)
    def play(history):
        setting, events = history
        world = World(*setting)
        template, *others = [each | {"schedulerName": DEFAULT_SCHEDULER} for each in world.templates]
        for event in events:
            world.play(*event)
            if world.random.random() < 0.1:
                template = world.random.choice([*others, *world.templates])
            for _ in range(2):
                size = {"cpu": f"{world.random.randint(1, 2500)}m", "memory": world.random.randint(1, 2**32)}
                job = world.parsed_pod("job", **template | size)
                expected = world.afresh().attempt(job)
                step = world.engine.attempt(job)
                assert step == expected
                forget([step], world.snapshot, world.state)

    play()
    assert len(shortcuts) > 200


@pytest.mark.parametrize("name", [*PROFILES, "no balance", "no fit score"])
def test_it_agrees_for_every_size_as_a_cluster_fills(name, shortcuts):
    without = {"no balance": "NodeResourcesBalancedAllocation", "no fit score": "NodeResourcesFit"}
    config = configuration(PROFILES.get(name) or profile(score={"disabled": [{"name": without[name]}]}))
    fast, plain = (random_cluster(Random(name), config) for _ in range(2))
    plain._engine.size_run.pick = lambda pod: None
    rng, steps = Random(name), []
    for index in range(1000):
        parsed = fast._pod(pod(f"job-{index}", **random_size(rng)))
        steps.append(fast._engine.attempt(parsed))
        assert steps[-1] == plain._engine.attempt(parsed)
        if index % 3:
            for scheduler in fast, plain:
                scheduler._snapshot.set_pod(parsed.key, None)
    if name == "no room is required":
        assert not shortcuts
    else:
        assert 20 < len(shortcuts) < sum(isinstance(step, Bind) for step in steps) < len(steps)


def test_a_request_past_the_precision_of_floats_is_compared_exactly(shortcuts):
    scheduler = scheduler_with(node("a", memory=2**60), node("b", memory=2**20))
    assert [scheduler.schedule(pod(f"small-{size}", memory=size)).node is None for size in (1, 2)] == [False] * 2
    for size in 1, 2:
        scheduler.delete(manifest("Pod", f"small-{size}"))
    assert len(shortcuts) == 1
    assert scheduler.schedule(pod("huge", memory=2**60 + 1)).node is None


@pytest.fixture
def mid_run(shortcuts):
    """A scheduler whose last pods went to the large node by the shortcut."""
    scheduler = scheduler_with(
        node("large", cpu="64", zone="west"),
        node("small", cpu="2", zone="east"),
        pod("guard", node="large", affinity=m.anti_affinity(m.pod_term(WEB), m.pod_term(JOB, namespaces=["other"]))),
        manifest("ReplicaSet", "set", spec={"selector": {"matchLabels": JOB}}),
        m.volume("disk", nodes=["small"]),
        m.claim("data", volume="disk"),
    )
    assert [scheduler.schedule(pod(f"job-{n}", cpu=f"50{n}m", labels=JOB)).node for n in range(3)] == ["large"] * 3
    assert len(shortcuts) == 2
    return scheduler


@pytest.mark.parametrize(
    "change",
    [
        pod("new-guard", node="large", affinity=m.anti_affinity(m.pod_term(JOB))),
        node("large", cpu="64", zone="west", taints=[m.taint("busy")]),
        m.service("jobs", JOB),
    ],
)
def test_a_change_in_the_middle_of_a_run_counts(mid_run, change):
    mid_run.apply(change)
    assert mid_run.schedule(pod("next", cpu="510m", labels=JOB)).node == "small"


@pytest.mark.parametrize(
    "other", [{"labels": WEB}, {"namespace": "other"}, {"metadata": {"ownerReferences": [OWNER]}}, {"claims": ["data"]}]
)
def test_a_pod_that_differs_in_more_than_size_gets_its_own_plan(mid_run, other):
    assert mid_run.schedule(pod("next", cpu="510m", **{"labels": JOB} | other)).node == "small"


def test_a_nomination_is_followed_and_its_room_is_kept(mid_run):
    engine, parsed = mid_run._engine, lambda name, cpu: mid_run._pod(pod(name, cpu=cpu, labels=JOB))
    assert engine.attempt(replace(parsed("nominee", "510m"), nominated="small")).node == "small"
    engine.snapshot.nominate(parsed("giant", "62"), "large")
    assert engine.attempt(parsed("next", "520m")).node == "small"


def test_scores_count_the_containers_and_not_the_pod_level_requests(mid_run):
    sized = pod("next", labels=JOB, cpu="100m")
    sized["spec"]["resources"] = {"requests": {"cpu": "1"}}
    mid_run.schedule(sized)
    sized = sized | {"metadata": sized["metadata"] | {"name": "last"}}
    sized["spec"]["resources"] = {"requests": {"cpu": "30"}}
    expected = {name: scores["large"] for name, scores in mid_run.explain(sized).scores.items()}
    assert rationale.read(mid_run._engine.size_run.pick(mid_run._pod(sized))[1]).scores == expected


def test_a_node_without_memory_is_left_to_the_plan(mid_run, shortcuts):
    mid_run.apply(node("bare", cpu="512", memory=None))
    assert mid_run.schedule(pod("next", cpu="510m", labels=JOB)).node == "bare"
    assert len(shortcuts) == 2


def test_the_shortcut_is_taken_again_after_a_sway_has_passed(mid_run, shortcuts):
    mid_run.apply(guard := pod("new-guard", node="large", affinity=m.anti_affinity(m.pod_term(JOB))))
    assert mid_run.schedule(pod("swayed", cpu="510m", labels=JOB)).node == "small"
    mid_run.delete(guard)
    for size in range(1, 71):
        mid_run.schedule(pod(f"later-{size}", cpu=f"{size}m", labels=JOB))
    assert shortcuts[-1] == "default/later-70"


def test_one_huge_pod_does_not_end_a_run(shortcuts):
    scheduler = scheduler_with(node("a"))
    for size in 1, 2**53, 2:
        scheduler.schedule(pod(f"job-{size}", memory=size))
    assert shortcuts == ["default/job-2"]


def test_a_size_that_comes_again_is_left_to_the_cache(shortcuts):
    scheduler = scheduler_with(node("a"))
    for index in range(20):
        scheduler.schedule(pod(f"job-{index}", cpu=f"{1 + index % 2}m"))
    assert len(shortcuts) == 2


class SmallJobsOnly(Plugin):
    name, reads = "SmallJobsOnly", Reads(pod_fields=["requests"])

    def filter(self, pod, node):
        return pod.requests["cpu"] < 1


def test_a_users_plugin_sees_every_size():
    scheduler = scheduler_with(node("a"), config=enabling(SmallJobsOnly))
    nodes = [scheduler.schedule(pod(f"job-{cpu}", cpu=cpu)).node for cpu in ("100m", "200m", "300m", "2")]
    assert nodes == ["a", "a", "a", None]
