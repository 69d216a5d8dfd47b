"""Time from publish to binding at a steady rate: alone, and beside two kinds of background load."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice

from benchmarks import workloads
from benchmarks.deployment import deploy
from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import MIB, Manifest, pod
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_least, at_most
from benchmarks.services import ServicesResult, drive
from benchmarks.wire import frame, publish_paced
from benchmarks.workloads import Workload

PODS_PER_S = STATUSES_PER_S = 500
IMAGES_PER_NODE = 50
DURATION_S = 20
PAST_RETRY_S = 90  # Unschedulable pods are tried again after 60 s, and that burst must fall inside the run.


def plain(scale: Scale) -> Findings:
    """Latency from publish to binding at 500 pods/s."""
    return in_fresh_process(_plain, _basic(scale, DURATION_S))


def hopeless(scale: Scale) -> Findings:
    """Latency while 20,000 pods of higher priority fit nowhere."""
    return in_fresh_process(partial(_hopeless, count=scale(20_000)), _basic(scale, PAST_RETRY_S))


def statuses(scale: Scale) -> Findings:
    """Latency while 500 node statuses of 50 images arrive a second."""
    return in_fresh_process(_statuses, _basic(scale, DURATION_S))


def _basic(scale: Scale, duration_s: int) -> partial[Workload]:
    return partial(workloads.build, "basic", scale(5000), scale(PODS_PER_S * duration_s))


def _plain(work: Workload) -> Findings:
    with deploy(work.cluster()) as deployment:
        return _findings(drive(deployment, work, PODS_PER_S))


def _hopeless(work: Workload, count: int) -> Findings:
    """They are replicas of 200 apps, each of its own size and too large for any node."""
    pods = [pod(f"huge-{i}", f"huge-{i % 200}", {"cpu": str(100 + i % 200)}, priority=1000) for i in range(count)]
    with deploy(work.cluster()) as deployment:
        deployment.store(pods)
        deployment.wait_for_answers(pods)
        return _findings(drive(deployment, work, PODS_PER_S))


def _statuses(work: Workload) -> Findings:
    """Each status swaps one of its node's images, so that none can be dropped as a repeat."""
    rng = random.Random(7)
    images = [_image(number, rng) for number in range(500)]
    held = [rng.sample(images, IMAGES_PER_NODE + 1) for _ in work.nodes]
    before = [_holding(node, each[:-1]) for node, each in zip(work.nodes, held, strict=True)]
    after = [_holding(node, each[1:]) for node, each in zip(work.nodes, held, strict=True)]
    count = len(work.pending) * STATUSES_PER_S // PODS_PER_S
    frames = list(islice(cycle(map(frame, after + before)), count))
    with ThreadPoolExecutor(1) as pool, deploy(before + work.running) as deployment:
        sending = pool.submit(publish_paced, deployment.port, frames, STATUSES_PER_S)
        result, sent = drive(deployment, work, PODS_PER_S), sending.result()
    per_s = len(sent) / (sent[-1] - sent[0] + 1 / STATUSES_PER_S)
    return _findings(result, at_least("node statuses sent", per_s, "/s", 0.98 * STATUSES_PER_S))


def _image(number: int, rng: random.Random) -> Manifest:
    name = f"registry.example/team/app-{number}"
    names = [f"{name}@sha256:{rng.randbytes(32).hex()}", f"{name}:v1"]
    return {"names": names, "sizeBytes": rng.randint(20, 1500) * MIB}


def _holding(node: Manifest, images: list[Manifest]) -> Manifest:
    return node | {"status": node["status"] | {"images": images}}


def _findings(result: ServicesResult, *more: Figure) -> Findings:
    figures = [
        Figure("median", result.p50_ms, "ms"),
        at_most("99th percentile", result.p99_ms, "ms", 25),
        Figure("slowest", result.max_ms, "ms"),
        at_least("rate kept up", result.pods_per_s, "pods/s", 0.98 * PODS_PER_S),
    ]
    return Findings([*figures, *more], result.faults)
