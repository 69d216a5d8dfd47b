"""What would make one node take a pod."""

from collections.abc import Sequence

from asched.engine.preemption.victims import importance, must_leave
from asched.framework.rules import Check
from asched.objects.owners import belongs_to_its_node
from asched.snapshot.columns import Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


def remedies(checks: Sequence[Check], row: Row, snapshot: Snapshot) -> list[str]:
    """One for each check that the row fails. They name the same pods to move, so that one move serves them all."""
    failing = [check for check in checks if not check.one(row, snapshot)]
    pods = sorted(row.pods.values(), key=lambda pod: (not belongs_to_its_node(pod), importance(pod)))
    with snapshot.transaction():
        for pod in pods:
            snapshot.remove(pod.key)
        cured = [check for check in failing if check.reads != Reads.NODE and check.one(row, snapshot)]
        leaving = must_leave(pods, row, snapshot, lambda: all(check.one(row, snapshot) for check in cured))
    leavers = [pod.key for pod in leaving]
    changes = (
        check.worded_for(row, snapshot).remedy(row, leavers if check in cured else (), snapshot) for check in failing
    )
    return list(dict.fromkeys(changes))
