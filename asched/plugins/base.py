"""The plugin framework.

A plugin turns a pod into rules: `Check`s that rule nodes out, and a `Score` that rates those left. The engine asks it
once per shape, and again after any node or other object changes. So `checks` and `score` may look at nodes and objects
to decide which rules apply, but whatever depends on placed pods belongs inside the rules.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct

from asched.cluster.catalog import Catalog
from asched.cluster.row import Row
from asched.cluster.rules import Column, Mask, Reads, Rule
from asched.cluster.snapshot import Snapshot
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.pod import UNSCHEDULABLE, Failure, Pod, VolumeChoices

MAX_SCORE = 100


class Check(Rule, frozen=True):
    """One reason for which a node may be refused.

    A check that reads the cluster may answer None for all rows: every node passes, whichever pods leave.
    """

    dtype: ClassVar[type[np.generic]] = np.bool_
    evictable: ClassVar[bool] = False
    """Whether evicting pods from a refused node might make it pass."""

    if TYPE_CHECKING:

        @property
        def reason(self) -> str: ...

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        raise NotImplementedError

    def worded_for(self, row: Row, snapshot: Snapshot) -> "Check":
        """The same check, with the reason for which it refuses this row."""
        return self

    def by_reason(self, rows: Mask, snapshot: Snapshot) -> Iterable[tuple["Check", Mask]]:
        """The same for many refused rows."""
        return ((self, rows),)

    def unjudged(self, snapshot: Snapshot) -> Mask | None:
        """The rows that it refuses for want of an answer. That is no cause to evict, so preemption leaves them."""
        return None

    def reachable(self, snapshot: Snapshot) -> Mask | bool:
        """The rows that might pass once pods are evicted."""
        return self.evictable

    def after_evicting(self, snapshot: Snapshot, priority: int, up_to: int) -> Mask | None:
        """The rows that pass with their nominees of at least `priority`, and without their pods of at most `up_to`.

        It only saves preemption time: with None, rows are tried one by one. A check that reads the cluster may let
        rows through that would fail.
        """
        return None

    def fewest_victims(self, snapshot: Snapshot, priority: int) -> Column | None:
        """A lower bound per row. It too only saves time."""
        return None

    def reserve(self, row: Row, snapshot: Snapshot) -> VolumeChoices:
        """The volumes that the pod takes by going to this row."""
        return ()


class Score(Rule, frozen=True):
    """Rates a node by itself, in whole numbers from 0 to 100."""

    def one(self, row: Row, snapshot: Snapshot) -> float:
        raise NotImplementedError


class FallibleScore(Score, frozen=True):
    """It may fail on a node, which then scores 0."""

    def confirm(self, chosen: Row, snapshot: Snapshot) -> None:
        """Raises if it failed on every node, since no one node's data is then to blame."""
        raise NotImplementedError

    def faults(self, rows: Mask, snapshot: Snapshot) -> dict[str, str]:
        """By name, the error on each of these rows on which it failed."""
        raise NotImplementedError


class Uniform(Score, frozen=True):
    """The same for every node, so it costs nothing."""

    reads: ClassVar[Reads] = Reads.NODE
    value: int

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return self.value


class Ranking(Struct, frozen=True):
    """Rates the feasible nodes against each other."""

    def applies(self, snapshot: Snapshot) -> bool:
        """False skips it, and lets the engine skip the work that only rankings need."""
        return True

    def rank(self, snapshot: Snapshot, feasible: Mask) -> Column:
        """A new array of whole numbers, from 0 to 100 on the feasible rows and finite on the others."""
        raise NotImplementedError


class UnplaceableError(Exception):
    """Raised by a plugin's `checks` when no node need be looked at."""

    def __init__(self, message: str, reason: str = UNSCHEDULABLE) -> None:
        super().__init__(message)
        self.reason = reason


class Args(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A plugin's `pluginConfig`."""

    def errors(self) -> Sequence[InvalidError]:
        return ()


class Plugin:
    name: ClassVar[str]
    points: ClassVar[tuple[str, ...]]
    """The extension points at which it can be enabled."""
    args_type: ClassVar[type[Args]] = Args
    wakes_on: ClassVar[tuple[type[Object], ...]] = ()
    """The kinds of object whose changes could help a pod that this plugin refused."""
    wakes_on_arrivals: ClassVar[bool] = True
    """False if, of pods, only one that leaves, or changes what it holds, could help. Every binding is an arrival."""
    gives_every_reason: ClassVar[bool] = False
    """A node reports all of this plugin's checks that fail, and not just the first."""
    is_opaque: ClassVar[bool] = False
    """Whether it may make anything of the amounts that a pod requests. If not, they only fill in its `PODS` rules."""

    def __init__(self, args: Args) -> None:
        pass

    @classmethod
    def essence(cls, args: Any) -> object:
        """What of its args bears on decisions, with defaults filled in. Processes compare a digest of it."""
        return args

    def obstacle(self, pod: Pod) -> Failure | None:
        """What keeps the pod waiting whatever the nodes are like."""
        return None

    def narrow(self, pod: Pod) -> Check | None:
        """A check that comes before every plugin's others, as the result of upstream's preFilter does."""
        return None

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return ()

    def score(self, pod: Pod, snapshot: Snapshot) -> Score | Ranking | None:
        return None

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        """The queueing hint, for a change to one of `wakes_on`. For pods, None means "not on a node"."""
        return True


def share_of_best(raw: Column, feasible: Mask) -> Column:
    """Upstream's default normalisation: the highest feasible value becomes 100."""
    scaled: Column = np.where(feasible, raw, 0)
    if highest := scaled.max():
        scaled *= MAX_SCORE
        scaled /= highest
        np.floor(scaled, out=scaled)
    return scaled


def extremes(raw: Column, among: Mask) -> tuple[float, float]:
    values = raw.compress(among)  # Faster than indexing by the mask, as `argmin` is than `min`.
    return (values.item(values.argmin()), values.item(values.argmax())) if len(values) else (0, 0)
