"""The tree of queues, and which queue a pod belongs to."""

from collections.abc import Mapping

from asched.objects.pod import Shape
from asched.objects.queues import DEFAULT_QUEUE, QUEUE_LABEL, Queue

ROOT = ""
_MOST_LEVELS = 16

Path = tuple[str, ...]
"""A leaf, and then each queue above it."""
Source = tuple[str, str]
"""All of a pod that decides its queue: its namespace, and its label or ""."""


def source_of(shape: Shape) -> Source:
    return shape.namespace, shape.labels.get(QUEUE_LABEL, "")


class QueueTree:
    """It never changes. The pods of a queue that has children form a leaf of their own beside those, `NAME/`."""

    def __init__(self, given: Mapping[str, Queue]) -> None:
        self.queues = {DEFAULT_QUEUE: Queue(DEFAULT_QUEUE, "", {}, {}), **dict(sorted(given.items()))}
        self.faults: dict[str, str] = {}
        """Why a queue takes no pods. It stands at the top meanwhile, with those that run in it."""
        self.children: dict[str, list[str]] = {}
        self.paths = {name: self._path(name) for name in self.queues}
        """From each queue up. A leaf's own is among them."""
        for name, path in self.paths.items():
            self.children.setdefault(path[1] if len(path) > 1 else ROOT, []).append(name)
        for name in [name for name in self.children if name != ROOT]:
            self.children[name].append(own := f"{name}/")
            self.queues[own] = Queue(own, "", {}, {}, name)
            self.paths[own] = (own, *self.paths[name])
        self._of_namespace: dict[str, str] = {}
        for name, queue in sorted(self.queues.items(), key=lambda each: (-len(self.paths[each[0]]), each[0])):
            for namespace in queue.namespaces:
                self._of_namespace.setdefault(namespace, name)

    def path_of(self, source: Source) -> Path:
        """Where a pod counts. One that may not use the queue that it names counts as if it named none."""
        namespace, label = source
        name = (
            label if label and not self._refusal(label, namespace) else self._of_namespace.get(namespace, DEFAULT_QUEUE)
        )
        return self.paths.get(f"{name}/") or self.paths[name]

    def fault_of(self, source: Source) -> str:
        """Why a pod must wait, if it must."""
        namespace, label = source
        name = label or self._of_namespace.get(namespace, DEFAULT_QUEUE)
        return self._refusal(name, namespace) or self.faults.get(name, "")

    def _refusal(self, name: str, namespace: str) -> str:
        if name not in self.queues:
            return f'queue "{name}" not found'
        listed = (each for above in self.paths[name] if (each := self.queues[above].namespaces))
        return (
            ""
            if namespace in next(listed, (namespace,))
            else f'queue "{name}" takes no pods of namespace "{namespace}"'
        )

    def _path(self, name: str) -> Path:
        path = [name]
        while parent := self.queues[path[-1]].parent:
            if parent not in self.queues:
                self.faults[name] = f'queue "{parent}", the parent of queue "{path[-1]}", not found'
            elif len(path) == _MOST_LEVELS:
                self.faults[name] = f'the parents of queue "{name}" form a circle, or over {_MOST_LEVELS} levels'
            else:
                path.append(parent)
                continue
            return (name,)
        return tuple(path)


def queue_name(path: Path) -> str:
    return path[0].removesuffix("/")
