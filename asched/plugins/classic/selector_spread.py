"""SelectorSpreadPriority: away from the pods that share a Service or controller, by node and by zone."""

import numpy as np
from numpy.typing import NDArray

from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import RelativeScore, Score, Uniform
from asched.objects.node import BETA_ZONE, ZONE
from asched.objects.pod import Pod, PodSelector
from asched.plugins.classic import MAX_PRIORITY
from asched.plugins.groups import groups_of
from asched.snapshot.columns import Column, Mask
from asched.snapshot.pod_counter import CountQuery
from asched.snapshot.snapshot import Snapshot

_ZONE_WEIGHT = 2 / 3


def _emptiness(counts: Column, among: Mask) -> Column:
    most = counts[among].max(initial=0)
    return MAX_PRIORITY * ((most - counts) / most) if most else np.full(len(counts), float(MAX_PRIORITY))


def _zones(snapshot: Snapshot) -> NDArray[np.intp]:
    """A number for each row's zone, 0 where it has none."""
    current = snapshot.topology(ZONE)
    beta = snapshot.topology(BETA_ZONE)
    if not beta.numbers:
        return current.of_row
    renumbered = [current.numbers.get(zone, len(current.numbers) + number) for zone, number in beta.numbers.items()]
    return np.where(current.of_row > 0, current.of_row, np.array([0, *renumbered])[beta.of_row])


class AwayFromPeers(RelativeScore, frozen=True):
    peers: CountQuery

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        counts = snapshot.pod_counter.count(self.peers).per_row(snapshot.topology(""))
        score = _emptiness(counts, feasible)
        zones = _zones(snapshot)
        zoned = feasible & (zones > 0)
        by_zone = _emptiness(np.bincount(zones, counts * zoned).astype(float)[zones], zoned)
        # Thirds are not exact in floats: without the margin, a node at 10 on both counts could come out at 9.
        return np.floor(np.where(zoned, score * (1 - _ZONE_WEIGHT) + by_zone * _ZONE_WEIGHT + 1e-9, score))


class SelectorSpreadPriority(FrameworkPlugin):
    name = "SelectorSpreadPriority"
    points = ("score",)
    reads_requests = False

    def score(self, pod: Pod, snapshot: Snapshot) -> Score | RelativeScore:
        selectors = tuple(PodSelector(group, (pod.shape.namespace,)) for group in groups_of(pod.shape, snapshot))
        if not selectors:
            return Uniform(MAX_PRIORITY)
        return AwayFromPeers(CountQuery(selectors, "", with_terminating=False, any_selector=True))
