import pytest
from msgspec.structs import replace

from asched.bus.formats import encode
from asched.commit.binder import Binder
from asched.commit.committer import Expiry
from asched.commit.worker import Worker
from asched.objects.limits import MESSAGE_BYTES
from asched.state.records import BINDER, Bind, Proposal
from tests.support import manifests as m
from tests.support.rig import Log, Rig, deleted

TWO = ("w1", "w2")
DB = {"app": "db"}


def repelling(name, cpu):
    return m.pod(name, cpu=cpu, labels=DB, affinity=m.anti_affinity(m.pod_term(DB)))


def test_a_replaced_pods_proposal_reserves_nothing_and_a_late_delete_does_nothing():
    rig = Rig(m.node("small", cpu="2"), m.pod("db-0", uid="old", cpu="1"))
    stale = rig.propose()
    assert [step.node for step in stale.steps] == ["small"]
    rig.send(m.node("large", cpu="8"), m.pod("db-0", uid="new", cpu="4"))
    rig.commit(stale)
    rig.settle()
    rig.send(deleted("Pod", "db-0", uid="old"), m.pod("whole", cpu="2", nodeSelector={m.HOSTNAME: "small"}))
    rig.settle()
    assert rig["db-0"].uid == "new"
    assert rig.decisions() == [("db-0", "large", ""), ("whole", "small", "")]


def test_a_pod_replaced_between_check_and_commit_leaves_nothing_reserved():
    rig = Rig(m.node("small", cpu="2"), m.pod("db-0", uid="old", cpu="1"))
    outcomes = rig.binder.judge([rig.propose()])
    rig.send(m.pod("db-0", uid="new", cpu="4"))
    rig.append(BINDER, *outcomes)
    rig.send(m.pod("whole", cpu="2"))
    rig.settle()
    assert rig.decisions() == [("whole", "small", "")]


def test_a_node_that_returns_larger_keeps_no_room_for_a_deleted_nominee():
    rig = Rig(m.node("n", cpu="4"), m.pod("low", cpu="3", node="n"), m.pod("high", cpu="4", priority=10))
    rig.settle()
    assert rig["high"].nominated == "n"
    rig.send(deleted("Node", "n"), deleted("Pod", "high"), deleted("Pod", "low"), m.node("n", cpu="8"))
    rig.send(m.pod("big", cpu="7"))
    rig.settle()
    assert rig["big"].node == "n"


def test_of_two_workers_that_take_the_same_room_the_loser_tries_again_at_once():
    rig = Rig(m.node("a", cpu="8"), repelling("one", "1"), repelling("two", "2"), workers=TWO)
    proposals = [rig.propose(loan) for loan in rig.lend()]
    rig.send(m.node("b"))
    assert [len(outcome.steps) for outcome in rig.commit(*proposals)] == [1, 0]
    assert rig.settle() == ["two"]
    assert (rig["one"].node, rig["two"].node, rig.events()) == ("a", "b", [])


def test_a_preemption_is_refused_once_its_budget_is_spent():
    rig = Rig(m.budget("db", DB, allowed=1), workers=TWO)
    for node, priority, labels in (("a", 0, DB), ("b", 0, DB), ("c", 10, None)):
        rig.send(m.node(node), m.pod(f"on-{node}", cpu="4", node=node, priority=priority, labels=labels))
    for name, other in (("first", "b"), ("second", "a")):
        term = {"matchExpressions": [{"key": m.HOSTNAME, "operator": "NotIn", "values": [other]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        rig.send(m.pod(name, cpu="4", priority=1000, affinity={"nodeAffinity": required}))
    first, second = (rig.propose(loan) for loan in rig.lend())
    assert [each.steps[0].nominated for each in (first, second)] == ["a", "b"]
    rig.commit(first)
    assert rig.commit(second)[0].steps == []
    rig.settle()
    assert rig.decisions() == [("on-a", "a", "Preempted"), ("on-c", "c", "Preempted")]


@pytest.mark.parametrize("loans", [pytest.param(1, id="in the same loan"), pytest.param(2, id="in the next loan")])
def test_a_pod_that_failed_behind_a_refused_proposal_is_tried_again_at_once(loans):
    rig = Rig(m.node("n", cpu="4"), m.pod("ahead", cpu="3", host_port=80))
    proposals = [rig.propose()] if loans == 2 else []
    rig.send(m.pod("behind", cpu="2"))
    proposals.append(rig.propose())
    assert not isinstance(proposals[-1].steps[-1], Bind)
    rig.send(m.pod("squatter", host_port=80, node="n"))
    for proposal in proposals:
        rig.commit(proposal)
    rig.settle()
    assert (rig["behind"].node, rig["behind"].attempts) == ("n", 0)


def test_a_pod_that_failed_behind_a_lost_proposal_does_not_wait_for_the_flush():
    rig = Rig(m.node("n", cpu="4"), m.pod("ahead", cpu="3"))
    rig.propose()
    rig.send(m.pod("behind", cpu="2"))
    rig.commit(rig.propose())
    rig.send(deleted("Pod", "ahead"))
    rig.settle(1)
    assert rig["behind"].node == "n"


def test_a_pod_that_failed_behind_one_that_was_then_deleted_does_not_wait_for_the_flush():
    rig = Rig(m.node("n", cpu="4"), m.pod("ahead", cpu="3"), m.pod("behind", cpu="2"))
    outcomes = rig.binder.judge([rig.propose()])
    rig.send(deleted("Pod", "ahead"))
    rig.append(BINDER, *outcomes)
    rig.settle(1)
    assert rig.decisions() == [("behind", "n", "")]


def test_a_repeated_proposal_binds_once():
    rig = Rig(m.node("n"), m.pod("web"))
    proposal = rig.propose()
    rig.commit(proposal, proposal)
    rig.commit(proposal)
    assert rig.decisions() == [("web", "n", "")]


def test_a_nomination_and_a_binding_of_one_pod_in_one_entry_do_not_overfill_a_node():
    rig = Rig(m.node("a"), m.pod("low", cpu="4", node="a"), m.pod("high", cpu="4", priority=10))
    preemption = rig.propose()
    rig.send(m.node("b"), m.pod("tiny"), m.pod("rival", cpu="4"))
    wishes = [("high", "b"), ("tiny", "a"), ("rival", "b")]
    placements = [(Bind(rig[name].key, rig[name].uid, node),) for name, node in wishes]
    rig.commit(preemption, replace(preemption, token="other", worker="w2", placements=placements))
    assert [rig["high"].node, rig["rival"].node].count("b") == 1


def test_a_nomination_that_crosses_a_change_of_class_does_not_outlast_the_binding():
    rig = Rig(m.node("n"), m.pod("low", cpu="4", node="n"), m.pod("high", cpu="3", priority=10))
    outcomes = rig.binder.judge([rig.propose()])
    rig.send(m.pod("high", cpu="3", priorityClassName="gold"))
    rig.append(BINDER, *outcomes)
    rig.send(m.priority_class("gold", 10))
    rig.finish("low")
    rig.settle(20)
    for rival in m.pod("tiny"), m.pod("rival", cpu="3", priority=20, preemptionPolicy="Never"):
        rig.send(rival)
        rig.settle()
    assert (rig["high"].node, rig["rival"].node, rig["high"].nominated) == ("n", "", "")


def test_a_new_binder_ends_the_open_loans():
    rig = Rig(m.node("n", cpu="1"), m.pod("web", cpu="1"))
    rig.propose()
    rig.start_binder(Expiry())
    rig.authors[BINDER] = "successor"
    rig.append(BINDER)
    rig.settle()
    assert rig["web"].node == "n"


def misplaced(proposal):
    """As from a plugin whose answer for one node differs from its answer for all."""
    return replace(proposal, placements=[(replace(step, node="full"),) for step in proposal.steps])


def test_a_refusal_that_nothing_explains_is_a_failure_with_backoff_and_a_reason():
    rig = Rig(m.node("full", cpu="1"), m.node("n"), m.pod("web", cpu="2"))
    proposal = misplaced(rig.propose())
    rig.append(BINDER)  # An entry that changes nothing explains nothing.
    rig.commit(proposal)
    failure = rig["web"].failure
    assert (failure.reason, failure.message) == ("SchedulerError", "the binder refused: full: Insufficient cpu")
    assert rig.places() == {"backoff": 1}


def test_two_refused_loans_cannot_excuse_each_other_for_ever():
    rig = Rig(m.node("full", cpu="1"), m.node("n", cpu="8"), m.pod("one", cpu="2"))
    waiting = [misplaced(rig.propose())]
    rig.send(m.pod("two", cpu="2"))
    for _ in range(6):
        waiting += [misplaced(rig.propose(loan)) for loan in rig.lend()]
        if waiting:
            rig.commit(waiting.pop(0))
    assert rig.places() == {"backoff": 2}


LAX = m.profile(filter={"disabled": [{"name": "TaintToleration"}]})


@pytest.mark.parametrize(
    ("profile", "node", "cause"),
    [
        pytest.param(LAX, m.node("n", taints=[m.taint("gpu")]), "untolerated taint", id="it allows too much"),
        pytest.param(m.profile("other"), m.node("n"), '"default-scheduler" not found', id="it allows too little"),
    ],
)
def test_a_worker_with_another_configuration_fails_the_pod_with_that_reason(profile, node, cause):
    rig = Rig(node, m.pod("web"))
    rig.workers["w1"] = Worker(rig.state, Rig(profiles=[profile]).configuration, "w1")
    rig.settle()
    assert cause in rig["web"].failure.message
    assert rig["web"].failure.message.endswith("; the worker has another configuration")
    assert (rig.decisions(), rig.places()) == ([], {"backoff": 1})


def test_refusals_that_are_longer_than_their_proposals_still_fit_an_entry():
    gates = [{"name": f"example.com/{number:060}"} for number in range(20)]
    log = Log()
    log.send(m.node("n"), *[m.pod(f"p{number}", schedulingGates=gates) for number in range(1024)])
    binder = Binder(log.state, log.configuration)
    while placements := [(Bind(pod.key, pod.uid, "n"),) for pod in log.state.pods.values() if not pod.failure]:
        (outcome,) = binder.judge([Proposal("token", "w1", log.state.position, "another digest", placements)])
        assert outcome.steps and len(encode(outcome)) < MESSAGE_BYTES // 2
        log.append(BINDER, outcome)


@pytest.fixture
def nominated():
    rig = Rig(m.node("n"), m.pod("low", cpu="3", node="n"), m.pod("high", cpu="4", priority=10))
    rig.settle()
    assert (rig["high"].nominated, rig.decisions()) == ("n", [("low", "n", "Preempted")])
    return rig


def test_a_nomination_holds_the_room_against_lower_priorities(nominated):
    nominated.send(m.pod("small", cpu="1"))
    nominated.settle()
    nominated.finish("low", "Failed")
    nominated.settle(1)
    assert (nominated["high"].node, nominated["small"].node) == ("n", "")


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(deleted("Node", "n"), id="the node goes"),
        pytest.param(m.node("n", cpu="3500m"), id="the node shrinks"),
        pytest.param(m.node("n", taints=[m.taint("gpu")]), id="the node is tainted"),
        pytest.param(m.node("n", unschedulable=True), id="the node is cordoned"),
        pytest.param(m.pod("higher", cpu="4", priority=20), id="a higher priority takes the room"),
    ],
)
def test_a_nomination_that_can_no_longer_come_true_is_cleared(nominated, change):
    nominated.send(change)
    nominated.settle(1)
    assert (nominated["high"].nominated, nominated["high"].node) == ("", "")


def test_a_nomination_is_cleared_when_the_victim_leaves_in_vain():
    rig = Rig(m.node("n"), m.pod("low", cpu="3", node="n"), m.pod("high", cpu="4", priority=10, host_port=80))
    rig.settle()
    rig.send(m.pod("squatter", host_port=80, priority=20, node="n"), m.node("n", labels={"new": "label"}))
    assert (rig.settle(1), rig["high"].failure.plugins, rig["high"].nominated) == (["high"], ("NodePorts",), "n")
    rig.finish("low")
    rig.settle(2)
    assert rig["high"].nominated == ""


def test_the_room_of_a_deleted_nominee_goes_to_those_it_kept_out(nominated):
    nominated.send(m.pod("small", cpu="1"))
    nominated.settle()
    nominated.send(deleted("Pod", "high"))
    nominated.settle(1)
    assert nominated["small"].node == "n"
