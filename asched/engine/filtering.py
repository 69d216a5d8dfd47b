"""Which nodes refuse a pod, and why.

As upstream, a node that holds room for pods of at least the pod's priority must pass twice: with them, since they are
expected, and without them, since they may never come.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np

from asched.engine.plan import Filters
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, Rule
from asched.snapshot.columns import Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class Refusal(NamedTuple):
    plugin: FrameworkPlugin
    check: Check
    rows: Mask


class _TopHolder(Rule, frozen=True):
    """The highest priority for which a node holds room."""

    reads: ClassVar[Reads] = Reads.PODS
    vacant: ClassVar[float] = -np.inf

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return max([pod.shape.priority for pod in snapshot.held.against(row, -np.inf)], default=-np.inf)


def _failing(filters: Filters, row: Row, snapshot: Snapshot) -> list[tuple[FrameworkPlugin, Check]]:
    for plugin, checks in filters.stages:
        if failing := [(plugin, check) for check in checks if not check.one(row, snapshot)]:
            return [(plugin, check.worded_for(row, snapshot)) for plugin, check in failing]
    return []


def objections(filters: Filters, row: Row, snapshot: Snapshot) -> list[tuple[FrameworkPlugin, Check]]:
    """Why one node refuses the pod. Empty if it does not."""
    if snapshot.held.against(row, filters.priority):
        with snapshot.with_holders(row, filters.priority):
            if failing := _failing(filters, row, snapshot):
                return failing
    return [] if filters.pass_on(row, snapshot) else _failing(filters, row, snapshot)


def refuse_held_room(filters: Filters, feasible: Mask, snapshot: Snapshot) -> list[Refusal]:
    """Takes the rows out of `feasible` that would take the pod were it not for the room that they hold."""
    found: list[Refusal] = []
    if not snapshot.held:
        return found
    contested = snapshot.cached(_TopHolder()) >= filters.priority
    for plugin, checks in filters.stages:
        undecided = feasible & contested
        for check in checks:
            if check.reads != Reads.NODE:
                passes = check.beside_held_room(undecided, filters.priority, snapshot)
                if (rows := undecided & ~passes).any():
                    found += [Refusal(plugin, *each) for each in _by_held_reason(check, rows, filters, snapshot)]
                    feasible &= ~rows
    return found


def _by_held_reason(check: Check, rows: Mask, filters: Filters, snapshot: Snapshot) -> Iterable[tuple[Check, Mask]]:
    """`Check.by_reason`, as if the pods had come for which the rows hold room."""
    if type(check).worded_for is Check.worded_for:
        return ((check, rows),)
    alike = defaultdict[Check, Mask](lambda: np.zeros_like(rows))
    for index in rows.nonzero()[0].tolist():
        with snapshot.with_holders(row := snapshot.row_at(index), filters.priority):
            alike[check.worded_for(row, snapshot)][index] = True
    return alike.items()


def refusals(filters: Filters, snapshot: Snapshot) -> tuple[list[Refusal], Mask]:
    """Every check that is some node's reason, and the feasible rows."""
    found = []
    feasible = snapshot.live.copy()
    for plugin, checks in filters.stages:
        undecided = feasible.copy()
        for check in checks:
            if (passes := snapshot.answers(check)) is not None and (rows := undecided & ~passes).any():
                found += [Refusal(plugin, *each) for each in check.by_reason(rows, snapshot)]
                feasible &= passes
    return found + refuse_held_room(filters, feasible, snapshot), feasible


def reachable(found: list[Refusal], snapshot: Snapshot) -> Mask:
    """The rows whose reasons might all go if pods left."""
    rows = snapshot.live.copy()
    for refusal in found:
        rows &= ~refusal.rows | refusal.check.reachable(snapshot)
    return rows


def tally(found: list[Refusal]) -> Counter[str]:
    reasons = Counter[str]()
    for refusal in found:
        reasons[refusal.check.reason] += int(np.count_nonzero(refusal.rows))
    return reasons


def summary(node_count: int, reasons: Counter[str] | str) -> str:
    """Upstream's sentence. Its entries are sorted as text, count included."""
    if not isinstance(reasons, str):
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items() if count))
    return f"0/{node_count} nodes are available: {reasons}."


def suitable(filters: Filters, snapshot: Snapshot) -> Mask:
    """The rows that pass the checks which no pod's leaving can change."""
    rows = snapshot.live.copy()
    for check in filters.checks:
        if check.reads == Reads.NODE:
            rows &= snapshot.cached(check)
    return rows
