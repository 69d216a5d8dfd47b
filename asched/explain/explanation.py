"""An attempt, node by node and plugin by plugin."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from asched.engine.engine import Engine
from asched.engine.filtering import refusals
from asched.engine.gangs import is_tried_as_gang
from asched.engine.plan import Plan
from asched.engine.reservations import backfilling, overruling
from asched.explain.gang import GangFit, GangOutlook
from asched.explain.queues import QueueUse
from asched.framework.rules import FallibleScore, RelativeScore, Uniform
from asched.objects.pod import Pod
from asched.snapshot.columns import Mask
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.records import Preempt


@dataclass(frozen=True)
class Preemption:
    node: str
    victims: list[str]
    """As `namespace/name`, the most important first. A gang's victims, and a victim's gang, may be on other nodes."""
    reclaimed: list[str] = field(default_factory=list)
    """Those that go because their queue is over its quota."""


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
    """If it fits nowhere: `Unschedulable`, `OverLimit`, `Gated`, `MissingObject` or `Unsupported`."""
    message: str | None = None
    preemption: Preemption | None = None
    preemption_message: str | None = None
    """Why preemption does not help."""
    score_faults: dict[str, dict[str, str]] = field(default_factory=dict)
    """By plugin, then by feasible node: the error for which the plugin gave that node 0."""
    gang: GangFit | None = None
    """If it must be bound together with others. Where they do not fit, `rejected` is of the member `gang.next`."""
    queues: list[QueueUse] = field(default_factory=list)
    """Its queue and each above it, if there is any Queue."""


def explain(engine: Engine, pod: Pod) -> Explanation:
    """For a pod that the snapshot neither places nor nominates."""
    with explaining(engine, pod) as (found, _):
        return found


@contextmanager
def explaining(engine: Engine, pod: Pod) -> Iterator[tuple[Explanation, Pod | None]]:
    """Also gives the pod whose nodes it tells of, if any. Meanwhile the snapshot is as that pod would find it."""
    snapshot = engine.snapshot
    if not (pod.gang and is_tried_as_gang(engine, pod)):
        with overruling(pod, snapshot), backfilling(pod, snapshot, engine.now):
            yield _explain(engine, pod), pod
        return
    with snapshot.transaction():
        outlook = GangOutlook(engine, pod)
        if outlook.trial is None:
            assert outlook.failure
            yield Explanation(reason=outlook.failure.reason, message=outlook.failure.message, gang=outlook.fit), None
            return
        with outlook.at_turn_of(outlook.fit.next or pod.key) as member:
            found = _explain(engine, member)
            if outlook.failure:
                found = _as_stopped(found, pod, outlook)
            found.gang = outlook.fit
            if not outlook.failure:
                found.node = outlook.fit.nodes.get(pod.key, found.node)
            yield found, member


def _as_stopped(of_next: Explanation, pod: Pod, outlook: GangOutlook) -> Explanation:
    """What would become of the next member alone is not what becomes of its gang."""
    assert outlook.failure
    found = Explanation(rejected=of_next.rejected, reason=outlook.failure.reason, message=outlook.failure.message)
    if steps := [step for step in outlook.evicting if isinstance(step, Preempt)]:
        found.preemption = Preemption(
            outlook.fit.nodes.get(pod.key, steps[0].nominated),
            [key for step in steps for key, _ in step.victims],
            [key for step in steps for key in step.reclaimed],
        )
    elif outlook.awaits_victims:
        found.preemption_message = "preemption: the pods that the gang has evicted are still leaving."
    elif of_next.preemption:
        found.preemption_message = "preemption: the gang would not fit whole even so, and so it evicts nobody."
    else:
        found.preemption_message = of_next.preemption_message
    return found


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
        victims = [victim.key for victim in candidate.victims]
        result.preemption = Preemption(candidate.row.name, victims, list(candidate.reclaimed))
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
