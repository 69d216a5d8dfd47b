"""The workers as the queue knows them, and the loans that each has open."""

from asched.queue.active import Lane
from asched.state.records import Outcome

HEARTBEAT_INTERVAL_S = 0.5
SILENCE_S = 2.0
"""A worker that has not said hello for this long loses its loans."""
LOAN_DEADLINE_S = 3.0
MAX_OPEN = 3
"""One is being decided, one is with the binder, and one waits so that the worker never idles."""
MIN_SIZE, FIRST_SIZE, MAX_SIZE = 4, 32, 512
MIN_SHARED_SIZE = 16
"""However few the nodes, a loan may be this large until conflicts shrink it."""
_SOLO_PER_CONFLICT, _MAX_SOLO = 16, 1024


class OpenLoan:
    __slots__ = ("borrower", "deadline", "doubtful", "pods", "position", "size", "token")

    def __init__(self, token: str, borrower: "Borrower", pods: dict[str, Lane], position: int, now: float) -> None:
        self.token, self.borrower, self.pods, self.position = token, borrower, pods, position
        self.size, self.deadline = len(pods), now + LOAN_DEADLINE_S
        self.doubtful = False
        """The worker may have assumed what did not come about, so its failures may be mistaken."""


class Borrower:
    __slots__ = ("heard", "last_lent", "loans", "name", "size", "worker_index")

    def __init__(self, name: str, seat: int, now: float) -> None:
        self.name, self.worker_index, self.heard = name, seat, now
        self.loans: dict[str, OpenLoan] = {}
        self.size = FIRST_SIZE
        self.last_lent = 0

    def deadline(self) -> float:
        return min([self.heard + SILENCE_S, *(loan.deadline for loan in self.loans.values())])

    def doubt(self) -> None:
        for loan in self.loans.values():
            loan.doubtful = True

    def resize(self, loan: OpenLoan, outcome: Outcome, *, alone: bool) -> None:
        """Large loans save round trips. Small ones keep the worker's view fresh, so conflicts shrink them."""
        if 32 * (outcome.tried - len(outcome.steps)) > outcome.tried:
            size = min(self.size, loan.size) // 2
        elif outcome.tried < loan.size:  # It ran out of time, perhaps over one slow pod.
            size = max(outcome.tried, loan.size // 2)
        else:
            size = max(self.size, 2 * loan.size if alone else loan.size + loan.size // 4 + 1)
        self.size = min(max(size, MIN_SIZE), MAX_SIZE)


class Contention:
    """With few holes left, all workers go for the same ones, however small their loans. Then one works alone."""

    def __init__(self) -> None:
        self._solo = 0
        """How many more pods it decides before the others join in again."""

    def count(self, outcome: Outcome) -> None:
        conflicts = outcome.tried - len(outcome.steps)
        if 8 * conflicts > outcome.tried:
            self._solo = min(self._solo + _SOLO_PER_CONFLICT * conflicts, _MAX_SOLO)
        else:
            self._solo = max(self._solo - len(outcome.steps), 0)

    def choose(self, borrowers: list[Borrower]) -> list[Borrower]:
        """Those that may be lent to."""
        if not (self._solo and borrowers):
            return borrowers
        if busy := [each for each in borrowers if each.loans]:
            return [max(busy, key=lambda each: each.last_lent)]
        return [min(borrowers, key=lambda each: each.last_lent)]
