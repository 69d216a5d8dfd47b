"""Two plugins: a score written over arrays, and a filter written per node."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from asched.plugin import Args, Node, Nodes, Plugin, Pod, Reads

TEAM, TEAMS = "example.com/team", "example.com/teams"


class MeasuredLoadArgs(Args, frozen=True):
    resources: Annotated[tuple[str, ...], Meta(min_length=1)] = ("cpu", "memory")
    assumed_load: Annotated[float, Meta(ge=0, le=1)] = 0.5
    """Stands in for what a node does not report."""


class MeasuredLoad(Plugin):
    """Prefers the nodes whose busiest resource is the least used, by their own measurements."""

    args: MeasuredLoadArgs
    reads = Reads(node_status=["usage"])

    def score_nodes(self, pod: Pod, nodes: Nodes) -> ArrayLike:
        with np.errstate(divide="ignore", invalid="ignore"):  # A node may have none of a resource.
            loads = np.array([nodes.status("usage", name) / nodes.allocatable(name) for name in self.args.resources])
        loads[np.isnan(loads)] = self.args.assumed_load
        scores: ArrayLike = np.round(100 * (1 - loads.max(axis=0).clip(0, 1)))
        return scores


class Dedicated(Plugin):
    """A node that lists teams takes only their pods."""

    reads = Reads(pod_annotations=[TEAM], node_annotations=[TEAMS])
    reason = "node(s) were dedicated to other teams"

    def filter(self, pod: Pod, node: Node) -> bool:
        teams = node.annotations.get(TEAMS)
        return teams is None or pod.annotations.get(TEAM) in teams.split(",")
