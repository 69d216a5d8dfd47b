"""Gangs and queues as the documentation describes them. It imports nothing of asched."""

from math import inf
from typing import NamedTuple


class Sharing(NamedTuple):
    minimums: dict[str, int]
    queues: dict
    succeeded: dict[str, int]
    """By gang."""

    def lacks(self, gang, pods):
        """How many members must be bound together."""
        running = sum(live.sent.gang == gang and bool(live.node) and not live.terminating for live in pods.values())
        return max(self.minimums.get(gang, inf) - running - self.succeeded.get(gang, 0), 0) if gang else 0

    def path(self, name):
        """The queue and those above it, or None if one of them is missing."""
        path = []
        while name in self.queues:
            path.append(name)
            name = self.queues[name].parent
        return None if name else path

    def yields_to(self, pod, holder):
        """Whether the holder is of the pod's own gang, or the pod has a quota that the holder does not share."""
        own = set(self.path(pod.queue) or ()) - set(self.path(holder.queue) or ())
        has_quota = any(self.queues[name].quota_milli for name in own)
        return (pod.gang and pod.gang == holder.gang) or (has_quota and pod.priority == holder.priority)

    def held_back(self, pod, pods):
        """What its queue has against binding the pod beside these, or None."""
        if (path := self.path(pod.queue)) is None:
            return "a queue that is missing"
        for name in path:
            inside = (live.sent for live in pods.values() if live.node and name in (self.path(live.sent.queue) or ()))
            limit = self.queues[name].limit_milli
            if pod.cpu_milli and limit is not None and pod.cpu_milli + sum(each.cpu_milli for each in inside) > limit:
                return f"the limit of {name}"
        return None
