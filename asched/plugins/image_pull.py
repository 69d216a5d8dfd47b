"""ImagePull: prefer the nodes with the fewest image bytes to pull, however few nodes hold an image.

A node holds an image that it lists, that a pod on it uses, or that a pod used which ended there since its last list.
"""

from typing import ClassVar

import numpy as np

from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import MAX_SCORE, RelativeScore, Rule
from asched.objects.pod import Pod
from asched.snapshot.columns import Column, Mask, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

UNLISTED_BYTES = 100 << 20
"""Stands in for the size of an image that no node lists."""
_HALF = MAX_SCORE // 2
_BYTES_PER_POINT = 20 << 20


class Holds(Rule, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    dtype: ClassVar[type[np.generic]] = np.bool_
    rows_per_answer: ClassVar[int] = 10
    image: str

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        images = snapshot.images
        return (
            row.index in images.users(self.image, snapshot.rows)
            or row.name in snapshot.catalog.pulled.by_image.get(self.image, ())
            or any(name in row.images for name in images.spellings(self.image))
        )

    def all(self, snapshot: Snapshot) -> Mask:
        images = snapshot.images
        pulled = map(snapshot.live_row, snapshot.catalog.pulled.by_image.get(self.image, ()))
        holds = np.zeros(snapshot.width, np.bool_)
        holds[list(images.users(self.image, snapshot.rows))] = True
        holds[list(images.holders(images.spellings(self.image)))] = True
        holds[[row.index for row in pulled if row]] = True
        return holds


class Saving(RelativeScore, frozen=True):
    """Half of the points go by the bytes saved. The others go by rank, so that even one byte more counts."""

    sizes: tuple[tuple[str, int], ...]

    def applies(self, snapshot: Snapshot) -> bool:
        return any(snapshot.cached(Holds(image)).any() for image, _ in self.sizes)

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        saved = np.zeros(snapshot.width)
        for image, size in self.sizes:
            saved += (snapshot.cached(Holds(image)) & feasible) * float(size)
        ranks = saved > 0 if len(self.sizes) == 1 else np.searchsorted(np.unique(saved[saved > 0]), saved, "right")
        points: Column = np.minimum(np.floor(saved / _BYTES_PER_POINT), _HALF)
        return points + np.minimum(ranks, _HALF)


class ImagePull(FrameworkPlugin):
    name = "ImagePull"
    points = ("score",)
    reads_requests = False

    def score(self, pod: Pod, snapshot: Snapshot) -> RelativeScore:
        sizes = []
        for image in pod.shape.spec.pulls:
            listed = (max(snapshot.images.sizes[name].values()) for name in snapshot.images.spellings(image))
            sizes.append((image, max(listed, default=0) or UNLISTED_BYTES))
        return Saving(tuple(sizes))
