"""What each check has to say for itself beyond its reason: the numbers, who is in the way, and what would help.

A check with no account here, such as a user's own, is described by its reason and by trying which pods must leave.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from asched.engine.preemption.victims import importance
from asched.framework import wording
from asched.framework.rules import Check
from asched.objects.owners import belongs_to_its_node
from asched.objects.pod import Pod, Shape
from asched.objects.selectors import NodeTerm, Requirement
from asched.objects.taints import admit
from asched.plugin.inputs import NodeHasInputs, PodsHaveInputs
from asched.plugins.inter_pod_affinity import AvoidsOthers, HasCompany, IsWelcome
from asched.plugins.node_affinity import IsSelected
from asched.plugins.node_name import IsNamed
from asched.plugins.node_ports import PortsAreFree
from asched.plugins.node_resources_fit import HasRoom
from asched.plugins.node_unschedulable import IsUncordoned
from asched.plugins.pod_topology_spread import WithinSkew
from asched.plugins.taint_toleration import ToleratesTaints
from asched.plugins.volume_restrictions import ClaimsAreFree
from asched.snapshot.columns import Column, Reads
from asched.snapshot.pod_counter import CountQuery, selects
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

C = TypeVar("C", bound=Check)

# How hard it is to make a node pass. Their sum over its failing checks orders the near misses.
MOVING_PODS, CHANGING_RULES, CHANGING_MACHINES = 1.0, 2.0, 8.0


class Finding(NamedTuple):
    detail: str = ""
    pods: Sequence[str] = ()
    """Those in the way."""
    taints: Sequence[tuple[str, int]] = ()
    """Those in the way, each with how many of the nodes have it."""


class Account(Generic[C]):
    def __init__(self, check: C, snapshot: Snapshot) -> None:
        self.check, self.snapshot = check, snapshot

    def finding(self, rows: list[Row]) -> Finding:
        """About the rows that it refuses."""
        return Finding()

    def effort(self) -> Column | float:
        return MOVING_PODS if self.check.evictable else CHANGING_RULES

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        """What would make one refused row pass. Without `leavers` it would, if there are any."""
        return f"move {wording.some(leavers)}" if leavers else f"resolve: {self.check.reason}"


def remedies(checks: Sequence[Check], row: Row, snapshot: Snapshot) -> list[str]:
    """One for each check that the row fails. They name the same pods to move, so that one move serves them all."""
    failing = [check for check in checks if not check.one(row, snapshot)]
    cured, leavers = _leavers([check for check in failing if check.reads != Reads.NODE], row, snapshot)
    changes = (
        account_of(check.worded_for(row, snapshot), snapshot).remedy(row, leavers if check in cured else ())
        for check in failing
    )
    return list(dict.fromkeys(changes))


def _leavers(checks: list[Check], row: Row, snapshot: Snapshot) -> tuple[list[Check], list[str]]:
    """The checks that the row would pass if it were empty, and its least important pods that must go for that."""
    pods, leavers = list(row.pods.values()), []
    with snapshot.trial():
        try:
            for pod in pods:
                snapshot.remove(pod.key)
            cured = [check for check in checks if check.one(row, snapshot)]
            for pod in sorted(pods, key=_last_to_leave):
                snapshot.place(pod, row.name)
                if not all(check.one(row, snapshot) for check in cured):
                    snapshot.remove(pod.key)
                    leavers.append(pod.key)
        finally:
            for pod in pods:
                snapshot.place(pod, row.name)
    return cured, leavers


def _last_to_leave(pod: Pod) -> tuple[object, ...]:
    return not belongs_to_its_node(pod), importance(pod)


class _Room(Account[HasRoom]):
    def finding(self, rows: list[Row]) -> Finding:
        resource, amount = self.check.resource, self.check.amount
        needs = f"needs {wording.quantity(resource, amount)}"
        largest = max(row.allocatable.get(resource, 0) for row in rows)
        if not largest:
            return Finding(f"{needs}; these nodes have none")
        best = max(rows, key=lambda row: row.free.get(resource, 0))
        free = best.free.get(resource, 0)
        most = f"the most free is {wording.number(resource, free)}, on {best.name}" if free > 0 else "none is free"
        detail = f"{needs}; {most}"
        if largest < amount:
            detail += f"; even empty, the largest has {wording.number(resource, largest)}"
        return Finding(detail)

    def effort(self) -> Column:
        resource, amount = self.check.resource, float(self.check.amount)
        base = np.where(self.snapshot.allocatable(resource) >= amount, MOVING_PODS, CHANGING_MACHINES)
        lacking: Column = np.clip(1 - self.snapshot.free(resource) / amount, 0, 1)
        return base + lacking * 0.99

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        resource, amount = self.check.resource, self.check.amount
        if (whole := row.allocatable.get(resource, 0)) < amount:
            has = wording.number(resource, whole) if whole else "none"
            return f"give it {wording.quantity(resource, amount)} (it has {has})"
        lacking = wording.quantity(resource, amount - row.free.get(resource, 0))
        return f"free {lacking}, such as by moving {wording.some(leavers)}"


class _Taints(Account[ToleratesTaints]):
    def _barring(self, row: Row) -> list[str]:
        return [wording.taint(taint) for taint in row.taints if not admit((taint,), self.check.tolerations)]

    def finding(self, rows: list[Row]) -> Finding:
        return Finding(taints=Counter(taint for row in rows for taint in self._barring(row)).most_common())

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        return f"tolerate or remove the taint {wording.some(self._barring(row))}"


class _Cordon(Account[IsUncordoned]):
    def finding(self, rows: list[Row]) -> Finding:
        return Finding("cordoned")

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        return "uncordon it"


class _Name(Account[IsNamed]):
    def finding(self, rows: list[Row]) -> Finding:
        return Finding(f"only {wording.some(self.check.names)} will do")

    def effort(self) -> float:
        return np.inf  # No change to another node could make it this one.


class _Labels(Account[IsSelected]):
    def _alternatives(self) -> list[NodeTerm]:
        labels = self.check.labels
        return [NodeTerm(labels + term.labels, term.names) for term in self.check.terms] or [NodeTerm(labels)]

    def finding(self, rows: list[Row]) -> Finding:
        terms = [wording.selector(term.labels + term.names) or "an empty term" for term in self._alternatives()]
        detail = f"needs {' or '.join(terms)}"
        if len(terms) == 1 and (unmet := self._unmet_anywhere(self._alternatives()[0])):
            values = sorted({row.labels[unmet.key] for row in self.snapshot.rows if row and unmet.key in row.labels})
            detail += f"; nodes have {unmet.key}: {wording.some(values)}" if values else f"; no node has {unmet.key}"
        return Finding(detail)

    def _unmet_anywhere(self, term: NodeTerm) -> Requirement | None:
        snapshot = self.snapshot
        unmet = (each for each in term.labels if not (snapshot.topology(each.key).accepted(each) & snapshot.live).any())
        return next(unmet, None)

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        def unmet(term: NodeTerm) -> list[str]:
            return [
                f"{wording.requirement(each)} (it has {row.labels.get(each.key, 'no such label')})"
                for each in term.labels
                if not each.accepts(row.labels.get(each.key))
            ] + [wording.requirement(each) for each in term.names if not each.accepts(row.name)]

        fewest = min(filter(None, map(unmet, self._alternatives())), key=len, default=None)
        change = f"make it match {', '.join(fewest)}" if fewest else "fill in the empty nodeSelectorTerm"
        is_the_pods_own = self.check.reason == IsSelected((), ()).reason  # Volumes and profiles select nodes too.
        return change if is_the_pods_own else f"{change}; it {self.check.reason.removeprefix('node(s) ')}"


class _Ports(Account[PortsAreFree]):
    def _holders(self, rows: list[Row]) -> list[str]:
        alone = Row("")

        @cache
        def clashes(shape: Shape) -> bool:
            alone.pods = {"": Pod("", "", shape)}
            return not self.check.one(alone, self.snapshot)

        return [pod.key for row in rows for pod in row.pods.values() if pod.shape.spec.ports and clashes(pod.shape)]

    def finding(self, rows: list[Row]) -> Finding:
        return Finding(f"needs host port {', '.join(map(wording.port, self.check.ports))}", self._holders(rows))

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        return f"move {wording.some(self._holders([row]))}, for its host port"


class _Claims(Account[ClaimsAreFree]):
    def _users(self) -> list[str]:
        return [pod for claim in self.check.claims for pod in self.snapshot.claims.users.get(claim, ())]

    def finding(self, rows: list[Row]) -> Finding:
        return Finding(f"needs {wording.some(self.check.claims)} to itself", self._users())

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        return f"stop {wording.some(self._users())}"


class _Company(Account[HasCompany]):
    def _wanted(self) -> str:
        return " and ".join(dict.fromkeys(map(wording.pods, self.check.queries[0].selectors)))

    def finding(self, rows: list[Row]) -> Finding:
        keys = " and ".join(dict.fromkeys(query.topology_key for query in self.check.queries))
        detail = f"must share its {keys} with a pod {self._wanted()}"
        domains = sorted(filter(None, self.snapshot.pod_counter.count(self.check.queries[0]).by_domain))
        return Finding(f"{detail}; such pods are in {wording.some(domains)}" if domains else f"{detail}; there is none")

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        keys = list(dict.fromkeys(query.topology_key for query in self.check.queries))
        if missing := [key for key in keys if key not in row.labels]:
            return f"give it the label {', '.join(missing)}"
        return f"run a pod {self._wanted()} in {', '.join(f'{key}={row.labels[key]}' for key in keys)}"


class _Rivalry(Account[C]):
    """Of the checks that pods anywhere in a node's domain can fail."""

    def rules(self) -> Iterable[tuple[str, Callable[[Shape], bool]]]:
        """Topology keys, each with a test for the pods that bar their domain."""
        raise NotImplementedError

    def rivals(self, rows: list[Row]) -> list[str]:
        found: dict[str, None] = {}
        for key, bars in self.rules():
            domains, is_rival = {row.labels.get(key) for row in rows} - {None}, cache(bars)
            for row in self.snapshot.rows:
                if row and row.labels.get(key) in domains:
                    found |= {pod.key: None for pod in row.pods.values() if is_rival(pod.shape)}
        return sorted(found)

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        return f"move {wording.some(self.rivals([row]))}, for anti-affinity"


class _Avoidance(_Rivalry[AvoidsOthers]):
    def rules(self) -> Iterable[tuple[str, Callable[[Shape], bool]]]:
        def counted_by(query: CountQuery) -> Callable[[Shape], bool]:
            return lambda shape: selects(query.selectors[0], shape, self.snapshot.catalog)

        return [(query.topology_key, counted_by(query)) for query in self.check.queries]

    def finding(self, rows: list[Row]) -> Finding:
        terms = (f"{each.topology_key} with a pod {wording.pods(each.selectors[0])}" for each in self.check.queries)
        return Finding(f"must not share its {', nor its '.join(terms)}", self.rivals(rows))


class _Welcome(_Rivalry[IsWelcome]):
    def rules(self) -> Iterable[tuple[str, Callable[[Shape], bool]]]:
        terms = {held.term for held in self.snapshot.terms.aimed_at(self.check.shape).forbidding}

        def holds_one_on(key: str) -> Callable[[Shape], bool]:
            return lambda shape: any(
                term.topology_key == key and term in terms
                for term in (shape.spec.pod_affinity.forbidden if shape.spec.pod_affinity else ())
            )

        return [(key, holds_one_on(key)) for key in {term.topology_key for term in terms}]

    def finding(self, rows: list[Row]) -> Finding:
        keys = " or ".join(sorted(key for key, _ in self.rules()))
        return Finding(f"other pods refuse to share their {keys} with it", self.rivals(rows))


class _Skew(Account[WithinSkew]):
    def _counts(self) -> tuple[dict[str | None, int], int]:
        """The matching pods by domain, and how many a domain may hold and still take this one."""
        by_domain = self.snapshot.pod_counter.count(self.check.query).by_domain
        return by_domain, self.check.most(by_domain)

    def finding(self, rows: list[Row]) -> Finding:
        query, (by_domain, most) = self.check.query, self._counts()
        domains = sorted({row.labels.get(query.topology_key, "") for row in rows})
        held = wording.some([f"{domain} has {by_domain.get(domain, 0)}" for domain in domains])
        pods = wording.pods(query.selectors[0])
        return Finding(f"needs a {query.topology_key} that has at most {most} of the pods {pods}; {held}")

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        key, (by_domain, most) = self.check.query.topology_key, self._counts()
        excess = by_domain.get(row.labels.get(key), 0) - most
        return f"raise maxSkew by {excess}, or move as many matching pods out of {key}={row.labels.get(key)}"


class _NodeInputs(Account[NodeHasInputs]):
    def finding(self, rows: list[Row]) -> Finding:
        lacking = dict.fromkeys(each for row in rows for each in self.check.lacking(row))
        return Finding(f"nothing is known of {wording.some(list(lacking))}")

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        return f"send the node again, for plugin {self.check.plugin}"


class _PodInputs(Account[PodsHaveInputs]):
    def finding(self, rows: list[Row]) -> Finding:
        return Finding(pods=[key for row in rows for key in self.check.lacking(row)])

    def remedy(self, row: Row, leavers: Sequence[str]) -> str:
        return f"send {wording.some(self.check.lacking(row))} again, for plugin {self.check.plugin}"


_ACCOUNTS: dict[type[Check], type[Account[Any]]] = {
    HasRoom: _Room,
    ToleratesTaints: _Taints,
    IsUncordoned: _Cordon,
    IsNamed: _Name,
    IsSelected: _Labels,
    PortsAreFree: _Ports,
    ClaimsAreFree: _Claims,
    HasCompany: _Company,
    AvoidsOthers: _Avoidance,
    IsWelcome: _Welcome,
    WithinSkew: _Skew,
    NodeHasInputs: _NodeInputs,
    PodsHaveInputs: _PodInputs,
}


def account_of(check: Check, snapshot: Snapshot) -> Account[Any]:
    return _ACCOUNTS.get(type(check), Account)(check, snapshot)
