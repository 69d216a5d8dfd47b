"""A cluster and the changes to try on it, which can be run under several configurations."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from asched.config.configuration import Configuration
from asched.config.schema import ALIAS, DEFAULT_NAME
from asched.simulation.arrival_order import Arrivals
from asched.simulation.measures import zone_of
from asched.simulation.simulator import Simulator
from asched.simulation.what_if import Drained, drain, equip, reschedule


class UnknownNameError(LookupError):
    """The cluster has no `what` of that `name`. `known` are those that it has."""

    def __init__(self, what: str, name: str, known: Iterable[str]) -> None:
        super().__init__(f"no {what} {name}")
        self.what = what
        self.name = name
        self.known = list(known)


class NewNodes(NamedTuple):
    names: Sequence[str]
    model: str
    """The node that they are like, or empty if that is not in the cluster."""


class Run(NamedTuple):
    simulator: Simulator
    added_nodes: list[str]
    drained_nodes: list[str]
    drained: Drained


class Scenario(NamedTuple):
    arrivals: Arrivals
    """They include the new nodes."""
    new_nodes: Sequence[NewNodes] = ()
    daemon_sets: Collection[tuple[str, str]] = ()
    """By namespace and name, those whose manifests have already given the new nodes their pods."""
    drain: Sequence[str] = ()
    """Names of nodes, or `label=value`."""
    drain_zones: Sequence[str] = ()
    reschedule: bool = False

    def run(self, configuration: Configuration, settle: Callable[[Simulator], None] = Simulator.settle) -> Run:
        """Raises UnknownNameError if something to drain matches no node."""
        simulator = Simulator(configuration)
        simulator.apply(self.arrivals.standing)
        for names, model in self.new_nodes:
            equip(simulator, names, model, self.daemon_sets)
        added = [name for each in self.new_nodes for name in each.names]
        nodes = self._nodes_to_drain(simulator, set(added))
        drained = drain(simulator, nodes)
        if self.reschedule:
            reschedule(simulator)
        simulator.apply(self.arrivals.queued)
        settle(simulator)
        return Run(simulator, added, sorted(nodes), drained)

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
    return dataclasses.replace(configuration, profiles=configuration.profiles | {DEFAULT_NAME: profile, ALIAS: profile})


def _having(what: str, wanted: str, values: dict[str, str | None]) -> set[str]:
    if nodes := {name for name, value in values.items() if value == wanted}:
        return nodes
    raise UnknownNameError(what, wanted, sorted(set(filter(None, values.values()))))
