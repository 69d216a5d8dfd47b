import pytest

from asched.queue.backoff import backoff_s
from asched.state.records import NODES, WorkerHeartbeat
from tests.support import manifests as m
from tests.support.rig import Rig, deleted

DB = {"app": "db"}
GATE = [{"name": "quota"}]


def test_pods_are_tried_by_priority_and_then_arrival():
    rig = Rig(m.node("n"))
    for name, cpu, priority in [("c", "1m", 0), ("a", "1m", 5), ("d", "2m", 0), ("f", "1m", -1), ("b", "2m", 5)]:
        rig.send(m.pod(name, cpu=cpu, priority=priority))
    rig.send(m.pod("e", cpu="1m", priority=0), m.pod("c", cpu="3m", priority=0))  # A changed pod keeps its turn.
    assert rig.settle() == list("abcdef")


@pytest.mark.parametrize(
    ("attempts", "initial_s", "max_s", "delay_s"),
    [
        pytest.param(1, 1, 10, 1, id="the first failure waits the initial time"),
        pytest.param(2, 1, 10, 2, id="the second twice that"),
        pytest.param(4, 1, 10, 8, id="the fourth eight times"),
        pytest.param(5, 1, 10, 10, id="the wait stops at the maximum"),
        pytest.param(100_000, 1, 10, 10, id="and stays there"),
        pytest.param(3, 0.25, 60, 1, id="fractions"),
        pytest.param(1, 5, 5, 5, id="equal bounds"),
        pytest.param(100_000, 1e-300, 1e300, 1e300, id="extreme bounds"),
    ],
)
def test_backoff_doubles_up_to_the_maximum(attempts, initial_s, max_s, delay_s):
    assert backoff_s(attempts, initial_s, max_s) == delay_s


def failing_again(**settings):
    """A pod that each relabelling of the node wakes in vain."""
    rig = Rig(m.node("n"), m.pod("web", affinity=m.affinity(m.pod_term(DB))), **settings)
    rig.settle()
    return rig


def test_a_pod_that_keeps_failing_waits_out_its_backoff_while_others_are_ready():
    rig = failing_again(podMaxBackoffSeconds=5)

    def tried_beside_a_new_pod(wait_s):
        rig.now += wait_s
        rig.send(m.pod("new", uid=str(rig.now)))
        rig.queue.has_ready(rig.now)
        return "default/web" in rig.queue._places.active

    for attempt, delay_s in enumerate([1, 2, 4, 5, 5]):
        rig.send(m.node("n", labels={"round": str(attempt)}))
        assert (tried_beside_a_new_pod(delay_s - 0.125), tried_beside_a_new_pod(0.125)) == (False, True)
        rig.settle()


def test_a_woken_pod_leaves_backoff_when_no_other_is_ready():
    rig = failing_again()
    rig.send(m.node("n", labels={"round": "1"}))
    assert rig.settle() == ["web"]


def test_pods_that_keep_failing_leave_backoff_early_only_at_a_bounded_rate():
    rig = failing_again()
    tried = 0
    for number in range(500):
        rig.send(m.node("n", labels={"round": str(number)}))
        tried += len(rig.settle())
    assert 0 < tried < 100


@pytest.mark.parametrize(("settings", "flush_s"), [({}, 60), ({"podMaxInUnschedulablePodsSeconds": 5}, 5)])
def test_an_unschedulable_pod_is_tried_again_after_the_flush_time(settings, flush_s):
    rig = Rig(m.node("n"), m.pod("huge", cpu="64"), **settings)
    rig.settle()
    rig.lender.heard(WorkerHeartbeat("w1", leaving=True), 0)
    assert rig.lender.deadline() == flush_s
    assert (rig.settle(flush_s - 0.125), rig.settle(0.125)) == ([], ["huge"])


def test_a_new_pod_does_not_wait_behind_a_whole_flush():
    rig = Rig(m.node("n"), *(m.pod(f"huge-{number}", cpu="64") for number in range(200)))
    rig.settle()
    rig.now = 60
    rig.send(m.pod("new"))
    tried = rig.settle()
    assert "new" in tried and len(tried) < 100
    tried += [name for _ in range(10) for name in rig.settle(0.1)]
    assert len(tried) == len(set(tried)) == 201


@pytest.mark.parametrize(
    ("change", "place"), [(m.node("large", cpu="8"), "backoff"), (m.node("tiny", cpu="1"), "unschedulable")]
)
def test_a_helpful_change_during_the_attempt_is_not_missed(change, place):
    rig = Rig(m.node("n"), m.pod("web", cpu="6"))
    proposal = rig.propose()
    rig.send(change)
    rig.commit(proposal)
    assert rig.places() == {place: 1}


def test_a_change_that_the_attempt_saw_does_not_count():
    rig = Rig(m.node("n"), m.pod("web", cpu="6"))
    (loan,) = rig.lend()
    rig.send(m.pod("blocker", cpu="8", node="large"), m.node("large", cpu="8"))
    rig.commit(rig.propose(loan))
    assert rig.places() == {"unschedulable": 1}


def test_a_pod_wakes_for_company_that_is_bound_right_after_it_failed():
    rig = Rig(m.node("n"), m.pod("web", affinity=m.affinity(m.pod_term(DB))), m.pod("db", labels=DB))
    assert (rig.settle(), rig["web"].node) == (["web", "db", "web"], "n")


def test_a_node_status_that_changes_nothing_requeues_nothing():
    rig = Rig(m.node("n"), m.pod("web", cpu="6"))
    rig.settle()
    rig.send(m.node("n"))
    rig.report("n", m.node("n"))
    assert rig.settle(30) == []
    rig.report("n", m.node("n", cpu="6"))
    assert rig.settle() == ["web"]


CHANGES = {
    "the node grows": m.node("n", cpu="8"),
    "the node is labelled": m.node("n", labels={"disk": "ssd"}),
    "the node pulls an image": m.node("n", images={"app:1": m.MB}),
    "the port's holder leaves": deleted("Pod", "holder"),
    "the database leaves": deleted("Pod", "db"),
    "a cache arrives": m.pod("cache", node="n", labels={"app": "cache"}),
    "a service arrives": m.service("db", DB),
}


@pytest.mark.parametrize(
    ("wish", "helpful"),
    [
        ({"cpu": "6"}, {"the node grows"}),
        ({"cpu": "4"}, {"the node grows"}),
        ({"cpu": "3"}, {"the node grows", "the database leaves", "the port's holder leaves"}),
        ({"host_port": 80}, {"the port's holder leaves"}),
        ({"nodeSelector": {"disk": "ssd"}}, {"the node is labelled"}),
        ({"affinity": m.affinity(m.pod_term({"app": "cache"}))}, {"a cache arrives", "the node is labelled"}),
        ({"affinity": m.anti_affinity(m.pod_term(DB))}, {"the database leaves", "the node is labelled"}),
    ],
)
def test_only_hinted_changes_wake_a_pod(wish, helpful):
    def wakes(change):
        rig = Rig(m.node("n"), m.pod("holder", node="n", cpu="1", host_port=80))
        rig.send(m.pod("db", node="n", cpu="1", labels=DB), m.pod("web", **wish))
        rig.settle()
        rig.send(change)
        return rig.settle(30) == ["web"]

    assert {name for name, change in CHANGES.items() if wakes(change)} == helpful


@pytest.mark.parametrize(
    ("pod", "change"),
    [
        pytest.param(m.pod("web", cpu="64"), m.pod("web", cpu="1"), id="it shrinks"),
        pytest.param(m.pod("web", schedulingGates=GATE), m.pod("web"), id="its gate is removed"),
        pytest.param(m.pod("web", priorityClassName="gold"), m.priority_class("gold", 5), id="its class arrives"),
    ],
)
def test_a_pod_whose_own_spec_changes_is_tried_at_once(pod, change):
    rig = Rig(m.node("n"), pod)
    rig.settle()
    rig.send(change)
    assert (rig.settle(), rig["web"].node, rig["web"].failure) == (["web"], "n", None)


def test_the_first_node_wakes_every_pod():
    rig = Rig(m.pod("web"))
    rig.settle()
    rig.send(m.node("n"))
    assert rig.settle(1) == ["web"]


def test_a_gated_pod_is_never_flushed():
    rig = Rig(m.node("n"), m.pod("web", schedulingGates=GATE))
    assert (rig.settle(), rig.settle(9999)) == (["web"], [])


def test_the_gauge_counts_each_pending_pod_once():
    rig = Rig(m.node("n"), m.pod("gated", schedulingGates=GATE), m.pod("bound"), m.pod("released"))
    rig.send(m.pod("huge", cpu="64"), m.pod("vast", cpu="65"))
    rig.settle()
    rig.release("released")
    rig.send(m.pod("in-flight"))
    rig.lend()
    rig.send(m.pod("ready"))
    rig.send(m.pod("held"), after_nodes=1)
    assert (rig.queue.sizes(), len(rig.queue)) == ({"active": 3, "backoff": 1, "unschedulable": 2, "gated": 1}, 7)
    rig.send(*(deleted("Pod", pod.name) for pod in list(rig.state.pods.values())))
    assert (rig.places(), len(rig.queue), rig.queue.pending_bytes) == ({}, 0, 0)


@pytest.mark.parametrize("after_nodes", [pytest.param(0, id="idle"), pytest.param(1, id="behind the node inbox")])
def test_a_released_pod_is_scheduled_again_after_a_backoff(after_nodes):
    rig = Rig(m.node("n"), m.pod("web"))
    rig.settle()
    rig.send(m.service("db", DB), after_nodes=after_nodes)
    rig.release("web")
    rig.append(NODES, cursor=after_nodes)
    assert (rig.settle(0.875), rig.settle(0.125)) == ([], ["web"])


def test_a_new_queue_tries_every_pending_pod_again():
    rig = Rig(m.node("n"), m.pod("bound"), m.pod("huge", cpu="64"))
    rig.settle()
    rig.send(m.pod("lent", cpu="4"))
    rig.propose()
    rig.start_lender("successor")
    assert (rig.settle(), rig["lent"].node) == (["lent", "huge"], "n")


@pytest.mark.parametrize("sends_heartbeats", [pytest.param(False, id="dead"), pytest.param(True, id="stuck")])
def test_a_workers_pods_are_with_another_within_five_seconds(sends_heartbeats):
    rig = Rig(m.node("n"), m.pod("web"), workers=("w1", "w2"))
    (first,) = rig.lend()
    if not sends_heartbeats:
        del rig.workers[first.worker]
    while not (loans := rig.lend()):
        rig.now += 0.5
        assert rig.now <= 5
    assert [(loan.worker, loan.pods) for loan in loans] == [("w2", first.pods)]


def test_a_worker_that_leaves_hands_its_pods_back_at_once():
    rig = Rig(m.node("n"), m.pod("web"), workers=("w1", "w2"))
    rig.lend()
    del rig.workers["w1"]
    rig.lender.heard(WorkerHeartbeat("w1", leaving=True), 0)
    assert (rig.lender.workers, rig.settle()) == (["w2"], ["web"])


def test_pods_that_a_worker_had_no_time_for_keep_their_turn():
    rig = Rig(m.node("n"), m.pod("a"), m.pod("b"))
    (loan,) = rig.lend()
    rig.send(m.pod("c"))
    rig.commit(rig.workers["w1"].propose(loan, out_of_time=lambda: True))
    assert rig.settle() == ["b", "c"]


def test_equal_pods_are_with_one_worker_at_a_time():
    rig = Rig(m.node("n"), *(m.pod(f"pod-{number}") for number in range(100)), workers=("w1", "w2"))
    assert [loan.worker for loan in rig.lend()] == ["w1"] * 3


def test_a_lower_priority_does_not_overtake_pods_that_wait_for_a_busy_worker():
    rig = Rig(m.node("n"), *(m.pod(f"high-{number}", priority=1) for number in range(100)), workers=("w1", "w2"))
    rig.send(m.pod("low"))
    assert "default/low" not in [key for loan in rig.lend() for key in loan.pods]


def test_pods_deleted_while_no_worker_runs_are_not_lent():
    rig = Rig(m.node("n"), m.pod("first"))
    for number in range(1100):
        rig.send(m.pod("passing", uid=str(number)))
    assert rig.settle() == ["first", "passing"]


def test_a_pod_waits_until_log_has_the_nodes_stored_before_it():
    rig = Rig(m.node("old"), m.pod("earlier"))
    rig.send(m.pod("later"), after_nodes=2)
    assert rig.settle() == ["earlier"]
    rig.send(m.node("new"), cursor=1)
    assert rig.settle(9999) == []
    rig.send(deleted("Node", "old"), cursor=2)
    assert (rig.settle(), rig["later"].node) == (["later"], "new")


@pytest.mark.parametrize("uid", [pytest.param("1", id="changed"), pytest.param("2", id="replaced")])
def test_a_pod_that_takes_the_place_of_a_lent_one_waits_for_those_nodes_too(uid):
    rig = Rig(m.node("old"), m.pod("web", uid="1"), m.pod("other"))
    (loan,) = rig.lend()
    rig.send(m.pod("web", uid=uid, cpu="1"), after_nodes=1)
    rig.commit(rig.propose(loan))
    assert rig.decisions() == [("other", "old", "")]


@pytest.mark.parametrize(("tried", "next_size"), [(1, 16), (20, 20)])
def test_one_slow_pod_only_halves_a_workers_loans(tried, next_size):
    rig = Rig(m.node("n"), *(m.pod(f"pod-{number}") for number in range(32)))
    (loan,) = rig.lend()
    laps = iter(range(1, 33))
    rig.commit(rig.workers["w1"].propose(loan, out_of_time=lambda: next(laps) == tried))
    rig.send(*(m.pod(f"later-{number}") for number in range(32)))
    assert len(rig.lend()[0].pods) == next_size
