"""Counts of the placed pods that a selector matches, per topology domain.

A count is built on first use, from the pods that carry its label, and then follows every pod that comes or goes.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import Any, Protocol

from msgspec import Struct
from numpy.typing import NDArray

from asched.objects.pod import Pod, PodSelector, Shape
from asched.objects.selectors import Selector, matches
from asched.snapshot.cache import Cacheable
from asched.snapshot.row import Row
from asched.snapshot.selector_index import Label, SelectorIndex, anchors
from asched.snapshot.topology import Counts, Topologies
from asched.state.catalog import Catalog


class _View(Protocol):
    """What the counter needs of the snapshot."""

    catalog: Catalog
    topologies: Topologies

    def cached(self, rule: Cacheable) -> NDArray[Any]: ...


def selects(selector: PodSelector, shape: Shape, catalog: Catalog) -> bool:
    return matches(selector.labels, shape.labels) and (
        shape.namespace in selector.namespaces
        or matches(selector.namespace_labels, catalog.namespace_labels(shape.namespace))
    )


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

    __slots__ = ("members", "selections", "shape")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.members: dict[str, Row] = {}
        self.selections: set[_Selection] = set()


class _Selection:
    """The groups that some selectors match. Queries that differ only in how they count those share it."""

    __slots__ = ("any_selector", "counts", "groups", "lead", "selectors")

    def __init__(self, selectors: tuple[PodSelector, ...], any_selector: bool) -> None:
        self.selectors = tuple(dict.fromkeys(selectors))
        self.any_selector = any_selector
        self.lead: Selector | None = () if any_selector and len(selectors) > 1 else selectors[0].labels
        """Every counted pod matches this."""
        self.groups: set[_Group] = set()
        self.counts: dict[CountQuery, Counts] = {}

    def offer(self, group: _Group, catalog: Catalog) -> None:
        hits = (selects(selector, group.shape, catalog) for selector in self.selectors)
        if any(hits) if self.any_selector else all(hits):
            self.groups.add(group)
            group.selections.add(self)


class PodCounter:
    MAX_QUERIES = 4096

    def __init__(self, snapshot: _View) -> None:
        self._snapshot = snapshot
        self._groups: dict[bytes, _Group] = {}
        self._emptied: set[_Group] = set()
        self._carrying: dict[Label, set[_Group]] = {}
        self._counts: OrderedDict[CountQuery, Counts] = OrderedDict()
        self._selections: dict[tuple[tuple[PodSelector, ...], bool], _Selection] = {}
        self._index = SelectorIndex[_Selection]()
        self._last_by_row: tuple[_Selection, bool, Counter[Row]] | None = None

    def count(self, query: CountQuery) -> Counts:
        if (counts := self._counts.get(query)) is not None:
            self._counts.move_to_end(query)
            return counts
        if len(self._counts) >= self.MAX_QUERIES:
            self._drop(next(iter(self._counts)))
        selection = self._selection(query)
        counts = Counts()
        key = query.topology_key
        if selection.groups and self._snapshot.topologies.labelled(key):
            passes = None if query.nodes is None else self._snapshot.cached(query.nodes)
            for row, count in self._by_row(selection, query.with_terminating).items():
                if passes is None or passes[row.index]:
                    counts.add(row.domain(key), count)
        self._counts[query] = selection.counts[query] = counts
        return counts

    def add(self, pod: Pod, row: Row) -> None:
        group = self._groups.get(pod.shape.labels_key) or self._new_group(pod.shape)
        group.members[pod.key] = row
        if group.selections:
            self._tally(group, pod, row, 1)

    def remove(self, pod: Pod, row: Row, *, for_now: bool) -> None:
        """With `for_now`, its group stays until `sweep`, so that no selector is tried again if it comes back."""
        group = self._groups[pod.shape.labels_key]
        del group.members[pod.key]
        if group.selections:
            self._tally(group, pod, row, -1)
        if not group.members:
            if for_now:
                self._emptied.add(group)
            else:
                self._drop_group(group)

    def sweep(self) -> None:
        while self._emptied:
            if not (group := self._emptied.pop()).members:
                self._drop_group(group)

    def _drop_group(self, group: _Group) -> None:
        del self._groups[group.shape.labels_key]
        for selection in group.selections:
            selection.groups.remove(group)
        for label in group.shape.labels.items():
            self._carrying[label].remove(group)
            if not self._carrying[label]:
                del self._carrying[label]

    def namespaces_changed(self) -> None:
        for selection in list(self._selections.values()):
            if any(selector.namespace_labels for selector in selection.selectors):
                for query in list(selection.counts):
                    self._drop(query)

    def _tally(self, group: _Group, pod: Pod, row: Row, change: int) -> None:
        self._last_by_row = None
        nodes, passes = None, True  # A pod's constraints mostly share one check of the node, so it is asked once.
        for selection in group.selections:
            for query, counts in selection.counts.items():
                domain = row.domain(query.topology_key)
                if domain is not None and (query.with_terminating or not pod.terminating):
                    if query.nodes is not nodes:
                        nodes = query.nodes
                        passes = nodes is None or nodes.one(row, self._snapshot)
                    if passes:
                        counts.add(domain, change)

    def _by_row(self, selection: _Selection, with_terminating: bool) -> Counter[Row]:
        """The last answer is kept, since a pod may ask about the same pods by many keys."""
        last = self._last_by_row
        if last is None or last[:2] != (selection, with_terminating):
            members = (member for group in selection.groups for member in group.members.items())
            rows = Counter(row for key, row in members if with_terminating or not row.pods[key].terminating)
            last = self._last_by_row = selection, with_terminating, rows
        return last[2]

    def _selection(self, query: CountQuery) -> _Selection:
        key = query.selectors, query.any_selector
        if (selection := self._selections.get(key)) is None:
            selection = self._selections[key] = _Selection(*key)
            self._index.add(selection, selection.lead)
            for group in self._candidates(selection):
                selection.offer(group, self._snapshot.catalog)
        return selection

    def _candidates(self, selection: _Selection) -> Iterator[_Group]:
        for anchor in anchors(selection.lead):
            yield from self._groups.values() if anchor is None else self._carrying.get(anchor, ())

    def _new_group(self, shape: Shape) -> _Group:
        group = self._groups[shape.labels_key] = _Group(shape)
        for label in shape.labels.items():
            self._carrying.setdefault(label, set()).add(group)
        for selection in self._index.candidates(shape.labels):
            selection.offer(group, self._snapshot.catalog)
        return group

    def _drop(self, query: CountQuery) -> None:
        selection = self._selections[key := (query.selectors, query.any_selector)]
        del self._counts[query], selection.counts[query]
        if not selection.counts:
            del self._selections[key]
            self._index.remove(selection, selection.lead)
            for group in selection.groups:
                group.selections.remove(selection)
