"""InterPodAffinity: pods that must or would rather be near, or away from, other pods. It holds in both directions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from asched.framework import wording
from asched.framework.hints import node_relabelled, pod_leaves
from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import MAX_SCORE, Check, Finding, RelativeScore, extremes
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.pod import Pod, PodAffinity, PodSelector, PodTerm, Shape
from asched.objects.policy import Namespace
from asched.objects.selectors import matches
from asched.plugins.exclusion import Exclusion
from asched.snapshot.columns import Column, Mask
from asched.snapshot.pod_counter import CountQuery
from asched.snapshot.pod_selectors import selects, signed_parts
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.snapshot.terms import PREFERRED
from asched.snapshot.topology import Counts
from asched.state.catalog import Catalog

_NO_TERMS = PodAffinity()
_Weighted = Iterable[tuple[str, Counts, int]]
"""Topology keys, each with counts by it and a factor for those."""


def _per_row(weighted: _Weighted, snapshot: Snapshot) -> Column | None:
    """A new array with their sum, or None if they count nothing."""
    if not (counted := [each for each in weighted if each[1].by_domain]):
        return None
    total = np.zeros(snapshot.width)
    tables: dict[str, Column] = {}  # Counts by one key are summed per domain first: there are often few domains.
    for key, counts, factor in counted:
        if counts.is_sparse(topology := snapshot.topology(key)):
            for domain, count in counts.by_domain.items():
                total[topology.sole_rows[domain or ""]] += count * factor
        else:
            table = counts.per_domain(topology) * factor
            tables[key] = tables[key] + table if key in tables else table
    for key, table in tables.items():
        total += snapshot.topology(key).per_row(table)
    return total


def _counted(queries: Iterable[tuple[CountQuery, int]], snapshot: Snapshot) -> list[tuple[str, Counts, int]]:
    return [(query.topology_key, snapshot.pod_counter.count(query), factor) for query, factor in queries]


class HasCompany(Check, frozen=True):
    """For each required term, the node's domain holds a pod that matches all of them."""

    reason: ClassVar[str] = "node(s) didn't match pod affinity rules"
    queries: tuple[CountQuery, ...]
    selects_itself: bool

    def _is_first(self, counts: list[Counts]) -> bool:
        """The first pod of a group that attracts itself has nobody to join, so any node with the labels will do."""
        return self.selects_itself and not any(each.by_domain for each in counts)

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        domains = [row.domain(query.topology_key) for query in self.queries]
        if None in domains:
            return False
        counts = [snapshot.pod_counter.count(query) for query in self.queries]
        joins = all(domain in each.by_domain for domain, each in zip(domains, counts, strict=True))
        return joins or self._is_first(counts)

    def all(self, snapshot: Snapshot) -> Mask:
        counts = [snapshot.pod_counter.count(query) for query in self.queries]
        first = self._is_first(counts)
        passes = snapshot.live.copy()
        for query, each in zip(self.queries, counts, strict=True):
            topology = snapshot.topology(query.topology_key)
            passes &= topology.of_row > 0 if first else each.occupied(topology)
        return passes

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        return rows  # A pod that comes to a node can only be more company there.

    def after_evicting(self, snapshot: Snapshot, priority: int) -> Mask:
        """Only by evicting its whole group could a pod become the first of it."""
        passes = self.all(snapshot)
        return passes | (self._on_node(snapshot) > 0) if self.selects_itself else passes

    def whoever_leaves(self, snapshot: Snapshot) -> Mask:
        passes = self.all(snapshot)
        on_node = self._on_node(snapshot)
        for query in self.queries:
            in_domain = snapshot.pod_counter.count(query).per_row(snapshot.topology(query.topology_key))
            passes &= (on_node == 0) | (in_domain > on_node)
        return passes

    def _on_node(self, snapshot: Snapshot) -> Column:
        return snapshot.pod_counter.count(replace(self.queries[0], topology_key="")).per_row(snapshot.topology(""))

    def _wanted(self) -> str:
        return " and ".join(dict.fromkeys(map(wording.pods, self.queries[0].selectors)))

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        keys = " and ".join(dict.fromkeys(query.topology_key for query in self.queries))
        detail = f"must share its {keys} with a pod {self._wanted()}"
        domains = sorted(filter(None, snapshot.pod_counter.count(self.queries[0]).by_domain))
        return Finding(f"{detail}; such pods are in {wording.some(domains)}" if domains else f"{detail}; there is none")

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        keys = list(dict.fromkeys(query.topology_key for query in self.queries))
        if missing := [key for key in keys if key not in row.labels]:
            return f"give it the label {', '.join(missing)}"
        return f"run a pod {self._wanted()} in {', '.join(f'{key}={row.labels[key]}' for key in keys)}"


class _Avoids(Exclusion, frozen=True):
    def barred(self, snapshot: Snapshot) -> _Weighted:
        """Counts whose sum is above 0 in the domains to stay out of, and 0 in all others."""
        raise NotImplementedError

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        rivals = 0
        for key, counts, sign in self.barred(snapshot):
            rivals += sign * counts.by_domain.get(row.labels.get(key), 0)
        return not rivals

    def all(self, snapshot: Snapshot) -> Mask | None:
        if not (weighted := self.barred(snapshot)):
            return None
        return None if (clashes := _per_row(weighted, snapshot)) is None else clashes == 0

    def clashes_against(self, snapshot: Snapshot) -> Column | None:
        return _per_row(self.barred(snapshot), snapshot)

    def rivals(self, rows: list[Row], snapshot: Snapshot) -> list[str]:
        """The pods that bar these rows, wherever in their domains they are."""
        found: set[str] = set()
        clashes = cache(lambda shape: self.clashes(shape, snapshot))
        for key in {key for key, _, _ in self.barred(snapshot)}:
            domains = {row.labels.get(key) for row in rows}
            neighbours = (row for row in snapshot.topologies.labelled(key) if row.labels.get(key) in domains)
            found.update(pod.key for row in neighbours for pod in row.pods.values() if key in clashes(pod.shape))
        return sorted(found)

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return f"move {wording.some(self.rivals([row], snapshot))}, for anti-affinity"


class AvoidsOthers(_Avoids, frozen=True):
    reason: ClassVar[str] = "node(s) didn't match pod anti-affinity rules"
    terms: tuple[PodTerm, ...]
    queries: tuple[tuple[CountQuery, int], ...]
    """The terms' `signed_parts`."""

    def barred(self, snapshot: Snapshot) -> _Weighted:
        return _counted(self.queries, snapshot)

    def clashes(self, shape: Shape, snapshot: Snapshot) -> list[str]:
        return [term.topology_key for term in self.terms if selects(term.pods, shape, snapshot.catalog)]

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        terms = (f"{term.topology_key} with a pod {wording.pods(term.pods)}" for term in self.terms)
        return Finding(f"must not share its {', nor its '.join(terms)}", self.rivals(rows, snapshot))


class IsWelcome(_Avoids, frozen=True):
    reason: ClassVar[str] = "node(s) didn't satisfy existing pods anti-affinity rules"
    shape: Shape

    def barred(self, snapshot: Snapshot) -> _Weighted:
        forbidding = snapshot.terms.aimed_at(self.shape).forbidding
        return [(held.term.topology_key, held.counts, held.sign) for held in forbidding] if forbidding else ()

    def clashes(self, shape: Shape, snapshot: Snapshot) -> list[str]:
        terms = shape.spec.pod_affinity.forbidden if shape.spec.pod_affinity else ()
        return [term.topology_key for term in terms if selects(term.pods, self.shape, snapshot.catalog)]

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        return Exclusion.beside_held_room(self, rows, priority, snapshot) if snapshot.held.anti_affine else rows

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        holders = Counter[str]()
        for held in snapshot.terms.aimed_at(self.shape).forbidding:
            holders[held.term.topology_key] += held.sign * held.holders
        keys = " or ".join(sorted(+holders))
        return Finding(f"other pods refuse to share their {keys} with it", self.rivals(rows, snapshot))


class Attraction(RelativeScore, frozen=True):
    shape: Shape
    own: tuple[tuple[CountQuery, int], ...]
    hard_weight: int
    """What another pod's required affinity to this one is worth."""

    def applies(self, snapshot: Snapshot) -> bool:
        if self.own:
            return True
        weighing = snapshot.terms.aimed_at(self.shape).weighing
        return bool(weighing) and sum([held.sign * held.holders for held in weighing]) > 0

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        weighted = _counted(self.own, snapshot)
        for held in snapshot.terms.aimed_at(self.shape).weighing:
            weight = held.term.weight if held.role == PREFERRED else self.hard_weight
            weighted.append((held.term.topology_key, held.counts, held.sign * weight))
        if (raw := _per_row(weighted, snapshot)) is None:
            return np.zeros(snapshot.width)
        lowest, highest = extremes(raw, feasible)
        if lowest == highest:
            return np.zeros(snapshot.width)
        raw -= lowest
        raw /= highest - lowest  # Upstream divides first, which rounds otherwise than 100 * x // range.
        raw *= MAX_SCORE
        return np.floor(raw, out=raw)


def _sought(term: PodTerm) -> PodSelector:
    """For the incoming pod's own terms, upstream also tries the namespace selector on no labels at all.

    So one that only excludes, as `NotIn` does, selects every namespace.
    """
    selector = term.pods
    return replace(selector, namespace_labels=()) if matches(selector.namespace_labels, {}) else selector


def _queries(terms: Iterable[PodTerm]) -> tuple[tuple[CountQuery, int], ...]:
    """What to count for these terms, each with a factor: its sign, times the weight if the term has one."""
    return tuple(
        [
            (CountQuery((part,), term.topology_key), sign * (term.weight or 1))
            for term in terms
            for part, sign in signed_parts(_sought(term))
        ]
    )


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False

    def errors(self) -> Sequence[InvalidError]:
        valid = 0 <= self.hard_pod_affinity_weight <= 100
        return () if valid else [InvalidError("hardPodAffinityWeight", "must be from 0 to 100")]


class InterPodAffinity(FrameworkPlugin):
    name = "InterPodAffinity"
    points = ("preFilter", "filter", "preScore", "score")
    reads_requests = False
    args_type = InterPodAffinityArgs
    wakes_on = (Node, Pod, Namespace)

    def __init__(self, args: InterPodAffinityArgs) -> None:
        self._args = args

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        shape = pod.shape
        checks: list[Check] = []
        if affinity := shape.spec.pod_affinity:
            if selectors := tuple(dict.fromkeys(map(_sought, affinity.required))):
                keys = dict.fromkeys(term.topology_key for term in affinity.required)
                queries = tuple(CountQuery(selectors, key) for key in keys)
                checks.append(HasCompany(queries, all(selects(each, shape, snapshot.catalog) for each in selectors)))
            if affinity.forbidden:
                terms = tuple([replace(term, pods=_sought(term)) for term in affinity.forbidden])
                checks.append(AvoidsOthers(terms, _queries(terms)))
        checks.append(IsWelcome(shape))
        return checks

    def score(self, pod: Pod, snapshot: Snapshot) -> RelativeScore | None:
        terms = (pod.shape.spec.pod_affinity or _NO_TERMS).preferred
        if not terms and self._args.ignore_preferred_terms_of_existing_pods:
            return None
        return Attraction(pod.shape, _queries(terms) if terms else (), self._args.hard_pod_affinity_weight)

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if not isinstance(old or new, Pod):
            return isinstance(old or new, Namespace) or node_relabelled(old, new)
        own = pod.shape.spec.pod_affinity or _NO_TERMS

        def is_company(other: Pod | None) -> bool:
            return bool(other and own.required) and all(
                other and selects(_sought(term), other.shape, catalog) for term in own.required
            )

        if is_company(pod_leaves(new, old)):  # Read backwards, a pod that leaves is one that arrives.
            return True
        left = pod_leaves(old, new)
        return left is not None and (
            is_company(left)  # Without it, this pod may be the first of its group.
            or any(selects(_sought(term), left.shape, catalog) for term in own.forbidden)
            or any(selects(t.pods, pod.shape, catalog) for t in (left.shape.spec.pod_affinity or _NO_TERMS).forbidden)
        )
