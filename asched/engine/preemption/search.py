"""Finds the node where making room costs least.

Trying one node takes a call per pod on it. So columns first rule out what nodes they can, and give each other node a
lower bound of its cost. Nodes are tried in the order of that bound, until none left could beat the best so far.
"""

from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from asched.engine.filtering import Refusal, summary
from asched.engine.plan import Filters
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.victims import PRIORITY_OFFSET, Candidate, select_victims, start_of
from asched.framework.rules import Rule
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

NOT_HELPFUL = "Preemption is not helpful for scheduling"
_NO_VICTIMS = "No preemption victims found for incoming pod"
_MAX_LEVELS = 8
_MAX_BOUNDS = 72
"""Each level costs a column per check, so a pod with many checks gets fewer levels."""


class _LowestPriority(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return min([pod.shape.victim_priority for pod in row.pods.values()], default=np.inf)


class _LatestStart(Rule, frozen=True):
    """Of the pods below a priority."""

    reads: ClassVar[Reads] = Reads.PODS
    below: int

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return max(
            [start_of(pod) for pod in row.pods.values() if pod.shape.victim_priority < self.below], default=-np.inf
        )


def resolvable(filters: Filters, found: list[Refusal], snapshot: Snapshot) -> Mask:
    """Of the rows, which all refuse the pod, those where evictions might help."""
    rows = snapshot.live.copy()
    for refusal in found:
        rows &= ~refusal.rows | refusal.check.reachable(snapshot)
    for check in filters.checks:
        if (unjudged := check.unjudged(snapshot)) is not None:
            rows &= ~unjudged
    return rows


def preempt(filters: Filters, among: Mask, snapshot: Snapshot) -> Candidate | str:
    """The best candidate, or why there is none."""
    count = int(np.count_nonzero(among))
    reasons = Counter({NOT_HELPFUL: snapshot.node_count - count, _NO_VICTIMS: count})
    best: tuple[tuple[float, ...], Candidate] | None = None
    if count and min(snapshot.priorities, default=filters.priority) < filters.priority:
        rows = among & (snapshot.cached(_LowestPriority()) < filters.priority)
        reasons[_NO_VICTIMS] -= int(np.count_nonzero(rows))
        _rule_out(filters, rows, snapshot, reasons)
        budgets = Budgets(snapshot)
        filters = filters.narrowed_to(rows, snapshot)
        for row, bound in _by_bound(filters, rows, snapshot):
            if best and best[0] <= bound:
                break
            outcome = select_victims(filters, row, snapshot, budgets)
            if not isinstance(outcome, Candidate):
                reasons.update(outcome)
            elif (cost := (*outcome.cost, bound[-1])) and (best is None or cost < best[0]):
                best = cost, outcome
                if cost <= bound:  # No later row can beat it, and asking for one would sort them all.
                    break
    return best[1] if best else summary(snapshot.node_count, reasons)


def _rule_out(filters: Filters, rows: Mask, snapshot: Snapshot, reasons: Counter[str]) -> None:
    """Drop the rows that fail even without their lower pods, as far as columns can tell with which reason."""
    for _, checks in filters.stages:
        masks = []
        for check in checks:
            if check.reads == Reads.NODE:
                masks.append((check, snapshot.cached(check)))
            elif (passes := check.after_evicting(snapshot, filters.priority, filters.priority - 1)) is not None:
                masks.append((check, passes))
            elif check.all(snapshot) is not None:
                return
        for check, passes in masks:
            reasons[check.reason] += int(np.count_nonzero(rows & ~passes))
        for _, passes in masks:
            rows &= passes
        if any(check.reads == Reads.CLUSTER for check, _ in masks):  # It may be the reason of more rows than it said.
            return


def _by_bound(filters: Filters, rows: Mask, snapshot: Snapshot) -> Iterator[tuple[Row, tuple[float, ...]]]:
    """Each row with a bound of `Candidate.cost`. Its last entry breaks ties, in descending order of name."""
    order = snapshot.descending()
    indexes = order[rows.take(order)]
    if not len(indexes):
        return
    lowest = snapshot.cached(_LowestPriority())[indexes]
    top = np.maximum(lowest, _least_top_priority(filters, snapshot)[indexes])
    count = np.ones(len(indexes))
    for check in filters.checks:
        if (fewest := check.fewest_victims(snapshot, filters.priority)) is not None:
            np.maximum(count, fewest[indexes], out=count)
    total = top + PRIORITY_OFFSET + (count - 1) * (lowest + PRIORITY_OFFSET)
    bounds = (top, total, count, -snapshot.cached(_LatestStart(filters.priority))[indexes])
    for place in _ascending(bounds):
        yield snapshot.row_at(indexes[place]), (0, *[column.item(place) for column in bounds], place)


def _ascending(keys: tuple[Column, ...]) -> Iterator[int]:
    """Places by the first key, then the next. The first place, often the only one wanted, comes without a sort."""
    places = np.arange(len(keys[0]))
    for key in keys:
        values = key.take(places)
        places = places.compress(values == values.item(values.argmin()))
    yield places.item(0)
    yield from np.lexsort(keys[::-1]).tolist()[1:]


def _least_top_priority(filters: Filters, snapshot: Snapshot) -> Column:
    """Where evicting all pods up to one priority is not enough, some victim has the next."""
    levels = sorted(level for level in snapshot.priorities if level < filters.priority)
    least = np.full(snapshot.width, -np.inf)
    most = min(_MAX_LEVELS, max(_MAX_BOUNDS // (1 + sum(check.evictable for check in filters.checks)), 1))
    for place in range(0, len(levels) - 1, -(-len(levels) // most)):
        for check in filters.checks:
            if (passes := check.after_evicting(snapshot, filters.priority, levels[place])) is not None:
                least[~passes] = levels[place + 1]
    return least
