"""NodeResourcesFit: a node must have room for the pod, and is scored by how full it would be."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from asched.framework.hints import pod_leaves
from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import MAX_SCORE, Check, Score
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.quantity import CPU, MEMORY, PODS, is_extended
from asched.plugins.freeable import Freeable, LargestRequest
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

    def reachable(self, snapshot: Snapshot) -> Mask | bool:
        return self.resource == PODS or snapshot.allocatable(self.resource) >= float(self.amount)

    def _is_ample(self, snapshot: Snapshot) -> bool:
        """Every node has enough as it is, so what its pods hold need not be added up."""
        return not snapshot.nominees and not (snapshot.live & (snapshot.free(self.resource) < float(self.amount))).any()

    def after_evicting(self, snapshot: Snapshot, priority: int, up_to: int) -> Mask | None:
        if self.amount >= EXACT_FLOATS:
            return None
        if self._is_ample(snapshot):
            return snapshot.live.copy()
        return snapshot.cached(Freeable(self.resource, priority, up_to)) >= float(self.amount)

    def fewest_victims(self, snapshot: Snapshot, priority: int) -> Column | None:
        if self.amount >= EXACT_FLOATS or self._is_ample(snapshot):
            return None
        shortfall = self.amount - snapshot.cached(Freeable(self.resource, priority, -np.inf))
        fewest: Column = np.ceil(shortfall / np.maximum(snapshot.cached(LargestRequest(self.resource)), 1))
        return fewest


Demands = tuple[tuple[str, float, int], ...]
"""For each scored resource: its name, what the pod asks for, and its weight."""


class Allocation(Score, frozen=True):
    """The weighted mean, over the resources that a node has, of the percentage left or with `most` of that used."""

    reads: ClassVar[Reads] = Reads.PODS
    demands: Demands
    most: bool

    def one(self, row: Row, snapshot: Snapshot) -> float:
        total = weights = 0
        for resource, amount, weight in self.demands:
            if allocatable := float(row.allocatable.get(resource, 0)):
                if self.most:
                    used = min(allocatable - row.free[resource] + amount, allocatable)
                    total += int(used * MAX_SCORE / allocatable) * weight
                elif (left := row.free[resource] - amount) > 0:
                    total += int(left * MAX_SCORE / allocatable) * weight
                weights += weight
        return total // weights if weights else 0

    def all(self, snapshot: Snapshot) -> Column:
        total: Column | None = None
        weights: Column | float = 0
        for resource, amount, weight in self.demands:
            if self.most:
                part = requested(resource, amount, snapshot)
            else:
                part = snapshot.free(resource) - amount
                np.maximum(part, snapshot.zeros, out=part)
            part *= MAX_SCORE
            part /= snapshot.cached(Divisor(resource))
            np.floor(part, out=part)
            if weight != 1:
                part *= weight
            total = part if total is None else np.add(total, part, out=total)
            weights = weights + holders(resource, snapshot) * float(weight)
        if total is None:
            return np.zeros(snapshot.width)
        total /= np.maximum(weights, 1)
        return np.floor(total, out=total)


class CapacityRatio(Score, frozen=True):
    """The weighted mean of a user's curve over utilisation. Resources that score 0 are left out, as upstream."""

    reads: ClassVar[Reads] = Reads.PODS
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
        curve, total, weights = np.array(self.curve, float), np.zeros(snapshot.width), np.zeros(snapshot.width)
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
    points = ("preFilter", "filter", "preScore", "score")
    args_type = FitArgs
    wakes_on = (Node, Pod)
    wakes_on_arrivals = False
    gives_every_reason = True

    def __init__(self, args: FitArgs) -> None:
        strategy = args.scoring_strategy
        self._args, self._most = args, strategy.type == "MostAllocated"
        self._weights, self._curve = strategy.weights(), strategy.curve()

    @classmethod
    def effective_args(cls, args: FitArgs) -> object:
        strategy, ignored = args.scoring_strategy, (set(args.ignored_resources), set(args.ignored_resource_groups))
        return ignored, strategy.type, strategy.weights(), strategy.curve()

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return self._needs(pod)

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
        left = pod_leaves(old, new)
        node = catalog.of(Node).get(left.node) if left else new
        if not isinstance(node, Node):
            return False
        needs, has = self._needs(pod), node.status.allocatable
        if any(has.get(need.resource, 0) < need.amount for need in needs):
            return False
        had = old.status.allocatable if isinstance(old, Node) else {}
        return any(has[need.resource] > had.get(need.resource, 0) for need in needs)
