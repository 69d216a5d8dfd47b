"""How four workers share a cluster: conflicts while it fills up, and how evenly pods land."""

import random
from collections import Counter
from functools import partial

from benchmarks.deployment import deploy
from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import node, pod
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_least, at_most
from benchmarks.services import drive
from benchmarks.workloads import Workload

WORKERS, SHAPES, CPUS, FULL = 4, 200, 16, 0.95


def sharing(scale: Scale) -> Findings:
    """Four workers: conflicts in a fill to 95%, and evenness."""
    fills = [in_fresh_process(_fill, partial(_filling, scale(nodes))) for nodes in (100, 1000)]
    equal = in_fresh_process(partial(_evenness, most_apart=4), partial(_equal, scale(100), scale(100) * 40, "50m"))
    empty = in_fresh_process(partial(_evenness, most_apart=2), partial(_equal, 3, 90, None))
    return Findings.merge([*fills, equal, empty])


def _filling(nodes: int) -> Workload:
    rng, pods, millicores = random.Random(7), [], 0
    shapes = [(rng.randint(1, 20) * 50, f"{64 + 8 * number}Mi") for number in range(SHAPES)]
    while millicores < FULL * nodes * CPUS * 1000:
        cpu, memory = shapes[number := len(pods) % SHAPES]
        pods.append(pod(f"pod-{len(pods)}", f"app-{number}", {"cpu": f"{cpu}m", "memory": memory}))
        millicores += cpu
    return Workload([node(i, str(CPUS), "64Gi") for i in range(nodes)], pods)


def _equal(nodes: int, pods: int, cpu: str | None) -> Workload:
    size = {"cpu": cpu} if cpu else {}
    return Workload([node(i) for i in range(nodes)], [pod(f"pod-{i}", "web", size) for i in range(pods)])


def _fill(work: Workload) -> Findings:
    with deploy(work.cluster(), WORKERS) as deployment:
        result = drive(deployment, work)
        conflicts, proposed = (
            deployment.metric("binder", f"asched_{name}_total") for name in ("conflicts", "proposed")
        )
        fewest = min(deployment.bindings_by_worker())
    label = f"{len(work.nodes):,} nodes"
    figures = [
        Figure(f"{label}: pods bound", 100 * result.bound / len(work.pending), "%"),
        at_most(f"{label}: conflicts", 100 * conflicts / proposed, "%", 10),
        at_least(f"{label}: least share of a worker", 100 * fewest / result.bound, "%", 15),
    ]
    return Findings(figures, result.faults)


def _evenness(work: Workload, most_apart: int) -> Findings:
    with deploy(work.cluster(), WORKERS) as deployment:
        result = drive(deployment, work)
        counts = Counter(at for _, at in deployment.outcomes.bindings)
    held = [counts[each["metadata"]["name"]] for each in work.nodes]
    label = f"{len(work.pending):,} equal pods on {len(held)} nodes: fullest less emptiest"
    return Findings([at_most(label, max(held) - min(held), "pods", most_apart)], result.faults)
