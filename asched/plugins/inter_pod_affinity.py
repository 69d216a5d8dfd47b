"""InterPodAffinity: pods that must or would rather be near, or away from, other pods. It holds in both directions."""

from collections.abc import Iterator, Sequence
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
from asched.snapshot.columns import Column, Mask
from asched.snapshot.pod_counter import CountQuery, selects
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.snapshot.terms import PREFERRED
from asched.snapshot.topology import Counts
from asched.state.catalog import Catalog

_NO_TERMS = PodAffinity()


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


class _Avoids(Check, frozen=True):
    evictable: ClassVar[bool] = True

    def barred(self, snapshot: Snapshot) -> list[tuple[str, Counts]]:
        """Topology keys, each with the domains to stay out of."""
        raise NotImplementedError

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        for key, counts in self.barred(snapshot):  # noqa: SIM110 - the list is nearly always empty.
            if row.labels.get(key) in counts.by_domain:
                return False
        return True

    def all(self, snapshot: Snapshot) -> Mask | None:
        barred = None
        for key, counts in self.barred(snapshot):
            if counts.by_domain:
                rows = counts.occupied(snapshot.topology(key))
                barred = rows if barred is None else barred | rows
        return None if barred is None else ~barred

    def bars(self, key: str, shape: Shape, snapshot: Snapshot) -> bool:
        """Whether a pod of this shape bars its domain of this topology key."""
        raise NotImplementedError

    def rivals(self, rows: list[Row], snapshot: Snapshot) -> list[str]:
        """The pods that bar these rows, wherever in their domains they are."""
        found: set[str] = set()
        bars = cache(lambda key, shape: self.bars(key, shape, snapshot))
        for key in {key for key, _ in self.barred(snapshot)}:
            domains = {row.labels.get(key) for row in rows}
            neighbours = (row for row in snapshot.topologies.labelled(key) if row.labels.get(key) in domains)
            found.update(pod.key for row in neighbours for pod in row.pods.values() if bars(key, pod.shape))
        return sorted(found)

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return f"move {wording.some(self.rivals([row], snapshot))}, for anti-affinity"


class AvoidsOthers(_Avoids, frozen=True):
    reason: ClassVar[str] = "node(s) didn't match pod anti-affinity rules"
    queries: tuple[CountQuery, ...]

    def barred(self, snapshot: Snapshot) -> list[tuple[str, Counts]]:
        return [(query.topology_key, snapshot.pod_counter.count(query)) for query in self.queries]

    def after_evicting(self, snapshot: Snapshot, priority: int, up_to: int) -> Mask | None:
        """Evictions on one node cannot empty its domain of the pods that are on others."""
        passes = None
        for query in self.queries:
            if (in_domain := snapshot.pod_counter.count(query)).by_domain:
                on_node = snapshot.pod_counter.count(replace(query, topology_key="")).per_row(snapshot.topology(""))
                rows = in_domain.per_row(snapshot.topology(query.topology_key)) <= on_node
                passes = rows if passes is None else passes & rows
        return passes

    def bars(self, key: str, shape: Shape, snapshot: Snapshot) -> bool:
        selectors = (query.selectors[0] for query in self.queries if query.topology_key == key)
        return any(selects(selector, shape, snapshot.catalog) for selector in selectors)

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        terms = (f"{each.topology_key} with a pod {wording.pods(each.selectors[0])}" for each in self.queries)
        return Finding(f"must not share its {', nor its '.join(terms)}", self.rivals(rows, snapshot))


class IsWelcome(_Avoids, frozen=True):
    reason: ClassVar[str] = "node(s) didn't satisfy existing pods anti-affinity rules"
    shape: Shape

    def barred(self, snapshot: Snapshot) -> list[tuple[str, Counts]]:
        forbidding = snapshot.terms.aimed_at(self.shape).forbidding
        return [(held.term.topology_key, held.counts) for held in forbidding] if forbidding else []

    def after_evicting(self, snapshot: Snapshot, priority: int, up_to: int) -> Mask | None:
        """Evictions can help only on a node that holds pods with affinity terms."""
        if (passes := self.all(snapshot)) is not None:
            passes[[row.index for row in snapshot.terms.rows]] = True
        return passes

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        return Check.beside_held_room(self, rows, priority, snapshot) if snapshot.held.anti_affine else rows

    def bars(self, key: str, shape: Shape, snapshot: Snapshot) -> bool:
        terms = shape.spec.pod_affinity.forbidden if shape.spec.pod_affinity else ()
        return any(term.topology_key == key and selects(term.pods, self.shape, snapshot.catalog) for term in terms)

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        keys = " or ".join(sorted({key for key, _ in self.barred(snapshot)}))
        return Finding(f"other pods refuse to share their {keys} with it", self.rivals(rows, snapshot))


class Attraction(RelativeScore, frozen=True):
    shape: Shape
    own: tuple[tuple[CountQuery, int], ...]
    hard_weight: int
    """What another pod's required affinity to this one is worth."""

    def applies(self, snapshot: Snapshot) -> bool:
        return bool(self.own or snapshot.terms.aimed_at(self.shape).weighing)

    def _weighted(self, snapshot: Snapshot) -> Iterator[tuple[str, Counts, int]]:
        for query, weight in self.own:
            yield query.topology_key, snapshot.pod_counter.count(query), weight
        for held in snapshot.terms.aimed_at(self.shape).weighing:
            yield held.term.topology_key, held.counts, held.term.weight if held.role == PREFERRED else self.hard_weight

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        # Terms on one key are summed per domain first: there are often far fewer domains than rows.
        tables: dict[str, Column] = {}
        for key, counts, weight in self._weighted(snapshot):
            if counts.by_domain:
                table = counts.per_domain(snapshot.topology(key)) * weight
                tables[key] = tables[key] + table if key in tables else table
        if not tables:
            return np.zeros(snapshot.width)
        raw, *others = [table.take(snapshot.topology(key).of_row) for key, table in tables.items()]
        for other in others:
            raw += other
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
                checks.append(
                    AvoidsOthers(tuple(CountQuery((_sought(t),), t.topology_key) for t in affinity.forbidden))
                )
        checks.append(IsWelcome(shape))
        return checks

    def score(self, pod: Pod, snapshot: Snapshot) -> RelativeScore | None:
        terms = (pod.shape.spec.pod_affinity or _NO_TERMS).preferred
        if not terms and self._args.ignore_preferred_terms_of_existing_pods:
            return None
        own = [(CountQuery((_sought(term),), term.topology_key), term.weight) for term in terms]
        return Attraction(pod.shape, tuple(own), self._args.hard_pod_affinity_weight)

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
