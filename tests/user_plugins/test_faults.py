"""A plugin that cannot be loaded is refused with its cause. One that fails is named, and costs one node or one pod."""

from math import nan

import numpy as np
import pytest

from asched import Scheduler
from asched.engine.engine import Engine
from asched.explain.report import report
from asched.plugin import Args, Plugin, Reads, UndeclaredError
from asched.snapshot.snapshot import Snapshot
from tests.support.clusters import Simulation, scheduler_with
from tests.support.rig import Rig
from tests.user_plugins.builders import enabling, node, pod, profile_with

SCORE, BOOLEAN = "expected a number from 0 to 100", "expected True or False"
FAULTS = [
    ("filter", lambda pod, node: 1 / 0, "ZeroDivisionError"),
    ("filter", lambda pod, node: None, f"filter gave None for node a; {BOOLEAN}"),
    ("filter", lambda pod, node: "too hot", f"gave 'too hot' for node a; {BOOLEAN}"),
    ("filter_nodes", lambda pod, nodes: 1 / 0, "ZeroDivisionError"),
    ("filter_nodes", lambda pod, nodes: True, "gave True; expected an array of length 1"),
    ("filter_nodes", lambda pod, nodes: [True], "gave shape (1,); expected an array of length 2"),
    ("filter_nodes", lambda pod, nodes: np.ones(len(nodes)), f"an array of float64; {BOOLEAN}"),
    ("filter_nodes", lambda pod, nodes: nodes.allocatable("cpu") >= nodes.allocatable("cpu").mean(), "other nodes"),
    ("score", lambda pod, node: nan, f"score gave nan for node a; {SCORE}"),
    ("score", lambda pod, node: 100.5, f"gave 100.5 for node a; {SCORE}"),
    ("score", lambda pod, node: -1, f"gave -1 for node a; {SCORE}"),
    ("score", lambda pod, node: "50", f"gave '50' for node a; {SCORE}"),
    ("score", lambda pod, node: True, f"gave True for node a; {SCORE}"),
    ("score_nodes", lambda pod, nodes: np.full(len(nodes), nan), f"gave nan for node a; {SCORE}"),
    ("score_nodes", lambda pod, nodes: nodes.allocatable("cpu") * 40, f"gave 160.0 for node a; {SCORE}"),
    ("score_nodes", lambda pod, nodes: -nodes.allocatable("cpu"), f"gave -4.0 for node a; {SCORE}"),
    ("score_nodes", lambda pod, nodes: np.zeros((len(nodes), 1)), "gave shape (1, 1)"),
    ("score_nodes", lambda pod, nodes: [None] * len(nodes), f"an array of object; {SCORE}"),
    ("score_nodes", lambda pod, nodes: 100 * nodes.allocatable("cpu") / nodes.allocatable("cpu").max(), "other nodes"),
    ("score", lambda pod, node: node.labels.update(a="b"), "AttributeError"),
    ("score", lambda pod, node: pod.labels, "Reads(pod_fields=['labels'])"),
    ("score", lambda pod, node: pod.annotations.get("tier"), "Reads(pod_annotations=['tier'])"),
    ("score", lambda pod, node: "tier" in node.annotations, "Reads(node_annotations=['tier'])"),
    ("score", lambda pod, node: node.status["usage"], "Reads(node_status=['usage'])"),
    ("score", lambda pod, node: node.pods, "Reads(node_pods=True)"),
    ("score", lambda pod, node: node.requested, "Reads(node_pods=True)"),
    ("score_nodes", lambda pod, nodes: nodes.annotation("tier"), "Reads(node_annotations=['tier'])"),
    ("score_nodes", lambda pod, nodes: nodes.status("usage", "cpu"), "Reads(node_status=['usage'])"),
    ("score_nodes", lambda pod, nodes: nodes.requested("cpu"), "Reads(node_pods=True)"),
]
CLUSTER = node("a", {"tier": "a"}, status={"usage": {"cpu": 1}}), node("b", cpu="8")


class Innocent(Plugin):
    """It declares all that the faulty one reads, which must not help that."""

    reads = Reads(pod_annotations=["tier"], node_annotations=["tier"], node_status=["usage"])

    def filter(self, pod, node):
        return True

    def score_nodes(self, pod, nodes):
        return np.zeros(len(nodes))


@pytest.fixture
def plugin(monkeypatch):
    def make(**members):
        made = type("Mine", (Plugin,), {"__module__": __name__} | members)
        monkeypatch.setitem(globals(), "Mine", made)
        return made

    return make


def cursing(method, fault):
    def answer(self, pod, where):
        sound = True if method.startswith("filter") else 1
        if pod.annotations.get("cursed"):
            return fault(pod, where)
        return [sound] * len(where) if method.endswith("_nodes") else sound

    return {method: answer, "reads": Reads(pod_annotations=["cursed"])}


@pytest.mark.parametrize(("method", "fault", "cause"), FAULTS)
def test_a_fault_names_the_plugin_and_fails_that_pod_alone(plugin, method, fault, cause):
    pods = pod("before"), pod("cursed", {"cursed": "yes"}), pod("after")
    simulation = Simulation(*CLUSTER, *pods, config=enabling(Innocent, plugin(**cursing(method, fault))))
    reason, message = simulation.waiting["cursed"]
    assert (reason, list(simulation.bound)) == ("SchedulerError", ["before", "after"])
    assert message.startswith("plugin Mine failed: ") and cause in message


def test_scheduler_raises_with_a_note_that_names_the_plugin_and_stays_usable(plugin):
    scheduler = scheduler_with(*CLUSTER, config=enabling(plugin(**cursing("filter", lambda pod, node: node.pods))))
    with pytest.raises(UndeclaredError, match="plugin Mine failed on node a"):
        scheduler.schedule(pod("cursed", {"cursed": "yes"}))
    assert scheduler.schedule(pod("web")).node


def heat(node):
    return float(node.status.get("heat", 0))


BY_HEAT = {
    "filter": lambda self, pod, node: heat(node) < 50,
    "filter_nodes": lambda self, pod, nodes: [heat(node) < 50 for node in nodes],
    "score": lambda self, pod, node: 100 - heat(node),
    "score_nodes": lambda self, pod, nodes: [100 - heat(node) for node in nodes],
}
ERROR = """ValueError("could not convert string to float: 'warm'")"""


def by_heat(plugin, method):
    return plugin(**{method: BY_HEAT[method]}, reads=Reads(node_status=["heat"]))


def heated(**heats):
    return [node(name, status={"heat": value}) for name, value in heats.items()]


@pytest.mark.parametrize("method", ["filter", "filter_nodes"])
def test_a_filter_that_fails_on_one_node_refuses_that_node_alone(plugin, method):
    scheduler = scheduler_with(*heated(a=1, b=90, c=1), config=enabling(by_heat(plugin, method)))
    assert scheduler.explain(pod("web")).feasible == ["a", "c"]
    scheduler.apply(*heated(c="warm"))
    refused = {"b": ["node(s) didn't pass Mine"], "c": [f"node(s) made plugin Mine fail: {ERROR}"]}
    assert (scheduler.explain(pod("web")).rejected, scheduler.schedule(pod("web")).node) == (refused, "a")


@pytest.mark.parametrize("method", ["score", "score_nodes"])
def test_a_score_that_fails_on_one_node_gives_that_node_0_and_explain_says_so(plugin, method):
    rig = Rig(*heated(a=10, b="warm", c=-1), pod("web"), profiles=[profile_with(by_heat(plugin, method))])
    found = report(rig.binder.engine, rig.state, rig["web"])
    scores = {each.node: each.scores[found.plugins.index("Mine")] for each in found.feasible}
    assert scores == {"a": 90, "b": 0, "c": 0}
    assert found.message.startswith("Plugin Mine failed on b") and found.message.endswith(f"On b: {ERROR}")
    rig.settle()
    assert rig["web"].node == "a"


def test_a_pod_waits_with_a_few_of_the_errors_and_wakes_when_a_node_is_mended(plugin):
    nodes = heated(hot=90, **{f"bad-{i}": f"warm-{i}" for i in range(9)})
    rig = Rig(*nodes, pod("web"), profiles=[profile_with(by_heat(plugin, "filter"))])
    rig.settle()
    message = rig["web"].failure.message
    assert message.count("ValueError") == 3 and "6 node(s) made plugin Mine fail: other errors" in message
    rig.report("bad-8", *heated(**{"bad-8": 1}))
    rig.settle(20)
    assert rig["web"].node == "bad-8"


def test_no_pod_is_evicted_because_the_plugin_fails_on_it(plugin):
    mine = plugin(
        filter=lambda self, pod, node: all(int(other.annotations["rank"]) < 5 for other in node.pods),
        reads=Reads(pod_annotations=["rank"], node_pods=True),
    )
    placed = pod("odd", {"rank": "x"}, node="a"), pod("high", {"rank": "9"}, node="b", priority=9)
    found = scheduler_with(node("a"), node("b"), *placed, config=enabling(mine)).explain(pod("web", priority=5))
    assert found.preemption is None and "made plugin Mine fail" in found.rejected["a"][0]


def test_a_failure_on_a_pod_that_room_is_held_for_is_named_too(plugin):
    mine = plugin(filter=lambda self, pod, node: 1 / (1 - len(node.pods)) > 0, reads=Reads(node_pods=True))
    rig = Rig(node("a"), node("small", cpu="10m"), pod("held"), pod("web", cpu="1"), profiles=[profile_with(mine)])
    engine = Engine(rig.configuration, Snapshot.of(rig.state))
    engine.snapshot.hold(rig["held"], "a")
    assert "1 node(s) made plugin Mine fail: ZeroDivisionError" in engine.attempt(rig["web"]).failure.message


def passes(self, pod, node):
    return True


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({}, "must define filter, filter_nodes, score or score_nodes"),
        ({"filter": passes, "filter_nodes": passes}, "defines both filter and filter_nodes"),
        ({"filter": passes, "__annotations__": {"args": dict}}, "must annotate args with a subclass"),
        ({"filter": passes, "__annotations__": {"args": "Absent"}}, "cannot be resolved: NameError"),
        ({"filter": passes, "reads": ["usage"]}, "reads must be a Reads"),
        ({"filter": passes, "reason": 3}, "reason must be a string"),
        ({"filter": passes, "name": "NodePorts"}, "as another plugin is"),
    ],
)
def test_an_unsound_class_is_refused_with_the_configuration(plugin, members, cause):
    with pytest.raises(ValueError, match=cause):
        Scheduler(enabling(plugin(**members)))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"node_status": "usage"}, "node_status must be a list of strings"),
        ({"node_status": ["usage.cpu"]}, "not a top-level field"),
        ({"node_status": ["allocatable"]}, "read node.allocatable instead"),
        ({"pod_fields": ["name"]}, "must be one of images, labels"),
        ({"pod_annotations": ["no spaces"]}, "no spaces"),
        ({"pod_annotations": ["asched.io/preemptible"]}, "asched's own"),
    ],
)
def test_an_unsound_declaration_is_refused(fields, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Reads(**fields)


class MarkedArgs(Args, frozen=True):
    annotation_key: str


class Marked(Plugin):
    args: MarkedArgs

    def __init__(self, args):
        super().__init__(args)
        self.reads, self.reason = Reads(node_annotations=[args.annotation_key]), f"node(s) lacked {args.annotation_key}"

    def filter(self, pod, node):
        return self.args.annotation_key in node.annotations


def test_args_can_decide_what_is_read_and_the_reason():
    scheduler = scheduler_with(*CLUSTER, config=enabling(Marked, args={"annotationKey": "tier"}))
    assert scheduler.explain(pod("web")).rejected == {"b": ["node(s) lacked tier"]}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (None, "args.annotationKey: is required"),
        ({"annotationKey": 3}, "args.annotationKey: expected str, got int"),
        ({"annotation_key": "tier"}, "did you mean annotationKey?"),
        ({"annotationKey": "no spaces"}, "Marked could not start"),
    ],
)
def test_bad_args_are_refused_with_their_field(args, cause):
    with pytest.raises(ValueError, match=cause):
        Scheduler(enabling(Marked, args=args))
