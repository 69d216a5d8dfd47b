"""How fast preemptors get their victims on a full cluster."""

from collections import Counter
from dataclasses import replace
from functools import partial

from benchmarks.audit import audit
from benchmarks.deployment import deploy
from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import deletion, name_of, node, node_name, pod
from benchmarks.scenarios.figures import Findings, Scale, at_least
from benchmarks.wire import frame, publish
from benchmarks.workloads import Workload

# A node has four CPUs and four pods of one. A preemptor asks for over two, so it needs a node to itself.
PODS_PER_NODE, VICTIMS_EACH = 4, 3


def preemption(scale: Scale) -> Findings:
    """Preemptors a second on a full cluster of 5,000 nodes."""
    return Findings.merge(
        in_fresh_process(partial(_measure, label=label), partial(full_cluster, scale(5000), scale(2000), equal))
        for label, equal in (("equal preemptors", True), ("all-different preemptors", False))
    )


def full_cluster(nodes: int, preemptors: int, equal: bool) -> Workload:
    def size(i: int) -> dict[str, str]:
        return {"cpu": "3", "memory": "1Gi"} if equal else {"cpu": f"{3000 - i % 999}m", "memory": f"{1000 + i}Mi"}

    residents = range(nodes * PODS_PER_NODE)
    return Workload(
        nodes=[node(i) for i in range(nodes)],
        running=[pod(f"low-{i}", "low", {"cpu": "1"}, nodeName=node_name(i % nodes), priority=0) for i in residents],
        pending=[pod(f"high-{i}", "high", size(i), priority=1000) for i in range(preemptors)],
    )


def audit_evictions(work: Workload, evictions: list[tuple[str, str]]) -> list[str]:
    """Each preemptor must cost one node just the pods that make room."""
    homes = {name_of(each): each["spec"]["nodeName"] for each in work.running}
    distinct = sorted(set(evictions))
    faults = [f"{name} was evicted from {at}, where it does not run" for name, at in distinct if homes.get(name) != at]
    losses = Counter(at for _, at in distinct)
    faults += [f"{at} lost {count} pods, not {VICTIMS_EACH}" for at, count in losses.items() if count != VICTIMS_EACH]
    if len(losses) != len(work.pending):
        faults.append(f"{len(losses)} nodes lost pods for {len(work.pending)} preemptors")
    return faults


def _measure(work: Workload, label: str) -> Findings:
    count = len(work.pending)
    with deploy(work.cluster()) as deployment:
        outcomes = deployment.outcomes
        began = publish(deployment.port, [frame(each) for each in work.pending])[0]
        deployment.wait("every preemptor's evictions", lambda: len(outcomes.evicted_at) >= VICTIMS_EACH * count)
        evicted_at = dict(outcomes.evicted_at)
        # Off the clock, the victims leave: the room must then really go to the preemptors.
        deployment.store(deletion(each) for each in work.running if name_of(each) in evicted_at)
        deployment.wait("every preemptor's binding", lambda: len(outcomes.bound_at) >= count)
    spared = replace(work, running=[each for each in work.running if name_of(each) not in evicted_at])
    faults = audit_evictions(work, outcomes.evictions) + audit(spared, outcomes.bindings)
    return Findings([at_least(label, count / (max(evicted_at.values()) - began), "/s", 200)], faults)
