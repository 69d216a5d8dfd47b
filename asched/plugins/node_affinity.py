"""NodeAffinity: `nodeSelector`, and required and preferred node affinity."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from asched.framework import wording
from asched.framework.hints import node_turns
from asched.framework.plugin import Args, FrameworkPlugin, UnplaceableError
from asched.framework.rules import Check, Finding, RelativeScore, Rule, share_of_best
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.parse.selectors import NodeAffinitySchema
from asched.objects.pod import Pod, Spec
from asched.objects.selectors import NodeSelector, NodeTerm, Requirement, Selector, matches, selects_node
from asched.plugins.node_name import IsNamed
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


class IsSelected(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    labels: Selector
    terms: NodeSelector
    why: str = "node(s) didn't match Pod's node affinity/selector"

    @property
    def reason(self) -> str:
        return self.why

    def accepts(self, name: str, labels: dict[str, str]) -> bool:
        return matches(self.labels, labels) and selects_node(self.terms, name, labels)

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return self.accepts(row.name, row.labels)

    def all(self, snapshot: Snapshot) -> Mask:
        rows = snapshot.topologies.matching(self.labels)
        if self.terms:
            rows &= snapshot.topologies.selected(self.terms)
        return rows

    def _alternatives(self) -> list[NodeTerm]:
        labels = self.labels
        return [NodeTerm(labels + term.labels, term.names) for term in self.terms] or [NodeTerm(labels)]

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        terms = [wording.selector(term.labels + term.names) or "an empty term" for term in self._alternatives()]
        detail = f"needs {' or '.join(terms)}"
        if len(terms) == 1 and (unmet := self._unmet_anywhere(self._alternatives()[0], snapshot)):
            values = sorted({row.labels[unmet.key] for row in snapshot.topologies.labelled(unmet.key)})
            detail += f"; nodes have {unmet.key}: {wording.some(values)}" if values else f"; no node has {unmet.key}"
        return Finding(detail)

    def _unmet_anywhere(self, term: NodeTerm, snapshot: Snapshot) -> Requirement | None:
        unmet = (each for each in term.labels if not (snapshot.topologies.accepted(each) & snapshot.live).any())
        return next(unmet, None)

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        def unmet(term: NodeTerm) -> list[str]:
            return [
                f"{wording.requirement(each)} (it has {row.labels.get(each.key, 'no such label')})"
                for each in term.labels
                if not each.accepts(row.labels.get(each.key))
            ] + [wording.requirement(each) for each in term.names if not each.accepts(row.name)]

        fewest = min(filter(None, map(unmet, self._alternatives())), key=len, default=None)
        change = f"make it match {', '.join(fewest)}" if fewest else "fill in the empty nodeSelectorTerm"
        is_the_pods_own = self.reason == IsSelected((), ()).reason  # Volumes and profiles select nodes too.
        return change if is_the_pods_own else f"{change}; it {self.reason.removeprefix('node(s) ')}"


def required_by(spec: Spec) -> IsSelected | None:
    return IsSelected(spec.node_selector, spec.node_affinity) if spec.node_selector or spec.node_affinity else None


class PreferredWeight(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    terms: tuple[NodeTerm, ...]

    def one(self, row: Row, snapshot: Snapshot) -> int:
        return sum(term.weight for term in self.terms if term.matches(row.name, row.labels))

    def all(self, snapshot: Snapshot) -> Column:
        weights = np.zeros(snapshot.width)
        for term in self.terms:
            weights += term.weight * snapshot.topologies.in_term(term)
        return weights


class MostPreferred(RelativeScore, frozen=True):
    weight: PreferredWeight

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        return share_of_best(snapshot.cached(self.weight), feasible)


def only_named(spec: Spec) -> IsNamed | None:
    """Upstream's preFilter. Where every term names its nodes, the others are refused before any filter runs."""
    names: set[str] = set()
    for term in spec.node_affinity:
        named = [set(requirement.values) for requirement in term.names if requirement.operator == "In"]
        if not named:
            return None
        names |= set.intersection(*named)
    if not names:
        raise UnplaceableError("pod affinity terms conflict")
    return IsNamed(tuple(sorted(names)), "node(s) didn't satisfy plugin(s) [NodeAffinity]")


class NodeAffinityArgs(Args, frozen=True):
    added_affinity: NodeAffinitySchema | None = None

    def added(self) -> tuple[NodeSelector, tuple[NodeTerm, ...]]:
        return self.added_affinity.parse("addedAffinity") if self.added_affinity else ((), ())

    def errors(self) -> Sequence[InvalidError]:
        try:
            self.added()
        except InvalidError as error:
            return [error]
        return ()


class NodeAffinity(FrameworkPlugin):
    name = "NodeAffinity"
    points = ("preFilter", "filter", "preScore", "score")
    reads_requests = False
    args_type = NodeAffinityArgs
    is_local = True
    wakes_on = (Node,)

    def __init__(self, args: NodeAffinityArgs) -> None:
        required, self._preferred = args.added()
        why = "node(s) didn't match scheduler-enforced node affinity"
        self._enforced = (IsSelected((), required, why),) if required else ()

    @classmethod
    def effective_args(cls, args: NodeAffinityArgs) -> object:
        return args.added()

    def narrow(self, pod: Pod) -> Check | None:
        return only_named(pod.shape.spec) if pod.shape.spec.node_affinity else None

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return self._selections(pod)

    def _selections(self, pod: Pod) -> Sequence[IsSelected]:
        own = required_by(pod.shape.spec)
        return (*self._enforced, own) if own else self._enforced

    def score(self, pod: Pod, snapshot: Snapshot) -> RelativeScore | None:
        terms = self._preferred + pod.shape.spec.node_preferences
        return MostPreferred(PreferredWeight(terms)) if terms else None

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        selections = self._selections(pod)
        return node_turns(old, new, lambda node: all(each.accepts(node.key, node.labels) for each in selections))
