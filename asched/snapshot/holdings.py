"""Host ports and disks: what pods hold that others on their node cannot, and which rows hold what."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

from asched.objects.memo import by_identity
from asched.objects.pod import HostPort
from asched.objects.storage import EBS, GCE_PD, ISCSI, RBD, Disk

_ANY_ADDRESS = "0.0.0.0"


class Hold:
    """A pod's ports or disks as two sets. It cannot join a pod whose `marks` include one of its `bars`."""

    __slots__ = ("bars", "marks")

    def __init__(self, marks: Iterable[Hashable], bars: Iterable[Hashable]) -> None:
        self.marks = frozenset(marks)
        self.bars = frozenset(bars)


@by_identity
def hold_of_ports(ports: tuple[HostPort, ...]) -> Hold:
    marks: list[Hashable] = []
    bars: list[Hashable] = []
    for each in ports:
        anywhere = (each.port, each.protocol)
        here = (each.port, each.protocol, each.ip)
        marks += anywhere, here
        bars += (anywhere,) if each.ip == _ANY_ADDRESS else (here, (*anywhere, _ANY_ADDRESS))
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
    return Hold(marks, bars)


@lru_cache(maxsize=32)  # Preemption asks about the same few pairs on node after node.
def clash(wanted: Hold, held: Hold) -> bool:
    return not wanted.bars.isdisjoint(held.marks)


class Holdings:
    """Pods that hold the same are filed together, so a replica costs the same however much it holds."""

    def __init__(self) -> None:
        self._rows: dict[frozenset[Hashable], dict[int, int]] = {}
        self._marked: dict[Hashable, dict[int, dict[int, int]]] = {}
        """By mark: those values of `_rows` that have it, each under its id."""

    def count(self, hold: Hold, index: int, change: int) -> None:
        if (rows := self._rows.get(hold.marks)) is None:
            rows = self._rows[hold.marks] = {}
            for mark in hold.marks:
                self._marked.setdefault(mark, {})[id(rows)] = rows
        rows[index] = rows.get(index, 0) + change
        if not rows[index]:
            del rows[index]
        if not rows:
            del self._rows[hold.marks]
            for mark in hold.marks:
                del self._marked[mark][id(rows)]
                if not self._marked[mark]:
                    del self._marked[mark]

    def barring(self, wanted: Hold) -> list[int]:
        """The rows with a pod that clashes."""
        found: dict[int, dict[int, int]] = {}
        for mark in wanted.bars:
            found.update(self._marked.get(mark, ()))
        return [index for rows in found.values() for index in rows]
