"""ImageLocalityPriority: by the summed size of the pod's container images that a node holds."""

from typing import ClassVar

import numpy as np

from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Score
from asched.objects.pod import Pod
from asched.plugins.classic import MAX_PRIORITY
from asched.plugins.image_locality import (
    CEILING_BYTES_PER_IMAGE,
    FLOOR_BYTES,
    HeldImages,
    held_bytes,
    held_bytes_per_row,
)
from asched.snapshot.columns import Column, Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

_SPAN_BYTES = CEILING_BYTES_PER_IMAGE - FLOOR_BYTES


class HeldSize(Score, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE
    images: HeldImages

    def one(self, row: Row, snapshot: Snapshot) -> float:
        above = held_bytes(self.images, row) - FLOOR_BYTES
        return 0 if above < 0 else min(MAX_PRIORITY * above // _SPAN_BYTES + 1, MAX_PRIORITY)

    def all(self, snapshot: Snapshot) -> Column:
        above = held_bytes_per_row(self.images, snapshot) - FLOOR_BYTES
        return (np.floor(MAX_PRIORITY * above / _SPAN_BYTES) + 1).clip(0, MAX_PRIORITY)


class ImageLocalityPriority(FrameworkPlugin):
    name = "ImageLocalityPriority"
    points = ("score",)
    reads_requests = False

    def score(self, pod: Pod, snapshot: Snapshot) -> Score:
        spellings = map(snapshot.images.spellings, pod.shape.spec.images)
        return HeldSize(tuple((names, 1.0) for names in spellings if names))
