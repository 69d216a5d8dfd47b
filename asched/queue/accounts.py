"""What each queue uses and asks for, and its share of the fleet."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf

from asched.objects.node import Node
from asched.objects.pod import OVER_LIMIT, UNSCHEDULABLE, Pod
from asched.objects.queues import in_thousandths
from asched.queue.fair_share import Claim, divide
from asched.state.ledger import Ledger, usage_of
from asched.state.lifecycle import Change
from asched.state.queue_tree import ROOT
from asched.state.state import State

_DEMANDING = (UNSCHEDULABLE, OVER_LIMIT)

Shares = dict[str, dict[str, float]]
"""By queue and resource."""


class Accounts:
    def __init__(self, state: State, *, empty: bool = False) -> None:
        """If `empty`, the caller shows it the state's nodes and pods."""
        self.used = Ledger(state.catalog)
        self.pending = Ledger(state.catalog)
        """Those that wait only for room. A pod that is gated, say, must not shrink the shares of other queues."""
        self.blocked = Ledger(state.catalog)
        """The other pending pods."""
        self.capacity = Counter[str]()
        self._asked = Counter[str]()
        """By all pods that are placed or pending."""
        self._catalog = state.catalog
        if not empty:
            self.observe((None, each) for each in (*state.nodes.values(), *state.pods.values()))

    def observe(self, changes: Iterable[Change]) -> None:
        for old, new in changes:
            if isinstance(old, Pod) or isinstance(new, Pod):
                assert isinstance(old, Pod | None) and isinstance(new, Pod | None)
                before, after = self._ledger(old), self._ledger(new)
                if not (old and new and before is after and old.shape is new.shape):
                    if old and before:
                        before.add(old.shape, -1)
                    if new and after:
                        after.add(new.shape, 1)
                if not (old and new and before and after and old.shape is new.shape):
                    if old and before:
                        self._ask(old, -1)
                    if new and after:
                        self._ask(new, 1)
            elif not (
                isinstance(old, Node) and isinstance(new, Node) and old.status.allocatable == new.status.allocatable
            ):
                for node, sign in ((old, -1), (new, 1)):
                    for resource, amount in node.status.allocatable.items() if isinstance(node, Node) else ():
                        self.capacity[resource] += sign * in_thousandths(resource, amount)

    def has_room_for_all(self) -> bool:
        """Far cheaper than `shares`. If it is true, no queues compete; if it is not, they may."""
        if any(amount > self.capacity[resource] > 0 for resource, amount in self._asked.items()):
            return False
        tree = self._catalog.queue_tree
        return all(
            self.used.of(name).get(resource, 0) + self.pending.of(name).get(resource, 0) <= limit
            for name in tree.children
            if name != ROOT
            for resource, limit in tree.queues[name].limit.items()
        )

    def shares(self) -> tuple[Shares, bool]:
        """Also whether queues compete: for more of some resource than there is, or than their parent may have."""
        tree = self._catalog.queue_tree
        demands: Shares = {}
        short: set[str] = set()
        wanted = self._demand(ROOT, demands, short)
        short.update(resource for resource, amount in wanted.items() if amount > self.capacity[resource])
        absent = {resource for resource in wanted if not self.capacity[resource]}
        short -= absent
        shares = {
            name: {resource: amount for resource, amount in demand.items() if resource not in absent}
            for name, demand in demands.items()
        }
        for resource in short:  # Of any other, each gets what it asks for.
            pending = [(ROOT, float(self.capacity[resource]))]
            while pending:
                parent, total = pending.pop()
                names = [name for name in tree.children.get(parent, ()) if resource in demands.get(name, ())]
                queues = (tree.queues[name] for name in names)
                claims = [
                    Claim(demands[each.key][resource], each.quota.get(resource, 0), each.weight) for each in queues
                ]
                for name, share in zip(names, divide(total, claims), strict=True):
                    shares[name][resource] = share
                    pending.append((name, share))
        return shares, bool(short)

    def _ledger(self, pod: Pod | None) -> Ledger | None:
        if pod is None or not pod.pending:
            return self.used if pod and pod.placed else None
        return self.pending if pod.failure is None or pod.failure.reason in _DEMANDING else self.blocked

    def _ask(self, pod: Pod, count: int) -> None:
        for resource, amount in usage_of(pod.shape).items():
            self._asked[resource] += count * amount

    def _demand(self, name: str, demands: Shares, short: set[str]) -> Mapping[str, float]:
        """Capped by the limits of the queue and of those below it. It is noted in `demands`, if there is any.

        `short` gains each resource for whose limit a queue's children compete.
        """
        tree = self._catalog.queue_tree
        children = tree.children.get(name)
        demand: dict[str, float] = {}
        for part in (
            [self._demand(child, demands, short) for child in children]
            if children
            else (self.used.of(name), self.pending.of(name))
        ):
            for resource, amount in part.items():
                demand[resource] = demand.get(resource, 0) + amount
        if demand and name != ROOT:
            limit = tree.queues[name].limit
            if children and sum(child in demands for child in children) > 1:
                short.update(resource for resource, most in limit.items() if demand.get(resource, 0) > most)
            demands[name] = demand = (
                {each: min(amount, limit.get(each, inf)) for each, amount in demand.items()} if limit else demand
            )
        return demand
