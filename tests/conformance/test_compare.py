from types import SimpleNamespace

import pytest

from asched import Scheduler
from conformance.compare import check_scenario, compare_explanation, judge_scenario
from tests.support.manifests import node, pod

MESSAGE = "0/2 nodes are available: 2 Insufficient cpu."
NO_VICTIMS = "preemption: 0/2 nodes are available: 2 No preemption victims found for incoming pod."
FITS = {
    "feasible": ["a", "b"], "scores": {"ImageLocality": {"a": 5, "b": 0}}, "totals": {"a": 5, "b": 0}, "node": "a",
    "message": None, "preemption": None,
}  # fmt: skip
FAILS = FITS | {"feasible": [], "scores": {}, "totals": {}, "node": None, "message": MESSAGE}
HOPELESS = FAILS | {"condition": f"{MESSAGE} no new claims to deallocate, {NO_VICTIMS}"}
PREEMPTS = FAILS | {"condition": MESSAGE, "preemption": {"node": "a", "victims": ["default/x"]}}


def explanation(expected, **changes):
    fields = expected | {"preemption_message": NO_VICTIMS} | changes
    return SimpleNamespace(**fields | {"preemption": fields["preemption"] and SimpleNamespace(**fields["preemption"])})


@pytest.mark.parametrize("expected", [FITS, HOPELESS, PREEMPTS], ids=["fits", "hopeless", "preempts"])
def test_an_equal_answer_has_no_difference(expected):
    assert list(compare_explanation(expected, explanation(expected))) == []


@pytest.mark.parametrize(
    ("expected", "changes", "named"),
    [
        (FITS, {"feasible": ["a"]}, "feasible"),
        (FITS, {"scores": {"ImageLocality": {"a": 4}}}, "ImageLocality"),
        (FITS, {"scores": {}}, "ImageLocality"),
        (FITS, {"scores": FITS["scores"] | {"NodeAffinity": {"b": 1}}}, "NodeAffinity"),
        (FITS, {"totals": {"a": 5, "b": 1}}, "totals"),
        (HOPELESS, {"message": MESSAGE.replace("cpu", "memory")}, "message"),
        (HOPELESS, {"preemption_message": None}, "preemption message"),
        (HOPELESS, {"preemption_message": NO_VICTIMS.replace("2 No", "1 No")}, "preemption message"),
        (PREEMPTS, {"preemption": None}, "preemption"),
        (PREEMPTS, {"preemption": {"node": "b", "victims": ["default/x"]}}, "preemption"),
        (PREEMPTS, {"preemption": {"node": "a", "victims": ["default/y"]}}, "preemption"),
    ],
)
def test_each_kind_of_difference_is_named(expected, changes, named):
    (difference,) = compare_explanation(expected, explanation(expected, **changes))
    assert difference.startswith(f"{named}:")


class PicksTheWorseNode:
    def __init__(self, config):
        self.apply = self.delete = lambda manifest: None
        self.explain = lambda pod: explanation(FITS)
        self.schedule = lambda pod: SimpleNamespace(node="b")


def crashes(config):
    raise ValueError("broken")


@pytest.mark.parametrize(
    ("scheduler", "said"), [(PicksTheWorseNode, "expected one of ['a'], got 'b'"), (crashes, "ValueError: broken")]
)
def test_a_wrong_pick_or_a_crash_is_no_match(scheduler, said):
    step = {"probe": {"kind": "Pod", "metadata": {"name": "probe"}, "spec": {}}, "expect": FITS}
    matched, (report,) = check_scenario(scheduler, {"name": "s", "config": None, "objects": [], "steps": [step]})
    assert matched == 0
    assert said in report


@pytest.mark.parametrize(
    ("leavers_node", "leavers_port", "asked", "known"),
    [("a", 80, "1", True), ("a", 81, "1", False), ("b", 80, "1", False), ("a", 80, "999", False)],
    ids=["the shared port", "another port", "another node", "a second difference"],
)
def test_only_a_port_that_kube_scheduler_freed_too_early_is_excused(leavers_node, leavers_port, asked, known):
    leaver = pod("leaver", node=leavers_node, host_port=leavers_port)
    objects = [node("a"), node("b", unschedulable=True), pod("stays", node="a", host_port=80), leaver]
    probe = {"probe": pod("probe", host_port=80, cpu=asked), "expect": FITS | {"feasible": ["a"], "totals": {}}}
    scenario = {"name": "s", "config": None, "objects": objects, "steps": [{"delete": leaver}, probe]}
    matched, reports, excused = judge_scenario(Scheduler, scenario)
    assert (matched, len(reports), excused) == ((0, 0, ["s step 1, pod probe"]) if known else (0, 1, []))
