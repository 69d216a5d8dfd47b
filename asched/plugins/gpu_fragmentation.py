"""GpuFragmentation: prefer the node on which the pod leaves the most GPU usable for the pods that will come."""

from weakref import WeakKeyDictionary

import numpy as np

from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import MAX_SCORE, RelativeScore
from asched.objects.devices import GPUS, WHOLE, gpu_request
from asched.objects.pod import Pod
from asched.objects.quantity import CPU, MEMORY
from asched.snapshot.columns import Column, Mask
from asched.snapshot.fragments import Fragments, Request
from asched.snapshot.snapshot import Snapshot

_fragments = WeakKeyDictionary[Snapshot, Fragments]()
_NOISE = 0.001
"""Of a point. Rounding errors must not tell equal nodes apart."""


class LeastLoss(RelativeScore, frozen=True):
    """The best node gets 100, and one that loses a whole GPU more gets 0.

    Points fall with the square root, since the choice is mostly between small losses, which would else all tie.
    """

    request: Request

    def applies(self, snapshot: Snapshot) -> bool:
        return bool(self.request.gpu or snapshot.catalog.mix.sizes)

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        points = np.zeros(snapshot.width)
        if len(indexes := feasible.nonzero()[0]):
            sizes = snapshot.catalog.mix.sizes
            fragments = _fragments.get(snapshot)
            if fragments is None or fragments.sizes is not sizes or fragments.width != snapshot.width:
                fragments = _fragments[snapshot] = Fragments(sizes, snapshot.width)
            has_gpus = snapshot.allocatable(GPUS[0]) + snapshot.allocatable(GPUS[1]) > 0
            losses = (fragments.losses(self.request, feasible & has_gpus, snapshot) * has_gpus).take(indexes)
            excess = np.minimum((losses - losses.min()) / WHOLE, 1)
            points[indexes] = np.floor(MAX_SCORE + _NOISE - MAX_SCORE * np.sqrt(excess))
        return points


class GpuFragmentation(FrameworkPlugin):
    name = "GpuFragmentation"
    points = ("score",)
    reads_requests = True

    def score(self, pod: Pod, snapshot: Snapshot) -> RelativeScore | None:
        if not snapshot.offers_any(GPUS):
            return None
        spec = pod.shape.spec
        return LeastLoss(Request(gpu_request(spec), spec.requests.get(CPU, 0), spec.requests.get(MEMORY, 0)))
