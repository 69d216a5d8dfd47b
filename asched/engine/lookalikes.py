"""Shapes that differ only in labels or owners that no selector tells apart, as the pods of an indexed Job do."""

from asched.objects.pod import Shape, Spec
from asched.objects.selectors import Selector, matches
from asched.plugins.groups import controller_of, services_of
from asched.snapshot.snapshot import Snapshot


class Lookalikes:
    """Valid until the snapshot's epoch changes. The built-in plugins give such shapes rules with the same answers."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._last: dict[tuple[bytes, str], Shape] = {}
        """By spec and namespace."""

    def clear(self) -> None:
        self._last.clear()

    def earlier(self, shape: Shape) -> Shape:
        """One that was asked about before and can stand in for this one in an attempt now, or else itself."""
        key = shape.spec_key, shape.namespace
        if (other := self._last.get(key)) is None or not self._are_alike(shape, other):
            other = self._last[key] = shape
        return other

    def _are_alike(self, shape: Shape, other: Shape) -> bool:
        snapshot = self._snapshot
        if snapshot.held.anti_affine:  # The terms of pods that hold room are in no index.
            return False
        controller = controller_of(shape, snapshot)
        return (
            controller == controller_of(other, snapshot)
            and services_of(shape, snapshot) == services_of(other, snapshot)
            and snapshot.terms.aimed_at(shape) == snapshot.terms.aimed_at(other)
            and all(
                matches(each, shape.labels) == matches(each, other.labels)
                for each in (controller, *_selectors_of(shape.spec))
            )
        )


def _selectors_of(spec: Spec) -> list[Selector | None]:
    selectors = [spread.selector for spread in spec.spread]
    if affinity := spec.pod_affinity:
        selectors += [term.pods.labels for term in affinity.required + affinity.forbidden + affinity.preferred]
    return selectors
