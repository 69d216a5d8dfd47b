"""What a profile's plugins make of one pod, and the column that sums it up."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import ClassVar, NamedTuple, Self

import numpy as np

from asched.config.profile import Profile
from asched.framework.plugin import FrameworkPlugin, UnplaceableError
from asched.framework.rules import REFUSED, Check, FallibleScore, RelativeScore, Rule, Score, Uniform
from asched.objects.pod import Assignment, Failure, Pod
from asched.plugins.fused_resources import Scores, apply_fused
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

_PODS = Reads.PODS  # An enum's member is slow to look up.


class Total(Rule, frozen=True):
    """The weighted sum of some scores where some checks pass, and `REFUSED` elsewhere."""

    vacant: ClassVar[float] = REFUSED
    checks: tuple[Check, ...]
    scores: tuple[tuple[Score, int], ...]

    def _add_one(self, total: float, row: Row, snapshot: Snapshot) -> float:
        for check in self.checks:
            if not check.one(row, snapshot):
                return REFUSED
        for score, weight in self.scores:
            total += score.one(row, snapshot) * weight
        return total


def _add_all(total: Column, checks: Sequence[Check], scores: Scores, snapshot: Snapshot) -> Column:
    passes = total > REFUSED if scores else None  # A score may be anything, even NaN, where there is no node.
    for score, weight in scores:
        if (column := snapshot.answers(score)) is not None:
            total += column if weight == 1 else column * weight
    for check in checks:
        if (column := snapshot.answers(check)) is not None:
            passes = column if passes is None else passes & column
    if passes is not None:
        np.putmask(total, ~passes, REFUSED)
    return total


class NodeTotal(Total, frozen=True):
    """Of the rules that read only the node."""

    reads: ClassVar[Reads] = Reads.NODE

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return self._add_one(0, row, snapshot)

    def all(self, snapshot: Snapshot) -> Column:
        return _add_all(np.where(snapshot.live, 0, REFUSED), self.checks, self.scores, snapshot)


class RowTotal(Total, frozen=True):
    """Adds the rules that read the node's pods too."""

    reads: ClassVar[Reads] = Reads.PODS
    often_unique: ClassVar[bool] = True
    of_node: NodeTotal

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return self._add_one(snapshot.cached(self.of_node).item(row.index), row, snapshot)

    def all(self, snapshot: Snapshot) -> Column:
        return _add_all(*apply_fused(snapshot.cached(self.of_node), self.checks, self.scores, snapshot), snapshot)

    def with_checks(self, of_node: tuple[Check, ...], of_pods: tuple[Check, ...]) -> "RowTotal":
        """Itself if it has those already, since the cache finds a rule that it has seen much faster."""
        if of_node == self.of_node.checks and of_pods == self.checks:
            return self
        return RowTotal(of_pods, self.scores, NodeTotal(of_node, self.of_node.scores))


class Filters:
    """The hard rules for one pod. They hold until the snapshot's epoch changes."""

    __slots__ = ("_given", "checks", "priority", "unplaceable")

    def __init__(self, pod: Pod, profile: Profile, snapshot: Snapshot, like: Self | None = None) -> None:
        """`like` is of a pod that differs only in its claims or, if this one has none, only in size.

        Then only the plugins that read the difference are asked again.
        """
        self.priority = pod.shape.priority
        self._given: list[tuple[FrameworkPlugin, Sequence[Check]]] = []
        self.unplaceable: tuple[FrameworkPlugin, UnplaceableError] | None = None
        try:
            if like:
                self._given += like._given
                for index, (plugin, _) in enumerate(like._given):
                    if plugin.reads_claims if pod.claims else plugin.reads_requests:
                        self._given[index] = plugin, plugin.checks(pod, snapshot)
            else:
                for plugin in profile.narrowers:
                    if (first := plugin.narrow(pod)) is not None:
                        self._given.append((plugin, (first,)))
                for plugin in profile.filters:
                    if (checks := plugin.checks(pod, snapshot)) or plugin.reads_claims:
                        self._given.append((plugin, checks))
        except UnplaceableError as error:
            self.unplaceable = plugin, error.with_traceback(None)
        self.checks: list[Check] = []
        for _, checks in self._given:
            self.checks += checks

    @property
    def stages(self) -> Iterator[tuple[FrameworkPlugin, Sequence[Check]]]:
        """In order. A node reports the first stage that it fails, with each of that stage's reasons."""
        for plugin, checks in self._given:
            if checks and plugin.gives_every_reason:
                yield plugin, checks
            else:
                for check in checks:
                    yield plugin, (check,)

    def narrowed_to(self, rows: Mask, snapshot: Snapshot) -> "Filters":
        """The same verdicts on these rows, without the checks of the node alone that they all pass."""
        narrowed = copy(self)
        narrowed._given = [
            (plugin, [check for check in checks if check.reads != Reads.NODE or (rows > snapshot.cached(check)).any()])
            for plugin, checks in self._given
        ]
        narrowed.checks = [check for _, checks in narrowed._given for check in checks]
        return narrowed

    def with_check(self, plugin: FrameworkPlugin, check: Check) -> Self:
        """One more check of the node alone, which comes first."""
        extended = copy(self)
        extended._given = [(plugin, (check,)), *self._given]
        extended.checks = [check, *self.checks]
        return extended

    def pass_on(self, row: Row, snapshot: Snapshot) -> bool:
        for check in self.checks:  # noqa: SIM110 - a generator costs more than most checks.
            if not check.one(row, snapshot):
                return False
        return True

    def reserve(self, row: Row, snapshot: Snapshot) -> tuple[Assignment, ...]:
        assigned: tuple[Assignment, ...] = ()
        for check in self.checks:
            if check.reserves:
                assigned += check.reserve(row, snapshot)
        return assigned


class Wide(NamedTuple):
    """The rules of a plan that look beyond one row."""

    checks: list[Check]
    scores: list[tuple[Score, int]]
    relative_scores: list[tuple[RelativeScore, int]]
    fallible_scores: list[FallibleScore]

    def applies(self, snapshot: Snapshot) -> bool:
        """Whether anything but the rows' own totals bears on the choice."""
        for check in self.checks:
            if check.all(snapshot) is not None:
                return True
        for score, _ in self.relative_scores:
            if score.applies(snapshot):
                return True
        return bool(self.scores or self.fallible_scores or snapshot.held)


class Plan(Filters):
    """The scores as well, with all rules sorted by what they read."""

    __slots__ = ("failed", "is_resized", "ratings", "row_total", "wide")
    row_total: RowTotal
    wide: Wide

    def __init__(self, pod: Pod, profile: Profile, snapshot: Snapshot, like: Self | None = None) -> None:
        super().__init__(pod, profile, snapshot, like)
        self.is_resized: bool = like is not None and (like.is_resized or not pod.claims)
        self.failed: tuple[tuple[object, ...], Failure] | None = None
        """The last failure, after the snapshot's version then and all that decides whom the pod may evict."""
        self.ratings: list[tuple[FrameworkPlugin, Score | RelativeScore, int]] = []
        if like and not pod.claims:
            self._resize(like, pod, snapshot)
            return
        checks: tuple[list[Check], ...] = ([], [], [])  # Indexed by `Reads`.
        for check in self.checks:
            checks[check.reads].append(check)
        node_checks, pod_checks, wide_checks = tuple(checks[0]), tuple(checks[1]), checks[2]
        if like and not any(plugin.score(pod, snapshot) for plugin in profile.claim_scorers):
            self.ratings = like.ratings
            self.wide = Wide(wide_checks, *like.wide[1:])
            self.row_total = like.row_total.with_checks(node_checks, pod_checks)
            return
        relative: list[tuple[RelativeScore, int]] = []
        scores: tuple[list[tuple[Score, int]], ...] = ([], [], [])
        for plugin, weight in profile.scorers:
            if (rating := plugin.score(pod, snapshot)) is not None:
                self.ratings.append((plugin, rating, weight))
                if isinstance(rating, RelativeScore):
                    relative.append((rating, weight))
                elif type(rating) is not Uniform:  # It would raise every total alike.
                    scores[rating.reads].append((rating, weight))
        (node_scores, pod_scores, wide_scores) = scores
        fallible = [rating for _, rating, _ in self.ratings if isinstance(rating, FallibleScore)]
        self.wide = Wide(wide_checks, wide_scores, relative, fallible)
        self.row_total = RowTotal(pod_checks, tuple(pod_scores), NodeTotal(node_checks, tuple(node_scores)))

    def with_check(self, plugin: FrameworkPlugin, check: Check) -> Self:
        extended = super().with_check(plugin, check)
        total = self.row_total
        extended.row_total = total.with_checks((check, *total.of_node.checks), total.checks)
        extended.failed = None
        return extended

    def _resize(self, like: Self, pod: Pod, snapshot: Snapshot) -> None:
        """Only relative scores and rules that read the node's pods may depend on a pod's size. The rest is shared."""
        scores = []
        self.wide = like.wide
        self.ratings += like.ratings
        for index, (plugin, rating, weight) in enumerate(like.ratings):
            if plugin.reads_requests:
                rating = plugin.score(pod, snapshot) or rating
                self.ratings[index] = plugin, rating, weight
                if isinstance(rating, RelativeScore):
                    relative = [(each, its) for _, each, its in self.ratings if isinstance(each, RelativeScore)]
                    self.wide = like.wide._replace(relative_scores=relative)
            if type(rating) is not Uniform and isinstance(rating, Score) and rating.reads is _PODS:
                scores.append((rating, weight))
        checks = [check for check in self.checks if check.reads is _PODS]
        self.row_total = RowTotal(tuple(checks), tuple(scores), like.row_total.of_node)
