"""Host ports and disks: what pods hold that others on their node cannot, and which rows hold what."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

import numpy as np

from asched.objects.memo import by_identity
from asched.objects.pod import HostPort
from asched.objects.storage import EBS, GCE_PD, ISCSI, RBD, Disk
from asched.snapshot.columns import Column

_ANY_ADDRESS = "0.0.0.0"
_PORTS_PER_MARK = 64
_Marks = dict[Hashable, int]
"""Each mark with its bits. A range of ports takes few marks that way."""


class Hold:
    """A pod's ports or disks as two sets. It cannot join a pod whose `marks` include one of its `bars`."""

    __slots__ = ("bars", "marks")

    def __init__(self, marks: Iterable[tuple[Hashable, int]], bars: Iterable[tuple[Hashable, int]]) -> None:
        self.marks = frozenset(_merged(marks).items())
        self.bars = _merged(bars)


def _merged(marks: Iterable[tuple[Hashable, int]]) -> _Marks:
    merged: _Marks = {}
    for mark, bits in marks:
        merged[mark] = merged.get(mark, 0) | bits
    return merged


@by_identity
def hold_of_ports(ports: tuple[HostPort, ...]) -> Hold:
    blocks: dict[tuple[int, str, str], int] = {}
    for each in ports:
        here = each.port // _PORTS_PER_MARK, each.protocol, each.ip
        blocks[here] = blocks.get(here, 0) | 1 << each.port % _PORTS_PER_MARK
    marks: list[tuple[Hashable, int]] = []
    bars: list[tuple[Hashable, int]] = []
    for here, bits in blocks.items():
        anywhere = here[:2]
        marks += (anywhere, bits), (here, bits)
        bars += [(anywhere, bits)] if here[2] == _ANY_ADDRESS else [(here, bits), ((*anywhere, _ANY_ADDRESS), bits)]
    return Hold(marks, bars)


@by_identity
def hold_of_disks(disks: tuple[Disk, ...]) -> Hold:
    """Readers can share a disk, except on EBS. Two RBD images are the same only if they share a monitor."""
    marks: list[Hashable] = []
    bars: list[Hashable] = []
    for disk in disks:
        if disk.plugin in (EBS, GCE_PD, ISCSI, RBD):
            shares = disk.read_only and disk.plugin != EBS
            for monitor in disk.monitors if disk.plugin == RBD else ("",):
                read = (disk.plugin, disk.id, monitor, "read")
                written = (disk.plugin, disk.id, monitor, "written")
                marks.append(read if shares else written)
                bars += (written,) if shares else (read, written)
    return Hold([(mark, 1) for mark in marks], [(mark, 1) for mark in bars])


@lru_cache(maxsize=32)  # Preemption asks about the same few pairs on node after node.
def clash(wanted: Hold, held: Hold) -> bool:
    return any(wanted.bars.get(mark, 0) & bits for mark, bits in held.marks)


class _Holders:
    """How many pods with the same marks each row has. Many rows, as of a DaemonSet, are kept as a column too."""

    __slots__ = ("_dense", "rows")
    _FEW = 48

    def __init__(self) -> None:
        self.rows: dict[int, int] = {}
        self._dense: Column | None = None

    def count(self, index: int, change: int) -> None:
        if count := self.rows.get(index, 0) + change:
            self.rows[index] = count
        else:
            del self.rows[index]
        if self._dense is not None and index < len(self._dense):
            self._dense[index] = count

    def add_to(self, column: Column) -> None:
        if len(self.rows) <= self._FEW:
            for index, count in self.rows.items():
                column[index] += count
            return
        if self._dense is None or len(self._dense) != len(column):
            self._dense = np.zeros(len(column))
            self._dense[list(self.rows)] = list(self.rows.values())
        column += self._dense


class Holdings:
    """Pods that hold the same are filed together, so a replica costs the same however much it holds."""

    def __init__(self) -> None:
        self._holders: dict[frozenset[tuple[Hashable, int]], _Holders] = {}
        self._marked: dict[Hashable, dict[int, set[_Holders]]] = {}
        """By mark, then by its bits."""

    def count(self, hold: Hold, index: int, change: int) -> None:
        if (holders := self._holders.get(hold.marks)) is None:
            holders = self._holders[hold.marks] = _Holders()
            for mark, bits in hold.marks:
                self._marked.setdefault(mark, {}).setdefault(bits, set()).add(holders)
        holders.count(index, change)
        if not holders.rows:
            del self._holders[hold.marks]
            for mark, bits in hold.marks:
                by_bits = self._marked[mark]
                by_bits[bits].remove(holders)
                if not by_bits[bits]:
                    del by_bits[bits]
                    if not by_bits:
                        del self._marked[mark]

    def clashes(self, wanted: Hold, width: int) -> Column:
        """A new array: how many pods on each row clash."""
        clashing: set[_Holders] = set()
        for mark, barred in wanted.bars.items():
            for bits, holders in self._marked.get(mark, {}).items():
                if bits & barred:
                    clashing |= holders
        column = np.zeros(width)
        for each in clashing:
            each.add_to(column)
        return column
