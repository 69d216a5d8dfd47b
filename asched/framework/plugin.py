"""The base class of asched's own plugins. Users' plugins reach it through `asched.plugin`.

A plugin turns a pod into rules: `Check`s that rule nodes out, and a `Score` that rates those left. The engine asks it
once per shape, and again after any node or other object changes. So `checks` and `score` may look at nodes and objects
to decide which rules apply, but whatever depends on placed pods belongs inside the rules.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from asched.framework.rules import Check, RelativeScore, Score
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.pod import UNSCHEDULABLE, Failure, Pod
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


class UnplaceableError(Exception):
    """Raised by a plugin's `checks` when no node need be looked at."""

    def __init__(self, message: str, reason: str = UNSCHEDULABLE) -> None:
        super().__init__(message)
        self.reason = reason


class Args(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A plugin's `pluginConfig`."""

    def errors(self) -> Sequence[InvalidError]:
        return ()


class FrameworkPlugin:
    name: ClassVar[str]
    points: ClassVar[tuple[str, ...]]
    """The extension points at which it can be enabled."""
    args_type: ClassVar[type[Args]] = Args
    wakes_on: ClassVar[tuple[type[Object], ...]] = ()
    """The kinds of object whose changes could help a pod that this plugin refused."""
    wakes_on_arrivals: ClassVar[bool] = True
    """False if, of pods, only one that leaves, or changes what it holds, could help. Every binding is an arrival."""
    is_local: ClassVar[bool] = False
    """Its checks read only one node's labels, taints, room and pods, so the queue itself sees when they pass."""
    gives_every_reason: ClassVar[bool] = False
    """A node reports all of this plugin's checks that fail, and not just the first."""
    reads_requests: ClassVar[bool | None] = None
    """How its rules depend on the amounts that a pod requests, so that pods that differ only in size can share a plan.

    False: not at all. True: the amounts only fill in relative scores and rules that read the node's pods. None: in any
    way, as a user's plugin may, and then its profile shares nothing.
    """
    reads_claims: ClassVar[bool] = False
    """Its rules depend on a pod's claims, so it is asked again for each pod that has any."""

    def __init__(self, args: Args) -> None:
        pass

    @classmethod
    def effective_args(cls, args: Any) -> object:
        """What of its args bears on decisions, with defaults filled in. Processes compare a digest of it."""
        return args

    def obstacle(self, pod: Pod) -> Failure | None:
        """What keeps the pod waiting whatever the nodes are like."""
        return None

    def least_room(self, pod: Pod) -> Mapping[str, int]:
        """How much its checks need a node to have free, by resource."""
        return {}

    def narrow(self, pod: Pod) -> Check | None:
        """A check that comes before every plugin's others, as the result of upstream's preFilter does."""
        return None

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return ()

    def score(self, pod: Pod, snapshot: Snapshot) -> Score | RelativeScore | None:
        return None

    def details(self, pod: Pod, catalog: Catalog) -> Iterable[str]:
        """For a pod that it has refused: clauses that name what kube-scheduler's message leaves unnamed."""
        return ()

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        """The queueing hint, for a change to one of `wakes_on`. For pods, None means "not on a node"."""
        return True
