"""Both forms of a plugin give the same answers, and the cache never a stale one."""

from math import isnan
from random import Random

import numpy as np
import pytest

from asched.plugin import Plugin, Reads, quantity
from tests.support.clusters import Simulation, scheduler_with
from tests.user_plugins.builders import enabling, node, pod

OF_NODE = {"pod_annotations": ["tier"], "node_annotations": ["tier"], "node_status": ["usage"]}


class NodeByNode(Plugin):
    name, reads = "Mine", Reads(**OF_NODE)

    def filter(self, pod, node):
        return node.annotations.get("tier") == pod.annotations.get("tier") or node.labels.get("open") == "yes"

    def score(self, pod, node):
        return 100 * quantity(node.status.get("usage", {}).get("cpu"), 0) / node.allocatable["cpu"]


class NodeArrays(Plugin):
    name, reads = "Mine", Reads(**OF_NODE)

    def filter_nodes(self, pod, nodes):
        return (nodes.annotation("tier") == pod.annotations.get("tier")) | (nodes.label("open") == "yes")

    def score_nodes(self, pod, nodes):
        return 100 * np.nan_to_num(nodes.status("usage", "cpu")) / nodes.allocatable("cpu")


class PodsByNode(Plugin):
    name, reads = "Mine", Reads(pod_fields=["requests"], pod_annotations=["tier"], node_pods=True)

    def filter(self, pod, node):
        return node.requested.get("cpu", 0) + pod.requests["cpu"] <= node.allocatable["cpu"] / 2

    def score(self, pod, node):
        return sum(10 for other in node.pods if other.annotations == pod.annotations)


class PodsArrays(Plugin):
    name, reads = "Mine", PodsByNode.reads

    def filter_nodes(self, pod, nodes):
        return nodes.requested("cpu") + pod.requests["cpu"] <= nodes.allocatable("cpu") / 2

    def score_nodes(self, pod, nodes):
        return [PodsByNode.score(self, pod, node) for node in nodes]


def tier(random):
    return random.choice([{}, {"tier": "a"}, {"tier": "b"}])


def change(random):
    """A manifest, and whether to delete it."""
    name, running = f"n{random.randrange(12)}", f"p{random.randrange(20)}"
    if random.random() < 0.4:
        return pod(running, tier(random), node=name, cpu=random.choice(["250m", "1"])), random.random() < 0.3
    status = random.choice([None, {"usage": {"cpu": f"{random.randrange(4000)}m"}}, {"usage": {"cpu": "junk"}}])
    labels = {"open": random.choice(["yes", "no", "no"])}
    return node(name, tier(random), status=status, labels=labels), random.random() < 0.15


@pytest.mark.parametrize("forms", [(NodeByNode, NodeArrays), (PodsByNode, PodsArrays)], ids=["node", "pods"])
def test_both_forms_agree_with_a_fresh_scheduler_while_the_cluster_changes(forms):
    random, present, scores, refused = Random(0), {}, set(), 0
    schedulers = [scheduler_with(config=enabling(form)) for form in forms]
    for _ in range(100):
        changed, deleted = change(random)
        present[changed["metadata"]["name"]] = None if deleted else changed
        for scheduler in schedulers:
            (scheduler.delete if deleted else scheduler.apply)(changed)
        probe = pod("probe", tier(random), cpu=random.choice(["500m", "1500m"]))
        fresh = scheduler_with(*filter(None, present.values()), config=enabling(forms[0])).explain(probe)
        assert [scheduler.explain(probe) for scheduler in schedulers] == [fresh, fresh]
        scores.update(fresh.scores.get("Mine", {}).values())
        refused += ["node(s) didn't pass Mine"] in fresh.rejected.values()
    assert len(scores) > 1 and refused > 10


class Counting(Plugin):
    reads = Reads(pod_annotations=["tier"], node_status=["usage"])
    asked = []  # noqa: RUF012

    def score(self, pod, node):
        self.asked.append(node.name)
        return 0


def test_pods_that_differ_only_in_what_is_undeclared_share_answers_and_only_changed_nodes_are_asked_again():
    scheduler = scheduler_with(node("a"), node("b"), config=enabling(Counting))

    def asked_for(probe):
        Counting.asked.clear()
        assert scheduler.schedule(probe).node
        return sorted(Counting.asked)

    assert asked_for(pod("first", cpu="1")) == ["a", "b"]
    assert asked_for(pod("alike", {"note": "x"}, cpu="2", labels={"app": "other"})) == []
    scheduler.apply(node("b", status={"usage": {"cpu": 1}}))
    assert asked_for(pod("later")) == ["b"]
    assert asked_for(pod("different", {"tier": "a"})) == ["a", "b"]


class Looking(Plugin):
    reads = Reads(pod_fields=["images", "labels", "namespace", "priority", "requests"], node_pods=True)

    def filter(self, pod, node):
        Looking.pod = pod.namespace, pod.labels, pod.priority, pod.requests, pod.images
        Looking.node = node.name, node.allocatable, node.requested, node.images, [each.priority for each in node.pods]
        return True


def test_a_plugin_sees_plain_units_and_a_nodes_pods_in_order_of_name():
    running = pod("z", node="a", cpu="1", priority=2), pod("y", node="a", cpu="250m", priority=1)
    scheduler = scheduler_with(node("a", images={"app:1": 7}), *running, config=enabling(Looking))
    scheduler.explain(pod("new", namespace="shop", labels={"app": "web"}, priority=3, cpu="500m", memory="1Ki"))
    assert Looking.pod == ("shop", {"app": "web"}, 3, {"cpu": 0.5, "memory": 1024}, ("app:1",))
    assert Looking.node == (
        "a",
        {"cpu": 4, "memory": 2**33, "pods": 110},
        {"cpu": 1.25, "pods": 2},
        {"app:1": 7},
        [1, 2],
    )


@pytest.mark.parametrize("form", [PodsByNode, PodsArrays])
def test_a_filter_that_reads_a_nodes_pods_can_be_satisfied_by_preemption(form):
    running = pod("lower", node="a", cpu="1", priority=1), pod("low", node="a", cpu="1", priority=2)
    simulation = Simulation(node("a"), *running, pod("high", cpu="1", priority=9), config=enabling(form))
    assert (simulation.bound, simulation.evicted) == ({"high": "a"}, ["lower"])


def test_a_pending_pod_is_placed_once_its_own_annotation_changes():
    simulation = Simulation(node("a", {"tier": "a"}), pod("web", {"tier": "b"}), config=enabling(NodeArrays))
    assert list(simulation.waiting) == ["web"]
    simulation.send(pod("web", {"tier": "a"}))
    assert simulation.bound == {"web": "a"}


@pytest.mark.parametrize(("value", "number"), [("500m", 0.5), ("2Ki", 2048), ("-1.5", -1.5), (3, 3), (1e-6, 1e-6)])
def test_quantity_reads_numbers_and_kubernetes_spellings(value, number):
    assert quantity(value) == number


@pytest.mark.parametrize(
    "value", [None, "", "junk", "--1", True, [1], 10**400, float("inf")], ids=lambda v: repr(v)[:9]
)
def test_quantity_gives_its_default_for_anything_else(value):
    assert isnan(quantity(value)) and quantity(value, 7) == 7
