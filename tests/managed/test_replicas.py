import random

import pytest

from tests.managed.bench import Bench, workload
from tests.support.manifests import node, taint


def deployment(version="1", **spec):
    return workload("Deployment", container={"command": ["serve", version]}, **spec)


def daemon_set(version="1", **spec):
    return workload("DaemonSet", container={"command": ["serve", version]}, **spec)


def versions(bench):
    return sorted(bench.command(name).command[1] for name in bench.live)


def hosts(bench, names=None):
    affinities = (
        bench.live[name]["spec"]["affinity"]["nodeAffinity"] for name in (bench.live if names is None else names)
    )
    terms = (each["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] for each in affinities)
    return sorted(term["matchFields"][0]["values"][0] for [term] in terms)


def roll(bench, seed):
    """Starts and stops pods in a random order. Returns the most that existed, and the fewest that served."""
    dice = random.Random(seed)
    most, fewest = len(bench.live), len(bench.running - set(bench.stopping))
    while changing := sorted({*bench.stopping, *(bench.live.keys() - bench.running)}):
        name = dice.choice(changing)
        if name in bench.stopping:
            bench.fail(name, reason="Deleted")
        else:
            bench.run(name)
        if dice.random() < 0.2:
            bench.fail_over()
        most = max(most, len(bench.live))
        fewest = min(fewest, len(bench.running - set(bench.stopping)))
    return most, fewest


def test_a_deployment_keeps_its_replicas_and_follows_their_number():
    bench = Bench(deployment(replicas=3))
    bench.run()
    first, second, _ = bench.live
    bench.evict(first, "Preempted")
    assert len(bench.live) == 4
    bench.fail(first, reason="Preempted")
    bench.succeed(second)
    assert len(bench.live) == 2
    bench.step(1)
    assert len(bench.live) == 3
    bench.apply(deployment(replicas=1))
    bench.finish_stopping()
    assert set(bench.live) == bench.running
    bench.apply(deployment())
    assert len(bench.live) == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("strategy", "most", "fewest"),
    [
        ({}, 13, 8),
        ({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, 11, 10),
        ({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "35%"}}, 10, 7),
        ({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "1%"}}, 10, 9),
        ({"type": "Recreate"}, 10, 0),
    ],
)
def test_a_rollout_uses_its_limits_and_keeps_within_them(strategy, most, fewest, seed):
    bench = Bench(deployment(replicas=10, strategy=strategy))
    bench.run()
    bench.apply(deployment("2", replicas=10, strategy=strategy))
    assert roll(bench, seed) == (most, fewest)
    assert versions(bench) == ["2"] * 10
    assert len(bench.controller.workloads[bench.uid].definition.revisions) == 1


def test_a_version_that_never_starts_leaves_the_old_one_serving_and_can_be_rolled_back():
    bench = Bench(deployment(replicas=2))
    bench.run()
    bench.apply(deployment("bad", replicas=2))
    for _ in range(4):
        bench.fail(*(bench.live.keys() - bench.running))
        bench.step(60)
    assert (versions(bench), bench.stopping) == (["1", "1", "bad"], [])
    bench.apply(deployment(replicas=2))
    assert roll(bench, 0)[1] == 2
    assert versions(bench) == ["1", "1"]


def test_a_new_pod_counts_only_after_min_ready_seconds():
    bench = Bench(deployment(minReadySeconds=5))
    bench.run()
    bench.step(5)
    bench.apply(deployment("2", minReadySeconds=5))
    bench.run()
    bench.step(4)
    assert not bench.stopping
    bench.step(1)
    assert len(bench.stopping) == 1


def test_a_paused_deployment_scales_but_does_not_roll():
    bench = Bench(deployment())
    bench.run()
    bench.apply(deployment("2", replicas=2, paused=True))
    assert (versions(bench), bench.stopping) == (["1", "1"], [])


def test_a_daemon_set_follows_the_nodes():
    ssd = {"disk": "ssd"}
    bench = Bench(nodes=())
    bench.set_nodes(node("a", labels=ssd), node("b", labels=ssd, unschedulable=True), node("plain"))
    bench.apply(daemon_set(pod={"nodeSelector": ssd}))
    assert hosts(bench) == ["a", "b"]
    barred = [taint("reserved", "NoSchedule")]
    bench.set_nodes(
        node("a", labels=ssd, taints=barred), node("plain", labels=ssd), node("d", labels=ssd, taints=barred)
    )
    assert (hosts(bench), hosts(bench, bench.stopping)) == (["a", "b", "plain"], ["b"])


def test_a_daemon_that_ends_comes_back_on_its_node():
    bench = Bench(daemon_set())
    bench.fail(next(iter(bench.live)), reason="StartError")
    assert hosts(bench) == ["b"]
    bench.step(1)
    assert hosts(bench) == ["a", "b"]


@pytest.mark.parametrize(
    ("strategy", "limits", "version"),
    [
        ({}, (4, 3), "2"),
        ({"rollingUpdate": {"maxUnavailable": "50%"}}, (4, 2), "2"),
        ({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}, (5, 4), "2"),
        ({"type": "OnDelete"}, (4, 4), "1"),
    ],
)
def test_a_daemon_set_rolls_node_by_node(strategy, limits, version):
    bench = Bench(daemon_set(updateStrategy=strategy), nodes="abcd")
    bench.run()
    bench.apply(daemon_set("2", updateStrategy=strategy))
    assert roll(bench, 0) == limits
    assert (hosts(bench), versions(bench)) == (list("abcd"), [version] * 4)
