"""One attempt at placing one pod. Workers, the binder, `simulate` and `Scheduler` all decide through this class.

Each calls `choose`, and then `assume` with the step that it returns.
"""

from contextlib import suppress
from traceback import walk_tb
from typing import NamedTuple

from msgspec.structs import replace

from asched.config.configuration import Configuration
from asched.engine import rationale
from asched.engine.filtering import objections, reachable, refusals, summary, tally
from asched.engine.forecast import could_drain
from asched.engine.gang_terms import gang_obstacle
from asched.engine.limits import queue_obstacle
from asched.engine.plan import Filters, Plan
from asched.engine.planner import Planner
from asched.engine.preemption import shared_limit
from asched.engine.preemption.rights import Rights
from asched.engine.preemption.search import NOT_HELPFUL, preempt, resolvable
from asched.engine.preemption.victims import Candidate
from asched.engine.reservations import backfilling, is_taken, may_backfill, overruled, overruling, reserve
from asched.engine.run import Run
from asched.engine.selection import RoundRobin, wide_totals
from asched.framework import compiled, wording
from asched.framework.plugin import FrameworkPlugin
from asched.objects import limits
from asched.objects.pod import (
    GATED,
    MISSING_OBJECT,
    OVER_LIMIT,
    SCHEDULER_ERROR,
    UNSCHEDULABLE,
    UNSUPPORTED,
    Failure,
    Pod,
)
from asched.objects.queues import QUEUE_LABEL
from asched.plugins.fused_resources import columns_of
from asched.snapshot.columns import Column
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.queue_tree import source_of
from asched.state.records import Bind, Fail, Preempt, Step


class Diagnosis(NamedTuple):
    """Why a pod fits nowhere, and what preemption makes of that."""

    failure: Failure
    """Its message has only the filters' part."""
    preemption_message: str | None = None
    candidate: Candidate | None = None
    keeps_nomination: bool = False


class Engine:
    def __init__(self, configuration: Configuration, snapshot: Snapshot, *, rationales: bool = True) -> None:
        """With `rationales`, each binding records the scores of its node."""
        self._rationales = rationales
        self.configuration = configuration
        self.snapshot = snapshot
        self.now = 0.0
        """LOG's time, by which deadlines and reservations are judged. The engine's owner sets it."""
        self.round_robin = RoundRobin(snapshot)
        self.plan = Planner(Plan, configuration, snapshot).plan
        """For a pod with no obstacle."""
        self.filters = Planner(Filters, configuration, snapshot).plan
        """The plan without its scores."""
        self._queues = snapshot.catalog.queues
        self._relative: dict[int, Column] = {}
        self._repeatable: Plan | None = None
        """The last plan, if only the rows' own totals bore on its choice."""
        self._run: Run | None = None

    def obstacle(self, pod: Pod) -> Failure | None:
        """What keeps a pod waiting whatever the nodes are like."""
        spec = pod.shape.spec
        if (profile := self.configuration.profiles.get(spec.scheduler_name)) is None:
            known = ", ".join(sorted(self.configuration.profiles))
            return Failure(MISSING_OBJECT, f'scheduler name "{spec.scheduler_name}" not found; there are: {known}')
        if spec.gates and profile.gates:
            return Failure(GATED, f"waiting for scheduling gates: {', '.join(spec.gates)}"[: limits.TEXT])
        if spec.unsupported:
            return Failure(UNSUPPORTED, f"{spec.unsupported} is not supported")
        for plugin in profile.obstructors:
            if failure := plugin.obstacle(pod):
                return failure
        if pod.missing:
            return Failure(MISSING_OBJECT, pod.missing)
        if pod.gang and (failure := gang_obstacle(pod, self.snapshot.catalog)):
            return failure
        return queue_obstacle(pod, self.snapshot) if self._queues or QUEUE_LABEL in pod.shape.labels else None

    def rights(self, pod: Pod) -> Rights | None:
        """None where priority alone decides whom it may evict."""
        return Rights(pod, self.snapshot) if self._queues or self.snapshot.gangs.by_gang else None

    def prepare(self) -> None:
        """Call it as nodes arrive, so that no pod has to wait for the compiler or for the common columns."""
        if self.snapshot.node_count >= compiled.MIN_NODES:
            compiled.compile_all()
            columns_of(self.snapshot)

    def best_row(self, plan: Plan) -> Row | None:
        """Where the pod would go. It changes nothing."""
        if plan.unplaceable:
            return None
        snapshot = self.snapshot
        # A pod of a new size has no use for the cache: no other pod has had its column, and it may be the only one.
        totals = plan.row_total.all(snapshot) if plan.is_resized else snapshot.cached(plan.row_total)
        self._relative.clear()
        wide = wide_totals(plan, totals, snapshot, self._relative)
        self._repeatable = plan if wide is None else None
        if (index := self.round_robin.peek(totals if wide is None else wide)) is None:
            return None
        for score in plan.wide.fallible_scores:
            score.confirm(snapshot.row_at(index), snapshot)
        return snapshot.rows[index]

    def attempt(self, pod: Pod, *, may_preempt: bool = True, may_reserve: bool = False) -> Step:
        """Choose, and assume the outcome. A plugin's exception fails this pod alone."""
        self.snapshot.take_out(pod.key)
        try:
            step = self.choose(pod, may_preempt=may_preempt, may_reserve=may_reserve)
        except Exception as error:
            step = Fail(pod.key, pod.uid, self.blame(pod, error))
        self.assume(pod, step)
        return step

    def choose(self, pod: Pod, *, may_preempt: bool = True, may_reserve: bool = False) -> Step:
        """For a pod that is taken out of the snapshot. It moves the round robin on, and changes nothing else."""
        run = None if pod.gang or (self._queues and self._run and self.obstacle(pod)) else self._run
        if run and (bind := run.choose(pod, with_rationale=self._rationales)):
            return bind
        self._run = None
        if failure := self.obstacle(pod):
            if failure.reason == OVER_LIMIT and may_preempt and self.may_preempt(pod):
                return self._over_limit(pod, failure)
            return Fail(pod.key, pod.uid, failure)
        plan = self.plan(pod)
        if self._queues and overruled(pod, self.snapshot):
            with overruling(pod, self.snapshot):
                step = self._step(pod, plan, may_preempt)
            if not isinstance(step, Fail) or step.nominated:
                return step
        if pod.deadline_s and any(may_backfill(pod, each, self.now) for each in self.snapshot.held.reserving.values()):
            with backfilling(pod, self.snapshot, self.now):
                step = self._step(pod, plan, may_preempt=False)  # Victims might take longer to leave than there is.
            if isinstance(step, Bind):
                return step
        step = self._step(pod, plan, may_preempt)
        if isinstance(step, Fail) and not step.nominated and (may_reserve or pod.reservation):
            return self._with_reservation(pod, plan, step, may_reserve or pod.reserves)
        return step

    def _over_limit(self, pod: Pod, failure: Failure) -> Step:
        snapshot = self.snapshot
        row = None if pod.reserves else snapshot.live_row(pod.nominated)
        if row and any(other.preemptor == pod.uid for other in row.pods.values()):
            return Fail(pod.key, pod.uid, failure, pod.nominated)
        if found := shared_limit.reclaim(pod, self.filters(pod), snapshot, Rights(pod, snapshot)):
            return Preempt(
                pod.key, pod.uid, failure, found.row.name, found.identities, found.violations, found.reclaimed
            )
        return Fail(pod.key, pod.uid, failure)

    def _with_reservation(self, pod: Pod, plan: Plan, step: Fail, has_turn: bool) -> Fail:
        snapshot = self.snapshot
        patience_s = self.configuration.profiles[pod.shape.spec.scheduler_name].patience_s
        if not (has_turn and step.failure.may_reserve) or is_taken(pod, snapshot):
            return replace(step, reservation=pod.reservation)
        nodes, reservation = reserve([(pod, plan)], 1, snapshot, self.now, patience_s)
        return replace(step, nominated=nodes.get(pod.key, ""), reservation=reservation)

    def _step(self, pod: Pod, plan: Plan, may_preempt: bool) -> Step:
        snapshot = self.snapshot
        if plan.failed and plan.failed[0] == self._circumstances(pod, may_preempt) and not pod.nominated:
            return Fail(pod.key, pod.uid, plan.failed[1])
        row = snapshot.live_row(pod.nominated) if pod.nominated and not plan.unplaceable else None
        if row is not None and not objections(plan, row, snapshot):
            return Bind(pod.key, pod.uid, row.name, plan.reserve(row, snapshot), rationale.AS_NOMINATED)
        repeats = plan is self._repeatable
        if (row := self.best_row(plan)) is not None:
            self.round_robin.picks += 1
            if repeats and not pod.gang:
                self._run = Run(pod, plan, row, snapshot, self.round_robin)
            why = b""
            if self._rationales:
                scores = rationale.scores_of(plan, row, snapshot, self._relative)
                why = rationale.encode(rationale.Rationale(self.round_robin.ties, scores))
            return Bind(pod.key, pod.uid, row.name, plan.reserve(row, snapshot), why)
        failure, addition, candidate, keeps_nomination = self.diagnose(pod, plan, may_preempt=may_preempt)
        if candidate:
            evictions = candidate.identities, candidate.violations, candidate.reclaimed
            return Preempt(pod.key, pod.uid, failure, candidate.row.name, *evictions)
        if additions := " ".join(filter(None, (addition, self.details(pod, failure)))):
            failure = replace(failure, message=f"{failure.message} {additions}")
        if not pod.nominated:
            plan.failed = self._circumstances(pod, may_preempt), failure
        return Fail(pod.key, pod.uid, failure, pod.nominated if keeps_nomination else "")

    def _circumstances(self, pod: Pod, may_preempt: bool) -> tuple[object, ...]:
        """Pods with one plan fail alike if these are equal."""
        return (
            self.snapshot.version,
            may_preempt,
            bool(self._queues) and source_of(pod.shape),
            pod.gang and pod.gang.gang,
        )

    def enact(self, pod: Pod, step: Step) -> None:
        """Within a transaction: as if the step's victims had left, and the pod were on its node."""
        if not isinstance(step, Preempt):
            self.assume(pod, step)
            return
        for key, _ in step.victims:
            self.snapshot.remove(key)
        assigned = self.filters(pod).reserve(self.snapshot.row_named[step.nominated], self.snapshot)
        self.assume(pod, Bind(pod.key, pod.uid, step.nominated, assigned))

    def assume(self, pod: Pod, step: Step) -> None:
        """Count the step of a pod that is taken out, before LOG has it. `Snapshot.set_pod` forgets it, pod by pod."""
        snapshot = self.snapshot
        if isinstance(step, Bind):
            is_plain = not (step.assigned or pod.deadline_s)
            snapshot.place(pod if is_plain else replace(pod, assigned=step.assigned, since=self.now), step.node)
        elif step.nominated:
            reservation = step.reservation if isinstance(step, Fail) else None
            snapshot.hold(replace(pod, nominated=step.nominated, reservation=reservation), step.nominated)
            for key, _ in step.victims if isinstance(step, Preempt) else ():
                snapshot.evict(key)

    def diagnose(self, pod: Pod, plan: Plan, *, may_preempt: bool = True) -> Diagnosis:
        """For a pod that fits nowhere. It changes nothing."""
        snapshot = self.snapshot
        spec = pod.shape.spec
        count = snapshot.node_count
        if not count:
            return Diagnosis(Failure(UNSCHEDULABLE, "no nodes available to schedule pods"))
        if plan.unplaceable:
            plugin, error = plan.unplaceable
            failure = Failure(error.reason, summary(count, str(error)), (plugin.name,))
        else:
            found, _ = refusals(plan, snapshot)
            plugins = tuple(dict.fromkeys(refusal.plugin.name for refusal in found))
            crowded = bool(reachable(found, snapshot).any())
            reserves = crowded and self.configuration.profiles[spec.scheduler_name].patience_s > 0
            message = summary(count, tally(found))
            failure = Failure(UNSCHEDULABLE, message, plugins, crowded, reserves and could_drain(plan, snapshot))
        if not (may_preempt and self.configuration.profiles[spec.scheduler_name].preempts):
            return Diagnosis(failure)
        if spec.preemption_policy == "Never":
            return Diagnosis(failure, "preemption: not eligible due to preemptionPolicy=Never.")
        if plan.unplaceable:
            return Diagnosis(failure, f"preemption: {summary(count, f'{count} {NOT_HELPFUL}')}")
        rows = resolvable(plan, found, snapshot)
        row = None if pod.reserves else snapshot.live_row(pod.nominated)
        if row and rows[row.index] and is_making_room(row, pod):
            message = "preemption: not eligible due to a terminating pod on the nominated node."
            return Diagnosis(failure, message, keeps_nomination=True)
        outcome = preempt(plan, rows, snapshot, self.rights(pod))
        if isinstance(outcome, str):
            return Diagnosis(failure, f"preemption: {outcome}")
        return Diagnosis(failure, candidate=outcome)

    def details(self, pod: Pod, failure: Failure) -> str:
        """A sentence to follow kube-scheduler's message, or "" if the refusing plugins have nothing to add."""
        filters = self.configuration.profiles[pod.shape.spec.scheduler_name].filters
        refusing = (plugin for plugin in filters if plugin.name in failure.plugins)
        clauses = dict.fromkeys(each for plugin in refusing for each in plugin.details(pod, self.snapshot.catalog))
        return f"The {wording.some(list(clauses))}." if clauses else ""

    def may_preempt(self, pod: Pod) -> bool:
        """Whether a pod with no obstacle looks for victims when it fits nowhere."""
        spec = pod.shape.spec
        return self.configuration.profiles[spec.scheduler_name].preempts and spec.preemption_policy != "Never"

    def blame(self, pod: Pod, error: Exception) -> Failure:
        """Names the first plugin through whose methods, or whose rules' methods, the exception passed."""
        profile = self.configuration.profiles[pod.shape.spec.scheduler_name]
        plugins = (*profile.filters, *(plugin for plugin, _ in profile.scorers))
        owners: list[tuple[FrameworkPlugin, object]] = [(plugin, plugin) for plugin in plugins]
        with suppress(Exception):  # If planning itself raises, no rule was asked.
            owners += [(plugin, check) for plugin, checks in self.filters(pod).stages for check in checks]
            owners += [(plugin, rating) for plugin, rating, _ in self.plan(pod).ratings]
        selves = (frame.f_locals.get("self") for frame, _ in walk_tb(error.__traceback__))
        names = (plugin.name for it in selves for plugin, owned in owners if type(it) is type(owned) and it == owned)
        culprit = next((f"plugin {name}" for name in names), "the scheduler")
        return Failure(SCHEDULER_ERROR, f"{culprit} failed: {error!a}"[: limits.TEXT])


def is_making_room(row: Row, pod: Pod) -> bool:
    """Whether pods that this one may have evicted are still leaving the row."""
    return any(
        other.terminating and (other.shape.priority < pod.shape.priority or other.preemptor == pod.uid)
        for other in row.pods.values()
    )
