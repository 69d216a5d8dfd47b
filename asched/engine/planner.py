"""Equal pods share a plan until a node or another object changes. Those of other sizes or claims share most of it."""

from typing import Generic, TypeVar

from msgspec.structs import replace

from asched.config.configuration import Configuration
from asched.engine.lookalikes import Lookalikes
from asched.engine.plan import Filters
from asched.objects.pod import Pod, Shape
from asched.plugins.gang_topology import GANG_TOPOLOGY
from asched.snapshot.snapshot import Snapshot

T = TypeVar("T", bound=Filters)
_MAX_CACHED = 4096


class Planner(Generic[T]):
    def __init__(self, kind: type[T], configuration: Configuration, snapshot: Snapshot) -> None:
        self._kind = kind
        self._profiles = configuration.profiles
        self._snapshot = snapshot
        self._cached: dict[Shape, T | None] = {}
        self._last: tuple[Shape, T] | None = None
        self._lookalikes = Lookalikes(snapshot)
        self._epoch = snapshot.epoch

    def plan(self, pod: Pod) -> T:
        """For a pod with no obstacle."""
        if pod.gang and (confinement := self._snapshot.gangs.confinement(pod)):
            return self.plan(replace(pod, gang=None)).with_check(GANG_TOPOLOGY, GANG_TOPOLOGY.check(confinement))
        shape = pod.shape
        snapshot = self._snapshot
        cached = self._cached
        if self._epoch != snapshot.epoch or len(cached) > _MAX_CACHED:
            cached.clear()
            self._lookalikes.clear()
            self._last = None
            self._epoch = snapshot.epoch
        if pod.claims or pod.node:  # These are not in its shape.
            return self._own_plan(pod)
        if (made := cached.get(shape)) is None:
            is_new_size = self._last and shape not in cached and shape.differs_only_in_size(self._last[0])
            like = self._last[1] if self._last and is_new_size else None
            profile = self._profiles[shape.spec.scheduler_name]
            is_new = like is None and shape not in cached and profile.can_share_plans  # A user's plugin reads labels.
            if is_new and (earlier := self._lookalikes.earlier(shape)) is not shape:
                cached[shape] = None
                return cached.get(earlier) or self.plan(replace(pod, shape=earlier))
            made = self._kind(pod, profile, snapshot, like)
            self._last = (shape, made) if profile.can_share_plans and not made.unplaceable else None
            # Only a shape's second pod caches it: keeping one-off plans costs more than making them.
            cached[shape] = made if shape in cached else None
        return made

    def _own_plan(self, pod: Pod) -> T:
        profile = self._profiles[pod.shape.spec.scheduler_name]
        if profile.can_share_plans and not pod.node:
            like = self._cached.get(pod.shape) or self.plan(replace(pod, claims=()))
            if not (like.unplaceable or (made := self._kind(pod, profile, self._snapshot, like)).unplaceable):
                return made
        return self._kind(pod, profile, self._snapshot)
