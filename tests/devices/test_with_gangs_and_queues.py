"""Fractions of GPUs in gangs, and against quotas and limits."""

from collections import Counter

from tests.support.gpus import gpu_node, gpu_pod
from tests.support.manifests import GPU
from tests.support.rig import Rig, deleted
from tests.support.sharing import GROUP_LABEL, REQUIRED_TOPOLOGY, group, in_queue, queue


def gang(*shares, annotations=None, **fields):
    members = [gpu_pod(f"gang-{n}", share, labels={GROUP_LABEL: "gang"}, **fields) for n, share in enumerate(shares)]
    return [group("gang", len(shares), annotations=annotations), *members]


def jobs(name, count, share):
    return [gpu_pod(f"{name}-{n}", share, labels=in_queue(name)) for n in range(count)]


def loads(rig, prefix=""):
    """By node and device."""
    shares = Counter()
    for pod in rig.state.pods.values():
        if pod.placed and pod.name.startswith(prefix):
            shares.update({f"{pod.node}{each.item}": each.share for each in pod.assigned})
    return shares


def let_victims_leave(rig):
    victims = [pod.name for pod in rig.state.pods.values() if pod.evicted]
    rig.send(*(deleted("Pod", name) for name in victims))
    rig.settle()
    return victims


def test_a_gang_of_fractions_starts_whole_when_a_share_frees():
    rig = Rig(gpu_node("a", 2), gpu_pod("first", 0.2))
    rig.settle()
    rig.send(*gang(0.5, 0.5, 0.5, 0.5))
    rig.settle()
    assert not loads(rig, "gang")
    rig.finish("first")
    rig.settle()
    assert loads(rig) == {"a0": 1000, "a1": 1000}


def test_a_gang_is_packed_from_its_largest_fraction_if_its_own_order_fails():
    rig = Rig(gpu_node("a", 2), *gang(0.3, 0.3, 0.7, 0.7))
    rig.settle()
    assert loads(rig) == {"a0": 1000, "a1": 1000}


def test_a_gang_of_fractions_takes_the_tightest_domain():
    nodes = [gpu_node(name, gpus, labels={"rack": name}) for name, gpus in {"a": 8, "b": 1, "c": 2, "d": 4}.items()]
    rig = Rig(*nodes, *gang(0.5, 0.5, 0.5, annotations={REQUIRED_TOPOLOGY: "rack"}))
    rig.settle()
    assert loads(rig) == {"c0": 1000, "c1": 500}


def test_a_gang_of_fractions_preempts_only_the_sharers_that_it_must():
    rig = Rig(gpu_node("a", 2), *(gpu_pod(f"low-{n}", 0.5) for n in range(4)))
    rig.settle()
    rig.send(*gang(0.5, 0.5, 0.5, priority=10))
    rig.settle()
    assert len(let_victims_leave(rig)) == 3
    assert (loads(rig, "gang").total(), loads(rig)) == (1500, {"a0": 1000, "a1": 1000})


def test_a_gang_of_fractions_holds_its_room_against_smaller_ones():
    rig = Rig(gpu_node("a", 2), gpu_pod("first", 0.6))
    rig.settle()
    rig.send(*gang(0.8, 0.8, schedulerName="asched-batch"))
    rig.settle()
    rig.send(gpu_pod("late", 0.4))
    rig.settle()
    assert rig["late"].node == ""
    rig.finish("first")
    rig.settle()
    assert loads(rig) == {"a0": 800, "a1": 800}


def test_fractions_add_up_against_a_limit():
    rig = Rig(gpu_node("a", 4), queue("team", limit={GPU: 1}), *jobs("team", 4, 0.3))
    rig.settle()
    assert (loads(rig).total(), rig["team-3"].failure.reason) == (900, "OverLimit")
    rig.finish("team-0")
    rig.settle()
    assert rig["team-3"].node == "a"


def test_queues_divide_shared_gpus_by_weight():
    queues = queue("x", weight=1), queue("y", weight=3)
    rig = Rig(gpu_node("a", 2), *queues, *jobs("x", 8, 0.25), *jobs("y", 8, 0.25))
    rig.settle()
    assert (loads(rig, "x").total(), loads(rig, "y").total()) == (500, 1500)


def test_a_queue_reclaims_its_quota_in_fractions_and_no_more():
    rig = Rig(gpu_node("a", 2), *(queue(name, quota={GPU: 1}) for name in "xy"), *jobs("x", 4, 0.5))
    rig.settle()
    rig.send(*jobs("y", 3, 0.5))
    rig.settle()
    assert len(let_victims_leave(rig)) == 2
    assert (loads(rig, "x").total(), loads(rig, "y").total()) == (1000, 1000)
    assert let_victims_leave(rig) == []
