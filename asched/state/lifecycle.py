"""A pod's lifecycle, as the fold sees it.

    pending ──Bind──▶ placed ──report──▶ finished ──Sweep──▶ departed
       ▲                │  └─ evicted: it holds its room until it finishes or is deleted
       └────Release─────┘

A deletion or a replacement makes a pod depart from any state. A departed uid is remembered for a time, so that no late
message revives it.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby, takewhile

from msgspec.structs import replace

from asched.objects.base import Deletion, Object
from asched.objects.gangs import Rank
from asched.objects.node import Node
from asched.objects.pod import Failure, Pod, Shape, Spec
from asched.objects.policy import PodDisruptionBudget
from asched.objects.reports import PodReport, Release, Spare
from asched.state.admission import admitted, readmitted
from asched.state.catalog import Catalog
from asched.state.fates import Fates
from asched.state.outputs import Outputs
from asched.state.records import Adopt, Bind, Evict, Expire, Fail, Placement, Preempt, Sweep

Change = tuple[Object | None, Object | None]
"""An object before and after. None where it did not exist."""

EVENT_INTERVAL_S = 10
"""A pending pod's changed reason is announced at most this often."""


_UNKNOWN = Shape.of("", {}, None, Spec({}, (0, 0), (0, 0)))


@lru_cache(maxsize=256)
def _shared(failure: Failure) -> Failure:
    """Equal pods fail equally, and need not each keep a copy of the message."""
    return failure


def _untried(pod: Pod) -> Pod:
    """What was found about its old spec says nothing of this one."""
    return replace(pod, attempts=0, failure=None, message="", nominated="", reservation=None)


def _unnominated(pod: Pod) -> Pod:
    """With no message, its next failure is announced."""
    return replace(pod, nominated="", message="")


def _scoped_uid(pod: Pod | Adopt) -> str:
    """A uid that has ended in one namespace must not keep out a pod of another."""
    return pod.uid if pod.key.startswith("default/") else f"{pod.key.partition('/')[0]}/{pod.uid}"


def _classes(pod: Pod) -> set[str]:
    return {pod.shape.spec.priority_class, pod.shape.spec.runtime_class} - {""}


def _unfile(index: dict[str, dict[str, None]], name: str, key: str) -> None:
    del index[name][key]
    if not index[name]:
        del index[name]


class PodLifecycle:
    def __init__(self, catalog: Catalog, outputs: Outputs, changed: Callable[[Change], None]) -> None:
        self.by_key: dict[str, Pod] = {}
        self.departed: dict[str, float] = {}
        """When each uid went, oldest first."""
        self.fates = Fates()
        self.now = 0.0
        self.reserving: dict[str, None] = {}
        """The keys of the pods that hold a reservation."""
        self._catalog = catalog
        self._outputs = outputs
        self._changed = changed
        # Dicts serve as sets here: their order, unlike a set's, is the same in every process.
        self._finished: dict[str, None] = {}
        self._unadmitted: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """By the name of each class that they name."""
        self._nominees: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def store(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None:
            if new is None:
                del self.by_key[old.key]
            if old.phase and not (new and new.finished):  # One that stays finished keeps its place in the order.
                self._finished.pop(old.key, None)
            if old.missing:
                for name in _classes(old):
                    _unfile(self._unadmitted, name, old.key)
            if old.nominated:
                _unfile(self._nominees, old.nominated, old.key)
                self.reserving.pop(old.key, None)
        if new is not None:
            self.by_key[new.key] = new
            if new.phase and new.finished:
                self._finished[new.key] = None
            if new.missing:
                for name in _classes(new):
                    self._unadmitted[name][new.key] = None
            if new.nominated:
                self._nominees[new.nominated][new.key] = None
                if new.reservation:
                    self.reserving[new.key] = None
        if (old and old.gang) or (new and new.gang):
            self._catalog.gangs.follow(old, new)
        self._changed((old, new))

    # What producers say

    def put(self, sent: Pod) -> None:
        old = self.by_key.get(sent.key)
        if self.fates.refusals:
            self.fates.refusals.pop(sent.key, None)
        if self.departed and _scoped_uid(sent) in self.departed and not (old and old.uid == sent.uid):
            return
        if old is not None:
            if old.uid == sent.uid or not sent.named_uid:
                self._update(old, sent)
                return
            self._depart(old, "Replaced", "Replaced by a new pod of the same name")
        if sent.node or sent.phase or sent.deleting:
            sent = replace(sent, since=self._since(sent))
        self.store(None, admitted(sent, self._catalog))
        self._catalog.mix.add(sent.shape.spec)
        if sent.deleting and not sent.node:
            self._depart(self.by_key[sent.key], "Deleted", "Deleted before it was bound")

    def _update(self, old: Pod, sent: Pod) -> None:
        if old.finished:
            return
        if sent.deleting and not (old.node or sent.node):
            self._depart(old, "Deleted", "Deleted before it was bound")
            return
        new = replace(
            old,
            payload=sent.payload,
            deleting=old.deleting or sent.deleting,
            phase=old.phase if sent.phase in ("", "Pending") else sent.phase,
            started=sent.started or old.started,
            # Others may have counted on the deadline of a pod that runs, so it can only be shortened.
            deadline_s=min(filter(None, (old.deadline_s, sent.deadline_s)), default=0) if old.node else sent.deadline_s,
            gang=old.gang if old.node else sent.gang,
            rank=sent.rank or old.rank,
        )
        if sent.shape is not (old.sent or old.shape) or sent.claims != old.claims:
            new = readmitted(replace(new, claims=sent.claims), sent.shape, self._catalog)
            if not old.node:
                new = _untried(new)
        if sent.node and sent.node != old.node:
            self._tell_node(old, "Replaced")
            new = replace(new, node=sent.node, binding=0, evicted=False, nominated="", failure=None, message="")
            new = replace(new, since=self._since(sent), reason="", assigned=(), rationale=b"", preemptor="")
        elif new.finished or new.deleting != old.deleting:
            new = replace(new, evicted=self._tell_node(old, "Deleted"))
            if not new.finished:
                self._outputs.notice(new, "Cancelled", f"Asked to stop on {new.node}")
            elif not old.node:
                new = replace(new, message="")
        if new != old:
            self._enter_phase(old, new)

    def delete(self, deletion: Deletion) -> None:
        old = self.by_key.get(deletion.key)
        if old is not None and deletion.uid in ("", old.uid):
            self._depart(old, "Deleted", "Deleted")

    def drain(self, pod: Pod, charged: PodDisruptionBudget | None) -> None:
        self.fates.refusals.pop(pod.key, None)
        if charged:
            self._spend(charged, 1)
        self._evict(pod, "Drained", f"Drained from node {pod.node}")

    def readmit(self, class_name: str) -> None:
        """A class arrived that some pods may have been waiting for."""
        for key in sorted(self._unadmitted.get(class_name, ())):
            old = self.by_key[key]
            if (new := admitted(old, self._catalog)) != old:
                self.store(old, new if new.node else _untried(new))

    # What nodes say

    def report(self, report: PodReport) -> None:
        old = self._on_node(report.key, report.uid, report.node)
        if old is None or report.binding not in (0, old.binding):
            return
        new = replace(old, phase=report.phase or old.phase)
        if report.reason or not old.evicted or new.finished:  # A late "Running" must not hide why it has to stop.
            new = replace(new, reason=report.reason, message=report.message)
        if new != old:
            self._enter_phase(old, new)

    def release(self, release: Release) -> None:
        old = self._on_node(release.key, release.uid, release.node)
        if old is None or release.binding != old.binding:
            return
        message = f"Released by {old.node}: {release.message}" if release.message else f"Released by {old.node}"
        if old.terminating:  # Evicted pods are not queued again.
            self._enter_phase(old, replace(old, phase="Failed", reason="Evicted", message=message))
            return
        self._outputs.notice(old, "Released", message)
        fresh = replace(old, node="", binding=0, phase="", started=None, reason="", message="", assigned=())
        del self.by_key[old.key]  # The order of the keys is that of the line, which it joins at the end.
        self.store(old, replace(fresh, attempts=old.attempts + 1, rationale=b"", rank=None))

    def spare(self, spare: Spare) -> None:
        old = self._on_node(spare.key, spare.uid, spare.node)
        if (
            old is None
            or not old.evicted
            or old.deleting
            or not (old.preemptor or old.reason in ("Preempted", "Reclaimed"))
        ):
            return
        self._outputs.notice(old, "Spared", f"Goes on running on {old.node}")
        self.store(old, replace(old, evicted=False, preemptor="", reason="", message=""))
        for budget in self._catalog.budgets_over(old.shape):
            if budget.spent:
                self._spend(budget, -1)

    # What the binder says

    def place(self, placement: Placement) -> None:
        """Another writer's entry may land between the binder's check and its commit. Then the placement is void."""
        members = []
        for step in placement:
            pod = self.by_key.get(step.key)
            if pod is None or pod.uid != step.uid or not pod.pending:
                return
            if pod.gang and isinstance(step, Bind):
                members.append((pod, step.node))
        ranks: dict[str, Rank] = {}
        if members:
            gangs = self._catalog.gangs
            if gangs.would_split([pod for pod, _ in members]):
                return
            for gang, bound in groupby(members, lambda each: gangs.of(each[0])):
                ranks |= gang.ranks(list(bound))
        for step in placement:
            if isinstance(step, Bind):
                self._bind(self.by_key[step.key], step, ranks.get(step.key))
            elif isinstance(step, Preempt):
                self._preempt(self.by_key[step.key], step)
            else:
                self._fail(self.by_key[step.key], step)

    def _bind(self, old: Pod, bind: Bind, rank: Rank | None) -> None:
        sequence = self._outputs.decided + 1
        new = replace(
            old, node=bind.node, binding=sequence, since=self.now, assigned=bind.assigned, rationale=bind.rationale
        )
        if rank:
            new = replace(new, rank=rank)
        if old.attempts:
            new = replace(new, nominated="", failure=None, message="", reservation=None)
        self.store(old, new)
        self._outputs.decide(new)
        if indebted := self._catalog.indebted:  # No controller will say that a victim was replaced.
            for budget in self._catalog.budgets_covering(new.shape):
                if budget.key in indebted:
                    self._spend(budget, -1)

    def _fail(self, old: Pod, step: Fail | Preempt) -> None:
        failure = _shared(step.failure)
        reservation = step.reservation if isinstance(step, Fail) else None
        new = replace(
            old, failure=failure, attempts=old.attempts + 1, nominated=step.nominated, reservation=reservation
        )
        if new.reserves and self.reserving and self.by_key[next(iter(self.reserving))].unit != new.unit:
            for key in sorted(self.reserving):  # It takes the turn of any pod of lower priority.
                if (other := self.by_key[key]).shape.priority < new.shape.priority and other.unit != new.unit:
                    self.store(other, _unnominated(other))
        is_due = failure.message != old.message and self.now >= old.since + EVENT_INTERVAL_S
        if is_due or not old.message or (new.nominated, new.reserves) != (old.nominated, old.reserves):
            new = replace(new, message=failure.message, since=self.now)
            self._outputs.notice(new, "FailedScheduling", failure.message)
        self.store(old, new)

    def _preempt(self, pod: Pod, step: Preempt) -> None:
        self._fail(pod, step)
        for key, uid in step.victims:
            victim = self.by_key.get(key)
            is_there = victim and victim.uid == uid and victim.placed and (victim.gang or victim.node == step.nominated)
            if victim and is_there and not victim.terminating:
                self._spend_budgets(victim)
                # The victim's tenant reads the message.
                by = pod.key if pod.namespace == victim.namespace else "a pod of another namespace"
                cause = "Reclaimed" if key in step.reclaimed else "Preempted"
                self._evict(victim, cause, f"{cause} by {by} on node {step.nominated}", pod.uid)
        # The room that pods of lower priority were waiting for is now this pod's.
        self.clear_nominations(step.nominated, below=pod.shape.priority, but=pod.unit)

    def evict(self, evict: Evict) -> None:
        old = self._on_node(evict.key, evict.uid, evict.node)
        if old is None:
            return
        if evict.lost:
            what = "stopped sending heartbeats" if old.node in self._catalog.of(Node) else "was deleted"
            message = f"Node {old.node} {what}"
            if not old.evicted:
                self._outputs.decide(old, "NodeLost")
            self._outputs.notice(old, "NodeLost", message)
            ended = replace(old, evicted=True, phase="Failed", reason="NodeLost", message=message, since=self.now)
            self.store(old, ended)
        elif not old.terminating:
            self._evict(old, "Tainted", f"Does not tolerate the taint {evict.taint} of node {old.node}")

    def expire(self, expire: Expire) -> None:
        if (old := self._on_node(expire.key, expire.uid, expire.node)) and old.deadline_s and not old.terminating:
            self._evict(old, "DeadlineExceeded", f"Ran for longer than its deadline of {old.deadline_s} s")

    def adopt(self, adopt: Adopt, *, owned: bool) -> None:
        """The room of a pod that LOG has lost too cannot be counted, so it is evicted, and its uid is not bound again.

        An owner sends it again as it stands, and itself refuses a second binding.
        """
        old = self.by_key.get(adopt.key)
        if old is None or old.uid != adopt.uid:
            if adopt.binding and not (adopt.cause or owned):
                self._outputs.decide(Pod(adopt.key, adopt.uid, _UNKNOWN, node=adopt.node), "Deleted")
            if not owned:
                self.departed.setdefault(_scoped_uid(adopt), self.now)
        elif not old.finished:
            new = old
            if adopt.binding:
                new = replace(_untried(old), node=adopt.node, binding=adopt.binding, assigned=adopt.assigned)
                new = replace(new, since=self.now, rank=adopt.rank)
            if adopt.cause and new.node == adopt.node:
                new = replace(new, evicted=True, reason=adopt.cause)
            self.store(old, new)

    def clear_nominations(self, node: str, below: float = float("inf"), but: str = "") -> None:
        for key in sorted(self._nominees.get(node, ())):
            if (old := self.by_key[key]).shape.priority < below and old.unit != but:
                self.store(old, _unnominated(old))

    def has_expired(self, sweep: Sweep) -> bool:
        finished = next((self.by_key[key].since for key in self._finished), sweep.finished_before)
        departed = next(iter(self.departed.values()), sweep.departed_before)
        return finished < sweep.finished_before or departed < sweep.departed_before

    def sweep(self, sweep: Sweep, *, owned: bool) -> None:
        for key in list(takewhile(lambda key: self.by_key[key].since < sweep.finished_before, self._finished)):
            if (pod := self.by_key[key]).gang and pod.phase == "Succeeded":
                if owned:  # The owner deletes it. Until then it would send it again, to be counted twice.
                    del self._finished[key]
                    self.store(pod, replace(pod, since=self.now))
                    continue
                self._catalog.gangs.of(pod).swept += 1
            self._depart(pod, "Deleted", "")
        for uid in list(takewhile(lambda uid: self.departed[uid] < sweep.departed_before, self.departed)):
            del self.departed[uid]

    def sort_finished(self) -> None:
        """After a restore, which brings pods in order of arrival."""
        self._finished = dict.fromkeys(sorted(self._finished, key=lambda key: self.by_key[key].since))

    # Steps that several of those share

    def _on_node(self, key: str, uid: str, node: str) -> Pod | None:
        pod = self.by_key.get(key)
        return pod if pod and pod.node == node and uid in ("", pod.uid) and not pod.finished else None

    def _since(self, sent: Pod) -> float:
        """A deadline runs from the pod's start, which may have been before asched heard of it."""
        ran_s = self._outputs.wall_time - sent.started if sent.deadline_s and sent.started and sent.placed else 0
        return self.now - max(ran_s, 0)

    def _note_images(self, leaving: Pod) -> None:
        if leaving.placed and leaving.node in self._catalog.of(Node):
            self._catalog.pulled.add(leaving.node, leaving.shape.spec.pulls)

    def _enter_phase(self, old: Pod, new: Pod) -> None:
        if new.finished:
            self._note_images(old)
            new = replace(new, since=self.now, nominated="", failure=None)
        if new.phase != old.phase and (new.finished or (new.phase == "Running" and new.binding)):
            self._outputs.notice(new, new.phase, new.message or new.reason or new.phase)
        self.store(old, new)

    def _tell_node(self, pod: Pod, cause: str) -> bool:
        """Evict, once, a pod whose binding was ours. Returns whether its node now knows."""
        if pod.binding and not pod.evicted and not pod.finished:
            self._outputs.decide(pod, cause)
            return True
        return pod.evicted

    def _evict(self, old: Pod, cause: str, message: str, preemptor: str = "") -> None:
        new = replace(old, evicted=True, reason=cause, message=message, preemptor=preemptor)
        self._outputs.decide(new, cause)
        self._outputs.notice(old, cause, message)
        self.store(old, new)

    def _depart(self, old: Pod, cause: str, message: str) -> None:
        self._tell_node(old, cause)
        self._note_images(old)
        if not old.finished and (old.binding or not old.node):
            self._outputs.notice(old, cause, message)
        uid = _scoped_uid(old)
        self.departed.pop(uid, None)  # Two names may have shared it, and the order must stay that of time.
        self.departed[uid] = self.now
        self.fates.note_departure(old, cause, message, self._outputs.wall_time)
        self.store(old, None)

    def _spend_budgets(self, victim: Pod) -> None:
        for budget in self._catalog.budgets_over(victim.shape):
            if not budget.accounts_for(victim.name):
                self._spend(budget, 1)

    def _spend(self, old: PodDisruptionBudget, amount: int) -> None:
        self._catalog.put(new := replace(old, spent=old.spent + amount))
        self._changed((old, new))
