"""One attempt at a gang: as many members as it lacks are placed together, or none is.

Members are tried one after the other, each by `Engine.choose`, within a transaction that is then rolled back.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from asched.engine import domains
from asched.engine.engine import Engine, is_making_room
from asched.engine.filtering import refusals
from asched.engine.plan import Filters
from asched.engine.reservations import backfilling, is_taken, reserve
from asched.framework import wording
from asched.objects.devices import gpu_request
from asched.objects.gangs import Topology
from asched.objects.pod import GATED, MISSING_OBJECT, OVER_LIMIT, UNSCHEDULABLE, Failure, Pod, Reservation
from asched.objects.selectors import Requirement
from asched.state.gangs import rank_order
from asched.state.queue_tree import source_of
from asched.state.records import Bind, Fail, Placement, Preempt, Step

_TOLD_IN_FULL = 256
"""The other members get a message that does not change, so that a large gang's attempts stay small in LOG."""
_COUNTED_MEMBERS = 32
"""Past so many, their message does not count them, or each arrival would change it for all."""
_DOMAINS_TO_EVICT_IN = 64
_COMPARED_EVICTIONS = 64
"""Counted in members, so a larger gang compares fewer domains."""
_DOMAINS_TO_RESERVE_IN = 4


class Trial(NamedTuple):
    steps: list[Bind | Preempt]
    """Of the members that fit."""
    stop: Fail | None = None
    """Of the first member that does not, if too few do."""
    domain: Requirement | None = None


class GangAttempt:
    def __init__(self, engine: Engine, pod: Pod) -> None:
        """For a pending member. If its gang has reached the minimum, the attempt is at this member alone."""
        self._engine = engine
        self._snapshot = engine.snapshot
        self._pod = pod
        self.gang = gang = engine.snapshot.catalog.gangs.of(pod)
        self.need = gang.lacks(pod) or 1
        pods = gang.pending | {pod.key: pod} if gang.lacks(pod) else {pod.key: pod}
        self.members = {each.key: each for each in sorted(pods.values(), key=rank_order)}
        self._topology = gang.topology(pod)

    def run(self, *, may_preempt: bool = True, may_reserve: bool = False) -> Placement:
        """Chooses, and assumes the outcome. A plugin's exception fails this gang alone."""
        engine, snapshot = self._engine, self._snapshot
        with snapshot.transaction():
            self.take_out()
            try:
                placement = self._choose(may_preempt, may_reserve)
            except Exception as error:
                placement = self._failures(engine.blame(self._pod, error), {}, None)
        for step in placement:
            snapshot.take_out(step.key)
            engine.assume(self.members[step.key], step)
        return placement

    def take_out(self) -> None:
        for key in self.members:
            self._snapshot.take_out(key)

    def trial(self, *, may_preempt: bool) -> Trial:
        """For members that are taken out. Victims are looked for only if the gang does not fit as things are."""
        with self.backfilling():
            best = self._best(self._domains(), evicting=False)
        if best.stop and best.stop.failure.crowded and may_preempt and self._has_victims():
            return self._least_evicting() or best
        return best

    def lacks_room(self) -> int:
        """For at least how many members, going by their sizes alone. It is far cheaper than a trial."""
        if not (filters := list(self._kinds().values())) or self._has_victims():
            return 0
        room = domains.slots(filters, self._snapshot.live, self._snapshot, emptied=False)
        return max(self.need - int(room.sum()), 0)

    def backfilling(self) -> AbstractContextManager[None]:
        longest = max(self.members.values(), key=lambda pod: pod.deadline_s or inf)
        return backfilling(longest, self._snapshot, self._engine.now)

    def awaits_victims(self) -> bool:
        nominees = self._nominees()
        rows = ((self._snapshot.live_row(pod.nominated), pod) for pod in nominees)
        return len(nominees) >= self.need and any(row and is_making_room(row, pod) for row, pod in rows)

    def obstacle(self) -> Failure | None:
        """What keeps the gang waiting whatever the nodes are like."""
        if self.gang.group(self._pod) is None:
            return self._engine.obstacle(self._pod)
        if len(self.members) < self.need:
            known = f"only {len(self.members):,} {'is' if len(self.members) == 1 else 'are'} known"
            if len(self.members) > _COUNTED_MEMBERS:
                known = "not all are known"
            return Failure(MISSING_OBJECT, f"{self._needs()}, and {known}")
        return None

    def failure(self, trial: Trial) -> Failure:
        """Of a trial that did not place enough."""
        assert trial.stop
        next_one = trial.stop.key.partition("/")[2]
        message = (
            f"{self._needs()}, and {len(trial.steps):,} would fit. Next is {next_one}: {trial.stop.failure.message}"
        )
        return replace(trial.stop.failure, message=message)

    def _nominees(self) -> list[Pod]:
        return [pod for pod in self.members.values() if pod.nominated and not pod.reserves]

    def _needs(self) -> str:
        more = " more" if self.gang.counted or self.gang.swept else ""
        return f'gang "{self.gang.name}" needs {self.need:,}{more} {"pod" if self.need == 1 else "pods"}'

    def _choose(self, may_preempt: bool, may_reserve: bool) -> Placement:
        if failure := self.obstacle():
            return self._failures(failure, {}, None)
        is_waiting = self.awaits_victims()
        trial = self.trial(may_preempt=may_preempt and not is_waiting)
        if trial.stop is None:
            return self._as_placement(trial.steps)
        failure = self.failure(trial)
        if is_waiting:
            return self._failures(failure, {pod.key: pod.nominated for pod in self._nominees()}, None)
        has_turn = may_reserve or any(pod.reserves for pod in self.members.values())
        patience_s = self._patience_s() if has_turn and failure.may_reserve else 0
        if not patience_s or is_taken(self._pod, self._snapshot):
            return self._failures(failure, {}, self._pod.reservation)
        nodes, reservation = self._reserve(patience_s)
        if not (nodes and reservation and reservation.ready_at == reservation.shortfall == 0):
            return self._failures(failure, nodes, reservation)
        # The nodes are free now. Either the gang fits so, or its members' rules about each other keep it out for good.
        arranged = [replace(self.members[key], nominated=node) for key, node in nodes.items()]
        trial = self._try(arranged, evicting=False, packing=False)
        return self._failures(failure, {}, reservation) if trial.stop else self._as_placement(trial.steps)

    def _as_placement(self, steps: list[Bind | Preempt]) -> Placement:
        if all(isinstance(step, Bind) for step in steps):
            return tuple(steps)
        failure = Failure(
            UNSCHEDULABLE, f"{self._needs()}, which fit once the pods that it evicts have left", crowded=True
        )
        nominated: list[Step] = [
            replace(step, failure=failure)
            if isinstance(step, Preempt)
            else Preempt(step.key, step.uid, failure, step.node, ())
            for step in steps
        ]
        chosen = {step.key for step in steps}
        return (*nominated, *(step for step in self._failures(failure, {}, None) if step.key not in chosen))

    def _failures(self, failure: Failure, nodes: dict[str, str], reservation: Reservation | None) -> Placement:
        """A step for the pod that was lent, and for each member of which something has changed."""
        brief = replace(failure, message=f"{self._needs()}; its first members say why they wait")
        steps = []
        for place, pod in enumerate(self.members.values()):
            node = nodes.get(pod.key, "")
            terms = reservation if node or pod is self._pod else None
            step = Fail(pod.key, pod.uid, failure if place < _TOLD_IN_FULL or pod is self._pod else brief, node, terms)
            if pod is self._pod or (step.failure, node, terms) != (pod.failure, pod.nominated, pod.reservation):
                steps.append(step)
        return tuple(steps)

    def _best(self, choices: Iterable[Requirement | None], *, evicting: bool) -> Trial:
        """The first trial that places enough, or else the one that places most."""
        best = None
        for requirement in choices:
            with self._snapshot.gangs.confined(requirement):
                for members, packing in self._orders(evicting):
                    if (trial := self._try(members, evicting, packing)._replace(domain=requirement)).stop is None:
                        return trial
                    best = trial if best is None or len(trial.steps) > len(best.steps) else best
        assert best
        return best

    def _least_evicting(self) -> Trial | None:
        """Of the first few domains in which evictions make room, the one that costs least."""
        choices = self._large_domains(preferred_too=True)[:_DOMAINS_TO_EVICT_IN]
        trials = (self._best([each], evicting=True) for each in choices)
        found = list(islice((each for each in trials if not each.stop), max(_COMPARED_EVICTIONS // self.need, 1)))
        if not found and choices != [None] and self._topology and not self._topology.required:
            return None if (anywhere := self._best([None], evicting=True)).stop else anywhere
        return min(found, key=self._harm, default=None)

    def _harm(self, trial: Trial) -> tuple[float, ...]:
        steps = [step for step in trial.steps if isinstance(step, Preempt)]
        rows = self._snapshot.row_of_pod
        priorities = [rows[key].pods[key].shape.priority for step in steps for key, _ in step.victims if key in rows]
        return sum(step.violations for step in steps), max(priorities, default=-inf), len(priorities)

    def _orders(self, evicting: bool) -> Iterator[tuple[list[Pod], bool]]:
        """By rank. If members differ, then also with those first that have the least choice, and the largest.

        Each comes with whether to pack: scores that spread the members can leave the last one no room.
        """
        members = list(self.members.values())
        yield members, False
        if len(kinds := self._kinds()) > 1:
            choice = {kind: np.count_nonzero(refusals(filters, self._snapshot)[1]) for kind, filters in kinds.items()}
            sizes = sorted({resource for pod in members for resource in pod.shape.spec.requests}, reverse=True)
            members = sorted(
                members,
                key=lambda pod: (
                    pod.shape.priority if evicting else 0,
                    choice.get(_kind(pod), inf),
                    -gpu_request(pod.shape.spec),
                    [-pod.shape.spec.requests.get(each, 0) for each in sizes],
                ),
            )
            yield members, False
            if not evicting:
                yield members, True

    def _try(self, members: Sequence[Pod], evicting: bool, packing: bool) -> Trial:
        engine = self._engine
        steps: list[Bind | Preempt] = []
        with self._snapshot.transaction():
            while True:  # A member may need the company of one that comes after it.
                stops: dict[object, Fail] = {}
                left = []
                for pod in members:
                    step = stops.get(_kind(pod)) or self._step(pod, evicting, packing)
                    if isinstance(step, Fail):
                        stops.setdefault(_kind(pod), step)
                        left.append(pod)
                        continue
                    engine.enact(pod, step)
                    steps.append(step)
                    if len(steps) == self.need:
                        return Trial(steps, self._last_objection(pod, steps))
                if len(left) == len(members) or not any(
                    pod.shape.spec.pod_affinity or pod.shape.spec.spread for pod in left
                ):
                    return Trial(steps, _decisive([stops[_kind(pod)] for pod in left], self.need - len(steps)))
                members = left

    def _step(self, pod: Pod, evicting: bool, packing: bool) -> Step:
        """Reserving and waiting for victims are the gang's business."""
        engine = self._engine
        if evicting:  # Nor does it backfill then.
            return engine.choose(replace(pod, reservation=None, nominated="", deadline_s=0))
        if packing and not engine.obstacle(pod):
            pod = replace(pod, nominated=domains.tightest_node(engine.filters(pod), self._snapshot))
        return engine.choose(replace(pod, reservation=None) if pod.reservation else pod, may_preempt=False)

    def _last_objection(self, last: Pod, steps: Sequence[Bind | Preempt]) -> Fail | None:
        """What holds against the gang as a whole, with these members in place."""
        snapshot = self._snapshot
        group = self.gang.group(last)
        for resource, amount in group.least_resources if group and not self.gang.counted else ():
            taken = sum(self.members[step.key].shape.spec.requests.get(resource, 0) for step in steps)
            if (free := int(snapshot.free(resource).clip(0).sum()) + taken) < amount:
                wanted, left = wording.quantity(resource, amount), wording.number(resource, free)
                cause = f"its minResources are {wanted}, and {left} is free"
                return Fail(last.key, last.uid, Failure(UNSCHEDULABLE, cause, crowded=True))
        reclaimers = (self.members[step.key] for step in steps if isinstance(step, Preempt) and step.reclaimed)
        for pod in {_kind(pod): pod for pod in reclaimers}.values():
            with snapshot.transaction():
                snapshot.take_out(pod.key)
                rights = self._engine.rights(pod)
            if not (rights and rights.may_reclaim):  # Its victims would come back for it.
                failure = Failure(UNSCHEDULABLE, "it would take its queue over its quota")
                return Fail(pod.key, pod.uid, failure)
        return None

    def _kinds(self) -> dict[object, Filters]:
        """The filters of each kind of member that has no obstacle."""
        firsts = {_kind(pod): pod for pod in reversed(self.members.values())}
        filters = {kind: self._engine.filters(pod) for kind, pod in firsts.items() if not self._engine.obstacle(pod)}
        return {kind: each for kind, each in filters.items() if not each.unplaceable}

    def _domains(self) -> Iterator[Requirement | None]:
        if self._topology:
            yield from self._domains_of(self._topology)
            return
        yield None
        # Members that need each other's company follow the first, which knows nothing of the room that they need.
        affinities = {pod.shape.spec.pod_affinity for pod in self.members.values()}
        for label in sorted({term.topology_key for each in affinities if each for term in each.required}):
            yield from filter(None, self._domains_of(Topology(label, required=True)))

    def _domains_of(self, topology: Topology) -> Iterator[Requirement | None]:
        if not (filters := list(self._kinds().values())):
            return iter([None])
        used = list(dict.fromkeys(self._snapshot.gangs.values(self.gang.key, topology.key)))
        free = domains.free_slots(filters, topology.key, self._snapshot)
        return domains.tightest_first(topology, free, used, self.need, len(self.members))

    def _large_domains(self, *, preferred_too: bool = False) -> list[Requirement | None]:
        """For a required topology, the domains that could hold the gang, those with the most room now first."""
        topology, snapshot = self._topology, self._snapshot
        if not (topology and (topology.required or preferred_too)):
            return [None]
        if any(snapshot.gangs.values(self.gang.key, topology.key)) or not (filters := list(self._kinds().values())):
            return [None]
        free = domains.free_slots(filters, topology.key, snapshot)
        whole = domains.whole_slots(filters, topology.key, snapshot)
        large = sorted((value for value in whole if whole[value] >= self.need), key=lambda value: -free[value])
        return [Requirement(topology.key, "In", (value,)) for value in large] or [None]

    def _has_victims(self) -> bool:
        engine = self._engine
        lowest = min(self._snapshot.priorities, default=inf)
        return any(
            lowest < (rights.ceiling if (rights := engine.rights(pod)) else pod.shape.priority)
            for pod in {_kind(pod): pod for pod in self.members.values()}.values()
            if (not (failure := engine.obstacle(pod)) or failure.reason == OVER_LIMIT) and engine.may_preempt(pod)
        )

    def _patience_s(self) -> float:
        profile = self._engine.configuration.profiles.get(self._pod.shape.spec.scheduler_name)
        return profile.patience_s if profile else 0

    def _reserve(self, patience_s: float) -> tuple[dict[str, str], Reservation | None]:
        """Of the domain that it holds room in and a few others, it takes the best."""
        engine, snapshot = self._engine, self._snapshot
        members = self._within_limits()
        choices = self._large_domains()
        held = next((snapshot.live_row(pod.nominated) for pod in members if pod.reserves), None)
        own = [each for each in choices if held and each and each.accepts(held.labels.get(each.key))]
        found = []
        for requirement in dict.fromkeys(chain(own, choices[:_DOMAINS_TO_RESERVE_IN])):
            with snapshot.gangs.confined(requirement):
                waiting = [(pod, filters) for pod in members if not (filters := engine.filters(pod)).unplaceable]
                found.append(reserve(waiting, self.need, snapshot, engine.now, patience_s))
        if own and not found[0][0]:  # It has lapsed.
            return found[0]
        return min(found, key=lambda each: each[1].cost if each[0] and each[1] else inf)

    def _within_limits(self) -> list[Pod]:
        """The members that have no obstacle, even beside those before them."""
        members = []
        with self._snapshot.transaction():
            for pod in self.members.values():
                if not self._engine.obstacle(pod):
                    members.append(pod)
                    if self._snapshot.catalog.queues:
                        self._snapshot.place(pod, "")
        return members


def _decisive(stops: list[Fail], lacking: int) -> Fail:
    """The first without which the gang cannot start. It names the plugins of all, since any may end the wait."""
    crowded = [each for each in stops if each.failure.crowded]
    others = [each for each in stops if not each.failure.crowded]
    stop = (
        crowded[0] if len(crowded) >= lacking else min(others or stops, key=lambda each: each.failure.reason == GATED)
    )
    plugins = tuple(dict.fromkeys(name for each in (stop, *stops) for name in each.failure.plugins))
    return replace(stop, failure=replace(stop.failure, plugins=plugins))


def _kind(pod: Pod) -> object:
    """Equal for members that the same nodes take."""
    return pod.shape.spec_key, pod.claims, pod.deadline_s, source_of(pod.shape)


def is_tried_as_gang(engine: Engine, member: Pod) -> bool:
    gang = engine.snapshot.catalog.gangs.of(member)
    topology = gang.topology(member)
    return bool(gang.lacks(member) or (topology and not topology.required))


def attempt(engine: Engine, pod: Pod, *, may_preempt: bool = True, may_reserve: bool = False) -> Placement:
    """For a pending member, with the others that must be bound together with it."""
    if is_tried_as_gang(engine, pod):
        return GangAttempt(engine, pod).run(may_preempt=may_preempt, may_reserve=may_reserve)
    return (engine.attempt(pod, may_preempt=may_preempt, may_reserve=may_reserve),)
