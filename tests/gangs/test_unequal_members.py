"""Gangs whose members differ in what they ask for, in their queue or in their priority."""

import pytest

from tests.gangs.test_gangs import bound, nodes
from tests.gangs.test_queues import evictions, jobs, let_victims_leave, running
from tests.support import manifests as m
from tests.support.gpus import gpu_node
from tests.support.manifests import GPU
from tests.support.rig import Rig
from tests.support.sharing import group, in_queue, member, queue


@pytest.mark.parametrize("launcher", [0, 2])
def test_a_launcher_that_asks_for_no_gpu_does_not_keep_its_gang_from_reclaiming(launcher):
    rig = Rig(gpu_node("n", 4), queue("a", quota={GPU: 2}), queue("b"), *jobs("b", 4))
    rig.settle()
    gpus = [None if number == launcher else {GPU: "1"} for number in range(3)]
    rig.send(group("a", 3), *(member("a", n, labels=in_queue("a"), cpu="1", resources=gpus[n]) for n in range(3)))
    rig.settle()
    let_victims_leave(rig)
    assert running(rig) == {"a": 3, "b": 2}


def test_a_gang_in_two_queues_starts_when_the_limit_of_either_allows_it():
    rig = Rig(gpu_node("n", 8), queue("a"), queue("b", limit={GPU: 1}), *jobs("b", 1))
    rig.settle()
    members = [member("job", n, labels=in_queue(name), resources={GPU: "1"}) for n, name in enumerate("ab")]
    rig.send(group("job", 2), *members)
    rig.settle()
    assert bound(rig) == ["b-0"]
    rig.finish("b-0")
    rig.settle()
    assert bound(rig) == ["job-0", "job-1"]


@pytest.mark.parametrize("priorities", [(9, 0), (0, 9)])
def test_the_free_room_is_left_to_the_member_that_may_not_evict(priorities):
    rig = Rig(*nodes(2), *(m.pod(f"x{n}", cpu="1", priority=5, node=f"n{n}") for n in range(2)))
    rig.send(group("job", 2), *(member("job", n, cpu="1", priority=each) for n, each in enumerate(priorities)))
    rig.settle()
    assert evictions(rig) == []
    rig.finish("x0")
    rig.settle()
    let_victims_leave(rig)
    assert bound(rig) == ["job-0", "job-1"]


@pytest.mark.parametrize("hindrance", [{"schedulingGates": [{"name": "wait"}]}, {"nodeSelector": {"no": "where"}}])
def test_a_member_that_the_gang_can_do_without_does_not_keep_it_from_room_that_frees(hindrance):
    members = [member("job", 0, cpu="1", **hindrance), member("job", 1, cpu="1"), member("job", 2, cpu="1")]
    rig = Rig(*nodes(2), m.pod("x", cpu="1", node="n0"), group("job", 2), *members)
    rig.settle()
    assert "Next is job-2" in rig["job-1"].failure.message
    rig.finish("x")
    rig.settle()
    assert bound(rig) == ["job-1", "job-2"]


def test_the_message_names_the_member_that_no_room_would_help():
    members = [member("job", 0, cpu="1"), member("job", 1, cpu="1", nodeSelector={"no": "where"})]
    rig = Rig(*nodes(1), m.pod("x", cpu="1", node="n0"), group("job", 2), *members)
    rig.settle()
    assert "Next is job-1" in rig["job-0"].failure.message
