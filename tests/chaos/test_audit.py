"""Each of the audit's findings can occur."""

import json
from types import SimpleNamespace

import pytest

from asched.objects.base import Deletion
from asched.objects.parse import parse_manifest
from asched.state.records import Bind, Entry, NodeChange, Outcome, SilenceConfirmed
from benchmarks.manifests import node, node_name, pod
from tests.chaos.audit import BROKEN, LOST, MISPUBLISHED, TWICE, UNFENCED, Audit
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
    audit = Audit(SimpleNamespace(pods=PODS, live=["y"] if X_GOES in entries else PODS, revisions=[node(0), node(1)]))
    audit.follow(enumerate(entries, 1))
    findings = audit.findings(published(*decisions), heard=[], explained=set(PODS))
    assert {kind for kind, each in findings.items() if each} == found


@pytest.mark.parametrize("as_change", [False, True])
def test_a_binding_to_a_node_that_was_tainted_before_breaks_a_rule(as_change):
    tainted = node(0) | {"spec": {"taints": [{"key": "drain", "effect": "NoSchedule"}]}}
    tainted["metadata"]["labels"][REVISION] = str(NODES)
    old, new = (parse_manifest("Node", each) for each in (node(0), tainted))
    change = Entry("nodes", "n", 0, [NodeChange.between(old, new) if as_change else new])
    audit = Audit(SimpleNamespace(pods=PODS, live=PODS, revisions=[node(0)] * NODES + [tainted]))
    audit.follow(enumerate([SENT, change, commit("x", A, checked=2)], 1))
    findings = audit.findings(published(("x", A)), heard=[], explained=set(PODS))
    assert {kind for kind, each in findings.items() if each} == {BROKEN}


def test_a_record_that_the_audit_does_not_know_is_not_passed_over():
    audit = Audit(SimpleNamespace(pods={}, live=[], revisions=[]))
    audit.follow([(1, Entry("nodes", "n", 0, [SilenceConfirmed()]))])
    with pytest.raises(NotImplementedError, match="SilenceConfirmed"):
        audit.findings([], heard=[], explained=set())
