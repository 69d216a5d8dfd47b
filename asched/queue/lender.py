"""Lends the queue's pods to workers. A loan ends with its outcome in LOG, or when the lender gives up on it."""

from itertools import count, takewhile

from asched.config.configuration import Configuration
from asched.queue.places import Flight
from asched.queue.queue import SchedulingQueue
from asched.state.lifecycle import Change
from asched.state.records import BINDER, Entry, Loan, Outcome, WorkerHeartbeat
from asched.state.state import State

HEARTBEAT_INTERVAL_S = 0.5
SILENCE_S = 2.0
"""A worker that has sent no heartbeat for this long loses its loans."""
LOST_FOR_S = 300
"""A worker that fell silent is reported as lost for this long."""
LOAN_DEADLINE_S = 3.0
MAX_OPEN = 3
"""One loan is being decided, one is with the binder, and one waits so that the worker never idles."""
MIN_SIZE = 4
FIRST_SIZE = 32
MAX_SIZE = 512
MIN_SHARED_SIZE = 16
"""However few the nodes, a loan may be this large until conflicts shrink it."""
_SOLO_PER_CONFLICT = 16
_MAX_SOLO = 1024


class _Borrower:
    """A worker, as the lender knows it."""

    def __init__(self, name: str, index: int, now: float) -> None:
        self.name = name
        self.index = index
        self.heard_at = now
        self.loans: dict[str, _OpenLoan] = {}
        self.size = FIRST_SIZE
        self.last_lent = 0

    def deadline(self) -> float:
        return min([self.heard_at + SILENCE_S, *(loan.deadline for loan in self.loans.values())])

    def resize(self, lent: int, outcome: Outcome, *, alone: bool) -> None:
        """Large loans save round trips. Small ones keep the worker's view fresh, so conflicts shrink them."""
        if 32 * outcome.conflicts > outcome.tried:
            size = min(self.size, lent) // 2
        elif outcome.tried < lent:  # The worker ran out of time, perhaps over one slow pod.
            size = max(outcome.tried, lent // 2)
        else:
            size = max(self.size, 2 * lent if alone else lent + lent // 4 + 1)
        self.size = min(max(size, MIN_SIZE), MAX_SIZE)


class _OpenLoan(Flight):
    def __init__(self, token: str, borrower: _Borrower, position: int, now: float) -> None:
        super().__init__(position)
        self.token = token
        self.borrower = borrower
        self.deadline = now + LOAN_DEADLINE_S
        self.size = 0

    def doubt(self) -> None:
        """What a worker assumes for one loan misleads it in all."""
        for loan in self.borrower.loans.values():
            loan.doubtful = True


def worker_of(token: str) -> str:
    """An outcome may come after its loan was taken back, so the token itself names the worker."""
    return token.rpartition("/")[2]


class Lender:
    def __init__(self, state: State, configuration: Configuration, name: str, now: float) -> None:
        """`name` must differ from every earlier lender's: loan tokens start with it."""
        self.queue = SchedulingQueue(state, configuration, now)
        self._state = state
        self._name = name
        self._loans: dict[str, _OpenLoan] = {}
        self._borrowers: dict[str, _Borrower] = {}
        self._dropped: dict[str, float] = {}
        """When each worker that missed a deadline, and has not come back, was last heard."""
        self._solo = 0
        """With few holes left, all workers go for the same ones. Then one decides so many more pods alone."""
        self._binder = state.authors[BINDER]
        self._serial = count(1)

    @property
    def workers(self) -> list[str]:
        return list(self._borrowers)

    def lost_workers(self, now: float) -> dict[str, float]:
        """The seconds of silence of each worker that went without saying so."""
        return {name: now - heard for name, heard in self._dropped.items() if SILENCE_S <= now - heard < LOST_FOR_S}

    def deadline(self) -> float:
        """When to call `lend` again, if nothing happens before."""
        return min([self.queue.deadline(), *(borrower.deadline() for borrower in self._borrowers.values())])

    def heard(self, heartbeat: WorkerHeartbeat, now: float) -> None:
        self._dropped.pop(heartbeat.worker, None)
        if heartbeat.stuck_on:
            self.queue.set_aside(heartbeat.stuck_on, now)
        if borrower := self._borrowers.get(heartbeat.worker):
            borrower.heard_at = now
            if heartbeat.leaving:
                self._dismiss(borrower)
        elif not heartbeat.leaving:
            taken = {each.index for each in self._borrowers.values()}
            index = next(each for each in count() if each not in taken)
            self._borrowers[heartbeat.worker] = _Borrower(heartbeat.worker, index, now)

    def observe(self, entry: Entry, changes: list[Change], now: float) -> None:
        """Call it after the state has applied the entry."""
        self.queue.observe(changes, now)
        if entry.writer == BINDER:
            for record in entry.records:
                if isinstance(record, Outcome):
                    self._settle(record, now)
            if entry.author != self._binder:  # Proposals sent to the last binder may be lost.
                self._binder = entry.author
                for loan in list(self._loans.values()):
                    self._close(loan)

    def lend(self, now: float) -> list[Loan]:
        for borrower in [each for each in self._borrowers.values() if each.deadline() <= now]:
            self._dismiss(borrower)  # If it is alive, its next heartbeat brings it back.
            self._dropped = {name: heard for name, heard in self._dropped.items() if now - heard < LOST_FOR_S}
            self._dropped[borrower.name] = borrower.heard_at
        loans = []
        is_ready = self.queue.has_ready(now)
        chosen = self._chosen()
        able = [each for each in chosen if len(each.loans) < MAX_OPEN]
        while is_ready and able:
            borrower = min(able, key=lambda each: (len(each.loans), each.last_lent))
            if loan := self._lend_to(borrower, len(chosen), now):
                loans.append(loan)
            if not loan or len(borrower.loans) == MAX_OPEN:
                able.remove(borrower)
            is_ready = self.queue.has_ready(now)
        return loans

    def _chosen(self) -> list[_Borrower]:
        """The workers that may be lent to. Only one is while the order of the attempts decides who gets room."""
        borrowers = list(self._borrowers.values())
        if not ((self._solo or self.queue.needs_order) and borrowers):
            return borrowers
        if busy := [each for each in borrowers if each.loans]:
            return [max(busy, key=lambda each: each.last_lent)]
        # For order, the worker that decided last has its caches up to date.
        return [(min if self._solo else max)(borrowers, key=lambda each: each.last_lent)]

    def _lend_to(self, borrower: _Borrower, workers: int, now: float) -> Loan | None:
        most = borrower.size
        if len(self._loans) > len(borrower.loans):
            # Workers do not see each other's open loans. Past a pod per node, those collide as soon as nodes fill up.
            most = min(most, max(len(self._state.nodes) // workers, MIN_SHARED_SIZE))
        serial = next(self._serial)
        loan = _OpenLoan(f"{self._name}-{serial}/{borrower.name}", borrower, self._state.position, now)
        self.queue.take(loan, borrower.name, most, workers)
        if not loan.pods:
            return None
        earlier = list(borrower.loans)
        loan.size = len(loan.pods)
        borrower.last_lent = serial
        self._loans[loan.token] = borrower.loans[loan.token] = loan
        terms = self.queue.others_wait, self.queue.has_offers, loan.reserver
        return Loan(loan.token, borrower.name, loan.position, list(loan.pods), earlier, borrower.index, *terms)

    def _settle(self, outcome: Outcome, now: float) -> None:
        if loan := self._loans.get(outcome.token):
            # A worker answers in order, so these were lost on the way. It may well have assumed their pods.
            for lost in list(takewhile(lambda each: each is not loan, loan.borrower.loans.values())):
                lost.doubt()
                self._close(lost)
        self.queue.settle(outcome, loan, now)
        if loan:
            loan.borrower.resize(loan.size, outcome, alone=len(self._loans) == len(loan.borrower.loans))
            if 8 * outcome.conflicts > outcome.tried:
                self._solo = min(self._solo + _SOLO_PER_CONFLICT * outcome.conflicts, _MAX_SOLO)
            else:
                self._solo = max(self._solo - len(outcome.placements), 0)
            self._close(loan)

    def _close(self, loan: _OpenLoan) -> None:
        del self._loans[loan.token], loan.borrower.loans[loan.token]
        self.queue.close(loan)

    def _dismiss(self, borrower: _Borrower) -> None:
        del self._borrowers[borrower.name]
        for loan in list(borrower.loans.values()):
            self._close(loan)
