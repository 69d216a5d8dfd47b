"""The binder rechecks each proposed placement against the latest state, with the same plugins that proposed it."""

from collections.abc import Callable, Iterable
from itertools import islice
from math import inf

from msgspec import msgpack
from msgspec.structs import replace

from asched.commit.worker import forget
from asched.config.configuration import Configuration
from asched.engine.engine import Engine
from asched.engine.filtering import objections
from asched.engine.forecast import forecast
from asched.engine.plan import Filters
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.shared_limit import with_limits
from asched.engine.preemption.victims import Candidate, select_victims
from asched.engine.reservations import backfilling, is_taken, overruling
from asched.objects.pod import OVER_LIMIT, SCHEDULER_ERROR, Failure, Pod, Shape
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.lifecycle import Change
from asched.state.records import BINDER, Bind, Entry, Fail, Outcome, Placement, Preempt, Proposal, Step, Sweep
from asched.state.state import State

_REMEMBERED_WORKERS = 4096
_SWEPT_NODES = 1024
_OWN_FAILURES_BYTES = 256 << 10
"""Per entry. A failure that the binder words itself may be far longer than the step that it replaces."""


class Binder:
    def __init__(self, state: State, configuration: Configuration) -> None:
        self.state = state
        self.snapshot = Snapshot.of(state)
        self.engine = Engine(configuration, self.snapshot)
        self._assumed: dict[str, Step] = {}
        self._misled: dict[str, float] = {}
        """By worker: until it has read this far, it assumes a step that was refused."""
        self._own_failures_bytes = 0
        self._run: tuple[Shape, Filters] | None = None
        """The last pod to be rechecked in this entry, if its equals have the same filters and reserve nothing."""
        self._changed_at = state.position
        self._excused: set[str] = set()
        """The pods refused since then, and tried again because their worker was misled or late. That counts once."""

    def observe(self, entry: Entry, changes: list[Change]) -> None:
        """Call it after the state has applied the entry."""
        self.snapshot.apply(changes)
        self.engine.now = self.state.lifecycle.now
        if changes:
            self._changed_at = self.state.position
            self._excused.clear()
        if entry.writer == BINDER:
            for worker, position in self._misled.items():
                self._misled[worker] = min(position, self.state.position)

    def judge(self, proposals: Iterable[Proposal]) -> list[Outcome]:
        """The records of one entry. The state must have reached each proposal's position, and this binder's last entry.

        What is accepted stays assumed until the next call, by when LOG has shown what became of it.
        """
        self.reset()
        return [self._judge(proposal) for proposal in proposals]

    def reset(self) -> None:
        forget(self._assumed.values(), self.snapshot, self.state)
        self._assumed.clear()
        self._run = None
        self._own_failures_bytes = 0
        if len(self._misled) > _REMEMBERED_WORKERS:
            self._misled.clear()

    def sweep(self, now: float, keep_finished_s: float, remember_uids_s: float) -> list[Sweep]:
        """The record that forgets what has expired by this time of LOG's, if anything has."""
        emptied = (name for name in self.state.deleted_nodes if name not in self.snapshot.row_named)
        sweep = Sweep(now - keep_finished_s, now - remember_uids_s, tuple(islice(emptied, _SWEPT_NODES)))
        return [sweep] if sweep.nodes or self.state.lifecycle.has_expired(sweep) else []

    def _judge(self, proposal: Proposal) -> Outcome:
        assert self.state.position >= proposal.position
        same_view = proposal.position >= self._changed_at and not self._assumed
        placements: list[Placement] = []
        for proposed in proposal.placements:
            if len(proposed) == 1 and self._binds_as_proposed(proposed[0]):
                placements.append(proposed)
                continue
            committed = self._verdict(proposed, proposal, same_view=same_view)
            if committed:
                placements.append(committed)
                for step in committed:
                    self._assumed[step.key] = step
            if committed != proposed and any(map(_takes_room, proposed)):
                self._misled[proposal.worker] = inf  # Until the entry has its position.
        return Outcome(proposal.token, proposal.position, self.state.position, placements, len(proposal.steps))

    def _binds_as_proposed(self, step: Step) -> bool:
        """Assumes the step if it is a binding that holds, as nearly all are. Any other is left to `_verdict`."""
        snapshot = self.snapshot
        pod = self.state.pods.get(step.key)
        if not (pod and pod.uid == step.uid and pod.pending and isinstance(step, Bind)):
            return False
        if step.key in self._assumed or pod.nominated or pod.missing or pod.gang:
            return False
        is_plain = not (pod.claims or step.assigned or snapshot.held or snapshot.catalog.queues)
        try:
            if is_plain and (filters := self._plain_filters(pod)):
                holds = (row := snapshot.live_row(step.node)) is not None and filters.pass_on(row, snapshot)
            else:
                holds = self._recheck(pod, step) is step
        except Exception:
            return False
        if holds:
            self.engine.assume(pod, step)
            self._assumed[step.key] = step
        return holds

    def _plain_filters(self, pod: Pod) -> Filters | None:
        """Its filters, if passing them is all that there is to its binding."""
        if not (self._run and self._run[0] is pod.shape):
            if self.engine.obstacle(pod) or (filters := self.engine.filters(pod)).unplaceable:
                return None
            for check in filters.checks:
                if check.reserves:
                    return None
            self._run = pod.shape, filters
        return self._run[1]

    def _verdict(self, proposed: Placement, proposal: Proposal, *, same_view: bool) -> Placement | None:
        """What to commit, which is then assumed. None is a conflict: the pods are tried again at once."""
        misled = proposal.position < self._misled.get(proposal.worker, 0)
        mismatched = proposal.configuration != self.engine.configuration.digest
        if not self._is_open(proposed):
            return None
        if misled and not all(isinstance(step, Bind) for step in proposed):
            return None  # It may have failed for room that is not taken after all.
        match self._try(proposed, mismatched=mismatched):
            case tuple() as rechecked:
                return rechecked
            case Failure(message=cause) | str(cause) if mismatched:
                return self._fail(proposed, _refusal(f"{cause}; the worker has another configuration"))
            case Failure() as fault:
                return self._fail(proposed, fault)
            case _ if not same_view:
                return None
            case _ if (misled or self._may_have_backfilled(proposed)) and proposed[0].key not in self._excused:
                self._excused.add(proposed[0].key)
                return None
            case cause:  # Nothing explains it, so trying again at once would only repeat it.
                return self._fail(proposed, _refusal(cause))

    def _may_have_backfilled(self, placement: Placement) -> bool:
        """The worker's clock is a little behind, so it may have seen time for a pod that there no longer is."""
        return bool(self.snapshot.held.reserving) and any(self.state.pods[step.key].deadline_s for step in placement)

    def _is_open(self, placement: Placement) -> bool:
        """One step per pod and entry: a second would be checked against a pod that the first has changed."""
        for step in placement:
            pod = self.state.pods.get(step.key)
            if pod is None or pod.uid != step.uid or not pod.pending or step.key in self._assumed:
                return False
        return len(placement) == 1 or len({step.key for step in placement}) == len(placement) > 0

    def _try(self, proposed: Placement, *, mismatched: bool) -> Placement | Failure | str:
        """Assumes all the steps as rechecked, or none. Then it returns a plugin's fault, or why a step was refused."""
        pods = [self.state.pods[step.key] for step in proposed]
        for step in proposed if mismatched else ():
            if isinstance(step, Fail) and not step.nominated:
                return step.failure.message  # Our plugins cannot tell which changes would help it.
        for kind in (Bind, Preempt):
            going = [pod for pod, step in zip(pods, proposed, strict=True) if isinstance(step, kind)]
            if self.state.catalog.gangs.would_split(going):
                return "it would not bring its gang to the minimum"
        snapshot = self.snapshot
        gang = self.state.catalog.gangs.short(pods[0])
        others = gang.pending.keys() - {pod.key for pod in pods} if gang else ()
        holders = list(filter(None, map(snapshot.held.of, others)))  # A gang does not stand in its own way.
        with snapshot.transaction() as transaction:
            for pod in (*pods, *(holder for holder, _ in holders)):
                snapshot.take_out(pod.key)
            if isinstance(result := self._assume_each(pods, proposed), tuple):
                for held in holders:
                    snapshot.hold(*held)
                transaction.commit()
        return result

    def _assume_each(self, pods: list[Pod], proposed: Placement) -> Placement | Failure | str:
        if len(proposed) == 1 or not any(isinstance(step, Preempt) for step in proposed):
            return self._recheck_each(pods, proposed, self.engine.assume)
        with self.snapshot.transaction():  # A gang's members fit together only once all their victims have left.
            result = self._recheck_each(pods, proposed, self.engine.enact)
        for pod, step in zip(pods, result, strict=True) if isinstance(result, tuple) else ():
            self.engine.assume(pod, step)
        return result

    def _recheck_each(
        self, pods: list[Pod], proposed: Placement, count: Callable[[Pod, Step], None]
    ) -> Placement | Failure | str:
        steps = []
        for pod, step in zip(pods, proposed, strict=True):
            try:
                if isinstance(rechecked := self._recheck(pod, step), str):
                    return rechecked
                count(pod, rechecked)
            except Exception as error:
                return self.engine.blame(pod, error)
            steps.append(rechecked)
        return tuple(steps)

    def _recheck(self, pod: Pod, step: Step) -> Step | str:
        """The step to commit, or why there is none."""
        if isinstance(step, Fail) and not (step.nominated and step.reservation):
            return step if step.nominated in ("", pod.nominated) else "its nomination was cleared"
        failure = self.engine.obstacle(pod)
        if failure and not (failure.reason == OVER_LIMIT and isinstance(step, Preempt) and step.reclaimed):
            return failure.message
        node = step.node if isinstance(step, Bind) else step.nominated
        if (row := self.snapshot.live_row(node)) is None:
            return f"node {node} is gone"
        filters = self.engine.filters(pod)
        if filters.unplaceable:
            return str(filters.unplaceable[1])
        if failure:  # Its victims must make room under the limit too.
            filters = with_limits(pod, filters, self.snapshot)
        if isinstance(step, Fail):
            if is_taken(pod, self.snapshot):
                return "another pod holds a reservation"
            outlook = forecast(filters, row, self.snapshot, self.engine.now)
            return step if outlook.ready_at < inf else f"it could never fit on {node}"
        if not self.snapshot.held.reserving:
            return self._recheck_on(row, pod, filters, step)
        with overruling(pod, self.snapshot):
            if isinstance(step, Preempt):
                return self._recheck_on(row, pod, filters, step)
            with backfilling(pod, self.snapshot, self.engine.now, row):
                return self._recheck_on(row, pod, filters, step)

    def _recheck_on(self, row: Row, pod: Pod, filters: Filters, step: Bind | Preempt) -> Step | str:
        if isinstance(step, Preempt) and step.victims:
            now = select_victims(filters, row, self.snapshot, Budgets(self.snapshot), self.engine.rights(pod))
            # A budget that was spent meanwhile shows as more violations: another node may now be the better one.
            same = isinstance(now, Candidate) and (now.identities, now.reclaimed) == (step.victims, step.reclaimed)
            is_fair = isinstance(now, Candidate) and now.violations <= step.violations
            return step if same and is_fair else f"the victims on {row.name} have changed"
        if failing := objections(filters, row, self.snapshot):
            return f"{row.name}: {failing[0][1].reason}"
        if isinstance(step, Preempt):
            return step
        assigned = filters.reserve(row, self.snapshot)
        self._run = None  # A lookalike's filters may differ from its own once another pod is placed.
        return step if assigned == step.assigned else replace(step, assigned=assigned)

    def _fail(self, proposed: Placement, failure: Failure) -> Placement | None:
        """The binder's own failure for each of the pods, if the entry has room for that."""
        if self._own_failures_bytes >= _OWN_FAILURES_BYTES:
            return None
        failures = tuple(Fail(step.key, step.uid, failure) for step in proposed)
        self._own_failures_bytes += len(msgpack.encode(failures))
        for step in failures:
            self.snapshot.take_out(step.key)
        return failures


def _refusal(cause: str) -> Failure:
    return Failure(SCHEDULER_ERROR, f"the binder refused: {cause}")


def _takes_room(step: Step) -> bool:
    return isinstance(step, Bind) or bool(step.nominated)
