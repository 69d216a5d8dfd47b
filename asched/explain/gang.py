"""What an attempt at a gang would come to. It makes the worker's own trials, and changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from asched.engine.engine import Engine
from asched.engine.gangs import GangAttempt, Trial
from asched.objects.pod import OVER_LIMIT, Failure, Pod
from asched.state.records import Bind, Preempt


class GangFit(Struct, rename="camel"):
    name: str
    needs: int | None
    """How many members must be bound together. None if its group is not known."""
    pending: int
    fit: int = 0
    """How many of those that it needs would fit with no eviction."""
    next: str | None = None
    """The first member that would not."""
    nodes: dict[str, str] = {}
    """Where the members would go if it fits, with or without evictions."""


class GangOutlook:
    """Make it within a transaction, since it takes the gang's pending members out."""

    def __init__(self, engine: Engine, pod: Pod) -> None:
        self._engine = engine
        self._attempt = attempt = GangAttempt(engine, pod)
        attempt.take_out()
        gang = attempt.gang
        self.fit = GangFit(gang.name, attempt.need if gang.group(pod) else None, len(gang.pending.keys() | {pod.key}))
        self.failure: Failure | None = None
        self.trial: Trial | None = None
        """Without evictions. None if the pod or its gang waits whatever the nodes are like."""
        self.evicting: Sequence[Bind | Preempt] = ()
        """The steps by which it would fit otherwise."""
        self.awaits_victims = False
        own = engine.obstacle(pod)
        if obstacle := own if own and own.reason != OVER_LIMIT else attempt.obstacle():
            self.failure = obstacle
            return
        self.trial = trial = self._try(may_preempt=False)
        self.fit.fit = len(trial.steps)
        if trial.stop:
            self.failure = attempt.failure(trial)
            self.fit.next = trial.stop.key
            self.awaits_victims = attempt.awaits_victims()
            if not self.awaits_victims and not (evicting := self._try(may_preempt=True)).stop:
                self.evicting = evicting.steps
        steps = self.evicting if trial.stop else trial.steps
        self.fit.nodes = {step.key: step.node if isinstance(step, Bind) else step.nominated for step in steps}

    @contextmanager
    def at_turn_of(self, key: str) -> Iterator[Pod]:
        """With the members in place that the trial puts before this one, and confined to the trial's domain."""
        assert self.trial
        snapshot, members = self._engine.snapshot, self._attempt.members
        with self._attempt.backfilling(), snapshot.transaction(), snapshot.gangs.confined(self.trial.domain):
            for step in self.trial.steps:
                if step.key == key:
                    break
                self._engine.enact(members[step.key], step)
            yield members[key]

    def _try(self, *, may_preempt: bool) -> Trial:
        round_robin = self._engine.round_robin
        picks = round_robin.picks
        try:
            return self._attempt.trial(may_preempt=may_preempt)
        finally:
            round_robin.picks = picks
