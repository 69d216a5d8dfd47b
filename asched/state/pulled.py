"""The images of the pods that have ended on each node. A node is taken to keep them until it lists its images anew."""

from collections.abc import Iterable, Iterator

from asched.objects.base import Object

_MOST_PER_NODE = 32


class PulledImages(Object, frozen=True):
    """One node's, in a checkpoint."""

    images: tuple[str, ...]


class Pulled:
    def __init__(self) -> None:
        self.by_node: dict[str, dict[str, None]] = {}
        """The most recently used last."""
        self.by_image: dict[str, set[str]] = {}

    def __iter__(self) -> Iterator[PulledImages]:
        return (PulledImages(node, "", tuple(images)) for node, images in self.by_node.items())

    def add(self, node: str, images: Iterable[str]) -> None:
        for image in images:
            held = self.by_node.setdefault(node, {})
            held.pop(image, None)
            held[image] = None
            self.by_image.setdefault(image, set()).add(node)
            if len(held) > _MOST_PER_NODE:
                del held[oldest := next(iter(held))]
                self._unlist(oldest, node)

    def forget(self, node: str) -> None:
        for image in self.by_node.pop(node, ()):
            self._unlist(image, node)

    def _unlist(self, image: str, node: str) -> None:
        self.by_image[image].remove(node)
        if not self.by_image[image]:
            del self.by_image[image]
