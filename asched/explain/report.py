"""Why a pod waits, where it would go, or why it went where it is: `explain` with the numbers, as one JSON value."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from asched.engine import rationale
from asched.engine.engine import Engine
from asched.engine.filtering import Refusal, refusals
from asched.engine.plan import Plan
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.victims import must_leave
from asched.explain.devices import GpuReport, gpu_report
from asched.explain.explanation import Explanation, explaining, rows_by_name
from asched.explain.gang import GangFit
from asched.explain.queues import QueueUse, queues_of
from asched.explain.waiting import Held, held_for, place_in_line, why_held
from asched.framework import wording
from asched.framework.rules import MOVING_PODS, Check, Finding
from asched.objects.devices import WHOLE
from asched.objects.owners import belongs_to_its_node
from asched.objects.pod import Pod
from asched.queue.accounts import Accounts
from asched.snapshot.columns import Reads
from asched.snapshot.residents import importance
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.admission import admitted
from asched.state.state import State

_NEAR_MISSES = 5
_NEAR_MISSES_TRIED = 100
_PODS_IN_THE_WAY = 100


class _Part(Struct, rename="camel"):
    pass


class Group(_Part):
    """The nodes that one rule refuses. A node is listed under the first plugin that refuses it."""

    plugin: str
    reason: str
    detail: str
    nodes: list[str]
    taints: dict[str, int]
    """Those in the way, each with how many of the nodes have it."""
    pods: list[str]
    """The first of those in the way."""
    pod_count: int


class NearMiss(_Part):
    node: str
    changes: list[str]
    """One for each rule that it fails, whichever plugin's."""


class Victim(_Part):
    pod: str
    priority: int
    breaks_budget: bool
    node: str
    reclaimed: bool
    """It goes because its queue is over its quota."""


class Preemption(_Part):
    node: str
    victims: list[Victim]


class Scored(_Part):
    node: str
    total: int
    scores: list[int]
    """In the order of `Report.plugins`, times their weights. With names, 5,000 nodes would not fit in a message."""


class Recorded(_Part):
    """What was noted when the pod was bound."""

    ties: int
    """How many nodes shared the best total. 0 if it took its nominated node, which is not scored."""
    scores: dict[str, int]


class Report(_Part):
    pod: str
    verdict: Literal["Pending", "Fits", "Bound", "Finished"]
    profile: str
    priority: int
    requests: dict[str, int]
    """Millicores of CPU, and whole units of the rest."""
    node_count: int
    node: str | None = None
    """Where it would go, or where it is."""
    nominated: str | None = None
    reason: str | None = None
    """Why it is pending, or its phase if it has finished."""
    message: str | None = None
    recorded: Recorded | None = None
    plugins: list[str] = []
    feasible: list[Scored] = []
    """The chosen node first, then the best."""
    refused: list[Group] = []
    """The largest group first."""
    near_misses: list[NearMiss] = []
    preemption: Preemption | None = None
    preemption_message: str | None = None
    """Why preemption does not help."""
    place_in_line: int | None = None
    """From 1, among the pods and gangs of its queue that wait for room."""
    held: Held | None = None
    gang: GangFit | None = None
    """If it must be bound together with others. Where they do not fit, the nodes are those of `gang.next`."""
    queues: list[QueueUse] = []
    """Its queue and each above it, if there is any Queue."""
    gpu_fraction: float | None = None
    gpus: GpuReport | None = None


def report(engine: Engine, state: State, pod: Pod, accounts: Accounts | None = None) -> Report:
    """For a pod of the state, or for one as parsed. It changes nothing.

    A parsed pod that says nothing new of the state's pod of that name stands for it. Any other is judged in its place.
    `accounts` are the state's. Without them, a pod's queue costs a pass over all pods.
    """
    known = state.pods.get(pod.key)
    pod = known if known is not None and _restates(pod, known) else admitted(pod, state.catalog)
    snapshot = engine.snapshot
    spec = pod.shape.spec
    head = Report(pod.key, "Pending", spec.scheduler_name, pod.shape.priority, dict(spec.requests), snapshot.node_count)
    head.gpu_fraction = spec.fraction.share / WHOLE if spec.fraction else None
    head.queues = queues_of(pod, snapshot, state, accounts)
    if pod.node or pod.finished:
        head.gpus = gpu_report(pod, pod.node, pod.assigned, snapshot)
        return _of_decided(head, pod)
    if pod is known and (held := snapshot.held.of(pod.key)):
        pod = replace(pod, nominated=held[1], reservation=held[0].reservation)
    engine.now = state.lifecycle.now
    head.nominated = pod.nominated or None
    head.held = held_for(pod, snapshot, engine.now)
    with snapshot.transaction():
        snapshot.take_out(pod.key)
        try:
            with explaining(engine, pod) as (found, judged):
                result = _of_undecided(replace(head), found, judged, engine)
                if not found.node and judged and _waits_for_room(judged, engine):
                    result.place_in_line = place_in_line(pod, state)
            if found.rejected and not found.node:  # From here on, the gang's other members are gone again.
                result.gpus = gpu_report(pod, "", (), snapshot)
            if found.preemption:
                result.preemption = _preemption(found, snapshot)
            return result
        except Exception as error:
            failure = engine.blame(pod, error)
            return replace(head, reason=failure.reason, message=failure.message)


def _restates(pod: Pod, known: Pod) -> bool:
    same_spec = (pod.sent or pod.shape) is (known.sent or known.shape) and pod.claims == known.claims
    return same_spec and pod.uid in ("", known.uid) and pod.node in ("", known.node)


def _of_decided(result: Report, pod: Pod) -> Report:
    result.verdict = "Finished" if pod.finished else "Bound"
    result.node = pod.node or None
    result.reason = pod.phase if pod.finished else None
    result.message = pod.message or None
    if pod.rationale:
        recorded = rationale.read(pod.rationale)
        result.recorded = Recorded(recorded.ties, recorded.scores)
    return result


def _of_undecided(result: Report, found: Explanation, pod: Pod | None, engine: Engine) -> Report:
    """`pod` is the one whose nodes `found` tells of."""
    snapshot = engine.snapshot
    result.reason = found.reason
    result.message = found.message
    result.preemption_message = found.preemption_message
    result.gang = found.gang
    if pod is None or engine.obstacle(pod):
        return result
    if (plan := engine.plan(pod)).unplaceable:
        if (details := engine.details(pod, engine.diagnose(pod, plan).failure)) not in str(found.message):
            result.message = f"{found.message} {details}"
        return result
    groups = (_group(refusal, plan, engine) for refusal in refusals(plan, snapshot)[0])
    result.refused = sorted(groups, key=lambda group: -len(group.nodes))
    if found.node:
        result.verdict = "Fits"
        result.node = pod.nominated if pod.nominated in found.totals and not found.gang else found.node
        result.gpus = gpu_report(pod, result.node, plan.reserve(snapshot.row_named[result.node], snapshot), snapshot)
        result.plugins = list(found.scores)
        result.feasible = _ranked(found, result.node)
        result.message = " ".join(_fault(*each) for each in found.score_faults.items()) or None
        return result
    if len(found.rejected) == snapshot.node_count:  # Or else it is no node that stops its gang.
        result.near_misses = _near_misses(plan, pod.unit, snapshot)
    return result


def _waits_for_room(pod: Pod, engine: Engine) -> bool:
    failure = engine.obstacle(pod) or engine.diagnose(pod, engine.plan(pod), may_preempt=False).failure
    return failure.crowded


def _preemption(found: Explanation, snapshot: Snapshot) -> Preemption:
    assert found.preemption
    rows = {key: snapshot.row_of_pod[key] for key in found.preemption.victims}
    protected = Budgets(snapshot).protected([row.pods[key] for key, row in rows.items()])
    reclaimed = set(found.preemption.reclaimed)
    victims = [
        Victim(key, row.pods[key].shape.priority, key in protected, row.name, key in reclaimed)
        for key, row in rows.items()
    ]
    return Preemption(found.preemption.node, victims)


def _fault(plugin: str, errors: dict[str, str]) -> str:
    first, error = next(iter(errors.items()))
    where = f" On {first}:" if len(errors) > 1 else ""
    return f"Plugin {plugin} failed on {wording.some(list(errors))}, and gives 0 there.{where} {error}"


def _ranked(found: Explanation, chosen: str) -> list[Scored]:
    columns = list(found.scores.values())
    scored = [Scored(node, total, [column[node] for column in columns]) for node, total in found.totals.items()]
    return sorted(scored, key=lambda each: (each.node != chosen, -each.total))


def _group(refusal: Refusal, plan: Plan, engine: Engine) -> Group:
    snapshot = engine.snapshot
    plugin = refusal.plugin
    check = refusal.check
    rows = rows_by_name(refusal.rows, snapshot)
    if check.one(rows[0], snapshot):
        holders = [pod for row in rows for pod in snapshot.held.against(row, plan.priority)]
        finding = Finding(why_held(holders, engine.now), [pod.key for pod in holders])
    else:
        finding = check.finding(rows, snapshot)
    detail, pods, taints = finding
    names = [row.name for row in rows]
    return Group(plugin.name, check.reason, detail, names, dict(taints), list(pods[:_PODS_IN_THE_WAY]), len(pods))


def _near_misses(plan: Plan, unit: str, snapshot: Snapshot) -> list[NearMiss]:
    """Every check counts here, since passing the first would be no use to a node that fails a later one."""
    effort = np.zeros(snapshot.width)
    for check in plan.checks:
        if (passes := snapshot.answers(check)) is not None:
            effort += np.where(passes, 0, check.effort(snapshot))
    effort[effort == 0] = MOVING_PODS  # Only its nominees are in the way.
    order = snapshot.descending()[::-1]
    misses: list[NearMiss] = []
    for index in order[np.argsort(effort[order], kind="stable")[:_NEAR_MISSES_TRIED]].tolist():
        if len(misses) < _NEAR_MISSES and np.isfinite(effort[index]):
            row = snapshot.row_at(index)
            if (changes := _remedies(plan.checks, unit, row, snapshot)) is None:
                continue
            if holders := [pod.key for pod in snapshot.held.against(row, plan.priority)]:
                changes.append(f"allow for {wording.some(holders)}, nominated there")
            misses.append(NearMiss(row.name, changes))
    return misses


def _remedies(checks: Sequence[Check], unit: str, row: Row, snapshot: Snapshot) -> list[str] | None:
    """A change for each check that the row fails. They name the same pods to move, so one move serves them all.

    None if a member of the pod's own gang would have to move, which gains the gang nothing.
    """
    failing = [check for check in checks if not check.one(row, snapshot)]
    pods = sorted(row.pods.values(), key=lambda pod: (pod.unit != unit, not belongs_to_its_node(pod), importance(pod)))
    with snapshot.transaction():
        for pod in pods:
            snapshot.remove(pod.key)
        cured = [check for check in failing if check.reads != Reads.NODE and check.one(row, snapshot)]
        leaving = must_leave(pods, row, snapshot, lambda: all(check.one(row, snapshot) for check in cured))
    if any(pod.unit == unit for pod in leaving):
        return None
    leavers = [pod.key for pod in leaving]
    changes = (
        check.worded_for(row, snapshot).remedy(row, leavers if check in cured else (), snapshot) for check in failing
    )
    return list(dict.fromkeys(changes))
