"""`explain` tells of a member what becomes of its gang, and of a pod in a queue what that queue uses."""

import pytest

from asched import Scheduler
from asched.explain.gang import GangFit
from asched.explain.queues import QueueUse
from asched.explain.report import Victim, report
from asched.explain.waiting import Held
from tests.support import manifests as m
from tests.support.commands import asched, asched_json, saved
from tests.support.gpus import gpu_node, gpu_pod
from tests.support.manifests import GPU
from tests.support.rig import Rig
from tests.support.sharing import REQUIRED_TOPOLOGY, gang, in_queue, member, queue


def nodes(count, **fields):
    return [m.node(f"n{number}", cpu="1", **fields) for number in range(count)]


def running(count, **fields):
    return [m.pod(f"low-{number}", cpu="1", node=f"n{number}", **fields) for number in range(count)]


def explained(rig, name):
    engine = rig.workers["w1"].engine
    before = engine.round_robin.picks, dict(engine.snapshot.row_of_pod), list(engine.snapshot.held)
    found = report(engine, rig.state, rig[name])
    assert (engine.round_robin.picks, engine.snapshot.row_of_pod) == before[:2]
    assert sorted(each.key for each in engine.snapshot.held) == sorted(each.key for each in before[2])
    return found


@pytest.mark.parametrize("name", ["job-0", "job-2"])
def test_a_member_that_would_fit_alone_is_pending_for_what_stops_the_next(name):
    rig = Rig(*nodes(2), *gang("job", 3, cpu="1"))
    rig.settle()
    found = explained(rig, name)
    assert (found.verdict, found.node, found.feasible, found.place_in_line) == ("Pending", None, [], 1)
    assert found.gang == GangFit("job", 3, 3, 2, "default/job-2")
    assert found.message == rig[name].failure.message
    assert [(group.reason, group.nodes) for group in found.refused] == [("Insufficient cpu", ["n0", "n1"])]


def test_a_gang_that_fits_goes_where_it_was_said_to():
    rig = Rig(*nodes(5), *gang("job", 4, minimum=3, cpu="1"))
    found = {name: explained(rig, name) for name in ("job-0", "job-2", "job-3")}
    rig.settle()
    assert found["job-0"].gang.nodes == {f"default/job-{n}": rig[f"job-{n}"].node for n in range(3)}
    assert [(each.verdict, len(each.feasible)) for each in found.values()] == [("Fits", 5), ("Fits", 3), ("Fits", 2)]
    assert found["job-2"].node == rig["job-2"].node


def test_a_member_above_the_minimum_is_pending_if_the_others_take_the_room():
    found = explained(Rig(*nodes(2), *gang("job", 3, minimum=2, cpu="1")), "job-2")
    assert (found.verdict, found.gang.fit, found.gang.next) == ("Pending", 2, None)


def test_the_next_member_is_judged_in_the_domain_that_takes_most():
    racks = [m.node(name, cpu="1", labels={"rack": name[0]}) for name in ("a1", "a2", "b1")]
    found = explained(Rig(*racks, *gang("job", 3, cpu="1", annotations={REQUIRED_TOPOLOGY: "rack"})), "job-0")
    assert {group.plugin: group.nodes for group in found.refused} == {
        "NodeResourcesFit": ["a1", "a2"],
        "GangTopology": ["b1"],
    }


@pytest.mark.parametrize(
    ("manifests", "needs", "message"),
    [
        ([member("job", 0)], None, 'podgroup "job" not found'),
        (gang("job", 3)[:2], 3, 'gang "job" needs 3 pods, and only 1 is known'),
    ],
)
def test_a_gang_that_is_not_complete_says_so(manifests, needs, message):
    found = explained(Rig(*nodes(3), *manifests), "job-0")
    assert (found.verdict, found.reason, found.message) == ("Pending", "MissingObject", message)
    assert found.gang == GangFit("job", needs, 1)


def test_a_gangs_victims_are_named_on_every_node_and_then_awaited():
    rig = Rig(*nodes(3), *running(2), *gang("job", 3, cpu="1", priority=5))
    found = explained(rig, "job-0")
    assert (found.verdict, found.gang.fit) == ("Pending", 1)
    assert sorted((each.pod, each.node) for each in found.preemption.victims) == [
        ("default/low-0", "n0"),
        ("default/low-1", "n1"),
    ]
    rig.settle()
    found = explained(rig, "job-0")
    assert (found.verdict, found.preemption) == ("Pending", None)
    assert "still leaving" in found.preemption_message


def test_a_gang_that_would_not_fit_whole_evicts_nobody():
    found = explained(Rig(*nodes(2), *running(2), *gang("job", 3, cpu="1", priority=5)), "job-0")
    assert found.preemption is None
    assert "evicts nobody" in found.preemption_message


def test_a_victims_gang_is_named_on_its_other_nodes_too():
    rig = Rig(*nodes(2), *gang("job", 2, cpu="1"))
    rig.settle()
    rig.send(m.pod("urgent", cpu="1", priority=5))
    assert sorted(each.node for each in explained(rig, "urgent").preemption.victims) == ["n0", "n1"]


def test_all_of_a_gangs_held_nodes_are_named_and_it_takes_one_place_in_line():
    batch = {"schedulerName": "asched-batch"}
    rig = Rig(*nodes(3), *running(1, activeDeadlineSeconds=600), *gang("job", 3, cpu="1", **batch))
    rig.settle()
    rig.send(m.pod("long", cpu="1", **batch))
    rig.settle()
    assert explained(rig, "job-1").held == Held(["n0", "n1", "n2"], 600, 1200)
    kept_out = explained(rig, "long")
    assert kept_out.place_in_line == 2
    assert kept_out.refused[0].detail.startswith("the room is held for the gang of default/job-")


def team(name, count, **fields):
    return [gpu_pod(f"{name}-{number}", 1, labels=in_queue(name), **fields) for number in range(count)]


def test_a_pods_queues_are_shown_with_its_place_within_its_own():
    queues = [queue("org", limit={GPU: 8}), queue("a", parent="org", quota={GPU: 1}), queue("b", weight=3)]
    rig = Rig(gpu_node("n", 5), *queues, *team("b", 6), *team("a", 6))
    rig.settle()
    found = explained(rig, "a-5")
    used = sum(pod.placed for pod in rig.state.pods.values() if pod.name.startswith("a"))
    assert found.place_in_line == 6 - used
    own, above = found.queues
    assert (own.name, own.used[GPU], own.share[GPU], own.quota) == ("a", str(used), "1250m", {GPU: "1"})
    assert (above.name, above.limit) == ("org", {GPU: "8"})


def test_a_reclaim_is_told_from_a_preemption():
    rig = Rig(gpu_node("n", 1), queue("a", quota={GPU: 1}), queue("b"), *team("b", 1, node="n"), *team("a", 1))
    assert explained(rig, "a-0").preemption.victims == [Victim("default/b-0", 0, False, "n", True)]


def test_a_gang_that_a_limit_stops_gives_the_numbers():
    rig = Rig(*nodes(3), queue("a", limit={"cpu": 2}), *gang("job", 3, cpu="1", labels=in_queue("a")))
    found = explained(rig, "job-0")
    assert (found.reason, found.gang.fit, found.refused) == ("OverLimit", 2, [])
    assert "uses 2 of its limit of 2 cpu" in found.message
    assert found.queues[0].used["cpu"] == "0"


def test_the_library_explains_a_member_by_its_gang_and_names_its_queue():
    scheduler = Scheduler()
    group, *members = gang("job", 3, cpu="1", labels=in_queue("a"))
    for manifest in *nodes(2), queue("a", quota={"cpu": 1}), group, *members[:2]:
        scheduler.apply(manifest)
    found = scheduler.explain(members[2])
    assert (found.node, found.gang.fit, list(found.rejected)) == (None, 2, ["n0", "n1"])
    assert found.queues == [QueueUse("a", {"cpu": "0", "pods": "0"}, {"cpu": "2", "pods": "3"}, {"cpu": "1"}, {})]
    scheduler.apply(m.node("new", cpu="1"))
    assert scheduler.explain(members[2]).node == scheduler.schedule(members[2]).node is not None


def test_offline_a_member_is_explained_when_its_gang_is_decided(tmp_path):
    manifests = [*nodes(3), queue("a", quota={"cpu": 2}), *gang("job", 2, cpu="1", labels=in_queue("a"))]
    file = saved(tmp_path / "in.yaml", *manifests, *gang("next", 2, cpu="1"))
    assert asched_json("explain", "-f", file, "job-1")["verdict"] == "Fits"
    assert 'Its gang "job" needs 2 pods, which would go to n' in asched("explain", "-f", file, "job-1").stdout
    text = asched("explain", "-f", file, "next-0").stdout
    assert "Its gang is number 1 in the line of the pods that wait for room in queue default." in text
    assert "Nodes that refuse default/next-1, beside the 1 member that would fit" in text
    assert "by moving default/job-0" in text and "by moving default/next-0" not in text
