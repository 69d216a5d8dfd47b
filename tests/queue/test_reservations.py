"""Under `asched-batch`, room is held for the first pod in line, and short pods may use it meanwhile."""

from collections import Counter

import pytest
from msgspec.structs import replace

from asched.commit.committer import Expiry
from asched.explain.report import report
from asched.explain.waiting import Held
from asched.objects.pod import Reservation
from asched.state.records import BINDER, Bind, Fail
from tests.support import manifests as m
from tests.support.rig import Rig, deleted

PATIENCE_S = 600


def job(name, cpu, deadline_s=None, **spec):
    return m.pod(name, cpu=str(cpu), activeDeadlineSeconds=deadline_s, **{"schedulerName": "asched-batch"} | spec)


def owned_by(kind):
    return {"ownerReferences": [{"kind": kind, "name": "owner", "controller": True}]}


def fleet(deadline_s=600, **settings):
    """Four nodes of 8 CPUs. Only `a` has room, 2 CPUs, and that is held for `whole`."""
    running = [job(f"on-{node}", 6 if node == "a" else 8, deadline_s, node=node) for node in "abcd"]
    rig = Rig(*(m.node(name, cpu="8") for name in "abcd"), *running, job("whole", 8), **settings)
    rig.settle()
    assert rig["whole"].nominated == "a"
    return rig


def explained(rig, name):
    return report(rig.workers["w1"].engine, rig.state, rig[name])


@pytest.mark.parametrize("profile", ["asched-batch", "default-scheduler"])
@pytest.mark.parametrize(("deadline_s", "node"), [(300, "a"), (600, "a"), (601, ""), (900, ""), (None, "")])
def test_a_pod_backfills_only_if_it_ends_before_the_room_is_ready(profile, deadline_s, node):
    rig = fleet()
    rig.send(job("small", 2, deadline_s, schedulerName=profile))
    rig.settle()
    assert (rig["small"].node, rig["whole"].nominated) == (node, "a")


def test_nothing_backfills_where_a_pod_in_the_way_has_no_deadline():
    rig = fleet(deadline_s=None)
    rig.send(job("small", 2, 1))
    rig.settle()
    assert rig["small"].node == ""


def test_a_pod_of_higher_priority_may_take_held_room():
    rig = fleet()
    rig.send(job("urgent", 2, priority=1))
    rig.settle()
    assert rig["urgent"].node == "a"


def test_the_holder_gets_the_room_and_evicts_nobody():
    rig = fleet()
    rig.send(job("small", 2))
    rig.settle()
    rig.finish("on-a")
    rig.settle()
    assert rig.decisions() == [("whole", "a", "")]


def test_a_waiting_pod_backfills_room_that_frees_on_the_held_node():
    rig = fleet()
    rig.send(job("first", 2, 100), job("long", 2, 900), job("second", 2, 100))
    rig.settle()
    rig.now = 100
    rig.finish("first")
    rig.settle()
    assert (rig["long"].node, rig["second"].node) == ("", "a")
    rig.now = 200
    rig.finish("second")
    rig.settle()
    assert rig["long"].node == ""


def test_only_the_first_in_line_holds_room_and_the_next_follows():
    rig = fleet()
    rig.send(job("next", 8), job("last", 8))
    rig.settle(5)
    assert list(rig.state.lifecycle.reserving) == ["default/whole"]
    rig.finish("on-a")
    rig.settle()
    rig.settle(1)
    assert list(rig.state.lifecycle.reserving) == ["default/next"]


def test_the_next_reserves_before_a_later_pod_gets_the_room_that_the_last_holder_left():
    rig = Rig(
        m.node("n", cpu="8"), job("running", 8, 600, node="n"), job("first", 6), job("second", 8), job("small", 2)
    )
    rig.settle()
    rig.finish("running")
    rig.settle()
    assert (rig["first"].node, rig["second"].nominated, rig["small"].node) == ("n", "n", "")


def test_a_pod_of_higher_priority_takes_over_the_turn():
    rig = fleet()
    rig.send(job("urgent", 8, priority=1, preemptionPolicy="Never"))
    rig.settle()
    assert list(rig.state.lifecycle.reserving) == ["default/urgent"]


def test_the_reservation_moves_to_a_node_that_is_ready_sooner():
    running = [job("long", 4, 500, node="a"), job("longer", 4, 590, node="b"), job("short", 4, 100, node="b")]
    rig = Rig(m.node("a", cpu="8"), m.node("b", cpu="8"), *running, job("whole", 8))
    rig.settle()
    assert rig["whole"].nominated == "a"
    rig.finish("longer")
    rig.settle()
    assert (rig["whole"].nominated, rig["whole"].reservation.ready_at) == ("b", 100)


@pytest.mark.parametrize(
    "hopeless",
    [
        pytest.param(job("hopeless", 9), id="larger than any node"),
        pytest.param(job("hopeless", 8), id="too large beside the daemon"),
        pytest.param(job("hopeless", 7, nodeSelector={"pool": "none"}), id="no node suits it"),
        pytest.param(job("hopeless", 7, host_port=80), id="the daemon has its port"),
        pytest.param(job("hopeless", 7, affinity=m.affinity(m.pod_term({"app": "none"}))), id="it lacks company"),
    ],
)
def test_a_pod_that_could_never_fit_holds_no_room_and_leaves_the_turn_to_the_next(hopeless):
    daemon = job("daemon", 1, node="n", host_port=80, metadata=owned_by("DaemonSet"))
    rig = Rig(m.node("n", cpu="8"), daemon, job("running", 4, node="n"), hopeless, job("large", 7))
    rig.settle()
    rig.settle(1)
    assert list(rig.state.lifecycle.reserving) == ["default/large"]


def test_a_node_with_jobs_in_the_way_is_preferred_to_one_with_a_service():
    service = job("service", 1, node="a", metadata=owned_by("ReplicaSet"))
    rig = Rig(m.node("a"), m.node("b"), service, job("running", 4, node="b"), job("whole", 4))
    rig.settle()
    assert rig["whole"].nominated == "b"


def test_a_reservation_with_no_progress_moves_with_twice_the_patience_and_at_last_passes_the_turn_on():
    rig = fleet(deadline_s=None)
    rig.send(job("next", 7))
    held_s = Counter()
    for _ in range(75):
        rig.send(m.service("clock", {"at": str(rig.now)}))
        rig.settle()
        held_s.update(
            {(rig.state.pods[key].name, rig.state.pods[key].nominated): 60 for key in rig.state.lifecycle.reserving}
        )
        rig.now += 60
    moves = [(node, seconds) for (name, node), seconds in held_s.items() if name == "whole"]
    assert moves == [("a", PATIENCE_S), ("d", 2 * PATIENCE_S), ("c", 4 * PATIENCE_S)]
    assert list(rig.state.lifecycle.reserving) == ["default/next"]


def test_room_that_frees_on_the_held_node_is_progress():
    rig = Rig(m.node("n"), *(job(f"running-{number}", 1, node="n") for number in range(4)), job("whole", 4))
    for number in range(3):
        rig.settle()
        rig.now += PATIENCE_S - 1
        rig.finish(f"running-{number}")
    rig.settle()
    assert (rig["whole"].nominated, rig["whole"].reservation.stalls) == ("n", 0)


def test_a_reservation_outlasts_every_service():
    rig = fleet()
    rig.start_worker("w1")
    rig.start_binder(Expiry())
    rig.start_lender("successor")
    rig.send(job("small", 2))
    rig.settle(1)
    assert (rig["small"].node, rig["whole"].nominated, rig["whole"].reservation.ready_at) == ("", "a", 600)


def test_the_binder_keeps_held_room_from_a_worker_that_has_not_heard_of_it():
    rig = fleet()
    rig.send(job("small", 2))
    proposal = rig.propose()
    rig.commit(replace(proposal, placements=[(Bind("default/small", rig["small"].uid, "a"),)]))
    assert rig["small"].node == ""


def test_the_binder_refuses_a_backfill_for_which_time_has_run_out():
    rig = fleet()
    rig.send(job("small", 2, 600))
    rig.committer.receive(rig.propose())
    rig.now = 1
    rig.append(BINDER, *rig.committer.records(1, 1))
    rig.settle()
    assert (rig["small"].node, rig["small"].failure.reason) == ("", "Unschedulable")


@pytest.mark.parametrize(("cpu", "turn_is_free"), [(8, False), (9, True)])
def test_the_binder_refuses_a_second_reservation_and_one_that_could_never_be_met(cpu, turn_is_free):
    rig = fleet()
    if turn_is_free:
        rig.send(deleted("Pod", "whole"))
    rig.send(job("other", cpu))
    proposal = rig.propose()
    claim = Fail("default/other", rig["other"].uid, proposal.steps[0].failure, "b", Reservation(600, 1, 600, 1200))
    rig.commit(replace(proposal, placements=[(claim,)]))
    assert rig["other"].nominated == ""


def test_explain_shows_the_held_room_the_place_in_line_and_whom_a_pod_waits_for():
    rig = fleet()
    rig.now = 100
    rig.send(job("huge", 9), job("long", 2, 900), job("minor", 3, priority=-1), job("fourth", 3))
    rig.settle()
    assert explained(rig, "whole").held == Held(["a"], 500, 500 + PATIENCE_S)
    places = [explained(rig, name).place_in_line for name in ("whole", "huge", "long", "fourth", "minor")]
    assert places == [1, None, 2, 3, 4]
    (kept_out,) = (group for group in explained(rig, "long").refused if group.nodes == ["a"])
    assert kept_out.detail.startswith("the room is held for default/whole, which starts within 8m20s")


@pytest.mark.parametrize(("scale", "node"), [(1, "many"), (10, "one")])
def test_a_long_wait_goes_to_the_node_with_fewer_pods_in_the_way(scale, node):
    many = [job(f"small-{number}", 1, scale * 500, node="many") for number in range(8)]
    rig = Rig(m.node("many", cpu="8"), m.node("one", cpu="8"), *many, job("large", 8, scale * 600, node="one"))
    rig.send(job("whole", 8))
    rig.settle()
    assert rig["whole"].nominated == node
