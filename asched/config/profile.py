"""A profile: the plugins that decide for one scheduler name."""

from dataclasses import dataclass
from functools import cached_property

from asched.framework.plugin import FrameworkPlugin
from asched.objects.pod import Pod


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    filters: tuple[FrameworkPlugin, ...]
    """In the order in which they run. A plugin that also scores is the same instance there."""
    scorers: tuple[tuple[FrameworkPlugin, int], ...]
    """Each with its weight."""
    gates: bool
    """Whether scheduling gates hold a pod back."""
    preempts: bool
    patience_s: float = 0
    """How long a reservation may make no progress. With 0, its pods reserve nothing."""

    @cached_property
    def obstructors(self) -> tuple[FrameworkPlugin, ...]:
        """The few filters that have an `obstacle` to ask."""
        return tuple(plugin for plugin in self.filters if type(plugin).obstacle is not FrameworkPlugin.obstacle)

    @cached_property
    def narrowers(self) -> tuple[FrameworkPlugin, ...]:
        """The few filters that have a `narrow` to ask."""
        return tuple(plugin for plugin in self.filters if type(plugin).narrow is not FrameworkPlugin.narrow)

    @cached_property
    def claim_scorers(self) -> tuple[FrameworkPlugin, ...]:
        return tuple(plugin for plugin, _ in self.scorers if plugin.reads_claims)

    def least_room(self, pod: Pod) -> dict[str, int]:
        """How much a node must have free for the pod, by resource."""
        return {resource: amount for plugin in self.filters for resource, amount in plugin.least_room(pod).items()}

    @cached_property
    def can_share_plans(self) -> bool:
        return all(plugin.reads_requests is not None for plugin in (*self.filters, *(each for each, _ in self.scorers)))
