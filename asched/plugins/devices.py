"""Devices: a pod gets whole GPUs, or a share of one, and its Binding says which. Every profile has this plugin.

NodeResourcesFit counts the requests for whole devices. This adds what it cannot see: the devices that are shared.
"""

from collections.abc import Iterable, Sequence
from math import inf
from typing import ClassVar

import numpy as np

from asched.framework import wording
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import CHANGING_MACHINES, MOVING_PODS, Check, Finding, Rule
from asched.objects import limits
from asched.objects.base import Object
from asched.objects.devices import DEVICES, GPUS, RESOURCE_ANNOTATION, WHOLE, format_share, resource_of
from asched.objects.node import Node
from asched.objects.pod import UNSUPPORTED, Assignment, Failure, Pod
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.devices import Layout, layout_of
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog

_SHARE, _UNSHARED = "share of", "unshared"


class DeviceRoom(Rule, frozen=True):
    """The largest share that a node can take.

    With `whole`, it is how many whole devices, or infinity where none is shared and the count of requests tells.
    """

    reads: ClassVar[Reads] = Reads.PODS
    resource: str
    whole: bool

    @property
    def name(self) -> str:
        """In `least_room`. No real resource has a space in its name."""
        return f"{_UNSHARED if self.whole else _SHARE} {self.resource}"

    @classmethod
    def named(cls, name: str) -> "DeviceRoom | None":
        kind, _, resource = name.rpartition(" ")
        return cls(resource, kind == _UNSHARED) if kind else None

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return self._of(layout_of(row, resource_of(self.resource, row.allocatable)))

    def beside(self, pods: Iterable[Pod], row: Row) -> float:
        """If these were the row's pods."""
        return self._of(Layout(resource_of(self.resource, row.allocatable), row.allocatable, pods))

    def _of(self, layout: Layout) -> float:
        if self.whole:
            return layout.idle if layout.withheld else inf
        return layout.largest_share


class _RoomAfterEvicting(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    room: DeviceRoom
    priority: int

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return self.room.beside([pod for pod in row.pods.values() if pod.shape.victim_priority >= self.priority], row)


class DeviceSlots(Rule, frozen=True):
    """How many such requests a node's devices could take, with its pods or, if `emptied`, without them."""

    reads: ClassVar[Reads] = Reads.PODS
    room: DeviceRoom
    amount: int
    emptied: bool

    def one(self, row: Row, snapshot: Snapshot) -> float:
        resource = resource_of(self.room.resource, row.allocatable)
        layout = Layout(resource, row.allocatable, ()) if self.emptied else layout_of(row, resource)
        idle = max(layout.idle, 0)
        if self.room.whole:
            return idle // self.amount if layout.withheld else inf
        return idle * (WHOLE // self.amount) + sum(sliver // self.amount for sliver in layout.slivers)


class HasDevices(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    evictable: ClassVar[bool] = True
    reserves: ClassVar[bool] = True
    room: DeviceRoom
    amount: int
    priority: int

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return self.room.one(row, snapshot) >= self.amount

    def all(self, snapshot: Snapshot) -> Mask:
        passes: Mask = snapshot.cached(self.room) >= float(self.amount)
        return passes

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        passes = rows.copy()
        for row in map(snapshot.row_at, rows.nonzero()[0].tolist()):
            pods = (*row.pods.values(), *snapshot.held.against(row, priority))
            passes[row.index] = self.room.beside(pods, row) >= self.amount
        return passes

    def reserve(self, row: Row, snapshot: Snapshot) -> tuple[Assignment, ...]:
        """It leaves the devices that suit the pods for which the row holds room."""
        resource = resource_of(self.room.resource, row.allocatable)
        holders = snapshot.held.against(row, self.priority)
        picked = holders and self._pick(resource, Layout(resource, row.allocatable, (*row.pods.values(), *holders)))
        return picked or self._pick(resource, layout_of(row, resource))

    def _pick(self, resource: str, layout: Layout) -> tuple[Assignment, ...]:
        raise NotImplementedError


class HasWholeDevices(HasDevices, frozen=True):
    @property
    def reason(self) -> str:
        return f"Insufficient unshared {self.room.resource}"

    def _pick(self, resource: str, layout: Layout) -> tuple[Assignment, ...]:
        devices = layout.first_idle(self.amount) if self.amount <= limits.DEVICES else ()
        return tuple([Assignment(resource, str(device), DEVICES) for device in devices])

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        resource = self.room.resource
        best = max(rows, key=lambda row: layout_of(row, resource).idle)
        idle = layout_of(best, resource).idle
        most = f"the most is {idle}, on {best.name}" if idle > 0 else "all are in use"
        sharers = [key for row in rows for _, key, share in layout_of(row, resource).holders if share < WHOLE]
        return Finding(f"needs {self.amount} {resource} that no pod has a share of; {most}", sharers)


class HasShare(HasDevices, frozen=True):
    reason: ClassVar[str] = "node(s) had no GPU with a large enough share free"

    def _pick(self, resource: str, layout: Layout) -> tuple[Assignment, ...]:
        device = layout.tightest(self.amount)
        return () if device is None else (Assignment(resource, str(device), DEVICES, self.amount),)

    def after_evicting(self, snapshot: Snapshot, priority: int) -> Mask:
        passes: Mask = snapshot.cached(_RoomAfterEvicting(self.room, priority)) >= self.amount
        return passes

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        best = max(rows, key=lambda row: self.room.one(row, snapshot))
        free = int(self.room.one(best, snapshot))
        most = f"the most free on one is {format_share(free)}, on {best.name}" if free else "none is free"
        return Finding(f"needs {format_share(self.amount)} of a GPU; {most}")

    def effort(self, snapshot: Snapshot) -> Column:
        effort: Column = MOVING_PODS + np.clip(1 - snapshot.cached(self.room) / self.amount, 0, 1) * 0.99
        return effort

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        if not leavers:
            return HasAnyDevice(self.room.resource).remedy(row, leavers, snapshot)
        return f"free {format_share(self.amount)} of one GPU, such as by moving {wording.some(leavers)}"


class HasAnyDevice(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    resource: str

    @property
    def reason(self) -> str:
        return f"node(s) had no {self.resource or 'GPU'}"

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return bool(row.allocatable.get(resource_of(self.resource, row.allocatable)))

    def effort(self, snapshot: Snapshot) -> float:
        return CHANGING_MACHINES

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return f"give it 1 {self.resource or 'GPU'} (it has none)"


class Devices(FrameworkPlugin):
    name = "Devices"
    points = ("filter",)
    reads_requests = True
    is_local = True
    wakes_on = (Node,)

    def __init__(self, others: Iterable[str]) -> None:
        self.resources = tuple(dict.fromkeys((*GPUS, *sorted(others))))

    def obstacle(self, pod: Pod) -> Failure | None:
        if (fraction := pod.shape.spec.fraction) and fraction.resource not in ("", *self.resources):
            cause = f"{RESOURCE_ANNOTATION} names {fraction.resource}, which is not among the deviceResources"
            return Failure(UNSUPPORTED, cause)
        return None

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        fraction = pod.shape.spec.fraction
        return [HasAnyDevice(fraction.resource), *self._needs(pod)] if fraction else self._needs(pod)

    def least_room(self, pod: Pod) -> dict[str, int]:
        return {need.room.name: need.amount for need in self._needs(pod)}

    def _needs(self, pod: Pod) -> list[HasDevices]:
        spec = pod.shape.spec
        needs: list[HasDevices] = []
        for resource in self.resources:
            if resource in spec.requests:
                needs.append(HasWholeDevices(DeviceRoom(resource, True), spec.requests[resource], pod.shape.priority))
        if spec.fraction:
            needs.append(HasShare(DeviceRoom(spec.fraction.resource, False), spec.fraction.share, pod.shape.priority))
        return needs

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        had = old.status.allocatable if isinstance(old, Node) else {}
        has = new.status.allocatable if isinstance(new, Node) else {}
        return any(has.get(resource, 0) > had.get(resource, 0) for resource in self.resources)
