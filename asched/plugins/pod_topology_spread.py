"""PodTopologySpread: keep matching pods evenly spread over zones, nodes or any other label."""

from collections.abc import Sequence
from functools import lru_cache
from math import log
from typing import ClassVar, Literal

import numpy as np
from msgspec.structs import replace

from asched.framework import wording
from asched.framework.hints import node_relabelled
from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import MAX_SCORE, Check, Finding, RelativeScore, extremes
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.node import HOSTNAME, ZONE, Node
from asched.objects.parse.affinity import SpreadSchema, spread_constraints
from asched.objects.pod import Pod, PodSelector, Shape, Spec, Spread
from asched.objects.policy import ReplicaSet, ReplicationController, Service, StatefulSet
from asched.objects.selectors import Requirement, matches
from asched.plugins.freeable import rows_held_for
from asched.plugins.groups import default_selector
from asched.plugins.node_affinity import IsSelected
from asched.plugins.taint_toleration import ToleratesTaints
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.pod_counter import CountQuery
from asched.snapshot.pod_selectors import selects
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog

_SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, False, None), Spread(ZONE, 5, False, None))
_REASON = "node(s) didn't match pod topology spread constraints"


class Eligible(Check, frozen=True):
    """The nodes whose pods count for a constraint."""

    reads: ClassVar[Reads] = Reads.NODE
    selected: IsSelected
    tolerated: ToleratesTaints | None

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return self.selected.one(row, snapshot) and (self.tolerated is None or self.tolerated.one(row, snapshot))

    def all(self, snapshot: Snapshot) -> Mask:
        rows = self.selected.all(snapshot) & snapshot.live
        return rows & self.tolerated.all(snapshot) if self.tolerated else rows


@lru_cache(maxsize=256)
def _having(keys: tuple[str, ...], why: str = "") -> IsSelected:
    return IsSelected(tuple(Requirement(key, "Exists") for key in keys), (), why)


def _eligible(spread: Spread, spec: Spec, keys: tuple[str, ...]) -> Eligible:
    selected = _having(keys)
    if spread.honors_affinity and (spec.node_selector or spec.node_affinity):
        selected = IsSelected(selected.labels + spec.node_selector, spec.node_affinity)
    return Eligible(selected, ToleratesTaints(spec.tolerations) if spread.honors_taints else None)


_ANY_NODE = Eligible(_having(()), None)


def _eligible_for_each(constraints: Sequence[Spread], spec: Spec, keys: tuple[str, ...]) -> list[Eligible]:
    """Those with the same policies share one, since it may be as large as the pod."""
    by_policy = {(spread.honors_affinity, spread.honors_taints): spread for spread in constraints}
    made = {policy: _eligible(spread, spec, keys) for policy, spread in by_policy.items()}
    return [made[spread.honors_affinity, spread.honors_taints] for spread in constraints]


def _query(spread: Spread, shape: Shape, key: str, nodes: Eligible) -> CountQuery:
    pods = PodSelector(spread.selector or None, (shape.namespace,))  # An empty selector counts no pods.
    return CountQuery((pods,), key, with_terminating=False, nodes=None if nodes == _ANY_NODE else nodes)


class WithinSkew(Check, frozen=True):
    evictable: ClassVar[bool] = True
    reason: ClassVar[str] = _REASON
    query: CountQuery
    room: int
    """How many more pods than the emptiest domain a domain may already hold."""
    domains: int
    """How many are eligible, or 0 if that is below `minDomains`."""

    def most(self, by_domain: dict[str | None, int]) -> int:
        # Only eligible domains are counted, so if there are fewer counts than those, one of them is empty.
        return self.room + (min(by_domain.values()) if len(by_domain) == self.domains > 0 else 0)

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        by_domain = snapshot.pod_counter.count(self.query).by_domain
        count = by_domain.get(row.labels.get(self.query.topology_key), 0)
        return count <= self.room or count <= self.most(by_domain)

    def all(self, snapshot: Snapshot) -> Mask:
        counts = snapshot.pod_counter.count(self.query)
        topology = snapshot.topology(self.query.topology_key)
        return topology.rows_in(counts.per_domain(topology) <= self.most(counts.by_domain))

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        """Only a pod that it counts can make a row fail."""
        doubtful = np.zeros_like(rows)
        for shape in snapshot.held.by_shape:
            if shape.priority >= priority and selects(self.query.selectors[0], shape, snapshot.catalog):
                doubtful[[row.index for row in rows_held_for(shape, snapshot)]] = True
        return (rows & ~doubtful) | Check.beside_held_room(self, rows & doubtful, priority, snapshot)

    def after_evicting(self, snapshot: Snapshot, priority: int) -> Mask:
        """Evictions lower a domain's count by at most the matching pods of lower priority on the one node."""
        counts = snapshot.pod_counter.count(self.query)
        excess = counts.per_row(snapshot.topology(self.query.topology_key)) - self.most(counts.by_domain)
        if excess.max() > 0:
            for key, row in snapshot.pod_counter.matching(self.query.selectors[0]):
                if row.pods[key].shape.victim_priority < priority:
                    excess[row.index] -= 1
        return excess <= 0

    def _limit(self, snapshot: Snapshot) -> tuple[dict[str | None, int], int]:
        """The matching pods by domain, and how many a domain may hold and still take this one."""
        by_domain = snapshot.pod_counter.count(self.query).by_domain
        return by_domain, self.most(by_domain)

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        query = self.query
        by_domain, most = self._limit(snapshot)
        domains = sorted({row.labels.get(query.topology_key, "") for row in rows})
        held = wording.some([f"{domain} has {by_domain.get(domain, 0)}" for domain in domains])
        pods = wording.pods(query.selectors[0])
        return Finding(f"needs a {query.topology_key} that has at most {most} of the pods {pods}; {held}")

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        key = self.query.topology_key
        by_domain, most = self._limit(snapshot)
        excess = by_domain.get(row.labels.get(key), 0) - most
        return f"raise maxSkew by {excess}, or move as many matching pods out of {key}={row.labels.get(key)}"


class Evenness(RelativeScore, frozen=True):
    constraints: tuple[tuple[CountQuery, int], ...]
    """What to count, and the allowed skew. A hostname constraint counts per node, under the empty key."""
    labelled: IsSelected | None
    """Other nodes score 0. None under the system defaults, where a missing label is just left out of the sum."""

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        rated = feasible & snapshot.cached(self.labelled) if self.labelled else feasible
        if np.count_nonzero(rated) <= 1:  # As for each pod of a DaemonSet: whatever it holds, the one node is the best.
            return np.where(rated, float(MAX_SCORE), 0.0)
        raw, *others = [self._part(query, max_skew, rated, snapshot) for query, max_skew in self.constraints]
        for other in others:
            raw += other
        raw += 0.5
        np.floor(raw, out=raw)
        lowest, highest = extremes(raw, rated)
        if not highest:
            return np.where(rated, float(MAX_SCORE), 0.0)
        score: Column = np.subtract(highest + lowest, raw, out=raw)
        score *= MAX_SCORE
        score /= highest
        np.floor(score, out=score)
        return score * rated if self.labelled else score

    def _part(self, query: CountQuery, max_skew: int, rated: Mask, snapshot: Snapshot) -> Column:
        key = query.topology_key
        topology = snapshot.topology(key)
        domains = rated
        if key:
            domains = topology.domains_among(rated)
            if empty := topology.numbers.get(""):  # To upstream, no label and an empty one are one domain.
                domains[0] &= ~domains[empty]
        weight = log(np.count_nonzero(domains) + 2)  # A pod counts for more where there are many domains.
        part = snapshot.pod_counter.count(query).per_row(topology, weight, max_skew - 1)
        label = key or HOSTNAME
        if self.labelled is None and len(snapshot.topologies.labelled(label)) < snapshot.node_count:
            part *= snapshot.cached(_having((label,)))
        return part


class SpreadArgs(Args, frozen=True):
    default_constraints: tuple[SpreadSchema, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"

    def defaults(self) -> tuple[Spread, ...]:
        if self.defaulting_type == "List":
            return spread_constraints(self.default_constraints, {}, "defaultConstraints")
        return _SYSTEM_DEFAULTS

    def errors(self) -> Sequence[InvalidError]:
        errors = [
            InvalidError(f"defaultConstraints[{index}].labelSelector", "must not be set: each pod's own is deduced")
            for index, constraint in enumerate(self.default_constraints)
            if constraint.label_selector
        ]
        if self.default_constraints and self.defaulting_type == "System":
            errors.append(InvalidError("defaultingType", "must be List when defaultConstraints is not empty"))
        try:
            self.defaults()
        except InvalidError as error:
            errors.append(error)
        return errors


class PodTopologySpread(FrameworkPlugin):
    name = "PodTopologySpread"
    points = ("preFilter", "filter", "preScore", "score")
    reads_requests = False
    args_type = SpreadArgs
    wakes_on = (Node, Pod, Service, ReplicationController, ReplicaSet, StatefulSet)

    def __init__(self, args: SpreadArgs) -> None:
        defaults = args.defaults()
        self._defaults = {hard: [each for each in defaults if each.hard == hard] for hard in (True, False)}
        self._system = args.defaulting_type == "System"

    def _constraints(self, shape: Shape, snapshot: Snapshot, *, hard: bool) -> Sequence[Spread]:
        if shape.spec.spread:
            return [spread for spread in shape.spec.spread if spread.hard == hard]
        if self._defaults[hard] and (selector := default_selector(shape, snapshot)):
            return [replace(spread, selector=selector) for spread in self._defaults[hard]]
        return ()

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        shape = pod.shape
        if not (constraints := self._constraints(shape, snapshot, hard=True)):
            return ()
        keys = tuple([spread.topology_key for spread in constraints])
        checks: list[Check] = []
        for spread, nodes in zip(constraints, _eligible_for_each(constraints, shape.spec, keys), strict=True):
            key = spread.topology_key
            domains = int(np.count_nonzero(snapshot.topology(key).domains_among(snapshot.cached(nodes))))
            room = spread.max_skew - matches(spread.selector, shape.labels)
            checks.append(_having((key,), f"{_REASON} (missing required label)"))
            checks.append(
                WithinSkew(_query(spread, shape, key, nodes), room, domains * (domains >= spread.min_domains))
            )
        return checks

    def score(self, pod: Pod, snapshot: Snapshot) -> RelativeScore | None:
        shape = pod.shape
        if not (constraints := self._constraints(shape, snapshot, hard=False)):
            return None
        keys = tuple([spread.topology_key for spread in constraints]) if shape.spec.spread or not self._system else ()
        queries = [
            _query(spread, shape, "", _ANY_NODE)
            if spread.topology_key == HOSTNAME
            else _query(spread, shape, spread.topology_key, nodes)
            for spread, nodes in zip(constraints, _eligible_for_each(constraints, shape.spec, keys), strict=True)
        ]
        skews = (spread.max_skew for spread in constraints)
        return Evenness(tuple(zip(queries, skews, strict=True)), _having(keys) if keys else None)

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        shape = pod.shape
        if node_relabelled(old, new):
            return True
        if isinstance(old, Node) and isinstance(new, Node):
            constraints = shape.spec.spread or self._defaults[True]
            return any(spread.honors_taints for spread in constraints) and old.all_taints != new.all_taints
        if not isinstance(old or new, Pod):
            return not shape.spec.spread  # A Service or controller decides what the default constraints select.

        def counted(other: Object | None) -> tuple[object, ...] | None:
            if not isinstance(other, Pod) or other.terminating or other.shape.namespace != shape.namespace:
                return None
            if not shape.spec.spread:
                return other.node, other.shape.labels
            hits = [spread.hard and matches(spread.selector, other.shape.labels) for spread in shape.spec.spread]
            return (other.node, hits) if any(hits) else None

        return counted(old) != counted(new)
