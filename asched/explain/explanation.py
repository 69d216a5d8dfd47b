"""An attempt, node by node and plugin by plugin."""

from dataclasses import dataclass, field

import numpy as np

from asched.engine.engine import Engine
from asched.engine.filtering import refusals
from asched.engine.plan import Plan
from asched.engine.reservations import backfilling
from asched.framework.rules import FallibleScore, RelativeScore, Uniform
from asched.objects.pod import Pod
from asched.snapshot.columns import Mask
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


@dataclass(frozen=True)
class Preemption:
    node: str
    victims: list[str]
    """As `namespace/name`, the most important first."""


@dataclass
class Explanation:
    node: str | None = None
    """Where the pod would go now."""
    feasible: list[str] = field(default_factory=list)
    rejected: dict[str, list[str]] = field(default_factory=dict)
    """Each other node's reasons."""
    scores: dict[str, dict[str, int]] = field(default_factory=dict)
    """By plugin, then by feasible node, times the plugin's weight."""
    totals: dict[str, int] = field(default_factory=dict)
    reason: str | None = None
    """If it fits nowhere: `Unschedulable`, `Gated`, `MissingObject` or `Unsupported`."""
    message: str | None = None
    preemption: Preemption | None = None
    preemption_message: str | None = None
    """Why preemption does not help."""
    score_faults: dict[str, dict[str, str]] = field(default_factory=dict)
    """By plugin, then by feasible node: the error for which the plugin gave that node 0."""


def explain(engine: Engine, pod: Pod) -> Explanation:
    """For a pod that the snapshot neither places nor nominates."""
    with backfilling(pod, engine.snapshot, engine.now):
        return _explain(engine, pod)


def _explain(engine: Engine, pod: Pod) -> Explanation:
    if failure := engine.obstacle(pod):
        return Explanation(reason=failure.reason, message=failure.message)
    plan = engine.plan(pod)
    snapshot = engine.snapshot
    result = Explanation()
    if plan.unplaceable:
        result.rejected = {row.name: [str(plan.unplaceable[1])] for row in rows_by_name(snapshot.live, snapshot)}
    else:
        found, feasible = refusals(plan, snapshot)
        for refusal in found:
            for row in rows_by_name(refusal.rows, snapshot):
                result.rejected.setdefault(row.name, []).append(refusal.check.reason)
        if best := engine.best_row(plan):
            result.node = best.name
            result.feasible = [row.name for row in rows_by_name(feasible, snapshot)]
            result.scores = _scores(plan, feasible, snapshot)
            result.totals = {name: sum(each[name] for each in result.scores.values()) for name in result.feasible}
            for plugin, rating, _ in plan.ratings:
                if isinstance(rating, FallibleScore) and (faults := rating.faults(feasible, snapshot)):
                    result.score_faults[plugin.name] = faults
            return result
    failure, result.preemption_message, candidate, _ = engine.diagnose(pod, plan)
    result.reason = failure.reason
    result.message = failure.message
    if candidate:
        result.preemption = Preemption(candidate.row.name, [victim.key for victim in candidate.victims])
    return result


def rows_by_name(mask: Mask, snapshot: Snapshot) -> list[Row]:
    order = snapshot.descending()[::-1]
    return [snapshot.row_at(index) for index in order[mask[order]].tolist()]


def _scores(plan: Plan, feasible: Mask, snapshot: Snapshot) -> dict[str, dict[str, int]]:
    rows = rows_by_name(feasible, snapshot)
    scores = {}
    for plugin, rating, weight in plan.ratings:
        if isinstance(rating, RelativeScore):
            column = rating.among(snapshot, feasible) if rating.applies(snapshot) else None
        else:
            column = np.full(snapshot.width, rating.value) if isinstance(rating, Uniform) else snapshot.answers(rating)
        if column is not None:
            scores[plugin.name] = {row.name: int(column.item(row.index)) * weight for row in rows}
    return scores
