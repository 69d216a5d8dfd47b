"""The scheduling queue. Every pending pod is in exactly one place:

    held ──▶ active ──loan──▶ in flight ──▶ bound
               ▲                  │ failed
               └── backoff ◀── unschedulable, or gated

A pod is held until LOG has the nodes that were stored before it. A loan ends with its outcome in LOG, or when the queue
gives up on it. Nothing here is stored: a new queue starts from the pending pods and tries each again.
"""

from collections import OrderedDict, deque
from itertools import count, takewhile

from asched.config.configuration import Configuration
from asched.objects.pod import GATED, SCHEDULER_ERROR, Failure, Pod
from asched.queue.active import Active
from asched.queue.backoff import Backoff, backoff_s
from asched.queue.borrowers import MAX_OPEN, MIN_SHARED_SIZE, Borrower, Contention, OpenLoan
from asched.queue.hints import Interest, hints_of
from asched.queue.unschedulable import Unschedulable
from asched.state.lifecycle import Change
from asched.state.records import BINDER, NODES, Entry, Fail, Loan, Outcome, WorkerHeartbeat
from asched.state.state import State

_SET_ASIDE_S = 120
_LONGEST_SET_ASIDE_S = 3600
_MaybePod = Pod | None  # Made once: a union costs more to build than to test.


class Queue:
    def __init__(self, state: State, configuration: Configuration, name: str, now: float) -> None:
        """`name` must differ from every earlier queue's: loan tokens start with it."""
        self.pending_bytes = 0
        self._state, self._configuration, self._name = state, configuration, name
        self._arrivals: dict[str, int] = {}
        self._held: OrderedDict[str, int] = OrderedDict()
        self._active, self._backoff = Active(), Backoff()
        self._unschedulable = Unschedulable(configuration, state.catalog)
        self._gated: set[str] = set()
        self._too_slow: dict[str, int] = {}
        """How often each pod's attempt has held up a worker. Such a pod gets a far longer backoff."""
        self._in_flight: dict[str, OpenLoan] = {}
        self._loans: dict[str, OpenLoan] = {}
        self._borrowers: dict[str, Borrower] = {}
        self._contention = Contention()
        self._recent = deque[tuple[int, list[Change]]]()
        """What changed since the oldest open loan."""
        self._binder = state.authors[BINDER]
        self._serial = count(1)
        for pod in state.pods.values():
            self._follow(None, pod, now)

    def __len__(self) -> int:
        return len(self._arrivals)

    @property
    def workers(self) -> list[str]:
        return list(self._borrowers)

    @staticmethod
    def worker_of(token: str) -> str:
        """An outcome may come after its loan was taken back, so the token itself names the worker."""
        return token.rpartition("/")[2]

    def sizes(self) -> dict[str, int]:
        """Held pods and those in flight count as active."""
        return {
            "active": len(self._held) + len(self._active) + len(self._in_flight),
            "backoff": len(self._backoff),
            "unschedulable": len(self._unschedulable),
            "gated": len(self._gated),
        }

    def deadline(self) -> float:
        """When to call `lend` again, if nothing happens before."""
        workers = (borrower.deadline() for borrower in self._borrowers.values())
        return min(self._backoff.deadline(), self._unschedulable.deadline(), *workers)

    def check_invariants(self) -> None:
        """For tests: it visits every pod."""
        pending = {key: pod for key, pod in self._state.pods.items() if pod.pending}
        places = [*self._held, *self._active, *self._in_flight, *self._backoff, *self._unschedulable, *self._gated]
        assert sorted(places) == sorted(pending) == sorted(self._arrivals), "a pending pod is not in exactly one place"
        assert self._in_flight == {key: loan for loan in self._loans.values() for key in loan.pods}
        assert self.pending_bytes == sum(len(pod.shape.stored) + len(pod.payload) for pod in pending.values())

    # Events

    def heard(self, hello: WorkerHeartbeat, now: float) -> None:
        if hello.stuck_on:
            self._set_aside(hello.stuck_on, now)
        if borrower := self._borrowers.get(hello.worker):
            borrower.heard = now
            if hello.leaving:
                self._dismiss(borrower)
        elif not hello.leaving:
            seats = {each.worker_index for each in self._borrowers.values()}
            self._borrowers[hello.worker] = Borrower(hello.worker, next(n for n in count() if n not in seats), now)

    def observe(self, entry: Entry, changes: list[Change], now: float) -> None:
        """Call it after the state has applied the entry."""
        for old, new in changes:
            if isinstance(old, _MaybePod) and isinstance(new, _MaybePod):
                self._follow(old, new, now)
        if self._unschedulable:
            for hint in hints_of(changes):
                for key in self._unschedulable.helped_by(hint, now):
                    self._wake(key, now)
        if self._loans and changes:
            self._recent.append((self._state.position, changes))
        if entry.writer == BINDER:
            for record in entry.records:
                if isinstance(record, Outcome):
                    self._settle(record, now)
            if entry.author != self._binder:  # Proposals sent to the last binder may be lost.
                self._binder = entry.author
                for loan in list(self._loans.values()):
                    self._close(loan)
        # The node inbox may have lost its tail, and end before what a pod was first held for.
        while (
            self._held and min(next(iter(self._held.values())), self._state.after_nodes) <= self._state.cursors[NODES]
        ):
            self._admit(self._state.pods[self._held.popitem(last=False)[0]], now)

    def lend(self, now: float) -> list[Loan]:
        for borrower in [each for each in self._borrowers.values() if each.deadline() <= now]:
            self._dismiss(borrower)  # If it is alive, its next hello brings it back.
        for key in self._unschedulable.overdue(now):
            self._wake(key, now)
        for key in self._backoff.due(now):
            self._activate(key)
        loans = []
        chosen = self._contention.choose(list(self._borrowers.values()))
        able = [each for each in chosen if len(each.loans) < MAX_OPEN]
        while self._active and able:
            borrower = min(able, key=lambda each: (len(each.loans), each.last_lent))
            if loan := self._lend_to(borrower, len(chosen), now):
                loans.append(loan)
            if not loan or len(borrower.loans) == MAX_OPEN:
                able.remove(borrower)
        return loans

    # A pod's own changes

    def _follow(self, old: Pod | None, new: Pod | None, now: float) -> None:
        was, stays = old if old and old.pending else None, new if new and new.pending else None
        if was and stays and (was.shape, was.claims, was.missing) == (stays.shape, stays.claims, stays.missing):
            self.pending_bytes += len(stays.payload) - len(was.payload)
            if was.nominated and not stays.nominated:
                self._wake(stays.key, now)
            return
        if was:
            self._withdraw(was.key, as_assumed=bool(new and new.binding))
            self._too_slow.pop(was.key, None)
            self.pending_bytes -= len(was.shape.stored) + len(was.payload)
            if not stays:
                del self._arrivals[was.key]
        if stays:
            self.pending_bytes += len(stays.shape.stored) + len(stays.payload)
            if not was:
                self._arrivals[stays.key] = next(self._serial)
            if self._held or self._state.after_nodes > self._state.cursors[NODES]:
                self._held[stays.key] = self._state.after_nodes
            else:
                self._admit(stays, now)

    def _admit(self, pod: Pod, now: float) -> None:
        if pod.attempts:  # Its node handed it back, or it failed under an earlier queue.
            self._backoff.add(pod.key, now + self._delay_s(pod))
        else:
            self._active.add(pod, self._arrivals[pod.key])

    def _withdraw(self, key: str, *, as_assumed: bool = True) -> None:
        """Take a pod out of whichever place it is in."""
        if loan := self._in_flight.pop(key, None):
            self._active.returned(loan.pods.pop(key))
            if not as_assumed:
                loan.borrower.doubt()
        elif not (self._active.discard(key) or self._backoff.discard(key)):
            self._held.pop(key, None)
            self._gated.discard(key)
            self._unschedulable.discard(key)

    def _activate(self, key: str) -> None:
        self._active.add(self._state.pods[key], self._arrivals[key])

    def _wake(self, key: str, now: float) -> None:
        if (failed_at := self._unschedulable.discard(key)) is not None:
            self._backoff.add(key, max(now, failed_at + self._delay_s(self._state.pods.get(key))))

    def _set_aside(self, key: str, now: float) -> None:
        if key in self._arrivals and key not in self._held:
            self._too_slow[key] = self._too_slow.get(key, 0) + 1
            self._withdraw(key, as_assumed=False)
            self._backoff.add(key, now + self._delay_s(self._state.pods[key]))

    def _delay_s(self, pod: Pod | None) -> float:
        if pod and pod.key in self._too_slow:
            return backoff_s(self._too_slow[pod.key], _SET_ASIDE_S, _LONGEST_SET_ASIDE_S)
        configuration = self._configuration
        return backoff_s(pod.attempts if pod else 1, configuration.initial_backoff_s, configuration.max_backoff_s)

    # Loans

    def _lend_to(self, borrower: Borrower, workers: int, now: float) -> Loan | None:
        most = borrower.size
        if len(self._loans) > len(borrower.loans):
            # Workers do not see each other's open loans. Past a pod per node, those collide as soon as nodes fill up.
            most = min(most, max(len(self._state.nodes) // workers, MIN_SHARED_SIZE))
        if not (pods := self._active.take(borrower.name, most, workers)):
            return None
        borrower.last_lent = next(self._serial)
        earlier, position = list(borrower.loans), self._state.position
        loan = OpenLoan(f"{self._name}-{borrower.last_lent}/{borrower.name}", borrower, pods, position, now)
        self._loans[loan.token] = borrower.loans[loan.token] = loan
        self._in_flight.update(dict.fromkeys(pods, loan))
        return Loan(loan.token, borrower.name, position, list(pods), earlier, borrower.worker_index)

    def _settle(self, outcome: Outcome, now: float) -> None:
        if loan := self._loans.get(outcome.token):
            # A worker answers in order, so these were lost on the way. It may well have assumed their pods.
            for lost in list(takewhile(lambda each: each is not loan, loan.borrower.loans.values())):
                loan.borrower.doubt()
                self._close(lost)
        missed: dict[tuple[object, ...], bool] = {}
        for step in outcome.steps:
            if not isinstance(step, Fail) or step.key not in self._arrivals or step.key in self._held:
                continue
            if (pod := self._state.pods[step.key]).uid != step.uid:
                continue
            if step.victims:  # Its next attempt looks at one node.
                self._too_slow.pop(step.key, None)
            trusted = loan is not None and step.key in loan.pods and not loan.doubtful
            self._withdraw(step.key, as_assumed=self._in_flight.get(step.key) is loan)
            if trusted and step.failure.reason == GATED:
                self._gated.add(step.key)
                continue
            if trusted and step.failure.reason != SCHEDULER_ERROR and pod.nominated == step.nominated:
                if (key := Interest.key(pod, step.failure)) not in missed:
                    missed[key] = self._was_helped_since(outcome.judged, pod, step.failure)
                if not missed[key]:
                    self._unschedulable.add(pod, step.failure, now)
                    continue
            self._backoff.add(step.key, now + self._delay_s(pod))
        if loan:
            loan.borrower.resize(loan, outcome, alone=len(self._loans) == len(loan.borrower.loans))
            self._contention.count(outcome)
            self._close(loan)

    def _was_helped_since(self, judged: int, pod: Pod, failure: Failure) -> bool:
        interest = Interest(pod, failure, self._configuration)
        changes = (change for position, changes in self._recent if position > judged for change in changes)
        hints = (hint for hint in hints_of(changes) if hint.topic in interest.topics)
        return any(interest.is_helped_by(hint, self._state.catalog) for hint in hints)

    def _close(self, loan: OpenLoan) -> None:
        """Its pods that are still in flight are tried again at once."""
        del self._loans[loan.token], loan.borrower.loans[loan.token]
        for key in list(loan.pods):
            self._withdraw(key)
            self._activate(key)
        oldest = next((each.position for each in self._loans.values()), self._state.position)
        while self._recent and self._recent[0][0] <= oldest:
            self._recent.popleft()

    def _dismiss(self, borrower: Borrower) -> None:
        del self._borrowers[borrower.name]
        for loan in list(borrower.loans.values()):
            self._close(loan)
