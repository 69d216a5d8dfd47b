"""Changes that name only what they change. Whoever holds the object applies them, so no other change is lost."""

from collections.abc import Mapping

from msgspec.structs import replace

from asched.objects.base import Object
from asched.objects.errors import InvalidError, quote
from asched.objects.node import Node
from asched.objects.pod import Pod, Shape
from asched.objects.taints import CORDON, Taint


class Patch(Object, frozen=True):
    labels: dict[str, str | None]
    """None removes a label."""
    overwrite: bool = True
    """If not, a patch that would give a label or a taint another value does nothing at all."""

    def _relabelled(self, labels: Mapping[str, str]) -> dict[str, str]:
        for key, value in self.labels.items():
            if not self.overwrite and value is not None and labels.get(key, value) != value:
                raise InvalidError(f"metadata.labels[{key}]", f"already has the value {quote(labels[key])}")
        return {key: value for key, value in {**labels, **self.labels}.items() if value is not None}


class NodePatch(Patch, frozen=True):
    """The nodes service applies it, so LOG has only the result."""

    unschedulable: bool | None = None
    taints: tuple[Taint, ...] = ()
    removed_taints: tuple[Taint, ...] = ()
    """Their values do not count, and an empty effect stands for all."""

    def applied_to(self, node: Node | None) -> Node:
        if node is None or (node.uid and self.uid not in ("", node.uid)):
            raise InvalidError("metadata.uid" if node else "metadata.name", f"there is no such node {quote(self.key)}")
        # A dump of a cordoned Kubernetes node has the cordon as a taint too.
        removed = (*self.removed_taints, CORDON) if self.unschedulable is False else self.removed_taints
        gone = {(each.key, each.effect) for each in removed}
        taints = {(each.key, each.effect): each for each in node.taints}
        taints = {pair: each for pair, each in taints.items() if pair not in gone and (each.key, "") not in gone}
        for taint in self.taints:
            if not self.overwrite and (held := taints.get((taint.key, taint.effect), taint)) != taint:
                raise InvalidError(
                    "spec.taints", f"{taint.key}:{taint.effect} already has the value {quote(held.value)}"
                )
            taints[taint.key, taint.effect] = taint
        return replace(
            node,
            labels=self._relabelled(node.labels),
            taints=tuple(taints.values()),
            unschedulable=node.unschedulable if self.unschedulable is None else self.unschedulable,
        )


class PodPatch(Patch, frozen=True):
    def applied_to(self, pod: Pod) -> Pod:
        """The pod as its producer would send it again."""
        sent = pod.sent or pod.shape
        return replace(pod, shape=Shape.of(sent.namespace, self._relabelled(sent.labels), sent.owner, sent.spec))


class Cancel(Object, frozen=True):
    """Asks a pod to stop. It holds its room until its node reports the end."""


class EvictionRequest(Object, frozen=True):
    """Asks a pod to stop, if its disruption budget allows."""

    binding: int = 0
    """If given, the request counts only for this binding."""
