"""Room that frees goes at once to the first pod in line that fits it, and wakes no other."""

import pytest

from asched.plugin import Plugin, Reads
from asched.queue import offers
from tests.support import manifests as m
from tests.support.rig import Rig, deleted
from tests.support.sharing import group, member
from tests.user_plugins.builders import enabling

DB = {"app": "db"}


def full(*waiting, nodes=("n",), workers=("w1",), **settings):
    """Each node has four slots, which the pods `n-0` to `n-3` take."""
    running = [m.pod(f"{node}-{slot}", cpu="1", node=node) for node in nodes for slot in range(4)]
    rig = Rig(*(m.node(name, labels={"pool": name}) for name in nodes), *running, *waiting, workers=workers, **settings)
    rig.settle()
    return rig


def jobs(count, prefix="job", **spec):
    return [m.pod(f"{prefix}-{number}", cpu="1", **spec) for number in range(count)]


def sizes(count, **spec):
    return [m.pod(f"job-{number}", cpu="1", memory=f"{count - number}Mi", **spec) for number in range(count)]


@pytest.mark.parametrize("waiting", [pytest.param(jobs(30), id="equal"), pytest.param(sizes(30), id="all different")])
def test_each_ending_job_wakes_just_the_next_in_line(waiting):
    rig = full(*waiting)
    for number in range(26):
        rig.send(deleted("Pod", f"n-{number}" if number < 4 else f"job-{number - 4}"))
        assert (rig.settle(), rig[f"job-{number}"].node) == ([f"job-{number}"], "n")


def test_room_goes_by_priority_even_to_a_pod_that_may_not_preempt():
    rig = full(*jobs(3), m.pod("urgent", cpu="1", priority=9, preemptionPolicy="Never"))
    rig.finish("n-0")
    assert rig.settle() == ["urgent"]


def test_a_pod_that_is_too_large_for_the_room_is_passed_and_keeps_its_place():
    rig = full(m.pod("large", cpu="2"), *jobs(3))
    rig.finish("n-0")
    assert rig.settle() == ["job-0"]
    rig.finish("n-1")
    rig.finish("n-2")
    assert rig.settle() == ["large"]


def test_a_new_node_wakes_only_as_many_as_fit_it():
    rig = full(*sizes(30))
    rig.send(m.node("new", cpu="3"))
    assert rig.settle() == ["job-0", "job-1", "job-2"]


def test_the_pods_of_a_full_pool_are_asked_once_about_the_room_of_another(monkeypatch):
    rig = full(*sizes(20, nodeSelector={"pool": "a"}), *jobs(4, "any"), nodes="ab")
    asked, book = [], offers.book_on
    monkeypatch.setattr(offers, "book_on", lambda row, pod, engine: asked.append(pod.name) or book(row, pod, engine))
    for slot in range(4):
        rig.finish(f"b-{slot}")
        assert rig.settle() == [f"any-{slot}"]
    assert len(asked) == len(set(asked)) == 24


def test_a_pod_that_another_rule_keeps_from_free_room_wakes_when_that_rule_passes():
    rig = full(m.pod("web", cpu="1", affinity=m.affinity(m.pod_term(DB))))
    rig.finish("n-0")
    assert rig.settle() == []
    rig.send(m.pod("db", labels=DB, node="n"))
    assert (rig.settle(), rig["web"].node) == (["web"], "n")


def test_a_departure_that_makes_preemption_enough_wakes_the_preemptor():
    running = [m.pod(name, cpu="2", node="n", priority=priority) for name, priority in (("low", 0), ("high", 9))]
    rig = Rig(m.node("n"), *running, m.pod("web", cpu="4", priority=5))
    rig.settle()
    rig.finish("high")
    assert (rig.settle(), rig.decisions()) == (["web"], [("low", "n", "Preempted")])


@pytest.mark.parametrize("change", [deleted("Pod", "n-0"), m.node("n", cpu="5"), m.node("new", cpu="1")])
@pytest.mark.parametrize("newcomer", [m.pod("new", cpu="1"), m.pod("new", cpu="900m")])
def test_a_pod_in_flight_does_not_take_the_room_that_frees_for_a_waiting_one(change, newcomer):
    rig = full(*jobs(1), workers=("w1", "w2"))
    rig.send(newcomer)
    (loan,) = rig.lend()
    rig.send(change)
    rig.commit(rig.propose(loan))
    rig.settle()
    assert (bool(rig["job-0"].node), rig["new"].node) == (True, "")


def test_nor_does_it_pass_an_equal_pod_whose_failure_the_queue_has_yet_to_hear_of():
    rig = full()
    rig.send(m.pod("first", cpu="1"))
    failure = rig.propose()
    rig.send(deleted("Pod", "n-0"), m.pod("second", cpu="1"))
    rig.commit(failure, rig.propose())
    rig.settle()
    assert (rig["first"].node, rig["second"].node) == ("n", "")


def test_a_pod_keeps_its_place_while_it_is_tried_again():
    rig = full(*jobs(1))
    rig.now = 30
    rig.send(m.pod("later", cpu="1"))
    rig.settle()
    rig.now = 60
    retry = rig.propose()
    rig.finish("n-0")
    assert rig.lend() == []
    rig.commit(retry)
    assert (rig.settle(), rig["job-0"].node) == (["job-0"], "n")


def test_while_room_is_on_offer_one_worker_decides_in_the_order_of_the_line():
    rig = full(*sizes(40), nodes="abcdefghij", workers=("w1", "w2", "w3"))
    rig.send(*(deleted("Pod", f"{node}-{slot}") for node in "abcdefghij" for slot in range(4)), m.pod("new", cpu="1"))
    loans = rig.lend()
    assert len({loan.worker for loan in loans}) == 1
    assert [key for loan in loans for key in loan.pods] == [*(f"default/job-{n}" for n in range(40)), "default/new"]


def test_a_new_queue_keeps_the_line_and_offers_the_room_that_freed_meanwhile():
    rig = full(*jobs(5))
    rig.finish("n-0")
    rig.start_lender("successor")
    rig.settle()
    assert [name for name, _, _ in rig.decisions()] == ["job-0"]


def test_a_change_that_helps_one_of_many_equal_pods_helps_them_all():
    rig = Rig(m.node("n"), *(m.pod(f"web-{n}", affinity=m.affinity(m.pod_term(DB))) for n in range(50)))
    rig.settle()
    rig.send(m.node("n", labels={"in": "vain"}))
    assert rig.settle() == ["web-0"]
    rig.send(m.pod("db", labels=DB, node="n"))
    assert rig.settle() == [f"web-{n}" for n in range(50)]


def test_pods_that_fit_nowhere_make_the_queue_keep_no_snapshot():
    rig = full(m.pod("huge", cpu="64"), m.pod("elsewhere", cpu="1", nodeSelector={"pool": "none"}))
    rig.finish("n-0")
    assert (rig.settle(), rig.queue._waiting.offers.has_snapshot) == ([], False)


class Inconsistent(Plugin):
    name, reads = "Inconsistent", Reads(pod_fields=["labels"], node_pods=True)
    is_worker = False

    def filter(self, pod, node):
        return not (pod.labels and Inconsistent.is_worker)


def test_a_pod_that_keeps_failing_on_room_that_it_fits_goes_to_backoff_and_lets_the_next_have_it(monkeypatch):
    rig = full(m.pod("odd", cpu="1", labels=DB), *jobs(1), profiles=enabling(Inconsistent)["profiles"])
    propose = rig.propose

    def as_worker(loan):
        with monkeypatch.context() as patch:
            patch.setattr(Inconsistent, "is_worker", True)
            return propose(loan)

    rig.propose = as_worker
    rig.finish("n-0")
    assert (rig.settle(), rig.places()) == (["odd", "odd", "job-0"], {"backoff": 1})


@pytest.mark.parametrize("waiting", [jobs(1), [group("job", 2), *(member("job", n, cpu="500m") for n in range(2))]])
def test_room_that_freed_after_the_worker_looked_is_no_cause_for_backoff(waiting):
    rig = full(*waiting)
    rig.finish("n-0")
    for _ in range(3):
        (loan,) = rig.lend()
        rig.send(m.pod("intruder", cpu="1", node="n"))
        failure = rig.propose(loan)
        rig.send(deleted("Pod", "intruder"))
        rig.commit(failure)
    rig.settle()
    assert rig["job-0"].node == "n"
