"""What each queue's pods take, the assumed ones included."""

from collections.abc import Iterable

from asched.objects.pod import Pod
from asched.snapshot.row import Row
from asched.state.catalog import Catalog
from asched.state.ledger import Ledger


class QueueUse:
    def __init__(self, catalog: Catalog, rows: Iterable[Row]) -> None:
        self.placed = Ledger(catalog)
        self.leaving = Ledger(catalog)
        """The part of that which is terminating."""
        for row in rows:
            for pod in row.pods.values():
                self.count(pod, 1)

    def count(self, pod: Pod, change: int) -> None:
        self.placed.add(pod.shape, change)
        if pod.deleting or pod.evicted:
            self.leaving.add(pod.shape, change)

    def staying(self, queue: str, resource: str) -> int:
        return self.placed.of(queue).get(resource, 0) - self.leaving.of(queue).get(resource, 0)
