import pytest

from asched.commit.worker import forget
from asched.config.configuration import load_configuration
from asched.engine.engine import Engine
from asched.objects.parse import parse_deletion, parse_manifest
from asched.snapshot.snapshot import Snapshot
from asched.state.records import Bind, Fail, Outcome
from asched.state.state import State
from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import budget, configuration, node, pod, priority_class, profile, taint

WEB = {"app": "web"}


def filling(name, on=None, priority=0, **fields):
    return pod(name, node=on, cpu="4", priority=priority, uid=name, **fields)


class SlowVictims:
    """An engine whose every step is committed, and whose victims stay until they are deleted."""

    def __init__(self, *manifests):
        self.state = State()
        self.snapshot = Snapshot(self.state.catalog)
        self.engine = Engine(load_configuration(), self.snapshot)
        self.send(*manifests)

    def send(self, *manifests):
        self.snapshot.apply(self.state.fold(parse_manifest(each["kind"], each) for each in manifests))

    def delete(self, manifest):
        self.snapshot.apply(self.state.fold([parse_deletion(manifest["kind"], manifest)]))

    def attempt(self, manifest):
        self.send(manifest)
        step = self.engine.attempt(self.state.pods[f"default/{manifest['metadata']['name']}"])
        self.snapshot.apply(self.state.fold([Outcome("", 0, 0, [(step,)], 1)]))
        forget([step], self.snapshot, self.state)
        return step


NOMINEE = pod("nominee", cpu="3", priority=100, uid="nominee")


@pytest.fixture
def cluster():
    """A pod of priority 100 has evicted the only pod of the only node, and waits for it to leave."""
    cluster = SlowVictims(node("a"), filling("victim", "a"))
    step = cluster.attempt(NOMINEE)
    assert (step.nominated, step.victims) == ("a", (("default/victim", "victim"),))
    return cluster


@pytest.mark.parametrize(
    ("priority", "cpu", "binds"),
    [
        pytest.param(99, "2", False, id="held against a lower priority"),
        pytest.param(100, "2", False, id="held against an equal priority"),
        pytest.param(101, "2", True, id="not against a higher one"),
        pytest.param(0, "1", True, id="the rest of the node is free"),
    ],
)
def test_a_nomination_holds_the_room(cluster, priority, cpu, binds):
    cluster.delete(pod("victim"))
    assert isinstance(cluster.attempt(pod("rival", cpu=cpu, priority=priority, uid="rival")), Bind) == binds


def test_a_nominee_evicts_nobody_else_while_its_victim_leaves(cluster):
    cluster.send(node("b"), filling("bystander", "b", priority=-1))
    step = cluster.attempt(NOMINEE)
    assert (type(step), step.nominated) == (Fail, "a")
    assert step.failure.message.endswith("not eligible due to a terminating pod on the nominated node.")


def test_a_nominee_takes_its_node_even_if_another_scores_better(cluster):
    cluster.delete(pod("victim"))
    cluster.send(node("roomy", cpu="64"))
    assert cluster.attempt(NOMINEE).node == "a"
    assert not cluster.snapshot.held


def test_a_nominee_takes_another_node_that_has_room_first(cluster):
    cluster.send(node("b"))
    assert cluster.attempt(NOMINEE).node == "b"
    assert not cluster.snapshot.held


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda cluster: cluster.delete(node("a")), id="the node goes"),
        pytest.param(lambda cluster: cluster.send(node("a", taints=[taint("k")])), id="the node is tainted"),
        pytest.param(lambda cluster: cluster.send(node("a", cpu="2")), id="the node shrinks"),
        pytest.param(lambda cluster: cluster.attempt(filling("top", priority=200)), id="a higher pod wants it"),
    ],
)
def test_a_nomination_that_can_no_longer_come_true_is_cleared(cluster, change):
    change(cluster)
    assert cluster.attempt(NOMINEE).nominated == ""
    assert not cluster.snapshot.held.of("default/nominee")


def test_a_pod_that_is_tried_again_before_its_nomination_is_committed_leaves_no_room_for_itself():
    cluster = SlowVictims(node("a"), filling("victim", "a"), NOMINEE)
    nominee = cluster.state.pods["default/nominee"]
    assert cluster.engine.attempt(nominee).nominated == "a"
    cluster.delete(pod("victim"))
    assert isinstance(cluster.engine.attempt(nominee), Bind)
    assert not cluster.snapshot.held


@pytest.mark.parametrize(
    ("spec", "config", "ending"),
    [
        ({"priority": 9, "preemptionPolicy": "Never"}, None, "preemption: not eligible due to preemptionPolicy=Never."),
        ({"priorityClassName": "polite"}, None, "preemption: not eligible due to preemptionPolicy=Never."),
        ({"priority": 0}, None, "1 No preemption victims found for incoming pod."),
        ({"priority": 9, "nodeSelector": {"disk": "ssd"}}, None, "1 Preemption is not helpful for scheduling."),
        ({"priority": 9}, configuration(disablePreemption=True), "1 Insufficient cpu."),
        ({"priority": 9}, configuration(profile(postFilter={"disabled": [{"name": "*"}]})), "1 Insufficient cpu."),
    ],
)
def test_a_pod_that_may_not_or_cannot_preempt_evicts_nobody(spec, config, ending):
    objects = node("a"), filling("old", "a"), priority_class("polite", 9, preemptionPolicy="Never")
    simulation = Simulation(*objects, pod("new", cpu="1", **spec), config=config)
    assert simulation.evicted == [] and simulation.waiting["new"][1].endswith(ending)


def test_a_pod_that_has_not_started_is_the_youngest_and_goes_first():
    started = pod("started", node="a", cpu="2", status={"startTime": "2999-01-01T00:00:00Z"})
    scheduler = scheduler_with(node("a"), pod("not-started", node="a", cpu="2"), started)
    assert scheduler.explain(pod("new", cpu="2", priority=1)).preemption.victims == ["default/not-started"]


THREE_FULL_NODES = (
    *map(node, "abc"),
    filling("web-1", "a", labels=WEB),
    filling("web-2", "b", labels=WEB),
    filling("batch", "c", priority=10),
)


@pytest.mark.parametrize(
    ("terms", "allows_one"),
    [
        ({"allowed": 1}, True),
        ({"allowed": 0}, False),
        pytest.param({"allowed": 0, "maxUnavailable": 2}, False, id="a status outranks the bounds"),
        pytest.param({"allowed": 0, "namespace": "other"}, True, id="another namespace"),
        ({"maxUnavailable": 0}, False),
        ({"maxUnavailable": "1%"}, True),
        ({"minAvailable": 2}, False),
        ({"minAvailable": "50%"}, True),
        ({"minAvailable": "51%"}, False),
    ],
)
def test_a_budget_that_allows_no_disruption_turns_preemption_to_a_higher_priority(terms, allows_one):
    scheduler = scheduler_with(*THREE_FULL_NODES, budget("web", WEB, **terms))
    victims = scheduler.explain(filling("new", priority=1000)).preemption.victims
    assert victims == ["default/web-2" if allows_one else "default/batch"]


def test_a_budget_is_overdrawn_when_there_is_no_other_way():
    objects = node("a"), filling("web", "a", labels=WEB), budget("web", WEB, allowed=0)
    assert Simulation(*objects, filling("new", priority=1)).evicted == ["web"]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("terms", [{"allowed": 1}, {"maxUnavailable": 1}, {"minAvailable": 1}])
def test_two_preemptors_spend_a_budget_of_one_only_once(terms, together):
    simulation = Simulation(*THREE_FULL_NODES, budget("web", WEB, **terms))
    urgent = [filling(name, priority=1000) for name in ("one", "two")]
    for arrivals in [urgent] if together else [urgent[:1], urgent[1:]]:
        simulation.send(*arrivals)
    assert simulation.bound.keys() == {"one", "two"}
    assert sorted(simulation.evicted) in (["batch", "web-1"], ["batch", "web-2"])
