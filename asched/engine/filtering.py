"""Which nodes refuse a pod, and why.

As upstream, a node with nominees of at least the pod's priority must pass twice: with them, since they are expected,
and without them, since they may never come.
"""

from collections import Counter
from collections.abc import Iterator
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


class _TopNominee(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    vacant: ClassVar[float] = -np.inf

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return max([pod.shape.priority for pod in snapshot.nominees.get(row.name, {}).values()], default=-np.inf)


_TOP_NOMINEE = _TopNominee()


def _failing(filters: Filters, row: Row, snapshot: Snapshot) -> list[tuple[FrameworkPlugin, Check]]:
    for plugin, checks in filters.stages:
        if failing := [(plugin, check) for check in checks if not check.one(row, snapshot)]:
            return [(plugin, check.worded_for(row, snapshot)) for plugin, check in failing]
    return []


def _failing_with_nominees(filters: Filters, row: Row, snapshot: Snapshot) -> list[tuple[FrameworkPlugin, Check]]:
    if not (nominees := snapshot.nominees_over(row, filters.priority)):
        return []
    with snapshot.trial():
        try:
            for nominee in nominees:
                snapshot.place(nominee, row.name)
            return _failing(filters, row, snapshot)
        finally:
            for nominee in nominees:
                snapshot.remove(nominee.key)


def objections(filters: Filters, row: Row, snapshot: Snapshot) -> list[tuple[FrameworkPlugin, Check]]:
    """Why one node refuses the pod. Empty if it does not."""
    if snapshot.nominees and (failing := _failing_with_nominees(filters, row, snapshot)):
        return failing
    return [] if filters.pass_on(row, snapshot) else _failing(filters, row, snapshot)


def held_for_nominees(
    filters: Filters, among: Mask, snapshot: Snapshot
) -> Iterator[tuple[int, FrameworkPlugin, Check]]:
    """The objections of those rows that would take the pod, were it not for their nominees."""
    if snapshot.nominees:
        contested = among & (snapshot.cached(_TOP_NOMINEE) >= filters.priority)
        for index in contested.nonzero()[0].tolist():
            for plugin, check in _failing_with_nominees(filters, snapshot.row_at(index), snapshot):
                yield index, plugin, check


def refusals(filters: Filters, snapshot: Snapshot) -> tuple[list[Refusal], Mask]:
    """Every check that is some node's reason, and the feasible rows."""
    found, feasible = [], snapshot.live.copy()
    for plugin, checks in filters.stages:
        undecided = feasible.copy()
        for check in checks:
            if (passes := snapshot.answers(check)) is not None and (rows := undecided & ~passes).any():
                found += [Refusal(plugin, *each) for each in check.by_reason(rows, snapshot)]
                feasible &= passes
    held: dict[tuple[FrameworkPlugin, Check], list[int]] = {}
    for index, plugin, check in held_for_nominees(filters, feasible, snapshot):
        held.setdefault((plugin, check), []).append(index)
    for (plugin, check), indexes in held.items():
        rows = np.zeros(snapshot.width, np.bool_)
        rows[indexes], feasible[indexes] = True, False
        found.append(Refusal(plugin, check, rows))
    return found, feasible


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
