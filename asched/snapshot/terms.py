"""The affinity terms that placed pods hold, and where.

Only pods with such terms come here, and an incoming pod meets only the terms that are filed under its namespace and
one of its labels. So affinity costs nothing where it is not used.
"""

from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from asched.objects.pod import PodAffinity, PodTerm, Shape
from asched.snapshot.pod_selectors import PodSelectorIndex, selects, signed_parts
from asched.snapshot.row import Row
from asched.snapshot.topology import Counts
from asched.state.catalog import Catalog

REQUIRED = "required"
FORBIDDEN = "forbidden"
PREFERRED = "preferred"


class HeldTerm:
    """One of the `signed_parts` of some pods' terms. Only sums over all the parts that select a pod mean anything."""

    __slots__ = ("counts", "holders", "role", "sign", "term")

    def __init__(self, role: str, term: PodTerm, sign: int) -> None:
        self.role = role
        self.term = term
        self.sign = sign
        self.holders = 0
        self.counts = Counts()


class Aimed(NamedTuple):
    """The held terms that select some pod."""

    forbidding: list[HeldTerm]
    weighing: list[HeldTerm]


_NOTHING = Aimed([], [])
_Part = tuple[str, PodTerm, int]


class Terms:
    _MAX_REMEMBERED = 4096

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._held: dict[_Part, HeldTerm] = {}
        self._index = PodSelectorIndex[HeldTerm](catalog)
        self._aimed: dict[bytes, Aimed] = {}

    def count(self, affinity: PodAffinity, row: Row, change: int) -> None:
        for part in _parts(affinity):
            if (held := self._held.get(part)) is None:
                held = self._held[part] = HeldTerm(*part)
                self._index.add(held, held.term.pods)
                self._aimed.clear()
            held.counts.add(row.domain(held.term.topology_key), change)
            held.holders += change
            if not held.holders:
                del self._held[part]
                self._index.remove(held)
                self._aimed.clear()

    def aimed_at(self, shape: Shape) -> Aimed:
        if not self._held:
            return _NOTHING
        if (aimed := self._aimed.get(shape.labels_key)) is None:
            if len(self._aimed) >= self._MAX_REMEMBERED:
                self._aimed.clear()
            aimed = self._aimed[shape.labels_key] = Aimed([], [])
            for held in self._index.candidates(shape):
                if selects(held.term.pods, shape, self._catalog):
                    (aimed.forbidding if held.role == FORBIDDEN else aimed.weighing).append(held)
        return aimed

    def namespace_relabelled(self) -> None:
        self._aimed.clear()


@lru_cache(maxsize=4096)
def _parts(affinity: PodAffinity) -> list[_Part]:
    roles = (REQUIRED, affinity.required), (FORBIDDEN, affinity.forbidden), (PREFERRED, affinity.preferred)
    return [
        (role, term if pods is term.pods else replace(term, pods=pods), sign)
        for role, terms in roles
        for term in terms
        for pods, sign in signed_parts(term.pods)
    ]
