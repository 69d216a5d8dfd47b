"""NodeResourcesFit: a node must have room for the pod, and is scored by how full it would be."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from asched.framework import wording
from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import CHANGING_MACHINES, MAX_SCORE, MOVING_PODS, Check, Finding, Score
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.quantity import CPU, MEMORY, PODS, is_extended
from asched.plugins.freeable import Freeable, Held
from asched.plugins.resources import (
    DEFAULT_RESOURCES,
    Divisor,
    ResourceWeight,
    holders,
    is_scored,
    requested,
    weight_errors,
)
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import ESTIMATED, Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog

EXACT_FLOATS = 2**53


class HasRoom(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    reads_room_only: ClassVar[bool] = True
    evictable: ClassVar[bool] = True
    resource: str
    amount: int

    @property
    def reason(self) -> str:
        return "Too many pods" if self.resource == PODS else f"Insufficient {self.resource}"

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return row.free.get(self.resource, 0) >= self.amount

    def all(self, snapshot: Snapshot) -> Mask | None:
        if self.amount >= EXACT_FLOATS:  # The column is rounded up there; the rows are not.
            return Check.all(self, snapshot)
        return snapshot.free(self.resource) >= float(self.amount)

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        if self.amount >= EXACT_FLOATS:
            return Check.beside_held_room(self, rows, priority, snapshot)
        held: Column = snapshot.cached(Held(self.resource, priority))
        return snapshot.free(self.resource) - held >= float(self.amount)

    def reachable(self, snapshot: Snapshot) -> Mask | bool:
        return self.resource == PODS or snapshot.allocatable(self.resource) >= float(self.amount)

    def _is_ample(self, snapshot: Snapshot) -> bool:
        """Every node has enough as it is, so what its pods hold need not be added up."""
        return not snapshot.held and not (snapshot.live & (snapshot.free(self.resource) < float(self.amount))).any()

    def after_evicting(self, snapshot: Snapshot, priority: int) -> Mask | None:
        if self.amount >= EXACT_FLOATS:
            return None
        if self._is_ample(snapshot):
            return snapshot.live.copy()
        return snapshot.cached(Freeable(self.resource, priority)) >= float(self.amount)

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        resource, amount = self.resource, self.amount
        needs = f"needs {wording.quantity(resource, amount)}"
        largest = max(row.allocatable.get(resource, 0) for row in rows)
        if not largest:
            return Finding(f"{needs}; these nodes have none")
        best = max(rows, key=lambda row: row.free.get(resource, 0))
        free = best.free.get(resource, 0)
        most = f"the most free is {wording.number(resource, free)}, on {best.name}" if free > 0 else "none is free"
        detail = f"{needs}; {most}"
        if largest < amount:
            detail += f"; even empty, the largest has {wording.number(resource, largest)}"
        return Finding(detail)

    def effort(self, snapshot: Snapshot) -> Column:
        resource, amount = self.resource, float(self.amount)
        base = np.where(snapshot.allocatable(resource) >= amount, MOVING_PODS, CHANGING_MACHINES)
        lacking: Column = np.clip(1 - snapshot.free(resource) / amount, 0, 1)
        return base + lacking * 0.99

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        resource, amount = self.resource, self.amount
        if (whole := row.allocatable.get(resource, 0)) < amount:
            has = wording.number(resource, whole) if whole else "none"
            return f"give it {wording.quantity(resource, amount)} (it has {has})"
        lacking = wording.quantity(resource, amount - row.free.get(resource, 0))
        return f"free {lacking}, such as by moving {wording.some(leavers)}"


Demands = tuple[tuple[str, float, int], ...]
"""For each scored resource: its name, what the pod asks for, and its weight."""


def percentage(allocatable: float, free: float, amount: float, most: bool) -> float:
    """What is left with the pod on the node, or with `most` what is used."""
    left = free - amount
    left = left if left > 0 else 0.0
    return abs(allocatable * most - left) * MAX_SCORE / allocatable  # A branch would nearly double the compiled loop.


class Allocation(Score, frozen=True):
    """The weighted mean, over the resources that a node has, of the percentage left or with `most` of that used."""

    reads: ClassVar[Reads] = Reads.PODS
    reads_room_only: ClassVar[bool] = True
    demands: Demands
    most: bool

    def one(self, row: Row, snapshot: Snapshot) -> float:
        total = weights = 0
        for resource, amount, weight in self.demands:
            if allocatable := float(row.allocatable.get(resource, 0)):
                total += int(percentage(allocatable, row.free[resource], amount, self.most)) * weight
                weights += weight
        return total // weights if weights else 0

    def all(self, snapshot: Snapshot) -> Column:
        total = np.zeros(snapshot.width)
        weights: Column | float = 0
        for resource, amount, weight in self.demands:
            part = np.maximum(snapshot.free(resource) - amount, snapshot.zeros)
            if self.most:
                part = np.abs(snapshot.allocatable(resource) - part)
            total += np.floor(part * MAX_SCORE / snapshot.cached(Divisor(resource))) * weight
            weights = weights + holders(resource, snapshot) * float(weight)
        total /= np.maximum(weights, 1)
        return np.floor(total, out=total)


class CapacityRatio(Score, frozen=True):
    """The weighted mean of a user's curve over utilisation. Resources that score 0 are left out, as upstream."""

    reads: ClassVar[Reads] = Reads.PODS
    reads_room_only: ClassVar[bool] = True
    demands: Demands
    curve: tuple[int, ...]
    """The score at each whole percentage."""

    def one(self, row: Row, snapshot: Snapshot) -> float:
        total = weights = 0
        for resource, amount, weight in self.demands:
            if allocatable := float(row.allocatable.get(resource, 0)):
                used = min(allocatable - row.free[resource] + amount, allocatable)
                if score := self.curve[int(used * MAX_SCORE / allocatable)]:
                    total += score * weight
                    weights += weight
        return int(total / weights + 0.5) if weights else 0

    def all(self, snapshot: Snapshot) -> Column:
        curve = np.array(self.curve, float)
        total = np.zeros(snapshot.width)
        weights = np.zeros(snapshot.width)
        for resource, amount, weight in self.demands:
            percent = requested(resource, amount, snapshot) * MAX_SCORE / snapshot.cached(Divisor(resource))
            score = curve.take(percent.astype(np.intp), mode="clip") * holders(resource, snapshot)
            total += score * weight
            weights += (score > 0) * weight
        return np.floor(total / np.maximum(weights, 1) + 0.5)


class ShapePoint(Args, frozen=True):
    utilization: int = 0
    score: int = 0


class RatioArgs(Args, frozen=True):
    shape: tuple[ShapePoint, ...] = ()

    def curve(self) -> tuple[int, ...]:
        def at(percent: int) -> int:
            if percent <= self.shape[0].utilization:
                return 10 * self.shape[0].score
            for left, right in pairwise(self.shape):
                if percent <= right.utilization:
                    rise = 10 * (right.score - left.score) * (percent - left.utilization)
                    return 10 * left.score + int(rise / (right.utilization - left.utilization))
            return 10 * self.shape[-1].score

        return tuple(at(percent) for percent in range(101))

    def shape_errors(self, field: str) -> Iterator[InvalidError]:
        if not self.shape:
            yield InvalidError(field, "needs at least one point")
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            yield InvalidError(field, "utilization must rise from point to point")
        for index, point in enumerate(self.shape):
            if not 0 <= point.utilization <= 100:
                yield InvalidError(f"{field}[{index}].utilization", "must be from 0 to 100")
            if not 0 <= point.score <= 10:
                yield InvalidError(f"{field}[{index}].score", "must be from 0 to 10")


class Strategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ResourceWeight, ...] = ()
    requested_to_capacity_ratio: RatioArgs = RatioArgs()

    def weights(self) -> list[tuple[str, int]]:
        return [(each.name, each.weight or 1) for each in self.resources or DEFAULT_RESOURCES]

    def curve(self) -> tuple[int, ...]:
        return self.requested_to_capacity_ratio.curve() if self.type == "RequestedToCapacityRatio" else ()


class FitArgs(Args, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: Strategy = Strategy()

    def errors(self) -> Sequence[InvalidError]:
        strategy = self.scoring_strategy
        errors = list(weight_errors(strategy.resources, 100, "scoringStrategy.resources"))
        if strategy.type == "RequestedToCapacityRatio":
            errors += strategy.requested_to_capacity_ratio.shape_errors(
                "scoringStrategy.requestedToCapacityRatio.shape"
            )
        for index, group in enumerate(self.ignored_resource_groups):
            if "/" in group:
                errors.append(InvalidError(f"ignoredResourceGroups[{index}]", "must be a domain, without '/'"))
        return errors


_ROOM_FOR_A_POD = HasRoom(PODS, 1)


class NodeResourcesFit(FrameworkPlugin):
    name = "NodeResourcesFit"
    points = ("preFilter", "filter", "preScore", "score", "placementScore")
    reads_requests = True
    args_type = FitArgs
    is_local = True
    wakes_on = (Node,)
    gives_every_reason = True

    def __init__(self, args: FitArgs) -> None:
        strategy = args.scoring_strategy
        self._args = args
        self._most = strategy.type == "MostAllocated"
        self._weights = strategy.weights()
        self._curve = strategy.curve()

    @classmethod
    def effective_args(cls, args: FitArgs) -> object:
        strategy = args.scoring_strategy
        ignored = (set(args.ignored_resources), set(args.ignored_resource_groups))
        return ignored, strategy.type, strategy.weights(), strategy.curve()

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return self._needs(pod)

    def least_room(self, pod: Pod) -> dict[str, int]:
        return {need.resource: need.amount for need in self._needs(pod)}

    def _needs(self, pod: Pod) -> list[HasRoom]:
        needs = [_ROOM_FOR_A_POD]
        for resource, amount in pod.shape.spec.requests.items():
            if "/" not in resource or not self._is_ignored(resource):
                needs.append(HasRoom(resource, amount))
        return needs

    def _is_ignored(self, resource: str) -> bool:
        args = self._args
        named = resource in args.ignored_resources or resource.partition("/")[0] in args.ignored_resource_groups
        return named and is_extended(resource)

    def score(self, pod: Pod, snapshot: Snapshot) -> Score:
        spec = pod.shape.spec
        demands = []
        for resource, weight in self._weights:
            if resource in (CPU, MEMORY):
                demands.append((ESTIMATED[resource], float(spec.asked_estimate[resource == MEMORY]), weight))
            elif is_scored(resource, spec.requests):
                demands.append((resource, float(spec.requests.get(resource, 0)), weight))
        return CapacityRatio(tuple(demands), self._curve) if self._curve else Allocation(tuple(demands), self._most)

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if not isinstance(new, Node):
            return False
        needs = self._needs(pod)
        has = new.status.allocatable
        if any(has.get(need.resource, 0) < need.amount for need in needs):
            return False
        had = old.status.allocatable if isinstance(old, Node) else {}
        return any(has[need.resource] > had.get(need.resource, 0) for need in needs)
