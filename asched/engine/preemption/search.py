"""Finds the node where making room costs least.

Trying one node takes a call per pod on it. So columns first rule out what nodes they can, and give each other node a
lower bound of its cost, which is mostly the cost itself. Nodes are tried in the order of that bound, until none left
could beat the best so far.
"""

from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from asched.engine.filtering import Refusal, reachable, summary
from asched.engine.plan import Filters
from asched.engine.preemption.bounds import lower_bounds
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.outlook import Outlook, outlook_of
from asched.engine.preemption.rights import Rights
from asched.engine.preemption.victims import NO_VICTIMS, Candidate, select_victims
from asched.framework.rules import Rule
from asched.snapshot.columns import Indexes, Mask, Reads
from asched.snapshot.residents import Table
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

NOT_HELPFUL = "Preemption is not helpful for scheduling"
_COMPARED_CANDIDATES = 64
"""With queues or gangs the bounds only suggest an order, so the search ends after so many candidates."""


class _LowestPriority(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return min([pod.shape.victim_priority for pod in row.pods.values()], default=np.inf)


def resolvable(filters: Filters, found: list[Refusal], snapshot: Snapshot) -> Mask:
    """Of the rows, which all refuse the pod, those where evictions might help."""
    rows = reachable(found, snapshot)
    for check in filters.checks:
        if (unjudged := check.unjudged(snapshot)) is not None:
            rows &= ~unjudged
    return rows


def preempt(filters: Filters, among: Mask, snapshot: Snapshot, rights: Rights | None = None) -> Candidate | str:
    """The best candidate, or why there is none."""
    count = int(np.count_nonzero(among))
    reasons = Counter({NOT_HELPFUL: snapshot.node_count - count, NO_VICTIMS: count})
    ceiling = rights.ceiling if rights else filters.priority
    if count and min(snapshot.priorities, default=ceiling) < ceiling:
        rows = among & (snapshot.cached(_LowestPriority()) < ceiling)
        reasons[NO_VICTIMS] -= int(np.count_nonzero(rows))
        filters = filters.narrowed_to(rows, snapshot)
        stages = [[outlook_of(check, ceiling, snapshot) for check in checks] for _, checks in filters.stages]
        outlooks = [outlook for stage in stages for outlook in stage]
        hopeful = rows.copy()
        for outlook in outlooks:
            hopeful &= outlook.may_pass
        budgets = Budgets(snapshot)
        order = snapshot.descending()  # Ties go by it.
        if len(indexes := order.compress(hopeful.take(order))):
            bounds = lower_bounds(ceiling, outlooks, indexes, snapshot, budgets)
            if rights:
                best = _cheapest_by_rights(filters, indexes, bounds, snapshot, budgets, reasons, rights)
            else:
                best = _cheapest(filters, indexes, bounds, snapshot, budgets, reasons)
            if best:
                return best
        for index in _tally(stages, rows & ~hopeful, snapshot, reasons).nonzero()[0].tolist():
            failing = select_victims(filters, snapshot.row_at(index), snapshot, budgets, rights)
            assert not isinstance(failing, Candidate)
            reasons.update(failing)
    return summary(snapshot.node_count, reasons)


def _cheapest(
    filters: Filters, indexes: Indexes, bounds: Table, snapshot: Snapshot, budgets: Budgets, reasons: Counter[str]
) -> Candidate | None:
    """Of equals, the first in `indexes`. If there is no candidate, `reasons` has gained those of every row."""
    best: tuple[tuple[float, ...], Candidate] | None = None
    for place in _ascending(bounds):
        bound = (*bounds[:, place].tolist(), place)
        if best and best[0] <= bound:
            break
        outcome = select_victims(filters, snapshot.row_at(indexes[place]), snapshot, budgets)
        if not isinstance(outcome, Candidate):
            reasons.update(outcome)
            continue
        cost = (*outcome.cost, place)
        if best is None or cost < best[0]:
            best = cost, outcome
            if cost <= bound:  # No later row can beat it, and asking for one would sort them all.
                break
    return best[1] if best else None


def _cheapest_by_rights(
    filters: Filters,
    indexes: Indexes,
    bounds: Table,
    snapshot: Snapshot,
    budgets: Budgets,
    reasons: Counter[str],
    rights: Rights,
) -> Candidate | None:
    candidates = []
    harmless = 0
    for place in _ascending(bounds):
        outcome = select_victims(filters, snapshot.row_at(indexes[place]), snapshot, budgets, rights)
        if not isinstance(outcome, Candidate):
            reasons.update(outcome)
            continue
        candidates.append(outcome)
        if (harmless := harmless + (not outcome.below_quota)) == _COMPARED_CANDIDATES:
            break

    def cost(candidate: Candidate) -> tuple[float, ...]:
        violations, top_priority, *rest = candidate.cost
        size = rights.size(candidate.victims) if rights.may_reclaim else 0
        return candidate.below_quota, violations, top_priority, size, *rest

    return min(candidates, key=cost, default=None)


def _ascending(keys: Table) -> Iterator[int]:
    """Places by the first key, then the next. The first place, often the only one wanted, comes without a sort."""
    places = np.arange(len(keys[0]))
    for key in keys:
        values = key.take(places)
        places = places.compress(values == values.item(values.argmin()))
    yield places.item(0)
    yield from np.lexsort(keys[::-1]).tolist()[1:]


def _tally(stages: list[list[Outlook]], rows: Mask, snapshot: Snapshot, reasons: Counter[str]) -> Mask:
    """Counts why these rows fail even without their lower pods. Returns those for which columns cannot tell."""
    unclear = np.zeros_like(rows)
    for stage in stages:
        for outlook in stage:
            unclear |= rows & outlook.unclear
        rows = rows & ~unclear
        for outlook in stage:
            if (failing := rows & ~outlook.may_pass).any():
                check = outlook.check
                found = check.by_reason(failing, snapshot) if check.reads == Reads.NODE else [(check, failing)]
                for worded, alike in found:
                    reasons[worded.reason] += int(np.count_nonzero(alike))
        for outlook in stage:
            rows &= outlook.may_pass
    return unclear
