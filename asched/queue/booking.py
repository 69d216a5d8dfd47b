"""Tries a waiting pod or gang on the queue's own snapshot, and books the room that it would take."""

from collections.abc import Sequence
from typing import NamedTuple

from asched.engine.engine import Engine
from asched.engine.filtering import objections
from asched.engine.gangs import GangAttempt
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.victims import Candidate, select_victims
from asched.engine.reservations import backfilling, overruling
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check
from asched.objects.pod import OVER_LIMIT, Failure, Pod
from asched.snapshot.row import Row
from asched.state.records import Bind, Fail, Preempt

Booking = dict[str, tuple[Pod, str]]
"""By key: each pod as it was booked, and its node if it has one."""


class Refusal(NamedTuple):
    plugins: Sequence[FrameworkPlugin] = ()
    check: Check | None = None
    """The one that failed on the row."""
    is_over_limit: bool = False
    is_everywhere: bool = False
    """No node need be looked at until one of the plugins says that a change could help."""
    lacking: int = 0
    """How many of a gang's members found no room."""


def book_on(row: Row, pod: Pod, engine: Engine) -> Booking | Refusal:
    snapshot = engine.snapshot
    with snapshot.transaction() as transaction:
        snapshot.take_out(pod.key)
        try:
            with overruling(pod, snapshot):
                if isinstance(step := _step_on(row, pod, engine), Refusal):
                    return step
        except Exception:  # An attempt reports it.
            step = Bind(pod.key, pod.uid, row.name)
        engine.assume(pod, step)
        transaction.commit()
    return {pod.key: (pod, row.name)}


def _step_on(row: Row, pod: Pod, engine: Engine) -> Bind | Refusal:
    """A pod that would preempt is booked beside its victims, which leaves the row too full for any other."""
    snapshot = engine.snapshot
    if failure := engine.obstacle(pod):
        return _refusal(pod, failure, engine)
    if (filters := engine.filters(pod)).unplaceable:
        return Refusal([filters.unplaceable[0]], is_everywhere=True)
    with backfilling(pod, snapshot, engine.now, row):
        if not (failing := objections(filters, row, snapshot)):
            return Bind(pod.key, pod.uid, row.name, filters.reserve(row, snapshot))
    rights = engine.rights(pod)
    ceiling = rights.ceiling if rights else pod.shape.priority
    if any(each.shape.victim_priority < ceiling for each in row.pods.values()) and _may_preempt(pod, engine):
        outcome = select_victims(filters, row, snapshot, Budgets(snapshot), rights)
        if isinstance(outcome, Candidate):
            return Bind(pod.key, pod.uid, row.name)
    return Refusal([failing[0][0]], failing[0][1])


def book_anywhere(pod: Pod, engine: Engine) -> Booking | Refusal:
    """As a worker's attempt would, with the pod's gang if that must be bound together."""
    snapshot = engine.snapshot
    members = {pod.key: pod}
    with snapshot.transaction() as transaction:
        try:
            if snapshot.catalog.gangs.short(pod):
                attempt = GangAttempt(engine, pod)
                if attempt.obstacle():
                    return Refusal(is_everywhere=True)
                members = attempt.members
                attempt.take_out()
                if lacking := attempt.lacks_room():
                    return Refusal(lacking=lacking)
                steps, stop, _ = attempt.trial(may_preempt=all(_may_preempt(each, engine) for each in members.values()))
                if stop:
                    return _refusal(pod, stop.failure, engine)._replace(lacking=attempt.need - len(steps))
            else:
                snapshot.take_out(pod.key)
                if isinstance(step := engine.choose(pod, may_preempt=_may_preempt(pod, engine)), Fail):
                    return _refusal(pod, step.failure, engine)
                steps = [step]
        except Exception:  # An attempt reports it.
            return {}
        binds = [Bind(step.key, step.uid, step.nominated) if isinstance(step, Preempt) else step for step in steps]
        for bind in binds:
            engine.assume(members[bind.key], bind)
        transaction.commit()
    nodes = {bind.key: bind.node for bind in binds}
    return {key: (member, nodes.get(key, "")) for key, member in members.items()}


def _may_preempt(pod: Pod, engine: Engine) -> bool:
    """One that is waiting for its victims to leave looks for no others."""
    is_known = pod.shape.spec.scheduler_name in engine.configuration.profiles
    return is_known and engine.may_preempt(pod) and (pod.reserves or not pod.nominated)


def _refusal(pod: Pod, failure: Failure, engine: Engine) -> Refusal:
    profile = engine.configuration.profiles.get(pod.shape.spec.scheduler_name)
    plugins = [plugin for plugin in profile.filters if plugin.name in failure.plugins] if profile else []
    return Refusal(plugins, is_over_limit=failure.reason == OVER_LIMIT)
