"""NodePorts: no two pods on a node use the same host port."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from asched.cluster.catalog import Catalog
from asched.cluster.row import Row
from asched.cluster.rules import Mask, Reads
from asched.cluster.snapshot import Snapshot
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import HostPort, Pod
from asched.plugins.base import Check, Plugin
from asched.plugins.hints import node_joins, pod_leaves

_ANY_ADDRESS = "0.0.0.0"


def _clash(wanted: tuple[HostPort, ...], held: tuple[HostPort, ...]) -> bool:
    return any(
        one.port == other.port
        and one.protocol == other.protocol
        and (one.ip == other.ip or _ANY_ADDRESS in (one.ip, other.ip))
        for other in held
        for one in wanted
    )


class PortsAreFree(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    evictable: ClassVar[bool] = True
    reason: ClassVar[str] = "node(s) didn't have free ports for the requested pod ports"
    ports: tuple[HostPort, ...]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return not any(_clash(self.ports, held) for pod in row.pods.values() if (held := pod.shape.spec.ports))

    def all(self, snapshot: Snapshot) -> Mask:
        passes = np.ones(snapshot.width, np.bool_)
        for wanted in self.ports:
            for held, rows in snapshot.ports.holders(wanted.port):
                if _clash((wanted,), (held,)):
                    passes[rows] = False
        return passes


class NodePorts(Plugin):
    name = "NodePorts"
    points = ("preFilter", "filter")
    wakes_on = (Node, Pod)
    wakes_on_arrivals = False

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        ports = pod.shape.spec.ports
        return [PortsAreFree(ports)] if ports else ()

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if left := pod_leaves(old, new):
            return _clash(pod.shape.spec.ports, left.shape.spec.ports)
        return node_joins(old, new)
