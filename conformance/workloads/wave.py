"""Runs scenarios side by side on one cluster. They share no namespace, node or volume, and so cannot interact."""

import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from conformance.corpus import Json, manifest
from conformance.workloads import outcome
from conformance.workloads.outcome import Outcome
from conformance.workloads.pool import SCENARIO
from conformance.workloads.real import RealCluster, scenario_of
from conformance.workloads.scenarios import Scenario


class Wave:
    def __init__(self, cluster: RealCluster, shared: list[Json], scenarios: Sequence[Scenario], folder: Path) -> None:
        self._cluster = cluster
        self._shared = shared
        self._scenarios = scenarios
        self._folder = folder
        self.faults = defaultdict[str, list[str]](list)
        """By the file that shows them."""
        self.seen = Counter[str]()
        """How much there was to compare."""

    def run(self) -> None:
        self._install()
        self._change()
        self._load_dump()
        self._cluster.clear()

    def _file(self, scenario: Scenario, step: str) -> Path:
        return self._folder / f"{scenario.name}-{step}.json"

    def _install(self) -> None:
        expected = {}
        for each in self._scenarios:
            manifests = [*self._shared, *(manifest for stage in each.stages for manifest in stage)]
            run = outcome.simulate(self._file(each, "install"), manifests)
            expected[each.name] = outcome.of_simulation(run, each.ordered)
        self._create(self._shared)
        for number, stages in enumerate(zip(*(each.stages for each in self._scenarios), strict=True)):
            if number:
                self._cluster.settle()
            self._create(manifest for stage in stages for manifest in stage)
        self._compare("install", expected)

    def _change(self) -> None:
        """`simulate` gets a dump and the change. Then the change is made."""
        dumps = _by_scenario(self._cluster.dump())
        for each in self._scenarios:
            self._try_evictions(each, dumps[""] + dumps[each.name])
        expected = {each.name: self._predict(each, dumps[""] + dumps[each.name]) for each in self._scenarios}
        for each in self._scenarios:
            change = each.change
            self.seen[f"changes: {change.name}"] += 1
            self._create(change.create)
            if change.edit:
                self._cluster.patch(change.edit, change.edit["spec"])
            if change.drain:
                self._cluster.patch(manifest("v1", "Node", change.drain), {"unschedulable": True})
            if change.add_node:  # It starts cordoned, so that its daemon comes first.
                *others, node = change.add_node[1]
                self._create([*others, node | {"spec": node["spec"] | {"unschedulable": True}}])
        self._cluster.settle()
        for each in self._scenarios:
            for pod in _movable(dumps[each.name]):
                if pod["spec"]["nodeName"] == each.change.drain:
                    self._cluster.delete(pod)
            if each.change.add_node:
                self._cluster.patch(each.change.add_node[1][-1], {"unschedulable": False})
        self._compare("change", expected)

    def _predict(self, scenario: Scenario, dump: list[Json]) -> Outcome:
        change = scenario.change
        file = self._file(scenario, "change")
        manifests = [_edited(each, scenario) for each in dump] + change.create
        add_nodes = [(1, change.add_node[0])] if change.add_node else []
        run = outcome.simulate(file, manifests, drain=change.drain, add_nodes=add_nodes)
        return outcome.of_simulation(run, scenario.ordered)

    def _try_evictions(self, scenario: Scenario, dump: list[Json]) -> None:
        """Each pod is tried with a dry run, against a drain of all the scenario's nodes."""
        file = self._file(scenario, "evict")
        bare = {"status": {}} if scenario.computes_budgets else {}
        manifests = [each | bare if each["kind"] == "PodDisruptionBudget" else each for each in dump]
        evictions = outcome.simulate(file, manifests, drain=f"{SCENARIO}={scenario.name}").drained.evictions
        for pod in _movable(dump):
            key = f"{scenario.name}/{pod['metadata']['name']}"
            may_evict = self._cluster.may_evict(pod)
            self.seen[f"evictions {'allowed' if may_evict else 'refused'}"] += 1
            if may_evict == (key in evictions.protected + evictions.overlapped):
                self.faults[str(file)].append(f"only {'asched' if may_evict else 'Kubernetes'} refuses to evict {key}")

    def _create(self, manifests: Iterable[Json]) -> None:
        for each in manifests:
            self._cluster.create(each)

    def _compare(self, step: str, expected: Mapping[str, Outcome]) -> None:
        def outcomes(manifests: list[Json]) -> dict[str, Outcome]:
            parts = _by_scenario(manifests)
            return {each.name: outcome.of_cluster(parts[each.name], each.ordered) for each in self._scenarios}

        manifests = self._cluster.settle(lambda manifests: outcomes(manifests) == expected)
        real = outcomes(manifests)
        for each in self._scenarios:
            if differences := outcome.differences(real[each.name], expected[each.name]):
                self.faults[str(self._file(each, step))] += differences
        pods = (each for each in manifests if each["kind"] == "Pod")
        self.seen.update(f"pods {'bound' if each['spec'].get('nodeName') else 'pending'}" for each in pods)

    def _load_dump(self) -> None:
        """kubectl's dump of a cluster at rest must load, get no warning about a field, and place nothing."""
        file = self._folder / f"{self._scenarios[0].name}-cluster.yaml"
        file.write_bytes(subprocess.run(self._cluster.dump_command(), check=True, capture_output=True).stdout)
        command = [sys.executable, "-m", "asched_services", "simulate", "-f", str(file), "-o", "json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        faults = [line for line in result.stderr.splitlines() if result.returncode or "is ignored" in line]
        if not result.returncode:
            faults += [f"{each['pod']} is placed" for each in msgspec.json.decode(result.stdout)["bindings"]]
        if faults:
            self.faults[str(file)] += faults


def _by_scenario(manifests: Iterable[Json]) -> defaultdict[str, list[Json]]:
    parts = defaultdict[str, list[Json]](list)
    for each in manifests:
        parts[scenario_of(each)].append(each)
    return parts


def _edited(dumped: Json, scenario: Scenario) -> Json:
    edit = scenario.change.edit
    if edit and (dumped["kind"], dumped["metadata"]["name"]) == (edit["kind"], edit["metadata"]["name"]):
        return dumped | {"spec": dumped["spec"] | edit["spec"]}
    return dumped


def _movable(dump: Iterable[Json]) -> list[Json]:
    pods = (each for each in dump if each["kind"] == "Pod" and each["spec"].get("nodeName"))
    return [each for each in pods if each["metadata"]["labels"]["app"] != "agent"]
