"""The default rules about CPU and memory, applied to all rows in one compiled pass.

A column that no cache holds, as for a pod of a new size, would take numpy some forty passes. The arithmetic is the
plugins' own.
"""

from collections.abc import Sequence
from math import inf

import numpy as np

from asched.framework.compiled import Loop
from asched.framework.rules import REFUSED, Check, Score
from asched.objects.quantity import CPU, MEMORY, PODS
from asched.plugins.balanced_allocation import Balance, balance_of_two, used_fraction
from asched.plugins.node_resources_fit import EXACT_FLOATS, Allocation, HasRoom, percentage
from asched.snapshot.columns import Column
from asched.snapshot.row import ESTIMATED
from asched.snapshot.snapshot import Snapshot

Scores = Sequence[tuple[Score, int]]
_ESTIMATED_CPU = ESTIMATED[CPU]
_ESTIMATED_MEMORY = ESTIMATED[MEMORY]


def _totals(
    start: Column, totals: Column, cpu: Column, memory: Column,
    free_pods: Column, free_cpu: Column, free_memory: Column, estimated_cpu: Column, estimated_memory: Column,
    least_pods: float, least_cpu: float, least_memory: float,
    fit_weight: float, most: bool, fit_cpu: float, cpu_weight: float, fit_memory: float, memory_weight: float,
    balance_weight: float, balance_cpu: float, balance_memory: float,
) -> None:  # fmt: skip
    per_weight = 1 / (cpu_weight + memory_weight)
    for i in range(len(start)):
        fit = np.floor(percentage(cpu[i], estimated_cpu[i], fit_cpu, most)) * cpu_weight
        fit += np.floor(percentage(memory[i], estimated_memory[i], fit_memory, most)) * memory_weight
        fit = np.floor((fit + 0.5) * per_weight)  # In place of a division: the half makes up for the rounding.
        cpu_used = used_fraction(cpu[i], free_cpu[i], balance_cpu)
        balance = np.floor(balance_of_two(cpu_used, used_fraction(memory[i], free_memory[i], balance_memory)))
        # `&` stands for `and`: without branches, the compiler takes several rows at once.
        has_room = (free_pods[i] >= least_pods) & (free_cpu[i] >= least_cpu) & (free_memory[i] >= least_memory)
        total = start[i] + fit * fit_weight + balance * balance_weight
        totals[i] = total if has_room & (start[i] > REFUSED) else REFUSED


_TOTALS = Loop(_totals, percentage, used_fraction, balance_of_two)


def apply_fused(
    start: Column, checks: Sequence[Check], scores: Scores, snapshot: Snapshot
) -> tuple[Column, Sequence[Check], Scores]:
    """A copy of the totals `start` with those rules applied that the loop knows, and the rules that are left."""
    if not (_TOTALS.run and snapshot.everywhere(CPU) and snapshot.everywhere(MEMORY)):
        return start.copy(), checks, scores
    least = {PODS: -inf, CPU: -inf, MEMORY: -inf}
    other_checks = []
    for check in checks:
        if type(check) is HasRoom and least.get(check.resource) == -inf and check.amount < EXACT_FLOATS:
            least[check.resource] = float(check.amount)
        else:
            other_checks.append(check)
    fit = (0.0, False, 0.0, 1.0, 0.0, 1.0)
    balance = (0.0, 0.0, 0.0)
    other_scores = []
    for score, weight in scores:
        if type(score) is Allocation and not fit[0] and _are(score.demands, _ESTIMATED_CPU, _ESTIMATED_MEMORY):
            (_, cpu, cpu_weight), (_, memory, memory_weight) = score.demands
            fit = float(weight), score.most, cpu, float(cpu_weight), memory, float(memory_weight)
        elif type(score) is Balance and not balance[0] and _are(score.demands, CPU, MEMORY):
            balance = float(weight), score.demands[0][1], score.demands[1][1]
        else:
            other_scores.append((score, weight))
    totals = np.empty(len(start))
    _TOTALS.run(start, totals, *columns_of(snapshot), *least.values(), *fit, *balance)
    return totals, other_checks, other_scores


def columns_of(snapshot: Snapshot) -> tuple[Column, ...]:
    """Those that the loop reads. The snapshot keeps them up to date from the first call on."""
    has, free = snapshot.allocatable, snapshot.free
    return has(CPU), has(MEMORY), free(PODS), free(CPU), free(MEMORY), free(_ESTIMATED_CPU), free(_ESTIMATED_MEMORY)


def _are(demands: tuple[tuple[object, ...], ...], first: str, second: str) -> bool:
    return len(demands) == 2 and demands[0][0] == first and demands[1][0] == second
