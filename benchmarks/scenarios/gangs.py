"""What one large gang costs, and how many small ones share a cluster that is too small for them."""

import random
from functools import partial
from itertools import takewhile
from statistics import fmean

from benchmarks import workloads
from benchmarks.audit import split_gangs
from benchmarks.fleet import under_asched
from benchmarks.manifests import GROUP_LABEL, ZONE, labelled, name_of, node, pod, pod_group
from benchmarks.scenarios.alternating import against_the_first
from benchmarks.scenarios.figures import Figure, Findings, Scale
from benchmarks.workloads import Workload

INDEX = "batch.kubernetes.io/job-completion-index"
WORKERS, CPUS = 4, 8
PATIENCE_S = 120


def large(scale: Scale) -> Findings:
    """A gang of 1,000 pods on 5,000 nodes, against as many plain pods."""
    size = scale(5000), scale(1000)
    builds = {
        "plain pods": partial(workloads.build, "basic", *size),
        "  a gang": partial(one_gang, *size),
        "  an indexed gang in one zone": partial(indexed_gang_in_a_zone, *size),
    }
    return against_the_first(builds, most_times=30)


def one_gang(nodes: int, pods: int) -> Workload:
    work = workloads.build("basic", nodes, pods)
    work.objects.append(pod_group("job", pods))
    work.pending = [labelled(each, GROUP_LABEL, "job") for each in work.pending]
    return work


def indexed_gang_in_a_zone(nodes: int, pods: int) -> Workload:
    work = one_gang(nodes, pods)
    work.objects[-1]["metadata"]["annotations"] = {"kueue.x-k8s.io/podset-required-topology": ZONE}
    work.pending = [labelled(each, INDEX, str(index)) for index, each in enumerate(work.pending)]
    return work


def many(scale: Scale) -> Findings:
    """Four workers, and 200 gangs of 2 to 32 pods on a cluster that holds a third of them."""
    return Findings.merge(_take_turns(scale(200), profile) for profile in ("default-scheduler", "asched-batch"))


def _take_turns(gangs: int, profile: str) -> Findings:
    rng = random.Random(7)
    groups = [pod_group(f"job-{number}", rng.randint(2, 32)) for number in range(gangs)]
    durations_s = {name_of(group): rng.uniform(1, 3) for group in groups}
    members = [(name_of(group), rank) for group in groups for rank in range(group["spec"]["minMember"])]
    rng.shuffle(members)  # Each gang is incomplete for a while, which is when a scheduler can deadlock.
    pods = [
        labelled(pod(f"{gang}-{rank}", gang, {"cpu": "1"}, schedulerName=profile), GROUP_LABEL, gang)
        for gang, rank in members
    ]
    nodes = max(len(pods) // 3, 32) // CPUS
    work = Workload([node(index, str(CPUS)) for index in range(nodes)], [], objects=groups)
    with under_asched(work, WORKERS) as (fleet, deployment):
        cpu_before = deployment.cpu_seconds()
        fleet.submit(pods, [durations_s[gang] for gang, _ in members])
        busy = [fleet.running for _ in takewhile(lambda _: len(fleet.started) < len(pods), fleet.run(PATIENCE_S))]
        cpu_s = sum(deployment.cpu_seconds().values()) - sum(cpu_before.values())
        faults = fleet.faults() + split_gangs(groups, pods, deployment.outcomes.bindings)
    waiting = {gang for gang, rank in members if f"{gang}-{rank}" not in fleet.started}
    figures = [
        Figure(f"{profile}: the last gang starts after", max(fleet.wait_s(name_of(each)) for each in pods), "s"),
        Figure("  slots busy until then", 100 * fmean(busy) / (nodes * CPUS), "%"),
        Figure("  CPU of all processes", 1e3 * cpu_s / len(pods), "ms a pod"),
    ]
    return Findings(figures, faults + [f"gang {name} has not run in {PATIENCE_S} s" for name in sorted(waiting)])
