"""Where the members of each gang are, and the nodes to which that confines the others."""

from collections.abc import Iterator
from contextlib import contextmanager

from asched.objects.pod import Pod
from asched.objects.selectors import Requirement
from asched.snapshot.row import Row
from asched.state.catalog import Catalog


class PlacedMembers:
    def __init__(self, catalog: Catalog) -> None:
        self.by_gang: dict[str, dict[str, Row]] = {}
        """The row of each member that is placed and not terminating."""
        self._catalog = catalog
        self._on_trial: Requirement | None = None

    def count(self, pod: Pod, row: Row, change: int) -> None:
        assert pod.gang
        if pod.terminating:
            return
        members = self.by_gang.setdefault(pod.gang.gang, {})
        if change > 0:
            members[pod.key] = row
        else:
            del members[pod.key]
            if not members:
                del self.by_gang[pod.gang.gang]

    def values(self, gang: str, label: str) -> Iterator[str]:
        """Of the label, on the nodes of the gang's members."""
        return (row.labels[label] for row in self.by_gang.get(gang, {}).values() if label in row.labels)

    def confinement(self, member: Pod) -> Requirement | None:
        """What the labels of this member's node must meet."""
        if self._on_trial:
            return self._on_trial
        gang = self._catalog.gangs.of(member)
        if not ((topology := gang.topology(member)) and topology.required):
            return None
        value = next(self.values(gang.key, topology.key), None)
        return Requirement(topology.key, "Exists") if value is None else Requirement(topology.key, "In", (value,))

    @contextmanager
    def confined(self, requirement: Requirement | None) -> Iterator[None]:
        """While one gang is tried on some domains."""
        self._on_trial = requirement
        try:
            yield
        finally:
            self._on_trial = None
