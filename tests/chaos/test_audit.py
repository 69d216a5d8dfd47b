"""Each of the audit's findings can occur."""

import json
from types import SimpleNamespace

import pytest

from asched.objects.base import Deletion
from asched.objects.parse import parse_manifest, parse_message
from asched.objects.pod import Failure
from asched.state.records import Bind, Entry, NodeChange, Outcome, Preempt, SilenceConfirmed
from benchmarks.manifests import (
    GROUP_LABEL,
    HOST,
    QUEUE_LABEL,
    labelled,
    node,
    node_name,
    pod,
    pod_group,
    queue,
    spread,
)
from tests.chaos.agents import Reading
from tests.chaos.audit import BROKEN, LOST, MISPUBLISHED, MISREAD, OVER_LIMIT, SPLIT, TWICE, UNFENCED, Audit
from tests.chaos.load import NODES, REVISION

PODS = {name: pod(name, "app", {"cpu": "3"}) for name in "xy"}
for name, each in PODS.items():
    each["metadata"]["uid"] = name
A, B = node_name(0), node_name(1)
SENT = Entry("intake", "i", 0, [parse_manifest("Pod", each) for each in PODS.values()])
X_GOES = Entry("intake", "i", 0, [Deletion("default/x", "x", "Pod")])


def commit(name, on, *, checked, author="b"):
    return Entry("binder", author, 0, [Outcome("t", checked, checked, [(Bind(f"default/{name}", name, on),)], 1)])


def published(*decisions):
    def message(sequence, uid, on, kind="Binding"):
        return on, json.dumps({"kind": kind, "metadata": {"uid": uid, "annotations": {"asched.io/sequence": sequence}}})

    return [message(sequence, *each) for sequence, each in enumerate(decisions, 1)]


X_ON_A, Y_ON_B = commit("x", A, checked=1), commit("y", B, checked=2)
BOTH, IN_TURN = [("x", A), ("y", B)], [("x", A), ("x", A, "Eviction"), ("y", A)]


@pytest.mark.parametrize(
    ("entries", "decisions", "found"),
    [
        pytest.param([SENT, X_ON_A, Y_ON_B], BOTH, set(), id="all is well"),
        pytest.param([], [], {LOST}, id="pods never reach LOG"),
        pytest.param([SENT, X_ON_A], BOTH[:1], {LOST}, id="a pod that fits stays pending"),
        pytest.param([SENT, X_ON_A, Y_ON_B], [*BOTH, ("x", B)], {TWICE, MISPUBLISHED}, id="a second binding"),
        pytest.param([SENT, X_ON_A, Y_ON_B], BOTH[:1], {MISPUBLISHED}, id="a commit is not published"),
        pytest.param(
            [SENT, X_ON_A, commit("y", A, checked=1)], [("x", A), ("y", A)], {BROKEN}, id="a commit is missed"
        ),
        pytest.param([SENT, X_ON_A, X_GOES, commit("y", A, checked=3)], IN_TURN, set(), id="room came in time"),
        pytest.param([SENT, X_ON_A, X_GOES, commit("y", A, checked=2)], IN_TURN, {BROKEN}, id="room came too late"),
        pytest.param([SENT, X_ON_A, Entry("binder", "new", 0, []), Y_ON_B], BOTH, {UNFENCED}, id="an old binder"),
    ],
)
def test_the_audit_finds_what_is_wrong_and_nothing_else(entries, decisions, found):
    audit = Audit(
        SimpleNamespace(objects={}, pods=PODS, live=["y"] if X_GOES in entries else PODS, revisions=[node(0), node(1)])
    )
    audit.follow(enumerate(entries, 1))
    findings = audit.findings(published(*decisions), heard=[], explained=set(PODS), readings={})
    assert {kind for kind, each in findings.items() if each} == found


@pytest.mark.parametrize("as_change", [False, True])
def test_a_binding_to_a_node_that_was_tainted_before_breaks_a_rule(as_change):
    tainted = node(0) | {"spec": {"taints": [{"key": "drain", "effect": "NoSchedule"}]}}
    tainted["metadata"]["labels"][REVISION] = str(NODES)
    old, new = (parse_manifest("Node", each) for each in (node(0), tainted))
    change = Entry("nodes", "n", 0, [NodeChange.between(old, new) if as_change else new])
    audit = Audit(SimpleNamespace(objects={}, pods=PODS, live=PODS, revisions=[node(0)] * NODES + [tainted]))
    audit.follow(enumerate([SENT, change, commit("x", A, checked=2)], 1))
    findings = audit.findings(published(("x", A)), heard=[], explained=set(PODS), readings={})
    assert {kind for kind, each in findings.items() if each} == {BROKEN}


@pytest.mark.parametrize(("is_evicted", "found"), [(False, True), (True, False)])
def test_a_pod_that_is_terminating_does_not_count_for_spread(is_evicted, found):
    pods = {name: pod(name, "app", {"cpu": "1"}, **spread("app", HOST, "DoNotSchedule", 1)) for name in "xyz"}
    for name, each in pods.items():
        each["metadata"]["uid"] = name
    sent = Entry("intake", "i", 0, [parse_manifest("Pod", each) for each in pods.values()])
    preempt = Preempt("default/z", "z", Failure("Unschedulable", ""), A, (("default/x", "x"),) * is_evicted)
    eviction = Entry("binder", "b", 0, [Outcome("t", 2, 2, [(preempt,)], 1)])
    audit = Audit(SimpleNamespace(objects={}, pods=pods, live=pods, revisions=[node(0), node(1)]))
    audit.follow(enumerate([sent, X_ON_A, eviction, commit("y", A, checked=3)], 1))
    assert bool(audit.findings([], heard=[], explained=set(pods), readings={})[BROKEN]) == found


def test_a_record_that_the_audit_does_not_know_is_not_passed_over():
    audit = Audit(SimpleNamespace(objects={}, pods={}, live=[], revisions=[]))
    audit.follow([(1, Entry("nodes", "n", 0, [SilenceConfirmed()]))])
    with pytest.raises(NotImplementedError, match="SilenceConfirmed"):
        audit.findings([], heard=[], explained=set(), readings={})


def kinds_found(label, objects, entries, decisions, readings=None):
    """With x and y under this label, and sent after the objects."""
    pods = {name: labelled(each, *label) for name, each in PODS.items()}
    objects = {str(uid): each | {"metadata": each["metadata"] | {"uid": str(uid)}} for uid, each in enumerate(objects)}
    sent = json.dumps({"kind": "List", "items": [*objects.values(), *pods.values()]}).encode()
    live = ["y"] if X_GOES in entries else pods
    audit = Audit(SimpleNamespace(objects=objects, pods=pods, live=live, revisions=[node(0), node(1)]))
    audit.follow(enumerate([Entry("intake", "i", 0, list(parse_message(sent, nodes=False))), *entries], 1))
    findings = audit.findings(published(*decisions), heard=[], explained=set(PODS), readings=readings or {})
    return {kind for kind, each in findings.items() if each}


TOGETHER = Entry("binder", "b", 0, [Outcome("t", 1, 1, [(Bind("default/x", "x", A), Bind("default/y", "y", B))], 2)])


@pytest.mark.parametrize(
    ("minimum", "entries", "decisions", "found"),
    [
        pytest.param(2, [TOGETHER], BOTH, set(), id="all is well"),
        pytest.param(2, [], [], {LOST}, id="a gang that fits stays pending"),
        pytest.param(3, [], [], set(), id="too few are known"),
        pytest.param(2, [X_GOES, TOGETHER], [], set(), id="a deletion makes the placement void"),
        pytest.param(2, [X_GOES, TOGETHER], BOTH[1:], {SPLIT, MISPUBLISHED}, id="the rest is bound"),
        pytest.param(3, [TOGETHER], BOTH, {SPLIT, MISPUBLISHED}, id="too few are bound"),
        pytest.param(2, [TOGETHER], [*IN_TURN[:2], ("y", B)], {SPLIT, MISPUBLISHED}, id="not in a row"),
    ],
)
def test_a_gang_is_bound_in_a_row_or_not_at_all(minimum, entries, decisions, found):
    assert kinds_found((GROUP_LABEL, "job"), [pod_group("job", minimum)], entries, decisions) == found


@pytest.mark.parametrize(
    ("own", "parents", "bound", "found"),
    [
        ("6", "6", 2, set()),
        ("5", "6", 2, {OVER_LIMIT}),
        ("6", "5", 2, {OVER_LIMIT}),
        ("6", "5", 1, set()),
        ("6", "6", 1, {LOST}),
    ],
)
def test_a_limit_binds_a_queue_and_those_below_it(own, parents, bound, found):
    queues = [queue("top", limit={"cpu": parents}), queue("team", parent="top", limit={"cpu": own})]
    assert kinds_found((QUEUE_LABEL, "team"), queues, [X_ON_A, Y_ON_B][:bound], BOTH[:bound]) == found


@pytest.mark.parametrize(("times", "found"), [(0, {MISREAD}), (1, set()), (2, {MISREAD})])
def test_an_agent_reads_each_decision_of_its_node_once(times, found):
    readings = {A: [Reading(0, [(1, "Binding", "x", A)] * times)]}
    assert kinds_found(("app", "app"), [], [X_ON_A, Y_ON_B], BOTH, readings) == found
