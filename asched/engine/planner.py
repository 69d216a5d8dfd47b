"""Equal pods share a plan, until a node or another object changes."""

from typing import Generic, TypeVar

from asched.config.configuration import Configuration
from asched.engine.plan import Filters
from asched.objects.pod import Pod, Shape
from asched.snapshot.snapshot import Snapshot

T = TypeVar("T", bound=Filters)
_MAX_KEPT = 4096


class Planner(Generic[T]):
    def __init__(self, kind: type[T], configuration: Configuration, snapshot: Snapshot) -> None:
        self._kind, self._profiles, self._snapshot = kind, configuration.profiles, snapshot
        self._kept: dict[Shape, T | None] = {}
        self._epoch = snapshot.epoch

    def plan(self, pod: Pod) -> T:
        """For a pod with no obstacle."""
        shape, snapshot, kept = pod.shape, self._snapshot, self._kept
        if self._epoch != snapshot.epoch or len(kept) > _MAX_KEPT:
            kept.clear()
            self._epoch = snapshot.epoch
        alike = not (pod.claims or pod.node)
        if not alike or (made := kept.get(shape)) is None:
            made = self._kind(pod, self._profiles[shape.spec.scheduler_name], snapshot)
            if alike:  # Only a shape's second pod keeps it: keeping one-off plans costs more than making them.
                kept[shape] = made if shape in kept else None
        return made
