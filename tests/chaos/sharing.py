"""The audit's own account of gangs and queues, kept from their manifests."""

from collections import Counter, defaultdict
from math import inf

from benchmarks.audit import demands, milli
from benchmarks.manifests import GROUP_LABEL, QUEUE_LABEL, name_of


def gang_of(pod):
    return pod["metadata"]["labels"].get(GROUP_LABEL)


class Sharing:
    """It knows queues that pods name in their label, and groups in Coscheduling's spelling."""

    def __init__(self):
        self.evicted = set()
        """The pods that have been told to stop. They still count in their queues, but no longer in their gangs."""
        self._objects = {"Queue": {}, "PodGroup": {}}
        self._used = defaultdict(Counter)
        """By the label of the pods."""
        self._placed_members = defaultdict(set)

    def put(self, manifest):
        self._objects[manifest["kind"]][name_of(manifest)] = manifest["spec"]

    def delete(self, manifest):
        self._objects[manifest["kind"]].pop(name_of(manifest), None)

    def place(self, pod):
        self._used[pod["metadata"]["labels"].get(QUEUE_LABEL)].update(demands(pod))
        self._placed_members[gang_of(pod)].add(name_of(pod))

    def remove(self, pod):
        self._used[pod["metadata"]["labels"].get(QUEUE_LABEL)].subtract(demands(pod))
        self._placed_members[gang_of(pod)].discard(name_of(pod))

    def minimum(self, gang):
        return self._objects["PodGroup"].get(gang, {}).get("minMember", inf)

    def lacks(self, gang):
        """How many members must be bound together."""
        return max(self.minimum(gang) - len(self._placed_members[gang] - self.evicted), 1)

    def passed_limits(self, pod):
        """If it were placed."""
        queues = self._objects["Queue"]
        for name in self._path(pod["metadata"]["labels"].get(QUEUE_LABEL)):
            if name not in queues:
                yield f"needs queue {name}, which is gone"
                return
            used = sum((each for label, each in self._used.items() if name in self._path(label)), demands(pod))
            for resource, limit in queues[name]["limit"].items():
                if used[resource] > milli(limit):
                    yield f"takes queue {name} past its limit of {limit} {resource}"

    def _path(self, name):
        while name:
            yield name
            name = self._objects["Queue"].get(name, {}).get("parent")
