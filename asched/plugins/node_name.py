"""NodeName: a pod that names its node goes nowhere else."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from asched.framework import wording
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, Finding
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.selectors import Requirement
from asched.snapshot.columns import Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class IsNamed(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    names: tuple[str, ...]
    why: str

    @property
    def reason(self) -> str:
        return self.why

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return row.name in self.names

    def all(self, snapshot: Snapshot) -> Mask:
        return snapshot.topology("").accepted(Requirement("", "In", self.names))

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        return Finding(f"only {wording.some(self.names)} will do")

    def effort(self, snapshot: Snapshot) -> float:
        return np.inf  # No change to another node could make it this one.


class NodeName(FrameworkPlugin):
    name = "NodeName"
    points = ("filter",)
    reads_requests = False
    is_local = True
    wakes_on = (Node,)

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return [IsNamed((pod.node,), "node(s) didn't match the requested node name")] if pod.node else ()
