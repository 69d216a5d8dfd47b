"""Counts of the placed pods that a selector matches, per topology domain.

A count is built on first use, from the pods that carry its label, and then follows every pod that comes or goes.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from asched.cluster.catalog import Catalog
from asched.cluster.row import Row
from asched.cluster.rules import Rule
from asched.cluster.selector_index import Label, SelectorIndex, anchors
from asched.cluster.topology import Counts
from asched.objects.pod import Pod, PodSelector, Shape
from asched.objects.selectors import Selector, matches

if TYPE_CHECKING:
    from asched.cluster.snapshot import Snapshot


def selects(selector: PodSelector, shape: Shape, catalog: Catalog) -> bool:
    return matches(selector.labels, shape.labels) and (
        shape.namespace in selector.namespaces
        or matches(selector.namespace_labels, catalog.namespace_labels(shape.namespace))
    )


class Question(Struct, frozen=True, cache_hash=True):
    """Which pods to count, and by what."""

    selectors: tuple[PodSelector, ...]
    """A pod must match them all, or with `any_selector` one of them."""
    topology_key: str
    with_terminating: bool = True
    nodes: Rule | None = None
    """Only pods on nodes that pass this check, which must read nothing but the node."""
    any_selector: bool = False

    @property
    def lead(self) -> Selector | None:
        """Every counted pod matches this."""
        return () if self.any_selector and len(self.selectors) > 1 else self.selectors[0].labels


class _Group:
    """The placed pods that look alike to any selector."""

    __slots__ = ("counts", "members", "shape")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.members: dict[str, Row] = {}
        self.counts: dict[Question, Counts] = {}


class Census:
    MAX_QUESTIONS = 4096

    def __init__(self, snapshot: "Snapshot") -> None:
        self._snapshot = snapshot
        self._groups: dict[bytes, _Group] = {}
        self._carrying: dict[Label, set[_Group]] = {}
        self._counts: OrderedDict[Question, Counts] = OrderedDict()
        self._questions = SelectorIndex[Question]()

    def count(self, question: Question) -> Counts:
        if (counts := self._counts.get(question)) is not None:
            self._counts.move_to_end(question)
            return counts
        if len(self._counts) >= self.MAX_QUESTIONS:
            self._drop(next(iter(self._counts)))
        counts = self._counts[question] = Counts()
        self._questions.add(question, question.lead)
        for group in self._candidates(question):
            if self._is_asked(question, group.shape):
                group.counts[question] = counts
                for key, row in group.members.items():
                    self._tally(question, counts, row.pods[key], row, 1)
        return counts

    def add(self, pod: Pod, row: Row) -> None:
        group = self._groups.get(pod.shape.labels_key) or self._new_group(pod.shape)
        group.members[pod.key] = row
        for question, counts in group.counts.items():
            self._tally(question, counts, pod, row, 1)

    def remove(self, pod: Pod, row: Row) -> None:
        group = self._groups[pod.shape.labels_key]
        del group.members[pod.key]
        for question, counts in group.counts.items():
            self._tally(question, counts, pod, row, -1)
        if not group.members:
            del self._groups[pod.shape.labels_key]
            for label in pod.shape.labels.items():
                self._carrying[label].remove(group)
                if not self._carrying[label]:
                    del self._carrying[label]

    def namespaces_changed(self) -> None:
        for question in list(self._counts):
            if any(selector.namespace_labels for selector in question.selectors):
                self._drop(question)

    def _tally(self, question: Question, counts: Counts, pod: Pod, row: Row, change: int) -> None:
        if (question.with_terminating or not pod.terminating) and (
            question.nodes is None or question.nodes.one(row, self._snapshot)
        ):
            counts.add(row.domain(question.topology_key), change)

    def _is_asked(self, question: Question, shape: Shape) -> bool:
        hits = (selects(selector, shape, self._snapshot.catalog) for selector in question.selectors)
        return any(hits) if question.any_selector else all(hits)

    def _candidates(self, question: Question) -> Iterator[_Group]:
        for anchor in anchors(question.lead):
            yield from self._groups.values() if anchor is None else self._carrying.get(anchor, ())

    def _new_group(self, shape: Shape) -> _Group:
        group = self._groups[shape.labels_key] = _Group(shape)
        for label in shape.labels.items():
            self._carrying.setdefault(label, set()).add(group)
        for question in self._questions.candidates(shape.labels):
            if self._is_asked(question, shape):
                group.counts[question] = self._counts[question]
        return group

    def _drop(self, question: Question) -> None:
        del self._counts[question]
        self._questions.remove(question, question.lead)
        for group in self._candidates(question):
            group.counts.pop(question, None)
