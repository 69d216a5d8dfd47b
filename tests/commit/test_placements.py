"""A placement of several steps counts whole or not at all, at the binder and in the fold."""

import pytest

from asched.objects.pod import Failure
from asched.state.records import BINDER, Bind, Preempt, Proposal
from tests.support import manifests as m
from tests.support.rig import Rig, deleted


@pytest.fixture
def rig():
    pods = [m.pod(name, cpu="1", priority=5) for name in ("one", "two", "three")]
    return Rig(m.node("a", cpu="2"), m.node("b", cpu="1"), m.pod("low", cpu="1", node="b", uid="low"), *pods)


def bind(rig, name, node="a"):
    return Bind(rig[name].key, rig[name].uid, node)


def preempt(rig, name):
    return Preempt(rig[name].key, rig[name].uid, Failure("Unschedulable", "full"), "b", (("default/low", "low"),))


def proposal(rig, *placements, behind=0):
    return Proposal("token", "w1", rig.state.position - behind, rig.configuration.digest, list(placements))


def test_its_bindings_and_evictions_get_consecutive_sequences(rig):
    rig.commit(proposal(rig, (bind(rig, "one"), bind(rig, "two"), preempt(rig, "three"))))
    assert rig.decisions() == [("one", "a", ""), ("two", "a", ""), ("low", "b", "Preempted")]


def test_one_step_that_does_not_hold_undoes_the_others_for_the_next_placement(rig):
    too_many = (preempt(rig, "three"), bind(rig, "one"), bind(rig, "two", "b"))
    (outcome,) = rig.commit(proposal(rig, too_many, (bind(rig, "two"), bind(rig, "three")), behind=1))
    assert rig.decisions() == [("two", "a", ""), ("three", "a", "")]
    assert (outcome.tried, outcome.conflicts) == (5, 3)
    snapshot = rig.binder.snapshot
    assert not (snapshot.held or snapshot.assumed_victims or snapshot.row_named["b"].pods["default/low"].evicted)


def test_a_refusal_that_no_change_explains_fails_every_pod(rig):
    rig.commit(proposal(rig, tuple(bind(rig, name) for name in ("one", "two", "three"))))
    assert {rig[name].failure.message for name in ("one", "two", "three")} == {
        "the binder refused: a: Insufficient cpu"
    }


def test_a_pod_that_is_named_twice_voids_it(rig):
    rig.commit(proposal(rig, (bind(rig, "one"), bind(rig, "one"))))
    assert rig.decisions() == []


def test_a_delete_between_check_and_commit_voids_all_of_it(rig):
    outcomes = rig.binder.judge([proposal(rig, (bind(rig, "one"), preempt(rig, "three"), bind(rig, "two")))])
    rig.send(deleted("Pod", "two"))
    rig.append(BINDER, *outcomes)
    assert (len(outcomes[0].steps), rig.decisions(), rig["three"].nominated) == (3, [], "")
