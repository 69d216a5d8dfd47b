"""The gangs as the cluster has them, which is behind asched while bindings and deletions are under way."""

from collections.abc import Set

from asched.objects.gangs import Member, PodGroup
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import Seen, SeenGroup, SeenPod


class Gang:
    def __init__(self) -> None:
        self.pods: dict[str, SeenPod] = {}
        """By uid."""
        self.counted: set[str] = set()
        """The uids of those that count towards the minimum: bound or succeeded, and not being deleted."""
        self.victims: dict[str, set[str]] = {}
        """By their preemptor's uid: the members that this bridge has deleted, or may have."""


class Gangs:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self.by_key: dict[str, Gang] = {}
        for pod in mirror.objects["Pod"].values():
            self._observe(None, pod)
        mirror.pod_observers.append(self._observe)

    def of(self, member: Member) -> Gang:
        """An empty one if it has no pods."""
        return self.by_key.get(member.gang) or Gang()

    def group(self, member: Member) -> PodGroup | None:
        if not member.group_kind:
            return PodGroup(member.gang, "", member.minimum)
        seen = self._mirror.objects[member.group_kind].get(member.gang)
        return seen.group if isinstance(seen, SeenGroup) else None

    def lacks(self, member: Member, without: Set[str] = frozenset()) -> int:
        """How many members the gang is below its minimum. One whose group is gone has no minimum."""
        group = self.group(member)
        counted = self.of(member).counted
        return max(group.minimum - len(counted) + len(counted & without), 0) if group else 0

    def _observe(self, old: Seen | None, new: Seen | None) -> None:
        if isinstance(old, SeenPod) and old.gang:
            gang = self.of(old.gang)
            del gang.pods[old.uid]
            gang.counted.discard(old.uid)
        if isinstance(new, SeenPod) and new.gang:
            gang = self.by_key[new.gang.gang] = self.of(new.gang)
            gang.pods[new.uid] = new
            if new.node and not new.deleting:
                gang.counted.add(new.uid)
        if isinstance(old, SeenPod) and old.gang and not self.of(old.gang).pods:
            del self.by_key[old.gang.gang]
