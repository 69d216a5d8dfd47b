"""How many nodes like a given one must be added for everything to fit."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from asched.objects.owners import belongs_to_its_node
from asched.simulation.scenario import Run, Scenario
from asched.simulation.what_if import NewNodes
from asched.workloads.daemons import node_bound_owner
from asched.workloads.fields import POD, daemon_node, full_name

MOST_NEW_NODES = 100_000


class NodesNeeded(Struct):
    node: str
    count: int
    unhelped: list[str]
    """The pods that no number of such nodes would place."""


class _Trial(NamedTuple):
    how_many: int
    run: Run
    homeless: list[str]
    has_spare_nodes: bool


def nodes_needed(scenario: Scenario, like: NewNodes, run: Callable[[Scenario], Run]) -> tuple[NodesNeeded, Run]:
    """Each count is tried from the start, as `--add-nodes` would. With one node fewer, more pods are left over.

    The count doubles until all pods fit or new nodes stay empty, which shows that more would not help. That takes
    one for each member of a waiting gang. Then the count is narrowed down by halves.
    """

    def trial(how_many: int) -> _Trial:
        result = run(scenario._replace(new_nodes=[*scenario.new_nodes, like._replace(how_many=how_many)]))
        added = set(result.added_nodes[len(result.added_nodes) - how_many :])
        used = {pod.node for pod in result.simulator.state.pods.values() if not belongs_to_its_node(pod)}
        return _Trial(how_many, result, _homeless(result, added), len(added - used) >= _largest_gang(result))

    best = trial(0)
    left_over = {0: len(best.homeless)}
    while best.homeless and not best.has_spare_nodes and best.how_many < MOST_NEW_NODES:
        best = trial(min(max(1, 2 * best.how_many), MOST_NEW_NODES))
        left_over[best.how_many] = len(best.homeless)
    fewest = min(left_over.values())
    enough = min(how_many for how_many, left in left_over.items() if left == fewest)
    too_few = max((how_many for how_many in left_over if how_many < enough), default=-1)
    if enough != best.how_many:
        best = trial(enough)
    while best.how_many - too_few > 1:
        middle = trial((too_few + best.how_many) // 2)
        if len(middle.homeless) <= fewest:
            best = middle
        else:
            too_few = middle.how_many
    return NodesNeeded(full_name(like.model), best.how_many, best.homeless), best.run


def _largest_gang(run: Run) -> int:
    """Of pending pods. One that is in no gang is a gang of one."""
    return max(Counter(pod.gang.gang for pod in run.simulator.pending() if pod.gang).values(), default=1)


def _homeless(run: Run, added: set[str]) -> list[str]:
    """The pending pods, and the victims that nobody creates again. An added node's daemons do not count."""
    inventory = run.cluster.admission.inventory
    own = {full_name(pod) for pod in inventory.of_kind(POD) if node_bound_owner(pod) and daemon_node(pod) in added}
    victims = (each.pod.key for each in run.simulator.evictions if not each.pod.deleting)
    keys = dict.fromkeys([*(pod.key for pod in run.simulator.pending()), *run.unplaced(victims)])
    return [key for key in keys if key not in own]
