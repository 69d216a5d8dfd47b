"""Notices an attempt that will outlast its loan, so that its pod is set aside and does not hold up every worker.

The attempt goes on, and its outcome still counts if it ends.
"""

from asched.commit.worker import Worker
from asched.objects.pod import SCHEDULER_ERROR, Failure, Pod
from asched.state.records import Fail, Loan, Proposal, WorkerHeartbeat

TICK_S = 0.25
_SLOW_S = 2
_HOPELESS_S = 60
TOO_SLOW = Failure(SCHEDULER_ERROR, f"set aside: an attempt to place it took more than {_SLOW_S} s")


class EndlessAttemptError(Exception):
    """Only the end of the process can end it."""


class Watchdog:
    """It counts ticks and not time, so a pod is not blamed when the whole process was frozen."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._watched: tuple[Loan, Pod] | None = None
        self._ticks = 0

    def tick(self) -> list[WorkerHeartbeat | Proposal]:
        """Call it every `TICK_S` from another thread, and send what it returns."""
        worker = self._worker
        attempt = self._worker.attempting
        self._ticks = self._ticks + 1 if attempt is self._watched else 0
        self._watched = attempt
        if attempt is None or not self._ticks:
            return []
        loan, pod = attempt
        lasted_s = self._ticks * TICK_S
        if lasted_s < _SLOW_S:
            return [WorkerHeartbeat(worker.name)]  # Or the queue would take the loan back before it knows the cause.
        if lasted_s >= _HOPELESS_S:
            raise EndlessAttemptError(f"the attempt to place pod {pod.key} has not ended in {_HOPELESS_S} s")
        if lasted_s > _SLOW_S:
            return []
        failure = Fail(pod.key, pod.uid, TOO_SLOW, "" if pod.reserves else pod.nominated)
        digest = worker.engine.configuration.digest
        return [
            WorkerHeartbeat(worker.name, leaving=True, stuck_on=pod.key),
            # Under a name of its own, since the binder drops the failures of a worker that has had a conflict.
            Proposal(f"set-aside/{worker.name}", f"{worker.name}-watchdog", loan.position, digest, [(failure,)]),
        ]
