"""A reservation keeps its turn and its forecast while the cluster changes around it."""

import pytest

from asched.plugin import Plugin, Reads
from tests.queue.test_reservations import explained, fleet, job, owned_by
from tests.support import manifests as m
from tests.support.rig import Rig, deleted
from tests.user_plugins.builders import enabling


def beside_a_daemon(count):
    """Whole-node jobs of differing sizes, on a node of which a DaemonSet takes a little: they can never fit."""
    daemon = job("daemon", "100m", node="n", metadata=owned_by("DaemonSet"))
    return [m.node("n", cpu="8"), daemon, *(job(f"never-{i}", 8, memory=f"{i + 1}Mi") for i in range(count))]


def test_pods_that_can_never_fit_do_not_delay_the_reservation_of_one_that_can():
    rig = Rig(*beside_a_daemon(50), job("running", 4, 600, node="n"))
    rig.settle()
    rig.send(job("large", 7))
    for _ in range(10):
        rig.settle(1)
    assert rig["large"].nominated == "n"


@pytest.mark.parametrize("longer_s", [None, 86_400])
def test_a_pod_that_has_backfilled_cannot_lengthen_its_deadline(longer_s):
    rig = fleet()
    rig.send(job("small", 2, 300))
    rig.settle()
    assert rig["small"].node == "a"
    rig.send(job("small", 2, longer_s))
    assert rig["small"].deadline_s == 300


def test_backfill_goes_by_the_pods_that_are_still_in_the_way():
    running = [job("long", 4, 900, node="n"), job("short", 4, 100, node="n")]
    rig = Rig(m.node("n", cpu="8"), *running, job("whole", 8), job("filler", 4, 800))
    rig.settle()
    rig.now = 0.5  # Within the holder's backoff.
    rig.finish("long")  # Jobs nearly always end before their deadlines. The node is now ready at 100.
    rig.settle()
    assert rig["filler"].node == ""


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(deleted("Node", "a"), id="its node is deleted"),
        pytest.param(job("whole", 8, labels={"seen": "yes"}), id="it gets a label"),
    ],
)
def test_the_holder_does_not_lose_its_turn_to_a_later_pod(change):
    rig = fleet()
    rig.send(job("next", 7))
    rig.settle()
    rig.settle(5)
    rig.send(change)
    rig.settle()
    rig.settle(5)
    assert list(rig.state.lifecycle.reserving) == ["default/whole"]


class Inconsistent(Plugin):
    name = "Inconsistent"
    reads = Reads(pod_fields=["labels"], node_pods=True)
    is_worker = False

    def filter(self, pod, node):
        return not pod.labels or Inconsistent.is_worker


@pytest.mark.parametrize("deadline_s", [None, 900])
def test_a_pod_that_the_binder_keeps_refusing_comes_to_rest_while_room_is_reserved(monkeypatch, deadline_s):
    reserving = m.profile("asched-batch", multiPoint={"enabled": [{"name": "Reservations"}]})
    rig = fleet(profiles=[*enabling(Inconsistent)["profiles"], reserving])
    propose = rig.propose

    def as_worker(loan):
        with monkeypatch.context() as patch:
            patch.setattr(Inconsistent, "is_worker", True)
            return propose(loan)

    rig.send(m.pod("odd", labels={"a": "b"}, activeDeadlineSeconds=deadline_s))
    for _ in range(20):
        if not (loans := rig.lend()):
            return
        rig.commit(as_worker(loans[0]))
    pytest.fail("tried 20 times with no pause")


@pytest.mark.parametrize("how", ["the holder is deleted", "a pod is released", "a pod is replaced"])
def test_a_pod_in_flight_does_not_take_room_that_frees_in_other_ways(how):
    if how == "the holder is deleted":
        rig = fleet()
    else:
        rig = Rig(m.node("a", cpu="2"), job("running", 2, uid="one"))
        rig.settle()
    rig.send(m.pod("first", cpu="2"))
    rig.settle()
    rig.send(m.pod("later", cpu="2"))
    (loan,) = rig.lend()
    if how == "a pod is released":
        rig.release("running")
    else:
        rig.send(job("running", 2, uid="two") if how == "a pod is replaced" else deleted("Pod", "whole"))
    rig.commit(rig.propose(loan))
    rig.settle()
    assert (rig["first"].node, rig["later"].node) == ("a", "")


def test_nothing_backfills_once_a_pod_with_no_deadline_is_in_the_way():
    rig = fleet()
    rig.send(job("urgent", 1, priority=1))
    rig.settle()
    assert rig["urgent"].node == "a"
    assert (rig["whole"].nominated, explained(rig, "whole").held.starts_in_seconds) != ("a", 600)


def test_a_later_equal_preemptor_does_not_cost_the_holder_its_reservation():
    running = [job("long", 4, 600, node="n", priority=5), job("victim", 2, 600, node="n")]
    rig = Rig(m.node("n", cpu="6"), *running, job("whole", 6, priority=5, preemptionPolicy="Never"))
    rig.settle()
    rig.send(job("filler", 2, 590, priority=5))
    rig.settle()
    rig.now = 30  # The victim's grace period, after which the filler would end at 620, not by 600.
    rig.finish("victim", "Failed")
    rig.settle()
    assert (rig["whole"].nominated, rig["filler"].node) == ("n", "")
