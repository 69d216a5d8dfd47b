"""NodePorts: no two pods on a node use the same host port."""

from collections.abc import Sequence
from typing import ClassVar

from asched.framework import wording
from asched.framework.hints import node_joins, pod_leaves
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, Finding
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import HostPort, Pod, Shape
from asched.plugins.exclusion import Exclusion
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.holdings import clash, hold_of_ports
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


class PortsAreFree(Exclusion, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    reason: ClassVar[str] = "node(s) didn't have free ports for the requested pod ports"
    ports: tuple[HostPort, ...]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return not self._holders([row])

    def all(self, snapshot: Snapshot) -> Mask:
        passes: Mask = self.clashes_against(snapshot) == 0
        return passes

    def clashes(self, shape: Shape, snapshot: Snapshot) -> Sequence[str]:
        held = shape.spec.ports
        return [""] if held and clash(hold_of_ports(self.ports), hold_of_ports(held)) else ()

    def clashes_against(self, snapshot: Snapshot) -> Column:
        return snapshot.ports.clashes(hold_of_ports(self.ports), snapshot.width)

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        return Finding(f"needs host port {', '.join(map(wording.port, self.ports))}", self._holders(rows))

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return f"move {wording.some(self._holders([row]))}, for its host port"

    def _holders(self, rows: list[Row]) -> list[str]:
        wanted = hold_of_ports(self.ports)
        pods = (pod for row in rows for pod in row.pods.values() if pod.shape.spec.ports)
        return [pod.key for pod in pods if clash(wanted, hold_of_ports(pod.shape.spec.ports))]


class NodePorts(FrameworkPlugin):
    name = "NodePorts"
    points = ("preFilter", "filter")
    reads_requests = False
    is_local = True
    wakes_on = (Node, Pod)
    wakes_on_arrivals = False

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        ports = pod.shape.spec.ports
        return [PortsAreFree(ports)] if ports else ()

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if left := pod_leaves(old, new):
            return clash(hold_of_ports(pod.shape.spec.ports), hold_of_ports(left.shape.spec.ports))
        return node_joins(old, new)
