"""Under `asched-batch`, a pod goes where it leaves the most GPU usable for the mix that has been seen."""

import random

import pytest
from msgspec import msgpack

from asched import Scheduler
from asched.state.mix import StoredMix
from asched.state.state import State
from tests.support import manifests as m
from tests.support.gpus import gpu_node, gpu_pod
from tests.support.rig import Rig


def job(name, gpus, **fields):
    return gpu_pod(name, gpus, schedulerName="asched-batch", **fields)


def cluster(*manifests, seen=()):
    """`seen` are the GPUs and CPUs of pods that were asked about before, and fitted nowhere."""
    scheduler = Scheduler()
    for number in range(64 if seen else 0):
        gpus, cpu = seen[number % len(seen)]
        assert scheduler.schedule(job(f"seen-{number}", gpus, cpu=str(cpu))).node is None
    for each in manifests:
        scheduler.apply(each)
    return scheduler


@pytest.mark.parametrize(("common", "node"), [(0.5, "has-0.4"), (0.35, "has-0.5")])
def test_a_fraction_spares_the_sliver_that_the_mix_could_use(common, node):
    nodes = [gpu_node(name, 1) for name in ("has-0.4", "has-0.5")]
    running = [job("a", 0.6, node="has-0.4"), job("b", 0.5, node="has-0.5")]
    assert cluster(*nodes, *running, seen=[(common, 1)]).schedule(job("new", 0.1)).node == node


def test_with_no_mix_yet_a_fraction_joins_a_shared_gpu_before_it_takes_a_free_one():
    nodes = gpu_node("fuller", 1), gpu_node("shared", 1)
    scheduler = cluster(*nodes, job("a", 0, cpu="32", node="fuller"), job("b", 0.5, node="shared"))
    assert scheduler.schedule(job("new", 0.5)).node == "shared"


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_pod_does_not_take_the_cpu_that_free_gpus_need(gpus):
    scheduler = cluster(gpu_node("tight", 4, cpu="32"), gpu_node("ample", 4, cpu="96"), seen=[(1, 8)])
    assert scheduler.schedule(job("hungry", gpus, cpu="24")).node == "ample"


def test_whole_gpus_are_packed_by_best_fit():
    rng = random.Random(1)
    free = {f"node-{number}": 8 for number in range(12)}
    scheduler = cluster(*(gpu_node(name, 8, cpu="96") for name in free))
    running = {}
    for number in range(300):
        gpus = rng.choice((1, 1, 2, 2, 4, 4, 4, 8))
        pod = job(f"pod-{number}", gpus, cpu=str(8 * gpus), memory=f"{16 * gpus}Gi")
        node = scheduler.schedule(pod).node
        assert free.get(node) == min((left for left in free.values() if left >= gpus), default=None)
        if node:
            free[node] -= gpus
            running[number] = pod, node, gpus
        if len(running) > 22 or not node:
            pod, node, gpus = running.pop(rng.choice(list(running)))
            scheduler.delete(pod)
            free[node] += gpus


def test_the_image_decides_among_gpu_nodes_that_are_otherwise_alike():
    nodes = [gpu_node(f"node-{n}", 8, images={"app:1": m.MB} if n == 3 else None) for n in range(9)]
    assert cluster(*nodes, seen=[(0.3, 3), (1, 11), (8, 60)]).schedule(job("new", 0.3, cpu="3")).node == "node-3"


def test_a_pod_that_differs_only_in_size_is_scored_by_its_own():
    def scores(*before):
        scheduler = cluster(gpu_node("tight", 4, cpu="32"), gpu_node("ample", 4, cpu="96"), seen=[(1, 8)])
        for each in before:
            scheduler.explain(each)
        return scheduler.explain(job("hungry", 1, cpu="24")).scores["GpuFragmentation"]

    assert scores(job("modest", 1, cpu="1")) == scores() == {"ample": 200, "tight": 0}


def test_the_mix_goes_on_after_a_checkpoint_as_it_would_have():
    rig = Rig(*(job(f"pod-{n}", (0.3, 1, 2)[n % 3], cpu=f"{100 + 37 * n}m") for n in range(11)))
    stored = msgpack.encode([each for each in rig.state.objects() if isinstance(each, StoredMix)])
    restarted = State()
    restarted.restore(rig.state.head(), msgpack.decode(stored, type=list[StoredMix]), ())
    mixes = restarted.catalog.mix, rig.state.catalog.mix
    for number in range(11):
        assert mixes[0].sizes == mixes[1].sizes != ()
        for mix in mixes:
            mix.add(rig[f"pod-{number}"].shape.spec)


def test_the_mix_follows_a_change_in_what_arrives():
    rig = Rig(job("old", 0.3), job("new", 0.7))
    mix = rig.state.catalog.mix
    for name, count in (("old", 20_000), ("new", 6000)):
        for _ in range(count):
            mix.add(rig[name].shape.spec)
    assert [size.gpu for size in mix.sizes] == [700, 300]
