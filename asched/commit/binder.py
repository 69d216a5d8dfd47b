"""The binder rechecks each proposed step against the latest state, with the same plugins that proposed it."""

from collections.abc import Iterable
from itertools import islice
from math import inf

from msgspec import msgpack
from msgspec.structs import replace

from asched.commit.worker import forget
from asched.config.configuration import Configuration
from asched.engine.engine import Engine
from asched.engine.filtering import objections
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.victims import Candidate, select_victims
from asched.objects.pod import SCHEDULER_ERROR, Failure, Pod
from asched.snapshot.snapshot import Snapshot
from asched.state.lifecycle import Change
from asched.state.records import BINDER, Bind, Entry, Fail, Outcome, Proposal, Sweep
from asched.state.state import State

_REMEMBERED_WORKERS = 4096
_SWEPT_NODES = 1024
_OWN_FAILURES_BYTES = 256 << 10
"""Per entry. A failure that the binder words itself may be far longer than the step that it replaces."""


class Binder:
    def __init__(self, state: State, configuration: Configuration) -> None:
        self.state, self.snapshot = state, Snapshot.of(state)
        self.engine = Engine(configuration, self.snapshot)
        self._assumed: dict[str, Bind | Fail] = {}
        self._misled: dict[str, float] = {}
        """By worker: until it has read this far, it assumes a step that was refused."""
        self._own_failures_bytes = 0
        self._changed_at = state.position
        self._excused: set[str] = set()
        """The pods refused since then that only a misled worker explains. It serves as an excuse once."""

    def observe(self, entry: Entry, changes: list[Change]) -> None:
        """Call it after the state has applied the entry."""
        self.snapshot.apply(changes)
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
        self._own_failures_bytes = 0
        if len(self._misled) > _REMEMBERED_WORKERS:
            self._misled.clear()

    def sweep(self, now: float, keep_finished_s: float, remember_uids_s: float) -> list[Sweep]:
        """The record that forgets what has expired by this time of LOG's, if anything has."""
        emptied = (name for name in self.state.deleted_nodes if name not in self.snapshot.row_named)
        sweep = Sweep(now - keep_finished_s, now - remember_uids_s, tuple(islice(emptied, _SWEPT_NODES)))
        return [sweep] if sweep.nodes or self.state.lifecycle.has_expired(sweep) else []

    def _judge(self, proposal: Proposal) -> Outcome:
        state, steps = self.state, []
        assert state.position >= proposal.position
        same_view = proposal.position >= self._changed_at and not self._assumed
        mismatched = proposal.configuration != self.engine.configuration.digest
        misled = proposal.position < self._misled.get(proposal.worker, 0)
        for proposed in proposal.steps:
            step = None
            pod = state.pods.get(proposed.key)
            # A misled worker's pod may have failed for room that is not taken after all.
            if pod and self._is_open(pod, proposed) and not (misled and isinstance(proposed, Fail)):
                verdict = self._recheck(pod, proposed)
                if mismatched and isinstance(verdict, Fail) and not verdict.nominated:
                    verdict = verdict.failure.message  # Our plugins cannot tell which changes would help it.
                if not isinstance(verdict, str):
                    step = verdict
                elif mismatched:
                    step = _refusal(pod, f"{verdict}; the worker has another configuration")
                elif same_view and (not misled or pod.key in self._excused):
                    step = _refusal(pod, verdict)  # Nothing explains it, so trying again at once would only repeat it.
                elif same_view:
                    self._excused.add(pod.key)
                if step is not proposed and isinstance(step, Fail) and not self._has_room_for(step):
                    step = None
                if step is not None:
                    self.engine.assume(pod, step)
                    self._assumed[pod.key] = step
                    steps.append(step)
            if step is not proposed and _takes_room(proposed):
                misled, self._misled[proposal.worker] = True, inf  # Until the entry has its position.
        return Outcome(proposal.token, proposal.position, state.position, steps, len(proposal.steps))

    def _has_room_for(self, own: Fail) -> bool:
        has_room = self._own_failures_bytes < _OWN_FAILURES_BYTES
        self._own_failures_bytes += len(msgpack.encode(own))
        return has_room

    def _is_open(self, pod: Pod, step: Bind | Fail) -> bool:
        """One step per pod and entry: a second would be checked against a pod that the first has changed."""
        return pod.uid == step.uid and pod.pending and pod.key not in self._assumed

    def _recheck(self, pod: Pod, step: Bind | Fail) -> Bind | Fail | str:
        """The step to commit, or why there is none."""
        if isinstance(step, Fail) and not step.victims:
            return step if step.nominated in ("", pod.nominated) else "its nomination was cleared"
        if failure := self.engine.obstacle(pod):
            return failure.message
        node = step.node if isinstance(step, Bind) else step.nominated
        if (row := self.snapshot.live_row(node)) is None:
            return f"node {node} is gone"
        if nominated := self.snapshot.nomination(pod.key):
            self.snapshot.denominate(pod.key)
        try:
            filters = self.engine.filters(pod)
            if filters.unplaceable:
                return str(filters.unplaceable[1])
            if isinstance(step, Fail):
                now = select_victims(filters, row, self.snapshot, Budgets(self.snapshot))
                return step if _is_same_preemption(step, now) else f"the victims on {node} have changed"
            if failing := objections(filters, row, self.snapshot):
                return f"{node}: {failing[0][1].reason}"
            volumes = filters.reserve(pod, row, self.snapshot)
            return step if volumes == step.volumes else replace(step, volumes=volumes)
        except Exception as error:
            return Fail(pod.key, pod.uid, self.engine.blame(pod, error))
        finally:
            if nominated:
                self.snapshot.nominate(pod, nominated)


def _refusal(pod: Pod, cause: str) -> Fail:
    return Fail(pod.key, pod.uid, Failure(SCHEDULER_ERROR, f"the binder refused: {cause}"))


def _takes_room(step: Bind | Fail) -> bool:
    return isinstance(step, Bind) or bool(step.nominated)


def _is_same_preemption(step: Fail, now: Candidate | list[str]) -> bool:
    """A budget that was spent meanwhile shows as more violations: another node may now be the better one."""
    return (
        isinstance(now, Candidate)
        and now.violations <= step.violations
        and step.victims == tuple([(victim.key, victim.uid) for victim in now.victims])
    )
