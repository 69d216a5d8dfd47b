"""A cluster and the changes to try on it, which can be run under several configurations."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from asched.config.configuration import Configuration
from asched.config.schema import ALIAS
from asched.objects.parse import PluginInputs
from asched.objects.pod import DEFAULT_SCHEDULER
from asched.simulation.arrival_order import Arrivals
from asched.simulation.measures import zone_of
from asched.simulation.simulator import Simulator
from asched.simulation.what_if import Cluster, Drained, NewNodes
from asched.workloads.admission import Admission
from asched.workloads.fields import Key
from asched.workloads.rollouts import Rollout
from asched.workloads.schema import Workload


class UnknownNameError(LookupError):
    """The cluster has no `what` of that `name`. `known` are those that it has."""

    def __init__(self, what: str, name: str, known: Iterable[str]) -> None:
        super().__init__(f"no {what} {name}")
        self.what = what
        self.name = name
        self.known = list(known)


class Run(NamedTuple):
    cluster: Cluster
    added_nodes: list[str]
    drained_nodes: list[str]
    drained: Drained

    @property
    def simulator(self) -> Simulator:
        return self.cluster.simulator

    def settle(self, settle: Callable[[Simulator], None] = Simulator.settle) -> None:
        """The scheduler and the controllers take turns. No victim may evict its preemptor, so this ends."""
        settle(self.simulator)
        while any([self.cluster.bind_claims(), self.cluster.replace_victims()]) or self.cluster.roll_out():
            settle(self.simulator)

    def unplaced(self, keys: Iterable[str]) -> list[str]:
        pods = self.simulator.state.pods
        return [key for key in keys if (pods[key].pending if key in pods else key not in self.cluster.retired)]


class Scenario(NamedTuple):
    arrivals: Arrivals
    admission: Admission
    """Its inventory has the manifests of the arrivals."""
    workloads: Mapping[Key, Workload]
    inputs: PluginInputs | None = None
    new_nodes: Sequence[NewNodes] = ()
    drain: Sequence[str] = ()
    """Names of nodes, or `label=value`."""
    drain_zones: Sequence[str] = ()
    reschedule: bool = False
    rollouts: Sequence[Rollout] = ()

    def start(self, configuration: Configuration) -> Run:
        """With the changes made, and nothing scheduled yet. Raises UnknownNameError and TooManyPodsError."""
        simulator = Simulator(configuration)
        cluster = Cluster(simulator, self.admission.copy(), self.workloads, self.inputs)
        simulator.apply(self.arrivals.standing)
        added = cluster.add_nodes(self.new_nodes)
        nodes = self._nodes_to_drain(simulator, set(added))
        drained = cluster.drain(nodes)
        if self.reschedule:
            cluster.reschedule()
        simulator.apply(self.arrivals.queued)
        cluster.start_rollouts(self.rollouts)
        return Run(cluster, added, sorted(nodes), drained)

    def run(self, configuration: Configuration, settle: Callable[[Simulator], None] = Simulator.settle) -> Run:
        run = self.start(configuration)
        run.settle(settle)
        return run

    def _nodes_to_drain(self, simulator: Simulator, added: Collection[str]) -> set[str]:
        """Never the added nodes, which may be replacing the very pool that is drained."""
        labels = {name: node.labels for name, node in simulator.state.nodes.items() if name not in added}
        chosen: set[str] = set()
        for wanted in self.drain:
            key, is_label, value = wanted.partition("=")
            if is_label:
                chosen |= _having(f"node with {key} set to", value, {n: each.get(key) for n, each in labels.items()})
            else:
                chosen |= _having("node", wanted, {name: name for name in labels})
        for zone in self.drain_zones:
            chosen |= _having("zone", zone, {name: zone_of(each) for name, each in labels.items()})
        return chosen


def with_default_profile(configuration: Configuration, name: str) -> Configuration:
    """The configuration with one of its own profiles in place of the default one."""
    profile = configuration.profiles[name]
    profiles = configuration.profiles | {DEFAULT_SCHEDULER: profile, ALIAS: profile}
    return dataclasses.replace(configuration, profiles=profiles)


def _having(what: str, wanted: str, values: dict[str, str | None]) -> set[str]:
    if nodes := {name for name, value in values.items() if value == wanted}:
        return nodes
    raise UnknownNameError(what, wanted, sorted(set(filter(None, values.values()))))
