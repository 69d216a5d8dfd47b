"""Whether a change could help a pod that failed. The plugins that refused it say so.

Room that frees on one node is no hint: the queue offers it to the first pod in line that fits there.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from asched.config.configuration import Configuration
from asched.framework.hints import pod_leaves, widens
from asched.framework.plugin import FrameworkPlugin
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import UNSCHEDULABLE, Failure, Pod
from asched.plugins.gang_topology import GANG_TOPOLOGY
from asched.state.catalog import Catalog
from asched.state.lifecycle import Change

ARRIVAL = "arrival"
WIDENING = "widening"
SPARED = "spared"

Topic = type[Object] | str
"""The kind of object that changed, or one of the three above. Any change by which a pod frees nothing is an arrival."""


class Hint(NamedTuple):
    topic: Topic
    old: Object | None
    new: Object | None


def hints_of(changes: Iterable[Change]) -> Iterator[Hint]:
    """To plugins, a pod exists only while it is on a node."""
    for old, new in changes:
        if not isinstance(either := old or new, Pod):
            assert either is not None
            yield Hint(type(either), old, new)
            if widens(old, new):
                yield Hint(WIDENING, old, new)
            continue
        assert isinstance(old, Pod | None) and isinstance(new, Pod | None)
        before, after = old if old and old.placed else None, new if new and new.placed else None
        if before and after and before.terminating and not after.terminating:
            yield Hint(SPARED, before, after)
        if before or after:
            yield Hint(Pod if pod_leaves(before, after) else ARRIVAL, before, after)


class Interest:
    """What one failure waits for. Equal pods that failed equally share one."""

    def __init__(self, pods: Sequence[Pod], failure: Failure, configuration: Configuration) -> None:
        """The pod that failed comes first, and then the other kinds of member if it failed for its gang."""
        self._pods = pods
        self._pod = pod = pods[0]
        self._nodes = {each.nominated for each in pods if each.nominated}
        self._crowded = failure.crowded
        profile = configuration.profiles.get(pod.shape.spec.scheduler_name)
        self.topics: dict[Topic, list[FrameworkPlugin]] = {}
        for plugin in profile.filters if profile else ():
            if plugin.name in failure.plugins:
                self.add(plugin)
        self._any_node = failure.reason == UNSCHEDULABLE and not failure.plugins  # There were no nodes.
        if self._any_node or self._nodes:
            self.topics.setdefault(Node, [])
        self._lacks_domain = GANG_TOPOLOGY.name in failure.plugins and not failure.crowded
        if self._lacks_domain:
            self.topics.setdefault(WIDENING, [])
        if self._nodes:
            self.topics.setdefault(Pod, [])
            self.topics[SPARED] = []

    @staticmethod
    def key(pod: Pod, failure: Failure) -> tuple[object, ...]:
        causes = failure.reason, failure.plugins, failure.crowded, failure.may_reserve
        return pod.shape, pod.claims, pod.deadline_s, pod.gang and pod.gang.gang, pod.nominated, pod.reserves, *causes

    def add(self, plugin: FrameworkPlugin) -> None:
        """The plugin has refused the pod somewhere."""
        topics: tuple[Topic, ...] = plugin.wakes_on
        if plugin.is_local:  # A pod that no node suits needs an attempt to learn that one does, if that one is full.
            topics = () if self._crowded else (WIDENING,)
        elif Pod in topics and plugin.wakes_on_arrivals:
            topics += (ARRIVAL,)
        for topic in topics:
            if plugin not in (plugins := self.topics.setdefault(topic, [])):
                plugins.append(plugin)

    def is_helped_by_any(self, changes: Iterable[Change], catalog: Catalog) -> bool:
        hints = (hint for hint in hints_of(changes if self.topics else ()) if hint.topic in self.topics)
        return any(self.is_helped_by(hint, catalog) for hint in hints)

    def is_helped_by(self, hint: Hint, catalog: Catalog) -> bool:
        topic, old, new = hint
        if (plugins := self.topics.get(topic)) is None:
            return False
        if topic == SPARED:  # It may have been waiting for that pod to leave.
            return isinstance(old, Pod) and old.node in self._nodes
        if (topic is Node and self._any_node) or (topic == WIDENING and self._lacks_domain):
            return True
        if self._nodes and self._bears_on_nomination(old, new):
            return True
        try:
            return any(plugin.could_help(pod, old, new, catalog) for plugin in plugins for pod in self._pods)
        except Exception:  # A needless attempt is safe, and a user's plugin must not stop the queue.
            return True

    def _bears_on_nomination(self, old: Object | None, new: Object | None) -> bool:
        """Whether the change may void the pod's nomination, which only another attempt can clear."""
        if isinstance(old, Pod):  # A reservation's forecast is kept up to date by the offers.
            return old.node in self._nodes and not self._pod.reservation and pod_leaves(old, new) is not None
        return isinstance(old, Node) and old.key in self._nodes
