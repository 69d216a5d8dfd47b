"""Host ports and disks: what pods hold that others on their node cannot, and which rows hold what."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import chain

import numpy as np

from asched.objects.memo import by_identity
from asched.objects.pod import HostPort
from asched.objects.storage import EBS, GCE_PD, ISCSI, RBD, Disk
from asched.snapshot.columns import Column, Indexes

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


class Holdings:
    """Pods that hold the same are filed together, so a replica costs the same however much it holds."""

    def __init__(self) -> None:
        self._rows: dict[frozenset[tuple[Hashable, int]], dict[int, int]] = {}
        """How many pods with these marks each row has."""
        self._marked: dict[Hashable, dict[int, dict[int, dict[int, int]]]] = {}
        """By mark and bits: those values of `_rows` that have them, each under its id."""

    def count(self, hold: Hold, index: int, change: int) -> None:
        if (rows := self._rows.get(hold.marks)) is None:
            rows = self._rows[hold.marks] = {}
            for mark, bits in hold.marks:
                self._marked.setdefault(mark, {}).setdefault(bits, {})[id(rows)] = rows
        rows[index] = rows.get(index, 0) + change
        if not rows[index]:
            del rows[index]
        if not rows:
            del self._rows[hold.marks]
            for mark, bits in hold.marks:
                by_bits = self._marked[mark]
                del by_bits[bits][id(rows)]
                if not by_bits[bits]:
                    del by_bits[bits]
                    if not by_bits:
                        del self._marked[mark]

    def barring(self, wanted: Hold) -> Indexes:
        """The rows with a pod that clashes."""
        return np.fromiter(chain.from_iterable(self._clashing(wanted)), np.intp)

    def clashes(self, wanted: Hold, width: int) -> Column:
        """How many such pods each row has."""
        counts = np.fromiter(chain.from_iterable(map(dict.values, self._clashing(wanted))), float)
        return np.bincount(self.barring(wanted), counts, width).astype(float)

    def _clashing(self, wanted: Hold) -> Iterable[dict[int, int]]:
        found: dict[int, dict[int, int]] = {}
        for mark, barred in wanted.bars.items():
            for bits, holders in self._marked.get(mark, {}).items():
                if bits & barred:
                    found.update(holders)
        return found.values()
