"""Keeps a user's plugin from taking what was not kept for what is absent.

An object that was stored before the plugin was enabled, or by a service with another configuration, lacks its inputs.
"""

from collections.abc import Sequence
from typing import ClassVar

from asched.cluster import rules
from asched.cluster.catalog import Catalog
from asched.cluster.row import Row
from asched.cluster.snapshot import Snapshot
from asched.objects import limits
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.parse.kept import Kept, unknown
from asched.objects.pod import MISSING_OBJECT, Failure, Pod, Spec
from asched.plugins import base
from asched.plugins.hints import node_turns, pod_leaves


def _unknown_of(spec: Spec, keys: tuple[str, ...]) -> tuple[str, ...]:
    return unknown(keys, spec.annotations)


class NodeIsKept(base.Check, frozen=True):
    reads: ClassVar[rules.Reads] = rules.Reads.NODE
    plugin: str
    kept: Kept

    @property
    def reason(self) -> str:
        return f"node(s) were stored without what plugin {self.plugin} reads (send them again)"

    def lacking(self, row: Row) -> list[str]:
        annotations = unknown(self.kept.node_annotations, row.annotations, row.absent_annotations)
        fields = unknown(self.kept.node_status, row.status_fields, row.absent_fields)
        return [*(f"the annotation {key}" for key in annotations), *(f"status.{name}" for name in fields)]

    def one(self, row: Row, snapshot: object) -> bool:
        return not self.lacking(row)


class PodsAreKept(base.Check, frozen=True):
    reads: ClassVar[rules.Reads] = rules.Reads.PODS
    plugin: str
    keys: tuple[str, ...]

    @property
    def reason(self) -> str:
        return f"node(s) had pods stored without what plugin {self.plugin} reads (send those pods again)"

    def lacking(self, row: Row) -> list[str]:
        return [key for key, pod in row.pods.items() if _unknown_of(pod.shape.spec, self.keys)]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return not self.lacking(row)

    def unjudged(self, snapshot: Snapshot) -> rules.Mask:
        return ~snapshot.cached(self)


class Inputs(base.Plugin):
    """A filter that goes by the name of the plugin that it guards, even if that only scores."""

    wakes_on = (Node, Pod)
    wakes_on_arrivals = False

    def __init__(self, name: str, kept: Kept, node_pods: bool) -> None:
        self.name = name  # type: ignore[misc]  # One class serves all plugins.
        self._keys = kept.pod_annotations
        self._of_node = NodeIsKept(name, kept) if kept.node_annotations or kept.node_status else None
        self._of_pods = PodsAreKept(name, self._keys) if node_pods and self._keys else None

    def obstacle(self, pod: Pod) -> Failure | None:
        if not (keys := _unknown_of(pod.shape.spec, self._keys)):
            return None
        message = f"send the pod again: it was stored without what plugin {self.name} reads: {', '.join(keys)}"
        return Failure(MISSING_OBJECT, message[: limits.TEXT])

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[base.Check]:
        return [check for check in (self._of_node, self._of_pods) if check is not None]

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if left := pod_leaves(old, new):
            return self._of_pods is not None and bool(_unknown_of(left.shape.spec, self._keys))
        return node_turns(old, new, self._is_kept)

    def _is_kept(self, node: Node) -> bool:
        return self._of_node is None or not self._of_node.lacking(Row.of(node))
