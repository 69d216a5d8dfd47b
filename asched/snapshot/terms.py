"""The affinity terms that placed pods hold, and where.

Only pods with such terms come here, and an incoming pod meets only the terms that name one of its labels. So affinity
costs nothing where it is not used.
"""

from collections.abc import Iterator
from typing import NamedTuple

from asched.objects.pod import PodAffinity, PodTerm, Shape
from asched.snapshot.pod_counter import selects
from asched.snapshot.row import Row
from asched.snapshot.selector_index import SelectorIndex
from asched.snapshot.topology import Counts
from asched.state.catalog import Catalog

REQUIRED = "required"
FORBIDDEN = "forbidden"
PREFERRED = "preferred"


class HeldTerm:
    __slots__ = ("counts", "holders", "role", "term")

    def __init__(self, role: str, term: PodTerm) -> None:
        self.role = role
        self.term = term
        self.holders = 0
        self.counts = Counts()


class Aimed(NamedTuple):
    """The held terms that select some pod."""

    forbidding: list[HeldTerm]
    weighing: list[HeldTerm]


_NOTHING = Aimed([], [])


class Terms:
    _MAX_REMEMBERED = 4096

    def __init__(self, catalog: Catalog) -> None:
        self.rows: dict[Row, int] = {}
        """The rows that hold pods with affinity terms, and how many."""
        self._catalog = catalog
        self._held: dict[tuple[str, PodTerm], HeldTerm] = {}
        self._index = SelectorIndex[HeldTerm]()
        self._aimed: dict[bytes, Aimed] = {}

    def count(self, affinity: PodAffinity, row: Row, change: int) -> None:
        self.rows[row] = self.rows.get(row, 0) + change
        if not self.rows[row]:
            del self.rows[row]
        for role, term in _terms(affinity):
            if (held := self._held.get((role, term))) is None:
                held = self._held[role, term] = HeldTerm(role, term)
                self._index.add(held, term.pods.labels)
                self._aimed.clear()
            held.holders += change
            held.counts.add(row.domain(term.topology_key), change)
            if not held.holders:
                del self._held[role, term]
                self._index.remove(held, term.pods.labels)
                self._aimed.clear()

    def aimed_at(self, shape: Shape) -> Aimed:
        if not self._held:
            return _NOTHING
        if (aimed := self._aimed.get(shape.labels_key)) is None:
            if len(self._aimed) >= self._MAX_REMEMBERED:
                self._aimed.clear()
            aimed = self._aimed[shape.labels_key] = Aimed([], [])
            for held in self._index.candidates(shape.labels):
                if selects(held.term.pods, shape, self._catalog):
                    (aimed.forbidding if held.role == FORBIDDEN else aimed.weighing).append(held)
        return aimed

    def namespaces_changed(self) -> None:
        self._aimed.clear()


def _terms(affinity: PodAffinity) -> Iterator[tuple[str, PodTerm]]:
    for role, terms in (
        (REQUIRED, affinity.required),
        (FORBIDDEN, affinity.forbidden),
        (PREFERRED, affinity.preferred),
    ):
        for term in terms:
            yield role, term
