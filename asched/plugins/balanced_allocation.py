"""NodeResourcesBalancedAllocation: prefer nodes whose resources would be used in equal shares."""

from collections.abc import Sequence
from math import sqrt
from typing import ClassVar

import numpy as np

from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import MAX_SCORE, Score
from asched.objects.errors import InvalidError
from asched.objects.pod import Pod
from asched.plugins.resources import (
    DEFAULT_RESOURCES,
    Divisor,
    ResourceWeight,
    holders,
    is_scored,
    requested,
    weight_errors,
)
from asched.snapshot.columns import Column, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


def used_fraction(allocatable: float, free: float, amount: float) -> float:
    """How much is used with the pod on the node."""
    used = allocatable - free + amount
    return (used if used < allocatable else allocatable) / allocatable


def balance_of_two(fraction_a: float, fraction_b: float) -> float:
    return (1 - abs(fraction_a - fraction_b) * 0.5) * MAX_SCORE


class Balance(Score, frozen=True):
    """100 times (1 - the standard deviation of the used fractions), over the resources that a node has."""

    reads: ClassVar[Reads] = Reads.PODS
    reads_room_only: ClassVar[bool] = True
    demands: tuple[tuple[str, float], ...]

    def one(self, row: Row, snapshot: Snapshot) -> float:
        fractions = []
        for resource, amount in self.demands:
            if allocatable := float(row.allocatable.get(resource, 0)):
                fractions.append(used_fraction(allocatable, row.free[resource], amount))
        if len(fractions) == 2:
            return int(balance_of_two(*fractions))
        deviation = 0.0
        if len(fractions) > 2:
            total = squares = 0.0  # Not sum(), which compensates for rounding where upstream does not.
            for fraction in fractions:
                total += fraction
            mean = total / len(fractions)
            for fraction in fractions:
                squares += (fraction - mean) * (fraction - mean)
            deviation = sqrt(squares / len(fractions))
        return int((1 - deviation) * MAX_SCORE)

    def all(self, snapshot: Snapshot) -> Column:
        fractions = [
            requested(name, amount, snapshot) / snapshot.cached(Divisor(name)) for name, amount in self.demands
        ]
        return np.floor((1 - self._deviation(fractions, snapshot)) * MAX_SCORE)

    def _deviation(self, fractions: list[Column], snapshot: Snapshot) -> Column:
        """For any number of resources, of which a node may lack some."""
        if len(fractions) == 2 and all(snapshot.everywhere(resource) for resource, _ in self.demands):
            return np.abs(fractions[0] - fractions[1]) * 0.5
        present = [holders(resource, snapshot) for resource, _ in self.demands]
        count, total, squares, highest = np.zeros((4, snapshot.width))
        lowest = np.ones(snapshot.width)
        for fraction, has in zip(fractions, present, strict=True):
            count += has
            total += fraction
            np.maximum(highest, fraction, out=highest)
            np.minimum(lowest, fraction, out=lowest, where=has)
        mean = total / np.maximum(count, 1)
        for fraction, has in zip(fractions, present, strict=True):
            squares += (fraction - mean) * (fraction - mean) * has
        return np.where(count == 2, (highest - lowest) * 0.5, np.sqrt(squares / np.maximum(count, 1)))


class BalancedArgs(Args, frozen=True):
    resources: tuple[ResourceWeight, ...] = ()

    def errors(self) -> Sequence[InvalidError]:
        errors = list(weight_errors(self.resources, 1, "resources"))
        if len({resource.name for resource in self.resources}) < len(self.resources):
            errors.append(InvalidError("resources", "names a resource twice"))
        return errors


class NodeResourcesBalancedAllocation(FrameworkPlugin):
    name = "NodeResourcesBalancedAllocation"
    points = ("preScore", "score")
    reads_requests = True
    args_type = BalancedArgs

    def __init__(self, args: BalancedArgs) -> None:
        self._resources = self.effective_args(args)

    @classmethod
    def effective_args(cls, args: BalancedArgs) -> list[str]:
        return [resource.name for resource in args.resources or DEFAULT_RESOURCES]

    def score(self, pod: Pod, snapshot: Snapshot) -> Score | None:
        requests = pod.shape.spec.requests
        if requests.keys().isdisjoint(self._resources):
            return None  # Such a pod changes no balance, and would only pile onto the best balanced node.
        return Balance(
            tuple([(name, float(requests.get(name, 0))) for name in self._resources if is_scored(name, requests)])
        )
