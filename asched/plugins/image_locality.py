"""ImageLocality: prefer nodes that have less left to pull."""

from typing import ClassVar

import numpy as np

from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import MAX_SCORE, Score, Uniform
from asched.objects.images import with_default_tag
from asched.objects.pod import Pod
from asched.snapshot.columns import Column, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

# Both bounds are kube-scheduler's: most images are between them in size.
FLOOR_BYTES = 23 << 20
CEILING_BYTES_PER_IMAGE = 1000 << 20

HeldImages = tuple[tuple[tuple[str, ...], float], ...]
"""For each of the pod's images that some node holds: the names it goes by, and the share of its size that counts."""


def held_bytes(images: HeldImages, row: Row) -> int:
    total = 0
    for names, share in images:
        sizes = [row.images[name] for name in names if name in row.images]
        total += int(sizes[-1] * share) if sizes else 0
    return total


def held_bytes_per_row(images: HeldImages, snapshot: Snapshot) -> Column:
    total = np.zeros(snapshot.width)
    for names, share in images:
        sizes = snapshot.images.holders(names)
        indexes = np.fromiter(sizes, np.intp, len(sizes))
        total[indexes] += np.floor(np.fromiter(sizes.values(), float, len(sizes)) * share)
    return total


class Locality(Score, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    images: HeldImages
    span_bytes: int

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return MAX_SCORE * min(max(held_bytes(self.images, row) - FLOOR_BYTES, 0), self.span_bytes) // self.span_bytes

    def all(self, snapshot: Snapshot) -> Column:
        above = (held_bytes_per_row(self.images, snapshot) - FLOOR_BYTES).clip(0, self.span_bytes)
        score: Column = np.floor(MAX_SCORE * above / self.span_bytes)
        return score


class ImageLocalityArgs(Args, frozen=True):
    literal_names: bool = False
    """Compare whole strings as upstream does, instead of resolving references as a container runtime does."""


_NOWHERE = Uniform(0)


class ImageLocality(FrameworkPlugin):
    name = "ImageLocality"
    points = ("score",)
    reads_requests = False
    args_type = ImageLocalityArgs

    def __init__(self, args: ImageLocalityArgs) -> None:
        self._literal = args.literal_names

    def score(self, pod: Pod, snapshot: Snapshot) -> Score:
        if not snapshot.images.sizes:
            return _NOWHERE
        spec = pod.shape.spec
        references = spec.init_images + spec.images + spec.volume_images
        images = []
        for reference in references:
            names = (with_default_tag(reference),) if self._literal else snapshot.images.spellings(reference)
            if holders := len(snapshot.images.holders(names)):
                # A rare image counts for less, or replicas would pile onto the first node that pulled it.
                images.append((names, holders / snapshot.node_count))
        return Locality(tuple(images), CEILING_BYTES_PER_IMAGE * len(references) - FLOOR_BYTES) if images else _NOWHERE
