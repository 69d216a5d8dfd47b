from collections import Counter

import pytest

from tests.simulation.load import Run, nearly_full
from tests.simulation.messages import NodeSent, PodSent, Term
from tests.support.manifests import ZONE


@pytest.mark.parametrize("node_cpus", [8, 16])
def test_workers_share_a_fill_to_95_percent_with_few_conflicts(node_cpus):
    nodes, pods = nearly_full(200, node_cpus)
    run = Run(nodes, pods)
    assert len(run.by_worker) == 4
    assert min(run.by_worker.values()) >= 0.15 * len(run.placed)
    assert 0 < run.conflicts < 0.1 * run.proposed

    free = {node.name: node.cpu_milli for node in nodes}
    for pod in pods:
        if node := run.placed.get(f"default/{pod.name}"):
            free[node] -= pod.cpu_milli
    assert min(free.values()) >= 0
    assert len(run.placed) >= 0.98 * len(pods)  # What is left free is in pieces too small for the largest.


@pytest.mark.parametrize(
    ("node_count", "pod_count", "cpu_milli", "apart"),
    [pytest.param(100, 4000, 100, 4, id="equal pods"), pytest.param(3, 90, 0, 2, id="pods that request nothing")],
)
def test_workers_spread_equal_pods_evenly(node_count, pod_count, cpu_milli, apart):
    nodes = [NodeSent(f"node-{number}", 8000, 32768) for number in range(node_count)]
    pods = [PodSent(f"pod-{number}", f"uid-{number}", cpu_milli) for number in range(pod_count)]
    counts = Counter(Run(nodes, pods).placed.values())
    assert (len(counts), counts.total()) == (node_count, pod_count)
    assert max(counts.values()) - min(counts.values()) <= apart


@pytest.mark.parametrize("seed", range(4))
def test_pods_that_seek_each_other_and_arrive_at_once_land_in_one_zone(seed):
    zones = {f"node-{number}": zone for number, zone in enumerate(["", "east", "west", "north"] * 2)}
    nodes = [NodeSent(name, 8000, zone=zone) for name, zone in zones.items()]
    pods = [PodSent(f"pod-{size}", str(size), 500 * size, app="db", attracts=Term("db", ZONE)) for size in (1, 2, 3)]
    run = Run(nodes, pods, seed)
    assert run.conflicts, "the workers did not race"
    (zone,) = {zones[node] for node in run.placed.values()}
    assert zone and len(run.placed) == 3


@pytest.mark.parametrize(
    "sizes", [pytest.param(1, id="equal pods"), pytest.param(16, id="pods that workers share out")]
)
def test_sixteen_halves_sent_at_once_end_two_to_a_card(sizes):
    pods = [PodSent(f"pod-{number}", str(number), 100 + number % sizes, gpu_milli=500) for number in range(16)]
    run = Run([NodeSent("node", 8000, gpus=8)], pods)
    assert run.by_device == {("node", str(device)): 2 for device in range(8)}
    assert len(run.by_worker) > 1 or sizes == 1
