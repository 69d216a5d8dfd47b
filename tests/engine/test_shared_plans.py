"""A pod that differs from another only in size or claims shares most of its plan, and is decided as with its own."""

from random import Random

import pytest
from msgspec.structs import replace

from asched.commit.worker import forget
from asched.engine.plan import Plan
from asched.framework.plugin import FrameworkPlugin
from asched.plugin import Plugin, Reads
from asched.plugins.node_resources_fit import HasRoom
from tests.engine.histories import World, and_each_feature, for_histories
from tests.engine.test_agreement import rules_of, unshaped
from tests.engine.test_compiled import random_cluster, random_size
from tests.support import manifests as m
from tests.support.clusters import scheduler_with
from tests.support.manifests import manifest, node, pod
from tests.user_plugins.builders import enabling

JOB, WEB = {"app": "job"}, {"app": "web"}
OWNER = {"kind": "ReplicaSet", "name": "set", "controller": True}


@pytest.fixture(autouse=True)
def shared(monkeypatch):
    """The pods whose plan was made from another's."""
    taken, make = [], Plan.__init__

    def counting(self, pod, profile, snapshot, like=None):
        taken.extend([pod.key] if like else [])
        make(self, pod, profile, snapshot, like)

    monkeypatch.setattr(Plan, "__init__", counting)
    return taken


def test_it_agrees_with_a_fresh_engine_whatever_happens_between_two_pods(shared):
    @for_histories(30, sizes=[3, 8])
    @and_each_feature(3, size=4)
    def play(history):
        setting, events = history
        world = World(*setting)
        template = world.templates[0]
        for event in events:
            world.play(*event)
            if world.random.random() < 0.1:
                template = world.random.choice(world.templates)
            for _ in range(2):
                size = {"cpu": f"{world.random.randint(1, 2500)}m", "memory": world.random.randint(1, 2**32)}
                job = world.parsed_pod("job", **template | size)
                expected = world.afresh().attempt(job)
                step = world.engine.attempt(job)
                assert step == expected
                forget([step], world.snapshot, world.state)

    play()
    assert len(shared) > 200


@pytest.mark.parametrize("name", ["default-scheduler", "asched-pack", "asched-classic"])
def test_only_the_plugins_that_say_so_read_a_pods_size(name, shared):
    scheduler, rng = random_cluster(Random(name), None), Random(name)
    for index in range(200):
        job = scheduler._pod(pod(f"job-{index}", schedulerName=name, **random_size(rng)))
        plan = scheduler._engine.plan(job)
        own = Plan(job, scheduler._engine.configuration.profiles[name], scheduler._snapshot)
        assert plan.row_total == own.row_total
        assert (len(plan.checks), len(plan.ratings)) == (len(own.checks), len(own.ratings))
    assert len(shared) > 10


def test_a_pod_with_claims_gets_the_rules_that_it_would_get_alone(shared):
    @for_histories(15, sizes=[3, 8])
    def play(history):
        (seed, features, size), events = history
        world = World(seed, [*features[:2], "volumes"], size)
        for event in events:
            world.play(*event)
            for probe in world.probes:
                if probe.claims and not world.engine.obstacle(probe):
                    profile = world.engine.configuration.profiles[probe.shape.spec.scheduler_name]
                    plan, own = world.engine.plan(probe), Plan(probe, profile, world.snapshot)
                    assert list(map(unshaped, rules_of(plan))) == list(map(unshaped, rules_of(own)))
                    assert world.engine.best_row(plan) is world.engine.best_row(own)

    play()
    assert len(shared) > 50


@pytest.fixture
def mid_run(shared):
    """A scheduler whose last pods went to the large node with shared plans."""
    scheduler = scheduler_with(
        node("large", cpu="64", zone="west"),
        node("small", cpu="2", zone="east"),
        pod("guard", node="large", affinity=m.anti_affinity(m.pod_term(WEB), m.pod_term(JOB, namespaces=["other"]))),
        manifest("ReplicaSet", "set", spec={"selector": {"matchLabels": JOB}}),
        m.volume("disk", nodes=["small"]),
        m.claim("data", volume="disk"),
    )
    assert [scheduler.schedule(pod(f"job-{n}", cpu=f"50{n}m", labels=JOB)).node for n in range(3)] == ["large"] * 3
    assert len(shared) == 2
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
    engine.snapshot.hold(parsed("giant", "62"), "large")
    assert engine.attempt(parsed("next", "520m")).node == "small"


class SmallJobsOnly(Plugin):
    name, reads = "SmallJobsOnly", Reads(pod_fields=["requests"])

    def filter(self, pod, node):
        return pod.requests["cpu"] < 1


def test_a_users_plugin_sees_every_size():
    scheduler = scheduler_with(node("a"), config=enabling(SmallJobsOnly))
    nodes = [scheduler.schedule(pod(f"job-{cpu}", cpu=cpu)).node for cpu in ("100m", "200m", "300m", "2")]
    assert nodes == ["a", "a", "a", None]


class TwiceTheCpu(FrameworkPlugin):
    name, points = "TwiceTheCpu", ("filter",)

    def checks(self, pod, snapshot):
        return [HasRoom("cpu", 2 * pod.shape.spec.requests["cpu"])]


def test_so_does_a_plugin_that_does_not_say_whether_it_reads_requests():
    scheduler = scheduler_with(node("a", cpu="4"), config=enabling(TwiceTheCpu))
    nodes = [scheduler.schedule(pod(f"job-{cpu}", cpu=cpu)).node for cpu in ("100m", "110m", "120m", "3")]
    assert nodes == ["a", "a", "a", None]
