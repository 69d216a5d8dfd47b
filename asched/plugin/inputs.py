"""Keeps a user's plugin from taking what was not kept for what is absent.

An object that was stored before the plugin was enabled, or by a service with another configuration, lacks its inputs.
"""

from collections.abc import Sequence
from typing import ClassVar

from asched.framework import wording
from asched.framework.hints import node_turns, pod_leaves
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, Finding
from asched.objects import limits
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.parse.plugin_inputs import PluginInputs, unknown
from asched.objects.pod import MISSING_OBJECT, Failure, Pod
from asched.snapshot import columns
from asched.snapshot.columns import Mask
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


class NodeHasInputs(Check, frozen=True):
    reads: ClassVar[columns.Reads] = columns.Reads.NODE
    plugin: str
    inputs: PluginInputs

    @property
    def reason(self) -> str:
        return f"node(s) were stored without what plugin {self.plugin} reads (send them again)"

    def lacking(self, row: Row) -> list[str]:
        annotations = unknown(self.inputs.node_annotations, row.annotations, row.absent_annotations)
        fields = unknown(self.inputs.node_status, row.status_fields, row.absent_fields)
        return [*(f"the annotation {key}" for key in annotations), *(f"status.{name}" for name in fields)]

    def one(self, row: Row, snapshot: object) -> bool:
        return not self.lacking(row)

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        lacking = dict.fromkeys(each for row in rows for each in self.lacking(row))
        return Finding(f"nothing is known of {wording.some(list(lacking))}")

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return f"send the node again, for plugin {self.plugin}"


class PodsHaveInputs(Check, frozen=True):
    reads: ClassVar[columns.Reads] = columns.Reads.PODS
    plugin: str
    keys: tuple[str, ...]

    @property
    def reason(self) -> str:
        return f"node(s) had pods stored without what plugin {self.plugin} reads (send those pods again)"

    def lacking(self, row: Row) -> list[str]:
        return [key for key, pod in row.pods.items() if unknown(self.keys, pod.shape.spec.annotations)]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return not self.lacking(row)

    def unjudged(self, snapshot: Snapshot) -> Mask:
        return ~snapshot.cached(self)

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        return Finding(pods=[key for row in rows for key in self.lacking(row)])

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return f"send {wording.some(self.lacking(row))} again, for plugin {self.plugin}"


class Inputs(FrameworkPlugin):
    """A filter that goes by the name of the plugin that it guards, even if that only scores."""

    wakes_on = (Node, Pod)
    wakes_on_arrivals = False

    def __init__(self, name: str, inputs: PluginInputs, node_pods: bool) -> None:
        self.name = name  # type: ignore[misc]  # One class serves all plugins.
        self._keys = inputs.pod_annotations
        self._of_node = NodeHasInputs(name, inputs) if inputs.node_annotations or inputs.node_status else None
        self._of_pods = PodsHaveInputs(name, self._keys) if node_pods and self._keys else None

    def obstacle(self, pod: Pod) -> Failure | None:
        if not (keys := unknown(self._keys, pod.shape.spec.annotations)):
            return None
        message = f"send the pod again: it was stored without what plugin {self.name} reads: {', '.join(keys)}"
        return Failure(MISSING_OBJECT, message[: limits.TEXT])

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return [check for check in (self._of_node, self._of_pods) if check is not None]

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if left := pod_leaves(old, new):
            return self._of_pods is not None and bool(unknown(self._keys, left.shape.spec.annotations))
        return node_turns(old, new, self._is_kept)

    def _is_kept(self, node: Node) -> bool:
        return self._of_node is None or not self._of_node.lacking(Row.of(node))
