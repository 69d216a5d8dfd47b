"""The compiled kernel: room for, and the default scores of, CPU and memory, and then the pick.

For a pod of a new size, numpy makes some forty passes over columns that together outgrow the processor's cache. This
makes three. It does the same float operations in the same order, so its answers are equal and never merely close.
"""

import gc
from collections.abc import Callable
from functools import cache
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asched.framework.rules import MAX_SCORE, Check, Score
from asched.objects.quantity import CPU, MEMORY, PODS
from asched.plugins.balanced_allocation import Balance
from asched.plugins.node_resources_fit import EXACT_FLOATS, Allocation, HasRoom
from asched.snapshot.columns import Column
from asched.snapshot.row import ESTIMATED
from asched.snapshot.snapshot import Snapshot

MIN_NODES = 1000
"""Compiling takes over a second and 130 MB, which a smaller cluster would never earn back."""

Checks = tuple[Check, ...]
Scores = tuple[tuple[Score, int], ...]
Numbers = tuple[float, ...]
_ESTIMATED_CPU, _ESTIMATED_MEMORY = ESTIMATED[CPU], ESTIMATED[MEMORY]


def _totals_loop(
    start: Column,
    cpu: Column,
    memory: Column,
    free_pods: Column,
    free_cpu: Column,
    free_memory: Column,
    estimated_cpu: Column,
    estimated_memory: Column,
    settings: Numbers,
    amounts: Numbers,
    totals: Column,
    fits: Column,
) -> None:
    least_pods, fit_weight, most, cpu_weight, memory_weight, balance_weight = settings
    least_cpu, least_memory, fit_cpu, fit_memory, balance_cpu, balance_memory = amounts
    for i in range(len(start)):
        # Both are worked out, and `&` stands for `and`: without branches the compiler takes several rows at once.
        cpu_used = min(cpu[i] - estimated_cpu[i] + fit_cpu, cpu[i])
        memory_used = min(memory[i] - estimated_memory[i] + fit_memory, memory[i])
        cpu_left = max(estimated_cpu[i] - fit_cpu, 0.0)
        memory_left = max(estimated_memory[i] - fit_memory, 0.0)
        cpu_part, memory_part = (cpu_used, memory_used) if most else (cpu_left, memory_left)
        fit = np.floor(cpu_part * MAX_SCORE / cpu[i]) * cpu_weight
        fit += np.floor(memory_part * MAX_SCORE / memory[i]) * memory_weight
        fits[i] = fit = np.floor(fit / (cpu_weight + memory_weight)) * fit_weight

        cpu_share = min(cpu[i] - free_cpu[i] + balance_cpu, cpu[i]) / cpu[i]
        memory_share = min(memory[i] - free_memory[i] + balance_memory, memory[i]) / memory[i]
        balance = np.floor((1 - abs(cpu_share - memory_share) * 0.5) * MAX_SCORE)

        has_room = (free_pods[i] >= least_pods) & (free_cpu[i] >= least_cpu) & (free_memory[i] >= least_memory)
        total = start[i] + fit + balance * balance_weight
        totals[i] = total if has_room & (start[i] > -inf) else -inf


def _leader_loop(totals: Column, order: NDArray[np.intp], best: float, picks: int, offset: float) -> tuple[int, int]:
    ties = 0
    for i in range(len(totals)):
        ties += totals[i] == best
    turn = (picks + int(offset * ties)) % ties
    place, step = -1, 1
    if 2 * turn > ties:  # From the nearer end, or a worker's speed would depend much on its seat.
        place, step, turn = len(order), -1, ties - 1 - turn
    while turn >= 0:
        place += step
        turn -= totals[np.uintp(order[np.uintp(place)])] == best  # Unsigned indexes need no test for wrapping.
    return order[place], ties


class Loops(NamedTuple):
    totals: Callable[..., None]
    leader: Callable[[Column, NDArray[np.intp], float, int, float], tuple[int, int]]
    """The row whose turn it is among those with the best total, and how many they are."""


@cache
def compiled() -> Loops | None:
    """None where numba is not installed."""
    try:
        from numba import njit
    except ImportError:
        return None
    loops = Loops(
        njit(f"void({'f8[::1], ' * 8}{'UniTuple(f8, 6), ' * 2}f8[::1], f8[::1])", error_model="numpy")(_totals_loop),
        njit("UniTuple(intp, 2)(f8[::1], intp[::1], f8, i8, f8)")(_leader_loop),
    )
    # Or some pod would pay for these: the first call imports more, and the compiler's garbage makes a collection due.
    loops.leader(np.zeros(1), np.zeros(1, np.intp), 0.0, 0, 0.0)
    gc.collect()
    return loops


def loops_for(snapshot: Snapshot) -> Loops | None:
    return compiled() if snapshot.node_count >= MIN_NODES else None


def suits(snapshot: Snapshot) -> bool:
    return loops_for(snapshot) is not None and snapshot.everywhere(CPU) and snapshot.everywhere(MEMORY)


def prepare(snapshot: Snapshot) -> None:
    """Compile, and have the snapshot keep the loop's columns from now on."""
    if suits(snapshot):
        _columns(snapshot)


def add(start: Column, checks: Checks, scores: Scores, snapshot: Snapshot) -> tuple[Column, Checks, Scores]:
    """A copy of `start` with those rules applied that the loop knows, and the rules that are left."""
    if not suits(snapshot):
        return start.copy(), checks, scores
    settings, amounts, checks, scores = split(checks, scores)
    return run(start, settings, amounts, snapshot)[0], checks, scores


def split(checks: Checks, scores: Scores) -> tuple[Numbers, Numbers, Checks, Scores]:
    """The loop's `settings` and `amounts`, and the rules that it does not know. Only the amounts are the pod's own."""
    least = {PODS: -inf, CPU: -inf, MEMORY: -inf}
    other_checks: Checks = ()
    for check in checks:
        if type(check) is HasRoom and least.get(check.resource) == -inf and check.amount < EXACT_FLOATS:
            least[check.resource] = float(check.amount)
        else:
            other_checks += (check,)
    fit_weight = most = fit_cpu = fit_memory = balance_weight = balance_cpu = balance_memory = 0.0
    cpu_weight = memory_weight = 1
    other_scores: Scores = ()
    for score, weight in scores:
        if type(score) is Allocation and not fit_weight and _are(score.demands, _ESTIMATED_CPU, _ESTIMATED_MEMORY):
            (_, fit_cpu, cpu_weight), (_, fit_memory, memory_weight) = score.demands
            fit_weight, most = float(weight), float(score.most)
        elif type(score) is Balance and not balance_weight and _are(score.demands, CPU, MEMORY):
            (_, balance_cpu), (_, balance_memory) = score.demands
            balance_weight = float(weight)
        else:
            other_scores += ((score, weight),)
    settings = least[PODS], fit_weight, most, float(cpu_weight), float(memory_weight), balance_weight
    amounts = least[CPU], least[MEMORY], fit_cpu, fit_memory, balance_cpu, balance_memory
    return settings, amounts, other_checks, other_scores


def requires_room(settings: Numbers) -> bool:
    least_pods, *_ = settings
    return least_pods > -inf


def run(start: Column, settings: Numbers, amounts: Numbers, snapshot: Snapshot) -> tuple[Column, Column]:
    """The totals, and NodeResourcesFit's part of them. The snapshot must suit the kernel."""
    loops = compiled()
    assert loops is not None
    totals, fits = np.empty(len(start)), np.empty(len(start))
    loops.totals(start, *_columns(snapshot), settings, amounts, totals, fits)
    return totals, fits


def _columns(snapshot: Snapshot) -> tuple[Column, ...]:
    free, has = snapshot.free, snapshot.allocatable
    return has(CPU), has(MEMORY), free(PODS), free(CPU), free(MEMORY), free(_ESTIMATED_CPU), free(_ESTIMATED_MEMORY)


def _are(demands: tuple[tuple[object, ...], ...], first: str, second: str) -> bool:
    return len(demands) == 2 and demands[0][0] == first and demands[1][0] == second
