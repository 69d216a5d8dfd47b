"""What it costs when each node's agent follows its own decisions."""

import sys
from dataclasses import replace
from functools import partial
from operator import itemgetter
from statistics import median

from benchmarks import services, workloads
from benchmarks.deployment import deploy
from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import name_of
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_most
from benchmarks.services import ServicesResult
from benchmarks.workloads import Workload

ROUNDS = 3


def agents(scale: Scale) -> Findings:
    """`basic` on 1,500 nodes, with no agents and with one for each node."""
    build = partial(workloads.build, "basic", scale(1500), scale(10_000))
    runs: dict[str, list[ServicesResult]] = {"no agents": [], "agents": []}
    for _ in range(ROUNDS):
        runs["no agents"].append(in_fresh_process(services.measure, build))
        runs["agents"].append(in_fresh_process(measure_followed, build))
    figures = [
        Figure(
            f"{process} with {name} (median of {ROUNDS})",
            median(each.cpu_us_per_pod[process] for each in results),
            "µs a pod",
        )
        for process in ("nats", "binder")
        for name, results in runs.items()
    ]
    alone, followed, *_ = figures
    figures += [
        Figure(f"rate with {name}", median(each.pods_per_s for each in results), "pods/s")
        for name, results in runs.items()
    ]
    figures.append(at_most("nats, agents over no agents", followed.value / alone.value, "times", 10))
    return Findings(figures, [fault for results in runs.values() for each in results for fault in each.faults])


def measure_followed(work: Workload) -> ServicesResult:
    """The CPU time is counted until the agents have read every binding."""
    nodes = [name_of(each) for each in work.nodes]
    with deploy(work.cluster()) as deployment:
        url = f"nats://127.0.0.1:{deployment.port}"
        deployment.processes.start("agents", [sys.executable, "-m", "benchmarks.agents", url, *nodes])

        def printed(word: str) -> list[str]:
            lines = deployment.processes.log("agents").read_text().split("\n")[:-1]
            return [line.removeprefix(word) for line in lines if line.startswith(word)]

        deployment.wait("the agents to start", lambda: len(printed("following ")) == len(nodes))
        before = deployment.cpu_seconds()
        result = services.drive(deployment, work)
        deployment.wait("the agents to read their bindings", lambda: len(printed("read ")) >= result.bound)
        cpu_s = {name: now - before[name] for name, now in deployment.cpu_seconds().items()}
        read = [tuple(line.split()) for line in printed("read ")]
        by_node = partial(sorted, key=itemgetter(1))
        exact = by_node(read) == by_node(deployment.outcomes.bindings)
    return replace(
        result,
        cpu_us_per_pod={name: 1e6 * seconds / len(work.pending) for name, seconds in cpu_s.items()},
        faults=result.faults + ([] if exact else ["an agent did not read its node's bindings once each and in order"]),
    )
