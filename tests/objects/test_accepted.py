"""What an API server accepts or holds, however odd, is read and counts."""

import pytest

from tests.objects.builders import error_of, parse
from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import (
    STORED,
    anti_affinity,
    budget,
    container,
    manifest,
    node,
    pod,
    pod_term,
    spread,
)

REQUIRED, PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))
NOISY = {"app": "noisy"}
APART = anti_affinity(pod_term(NOISY))
BAD_VALUE = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a, b"]}]}


@pytest.mark.parametrize(
    "resources",
    [{"example.com/usb/serial": "1"}, {f"smarter-devices/tty{number}": "1" for number in range(300)}],
    ids=["a name that no pod can ask for", "one for each device"],
)
def test_a_node_may_list_any_resources(resources):
    assert Simulation(node("a", resources=resources), pod("new", cpu="1")).bound == {"new": "a"}


@pytest.mark.parametrize(
    "odd",
    [
        pytest.param({"topologySpreadConstraints": [spread({}, "zone ", hard=False)]}, id="spread key"),
        pytest.param(
            {
                "hostNetwork": True,
                "initContainers": [
                    container("s", restartPolicy="Always", ports=[{"containerPort": 80, "hostPort": 81}])
                ],
            },
            id="a sidecar's port",
        ),
        pytest.param({"schedulerName": "\x1b" * 300}, id="scheduler name"),
        pytest.param({"claims": ["x" * 300]}, id="claim name"),
        pytest.param(
            {"affinity": APART | {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": BAD_VALUE}]}}},
            id="preferred value",
        ),
        pytest.param({"metadata": STORED, "tolerations": [{"key": "k", "operator": "Newer"}]}, id="newer operator"),
        pytest.param({"metadata": STORED, "status": {"phase": "Paused"}}, id="unknown phase"),
        pytest.param(
            {
                "metadata": STORED,
                "affinity": APART | {"podAffinity": {REQUIRED: [{"labelSelector": BAD_VALUE, "topologyKey": "zone"}]}},
            },
            id="a value that an older version let in",
        ),
    ],
)
def test_an_odd_running_pod_holds_its_room_and_its_anti_affinity(odd):
    running = pod("db", node="a", cpu="3", **{"affinity": APART} | odd)
    simulation = Simulation(node("a"), running, pod("large", cpu="2"), pod("noisy", labels=NOISY), pod("small"))
    assert simulation.bound == {"small": "a"}


def test_an_unreadable_field_is_an_error_if_written_by_hand_and_holds_a_stored_pod_back_by_name():
    newer = {"tolerations": [{"key": "k", "operator": "Newer"}]}
    assert error_of(pod("new", **newer)).field == "spec.tolerations[0].operator"
    reason, message = Simulation(node("a"), pod("new", metadata=STORED, **newer)).waiting["new"]
    assert (reason, message.split()[0]) == ("Unsupported", "spec.tolerations[0].operator")


def test_a_stored_node_selector_term_with_an_impossible_value_matches_no_node():
    terms = [BAD_VALUE, {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["b"]}]}]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    scheduler = scheduler_with(node("a", labels={"pool": "a"}), node("b", labels={"pool": "b"}))
    assert scheduler.explain(pod("new", metadata=STORED, affinity=affinity)).feasible == ["b"]


@pytest.mark.parametrize("name", ["x" * 300, "with\ttab"])
def test_a_budget_may_have_any_name_and_leading_zeros(name):
    parsed = parse(budget(name, NOISY, minAvailable="050%"))
    assert (parsed.name, parsed.min_available) == (name, "050%")


@pytest.mark.parametrize("runtime", ["changed", "deleted"])
def test_a_dumped_pod_does_not_get_its_runtime_class_a_second_time(runtime):
    rules = {"overhead": {"podFixed": {"cpu": "1"}}, "scheduling": {"nodeSelector": {"sandbox": "yes"}}}
    pods = pod("dumped", cpu="4", runtimeClassName=runtime, metadata=STORED), pod("new", runtimeClassName=runtime)
    assert Simulation(node("a"), manifest("RuntimeClass", "changed", **rules), *pods).bound == {"dumped": "a"}


def test_a_dumped_nomination_holds_room_against_an_older_pod_of_equal_priority():
    pods = pod("older", cpu="2"), pod("later", cpu="4", status={"phase": "Pending", "nominatedNodeName": "large"})
    assert Simulation(node("large"), node("small", cpu="2"), *pods).bound == {"older": "small", "later": "large"}


def test_a_nomination_means_nothing_on_a_pod_that_runs_or_is_gated():
    nominated = {"status": {"nominatedNodeName": "a"}}
    pods = pod("runs", node="b", **nominated), pod("gated", schedulingGates=[{"name": "wait"}], **nominated)
    assert [parse(each).nominated for each in pods] == ["", ""]


def test_a_null_among_an_expressions_values_is_the_empty_value():
    terms = [{"matchExpressions": [{"key": "spot", "operator": "In", "values": [None]}]}, None]
    scheduler = scheduler_with(node("a", labels={"spot": ""}), node("b", labels={"spot": "true"}))
    assert scheduler.explain(
        pod("new", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    ).feasible == ["a"]
