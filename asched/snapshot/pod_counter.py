"""Counts of the placed pods that a selector matches, per topology domain.

A count is built on first use, from the pods that an index offers, and then follows every pod that comes or goes. It is
dropped once following has cost more, since it was last read, than building it again would.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from itertools import chain
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from asched.objects.pod import Pod, PodSelector, Shape
from asched.snapshot.cache import Cacheable
from asched.snapshot.pod_selectors import PodSelectorIndex, ShapeIndex, selects
from asched.snapshot.row import Row
from asched.snapshot.topology import Counts, Topologies
from asched.state.catalog import Catalog

_FEW_ROWS = 32
"""So many are checked one by one faster than a column of all is made."""
_NO_TOPOLOGY = "/"
"""No node has this key, so counting by it costs only the selection."""


class _View(Protocol):
    """What the counter needs of the snapshot."""

    catalog: Catalog
    topologies: Topologies
    row_of_pod: dict[str, Row]
    node_count: int

    def cached(self, rule: Cacheable) -> NDArray[Any]: ...
    def row_at(self, index: int) -> Row: ...


class CountQuery(Struct, frozen=True, cache_hash=True):
    """Which pods to count, and by what."""

    selectors: tuple[PodSelector, ...]
    """A pod must match them all, or with `any_selector` one of them."""
    topology_key: str
    with_terminating: bool = True
    nodes: Cacheable | None = None
    """Only pods on nodes that pass this check, which must read nothing but the node."""
    any_selector: bool = False


class _Group:
    """The placed pods that look alike to any selector."""

    __slots__ = ("members", "selections", "shape", "terminating")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.members: dict[str, Row] = {}
        self.terminating = 0
        self.selections: list[_Selection] = []


class _Selection:
    """The groups that some selectors match. Queries that differ only in how they count those share it."""

    __slots__ = ("any_selector", "groups", "selectors", "size", "tallies", "terminating")

    def __init__(self, selectors: tuple[PodSelector, ...], any_selector: bool) -> None:
        self.selectors = selectors
        self.any_selector = any_selector
        self.groups: set[_Group] = set()
        self.size = 0
        self.terminating = 0
        """Both are in pods."""
        self.tallies: list[_Tally] = []

    def leads(self) -> tuple[PodSelector, ...]:
        """Every counted pod matches one of these."""
        first, *others = self.selectors
        if self.any_selector or not others or first.labels is None:
            return self.selectors
        return (replace(first, labels=tuple([each for one in self.selectors for each in one.labels or ()])),)

    def offer(self, group: _Group, catalog: Catalog) -> None:
        for selector in self.selectors:  # It stops at the first that settles the matter.
            if (hit := selects(selector, group.shape, catalog)) == self.any_selector:
                break
        if hit:
            self.groups.add(group)
            self.size += len(group.members)
            self.terminating += group.terminating
            group.selections.append(self)


class _Tally:
    __slots__ = ("counts", "patience", "query", "selection", "unread")

    def __init__(self, query: CountQuery, selection: _Selection, patience: int) -> None:
        self.query = query
        self.selection = selection
        self.counts = Counts()
        self.patience = patience
        self.unread = 0
        """How many pods it has followed since it was last read. Past `patience`, it is dropped."""


class PodCounter:
    MAX_QUERIES = 16384
    MIN_PATIENCE = 16

    def __init__(self, snapshot: _View) -> None:
        self._snapshot = snapshot
        self._groups: dict[bytes, _Group] = {}
        self._emptied: set[_Group] = set()
        self._group_index = ShapeIndex[_Group](snapshot.catalog)
        self._tallies: OrderedDict[CountQuery, _Tally] = OrderedDict()
        self._selections: dict[tuple[tuple[PodSelector, ...], bool], _Selection] = {}
        self._selection_index = PodSelectorIndex[_Selection](snapshot.catalog)
        self._last_by_row: tuple[_Selection, bool, Counter[Row]] | None = None

    def count(self, query: CountQuery) -> Counts:
        """Do not keep the result past a change of the snapshot."""
        if (tally := self._tallies.get(query)) is None:
            return self._new_tally(query).counts
        self._tallies.move_to_end(tally.query)
        tally.unread = 0
        return tally.counts

    def totals(self, selector: PodSelector) -> tuple[int, int]:
        """How many pods it selects, and how many of those are terminating."""
        self.count(CountQuery((selector,), _NO_TOPOLOGY))
        selection = self._selections[(selector,), False]
        return selection.size, selection.terminating

    def matching(self, selector: PodSelector) -> Iterator[tuple[str, Row]]:
        """The key and the row of each pod that it selects."""
        for group in self._group_index.candidates(selector):
            if selects(selector, group.shape, self._snapshot.catalog):
                yield from group.members.items()

    def add(self, pod: Pod, row: Row) -> None:
        group = self._groups.get(pod.shape.labels_key) or self._new_group(pod.shape)
        group.members[pod.key] = row
        if pod.deleting or pod.evicted:
            group.terminating += 1
        if group.selections:
            self._follow(group, pod, row, 1)

    def remove(self, pod: Pod, row: Row, *, for_now: bool) -> None:
        """With `for_now`, its group stays until `sweep`, so that no selector is tried again if it comes back."""
        group = self._groups[pod.shape.labels_key]
        del group.members[pod.key]
        if pod.deleting or pod.evicted:
            group.terminating -= 1
        if group.selections:
            self._follow(group, pod, row, -1)
        if not group.members:
            if for_now:
                self._emptied.add(group)
            else:
                self._drop_group(group)

    def sweep(self) -> None:
        while self._emptied:
            if not (group := self._emptied.pop()).members:
                self._drop_group(group)

    def namespace_relabelled(self, name: str) -> None:
        """Its pods leave the counts and come back, to whichever selectors they match now."""
        groups = self._group_index.within(name)
        placed = [(row.pods[key], row) for group in groups for key, row in group.members.items()]
        for pod, row in placed:
            self.remove(pod, row, for_now=False)
        for pod, row in placed:
            self.add(pod, row)

    def _follow(self, group: _Group, pod: Pod, row: Row, change: int) -> None:
        self._last_by_row = None
        terminating = pod.terminating
        unwanted = []
        nodes, passes = None, True  # A pod's constraints mostly share one check of the node, so it is asked once.
        for selection in group.selections:
            selection.size += change
            selection.terminating += change * terminating
            for tally in selection.tallies:
                tally.unread += 1
                if tally.unread > tally.patience:
                    unwanted.append(tally)
                query = tally.query
                domain = row.domain(query.topology_key)
                if domain is not None and (query.with_terminating or not terminating):
                    if query.nodes is not nodes:
                        nodes = query.nodes
                        passes = nodes is None or nodes.one(row, self._snapshot)
                    if passes:
                        tally.counts.add(domain, change)
        for tally in unwanted:
            self._drop_tally(tally)

    def _new_tally(self, query: CountQuery) -> _Tally:
        if len(self._tallies) >= self.MAX_QUERIES:
            self._drop_tally(next(iter(self._tallies.values())))
        selection = self._selection(query)
        by_row, cost = self._counted(selection, query)
        tally = self._tallies[query] = _Tally(query, selection, self.MIN_PATIENCE + cost)
        selection.tallies.append(tally)
        by_domain, key = tally.counts.by_domain, query.topology_key
        for row, count in by_row.items():
            if (domain := row.domain(key)) is not None:
                by_domain[domain] = by_domain.get(domain, 0) + count
        return tally

    def _counted(self, selection: _Selection, query: CountQuery) -> tuple[dict[Row, int], int]:
        """The query's pods by row, and about how many pods it takes to find them."""
        snapshot = self._snapshot
        nodes = query.nodes
        if not (selection.size and snapshot.topologies.labelled(query.topology_key)):
            return {}, selection.size
        if nodes is None:
            return self._by_row(selection, query.with_terminating), selection.size
        if selection.size <= _FEW_ROWS:
            by_row = self._by_row(selection, query.with_terminating).items()
            return {row: count for row, count in by_row if nodes.one(row, snapshot)}, selection.size
        passes = snapshot.cached(nodes)
        indexes = passes.nonzero()[0]
        # Each pod of a DaemonSet asks about all its siblings, but on one node only.
        if len(indexes) * len(snapshot.row_of_pod) < selection.size * snapshot.node_count:
            rows = Counter(
                row
                for row in map(snapshot.row_at, indexes.tolist())
                for pod in row.pods.values()
                if self._groups[pod.shape.labels_key] in selection.groups
                and (query.with_terminating or not pod.terminating)
            )
            return rows, len(indexes)
        by_row = self._by_row(selection, query.with_terminating).items()
        return {row: count for row, count in by_row if passes[row.index]}, selection.size

    def _by_row(self, selection: _Selection, with_terminating: bool) -> Counter[Row]:
        """The last answer is kept, since a pod may ask about the same pods by many keys."""
        last = self._last_by_row
        with_terminating = with_terminating or not selection.terminating
        if last is None or last[:2] != (selection, with_terminating):
            rows = Counter(chain.from_iterable([group.members.values() for group in selection.groups]))
            if selection.terminating and not with_terminating:
                members = (
                    member for group in selection.groups if group.terminating for member in group.members.items()
                )
                rows -= Counter([row for key, row in members if row.pods[key].terminating])
            last = self._last_by_row = selection, with_terminating, rows
        return last[2]

    def _drop_tally(self, tally: _Tally) -> None:
        selection = tally.selection
        del self._tallies[tally.query]
        selection.tallies.remove(tally)
        if not selection.tallies:
            del self._selections[selection.selectors, selection.any_selector]
            self._selection_index.remove(selection)
            for group in selection.groups:
                group.selections.remove(selection)

    def _selection(self, query: CountQuery) -> _Selection:
        key = query.selectors, query.any_selector
        if (selection := self._selections.get(key)) is None:
            selection = self._selections[key] = _Selection(*key)
            candidates: set[_Group] = set()
            for lead in selection.leads():
                self._selection_index.add(selection, lead)
                candidates |= self._group_index.candidates(lead)
            for group in candidates:
                selection.offer(group, self._snapshot.catalog)
        return selection

    def _new_group(self, shape: Shape) -> _Group:
        group = self._groups[shape.labels_key] = _Group(shape)
        self._group_index.add(group, shape)
        for selection in self._selection_index.candidates(shape):
            selection.offer(group, self._snapshot.catalog)
        return group

    def _drop_group(self, group: _Group) -> None:
        del self._groups[group.shape.labels_key]
        self._group_index.remove(group, group.shape)
        for selection in group.selections:
            selection.groups.remove(group)
