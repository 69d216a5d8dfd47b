"""Room that is held on nodes for pending pods: a preemptor's while its victims leave, or a reservation."""

from collections.abc import Iterator

from asched.objects.pod import Pod, Shape
from asched.snapshot.row import Row


class HeldRoom:
    """Change it through `Snapshot.hold`, which keeps cached columns up to date."""

    def __init__(self) -> None:
        self.anti_affine = 0
        """How many of the holders forbid other pods beside them."""
        self.reserving: dict[str, Pod] = {}
        """The holders that have a reservation."""
        self.by_shape: dict[Shape, dict[str, str]] = {}
        """Each holder's node, by the holder's key."""
        self._by_pod: dict[str, tuple[Pod, str]] = {}
        self._by_node: dict[str, dict[str, Pod]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_pod)

    def __iter__(self) -> Iterator[Pod]:
        return (pod for pod, _ in self._by_pod.values())

    def of(self, key: str) -> tuple[Pod, str] | None:
        """The pod as it holds room, and the node."""
        return self._by_pod.get(key)

    def against(self, row: Row, priority: float) -> list[Pod]:
        """The pods for which one of this priority must leave room on the row."""
        holders = self._by_node.get(row.name)
        return [pod for pod in holders.values() if pod.shape.priority >= priority] if holders else []

    def add(self, pod: Pod, node: str) -> None:
        self._by_pod[pod.key] = pod, node
        self._by_node.setdefault(node, {})[pod.key] = pod
        self.by_shape.setdefault(pod.shape, {})[pod.key] = node
        self.anti_affine += _is_anti_affine(pod)
        if pod.reserves:
            self.reserving[pod.key] = pod

    def remove(self, key: str) -> None:
        pod, node = self._by_pod.pop(key)
        del self._by_node[node][key]
        if not self._by_node[node]:
            del self._by_node[node]
        del self.by_shape[pod.shape][key]
        if not self.by_shape[pod.shape]:
            del self.by_shape[pod.shape]
        self.anti_affine -= _is_anti_affine(pod)
        self.reserving.pop(key, None)


def _is_anti_affine(pod: Pod) -> bool:
    affinity = pod.shape.spec.pod_affinity
    return bool(affinity and affinity.forbidden)
