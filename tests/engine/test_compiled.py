import random
from contextlib import contextmanager

import numpy as np
import pytest

from asched import Scheduler
from asched.engine.selection import RoundRobin
from asched.framework import compiled
from asched.framework.rules import REFUSED
from asched.plugins import fused_resources
from tests.support.manifests import configuration, manifest, node, pod, profile, taint

GPU = "nvidia.com/gpu"


def strategy(kind, **weights):
    resources = [{"name": name, "weight": weight} for name, weight in weights.items()]
    return {"NodeResourcesFit": {"scoringStrategy": {"type": kind, "resources": resources}}}


PROFILES = {
    "default": profile(),
    "most allocated, weighted": profile(args=strategy("MostAllocated", cpu=3, memory=7)),
    "a device is scored too": profile(args=strategy("LeastAllocated", cpu=1, memory=2, **{GPU: 5})),
    "plugin weights": profile(scores={"NodeResourcesFit": 4, "NodeResourcesBalancedAllocation": 9}),
    "no room is required": profile(filter={"disabled": [{"name": "NodeResourcesFit"}]}),
}


def random_size(rng):
    size = {
        "cpu": rng.choice([None, "0", f"{rng.randint(1, 9000)}m"]),
        "memory": rng.choice([None, rng.randint(1, 2**35), rng.randint(1, 2**35), "50E"]),
    }
    return size | ({"resources": {GPU: 1}} if rng.random() < 0.2 else {})


def random_cluster(rng, config):
    """With vacant, tainted and overcommitted rows."""
    scheduler = Scheduler(config)
    for index in range(80):
        size = {"cpu": f"{rng.randint(1, 64_000)}m", "memory": rng.choice([rng.randint(1, 2**38), 2**60])}
        extras = {"resources": {GPU: rng.randint(0, 2)}, "taints": [taint("busy")] * (index % 9 == 0)}
        scheduler.apply(node(f"node-{index}", pods=rng.randint(1, 9), **size, **extras))
    for index in range(150):
        scheduler.apply(pod(f"old-{index}", nodeName=f"node-{rng.randrange(80)}", **random_size(rng)))
    for index in rng.sample(range(80), 8):
        scheduler.delete(manifest("Node", f"node-{index}"))
    return scheduler


@pytest.fixture
def compiling():
    pytest.importorskip("numba")
    compiled.compile_all()


@contextmanager
def without_loops():
    with pytest.MonkeyPatch.context() as patch:
        for loop in compiled.LOOPS:
            patch.setattr(loop, "run", None)
        yield


@pytest.mark.parametrize("name", PROFILES)
def test_the_compiled_loop_gives_exactly_the_totals_of_numpy(name, compiling, monkeypatch):
    calls, run = [], fused_resources._TOTALS.run
    monkeypatch.setattr(fused_resources._TOTALS, "run", lambda *arguments: calls.append(run(*arguments)))
    rng = random.Random(name)
    scheduler = random_cluster(rng, configuration(PROFILES[name]))
    for index in range(300):
        manifest = pod(f"new-{index}", **random_size(rng))
        rule = scheduler._engine.plan(scheduler._pod(manifest)).row_total
        with without_loops():
            plain, before = rule.all(scheduler._snapshot), len(calls)
        np.testing.assert_array_equal(rule.all(scheduler._snapshot), plain)
        assert len(calls) == before + 1
        if index % 5 == 0:
            scheduler.schedule(manifest)


@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_the_compiled_loop_picks_the_row_that_numpy_picks(levels, compiling):
    rng = random.Random(levels)
    snapshot = random_cluster(rng, None)._snapshot
    robin = RoundRobin(snapshot)
    for _ in range(300):
        robin.picks, robin.worker_index = rng.randrange(10**12), rng.randrange(100)
        totals = np.array([rng.randrange(levels) if live and rng.random() < 0.7 else REFUSED for live in snapshot.live])
        with without_loops():
            plain, robin.ties = (robin.peek(totals), robin.ties), 0
        assert (robin.peek(totals), robin.ties) == plain


def test_a_node_without_memory_is_left_to_numpy(compiling):
    scheduler = Scheduler()
    scheduler.apply(node("a", cpu="8", memory=None))
    scheduler.apply(node("b", cpu="1", memory="1Gi"))
    assert scheduler.schedule(pod("web", cpu="500m")).node == "a"


def test_a_request_past_the_precision_of_floats_is_compared_exactly(compiling):
    scheduler = Scheduler()
    scheduler.apply(node("a", memory=2**60))
    assert [scheduler.schedule(pod(f"p{more}", memory=2**60 + more)).node for more in (1, 0)] == [None, "a"]


def test_the_first_pod_finds_the_loops_columns_made(compiling, monkeypatch):
    monkeypatch.setattr(compiled, "MIN_NODES", 2)
    scheduler = Scheduler()
    for index in range(20):
        scheduler.apply(node(f"n{index}", cpu="8" if index == 17 else "1", memory="1Gi"))
    monkeypatch.setattr(scheduler._snapshot._resources, "make", lambda resource: pytest.fail(f"{resource} is not kept"))
    assert scheduler.schedule(pod("web", cpu="2")).node == "n17"
