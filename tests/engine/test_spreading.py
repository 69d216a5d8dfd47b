"""Ties go round robin, and pods that request nothing still spread."""

from collections import Counter
from itertools import permutations

import pytest

from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import configuration, node, pod, profile

BOTH = pytest.mark.parametrize("name", ["default-scheduler", "asched-classic"])
UNSCORED = configuration(profile(scores={}))


def place(scheduler, count, **fields):
    return [scheduler.schedule(pod(f"new-{number}", **fields)).node for number in range(count)]


def add_ons(counts):
    return [
        pod(f"add-on-{name}-{number}", node=name, cpu="100m", memory="200Mi")
        for name, count in counts.items()
        for number in range(count)
    ]


@pytest.mark.parametrize("arrival", list(permutations("abc")))
def test_ties_go_round_robin_in_descending_order_of_name_however_the_nodes_arrived(arrival):
    assert place(scheduler_with(*map(node, arrival), config=UNSCORED), 7) == list("cbacbac")


@pytest.mark.parametrize("name", ["default-scheduler", "asched-pack", "asched-classic"])
def test_every_profile_takes_its_turn_among_the_best_nodes_only(name):
    scheduler = scheduler_with(*map(node, "abc"), node("d", taints=[{"key": "k", "effect": "NoSchedule"}]))
    picks = []
    for _ in range(4):
        picks += place(scheduler, 1, schedulerName=name)
        scheduler.delete(pod("new-0"))
    assert picks == list("cbac")


def test_the_counter_rises_with_each_pick_and_with_nothing_else():
    scheduler = scheduler_with(*map(node, "abc"), config=UNSCORED)
    assert scheduler.schedule(pod("no-tie", nodeSelector={"kubernetes.io/hostname": "a"})).node == "a"
    assert scheduler.schedule(pod("too-large", cpu="100")).node is None
    assert scheduler.explain(pod("new")).node == scheduler.schedule(pod("new")).node == "b"


def test_the_same_input_gives_the_same_decisions():
    nodes = [node(f"n{number}", cpu=str(2 + number % 3)) for number in range(12)]
    pods = [pod(f"p{number}", cpu=f"{100 * (1 + number % 7)}m") for number in range(60)]
    bound = Simulation(*nodes, *pods).bound
    assert len(bound) == 60 and bound == Simulation(*reversed(nodes), *pods).bound


@BOTH
def test_fifty_empty_pods_reach_all_five_nodes_despite_add_ons(name):
    scheduler = scheduler_with(*map(node, "abcde"), *add_ons({"a": 2, "b": 2}))
    placed = Counter(place(scheduler, 50, schedulerName=name))
    assert min(placed[each] for each in "abcde") >= 5


@BOTH
@pytest.mark.parametrize(("cpu", "memory"), [("4", "8Gi"), ("1", "8Gi"), ("1", "3750Mi"), ("64", "256Gi")])
@pytest.mark.parametrize("lightest", "ad")
def test_a_hundred_empty_pods_do_not_pile_onto_the_node_with_fewest_add_ons(name, cpu, memory, lightest):
    held = dict.fromkeys("abcd", 2) | {lightest: 1}
    scheduler = scheduler_with(*(node(each, cpu=cpu, memory=memory) for each in held), *add_ons(held))
    placed = Counter(place(scheduler, 100, schedulerName=name)) + Counter(held)
    assert placed.keys() == held.keys() and max(placed.values()) <= 35


@BOTH
def test_empty_pods_favour_a_nearly_idle_node_over_a_nearly_full_one(name):
    nodes = [node(each, cpu="10", memory="10000Mi") for each in ("full", "idle")]
    held = pod("big", node="full", cpu="9900m", memory="9900Mi"), pod("small", node="idle", cpu="100m", memory="100Mi")
    assert place(scheduler_with(*nodes, *held), 5, schedulerName=name) == ["idle"] * 5
