"""How much of each node's free GPUs the mix of pods can be expected to use, and what a pod would take from that.

A node's worth, in thousandths of a GPU, has three parts. For each size of pod in the mix, weighed by how common it is:

1. What is free on the devices that its next pod could go to. The rest is the fragmentation of FGD (Weng and others,
   "Beware of Fragmentation", USENIX ATC 2023).
2. The same, but no more than such pods could use before the node's CPU or memory runs out. FGD looks one pod ahead, so
   it sees that shortage only once it is too late. The first two parts count half each.
3. From these is taken what the node's CPU or memory cannot serve even at the mix's mean ratios.

A size with several GPUs counts only on nodes whose GPUs are all free, and its weight is divided by their number. So
such nodes are broken into last, and the choice among the others is left to best fit.
"""

from collections import OrderedDict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asched.objects.devices import WHOLE, resource_of
from asched.objects.quantity import CPU, MEMORY
from asched.snapshot.columns import Column, Indexes, Mask
from asched.snapshot.devices import layout_of
from asched.snapshot.snapshot import Snapshot
from asched.state.mix import Size

Table = NDArray[np.float64]

_PRIOR = Size(WHOLE, 0, 0, 1)
"""One whole GPU is always taken to be wanted, so that none is shared without need."""
_KEPT_REQUESTS = 256
# With these a request of 0 fits a node that has nothing left, and no division is by 0.
_LEAST_REQUEST, _LEAST_ROOM = 1e-12, 1e-3


class Request(NamedTuple):
    gpu: int
    """In thousandths."""
    cpu: float
    memory: float


class _Losses:
    """Of one request. A row's cell is current if it was worked out at the row's present version."""

    __slots__ = ("cells", "versions")

    def __init__(self, width: int) -> None:
        self.cells = np.zeros(width)
        self.versions = np.zeros(width, np.int64)


class Fragments:
    """For one snapshot, one width of it and one mix. Its tables have a line for each row, filled on first use."""

    def __init__(self, sizes: tuple[Size, ...], width: int) -> None:
        self.sizes = sizes
        self.width = width
        gpu, cpu, memory, pods = np.array([(s.gpu, s.cpu, s.memory, s.pods) for s in (*sizes, _PRIOR)], float).T
        self._gpu = gpu.copy()
        self._asks = np.maximum(np.round([cpu, memory]), _LEAST_REQUEST)
        self._pods = pods.copy()
        self._weights = pods / pods.sum() / np.ceil(gpu / WHOLE) / 2
        self._is_single = gpu <= WHOLE

        self._position = -1
        self._versions = np.ones(width, np.int64)
        self._stale = np.ones(width, np.bool_)
        self._room = np.zeros((2, width))
        """Free CPU and memory."""
        self._served = np.zeros((2, width))
        """How much GPU a unit of each serves, in the sizes that the node could hold if it were empty."""
        self._free = np.zeros(width)
        self._slivers = np.zeros((width, 1))
        self._reachable = np.zeros((width, len(gpu)))
        """By size: what is free on the devices that could take it."""
        self._worth = np.zeros(width)
        self._losses: OrderedDict[Request, _Losses] = OrderedDict()

    def losses(self, request: Request, rows: Mask, snapshot: Snapshot) -> Column:
        """How much less each of these rows would be worth with the pod. Do not write to the result."""
        self._catch_up(rows, snapshot)
        if (losses := self._losses.get(request)) is None:
            if len(self._losses) >= _KEPT_REQUESTS:
                self._losses.popitem(last=False)
            losses = self._losses[request] = _Losses(self.width)
        self._losses.move_to_end(request)
        if len(indexes := (rows & (losses.versions != self._versions)).nonzero()[0]):
            losses.cells[indexes] = self._worth.take(indexes) - self._worth_with(request, indexes)
            losses.versions[indexes] = self._versions.take(indexes)
        return losses.cells

    def _worth_with(self, request: Request, indexes: Indexes) -> Column:
        reachable = self._reachable.take(indexes, axis=0)
        if request.gpu >= WHOLE:
            reachable -= float(request.gpu)
        elif request.gpu:  # It goes to the device of `Layout.tightest`.
            slivers = self._slivers.take(indexes, axis=0)
            before = slivers.min(axis=1, initial=WHOLE, where=slivers >= request.gpu, keepdims=True)
            after = before - request.gpu
            reachable -= before * (before >= self._gpu) - after * (after >= self._gpu)
        if request.gpu:
            reachable *= self._is_single
        room = self._room.take(indexes, axis=1) - np.array([[request.cpu], [request.memory]], float)
        return self._worth_of(indexes, room, self._free.take(indexes) - float(request.gpu), reachable)

    def _worth_of(self, indexes: Indexes, room: Table, free: Column, reachable: Table) -> Column:
        room = np.maximum(room, 0) + _LEAST_ROOM
        copies = np.minimum(room[0, :, None] / self._asks[0], room[1, :, None] / self._asks[1])
        usable = (reachable + np.minimum(reachable, copies * self._gpu)) * (copies >= 1)
        unserved = np.maximum(free - (room * self._served.take(indexes, axis=1)).min(axis=0), 0)
        worth: Column = (usable * self._weights).sum(axis=1) - unserved
        return worth

    def _catch_up(self, rows: Mask, snapshot: Snapshot) -> None:
        changed, self._position = snapshot.changed_rows(self._position)
        if changed is None or changed:
            cells = slice(None) if changed is None else np.array(changed)
            self._versions[cells] += 1
            self._stale[cells] = True
        if len(indexes := (rows & self._stale).nonzero()[0]):
            self._fill(indexes, snapshot)
            self._stale[indexes] = False

    def _fill(self, indexes: Indexes, snapshot: Snapshot) -> None:
        figures = []
        for row in map(snapshot.row_at, indexes.tolist()):
            has, left = row.allocatable, row.free
            layout = layout_of(row, resource_of("", has))
            if (lacking := len(slivers := layout.slivers) - self._slivers.shape[1]) > 0:
                self._slivers = np.pad(self._slivers, ((0, 0), (0, lacking)))
            self._slivers[row.index] = slivers + [0] * -lacking
            rooms = left.get(CPU, 0), left.get(MEMORY, 0), has.get(CPU, 0), has.get(MEMORY, 0)
            figures.append((*rooms, layout.count * WHOLE, max(layout.idle, 0) * WHOLE))
        table = np.array(figures, float).T
        room, whole, gpus, idle = table[:2], table[2:4], table[4, :, None], table[5, :, None]
        shares = self._slivers.take(indexes, axis=0)[:, :, None]
        reachable = (shares * (shares >= self._gpu)).sum(axis=1) + idle
        reachable *= self._is_single | ((idle == gpus) & (idle >= self._gpu))
        free = idle[:, 0] + shares.sum(axis=(1, 2))
        # The prior always counts, so no sum is 0.
        pods = self._pods * (whole[:, :, None] + _LEAST_ROOM >= self._asks[:, None]).all(axis=0)
        self._served[:, indexes] = (pods * self._gpu).sum(axis=1) / (pods * self._asks[:, None]).sum(axis=2)
        self._room[:, indexes] = room
        self._free[indexes] = free
        self._reachable[indexes] = reachable
        self._worth[indexes] = self._worth_of(indexes, room, free, reachable)
