"""VolumeBinding's score: a curve over how full the pod's waiting claims would leave a node's storage."""

from collections import Counter

import numpy as np

from asched.framework.rules import MAX_SCORE, Score
from asched.objects.storage import PersistentVolume
from asched.plugins.volume_matching import SERVED, Matching, Waiting
from asched.snapshot.columns import Column
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class StorageUse(Score, frozen=True):
    """The mean over storage classes. Where a claim takes an existing volume, those to be provisioned do not count."""

    waiting: tuple[Waiting, ...]
    curve: tuple[int, ...]
    """The score at each whole percentage."""

    def one(self, row: Row, snapshot: Snapshot) -> float:
        return self._on(row, Matching(self.waiting, snapshot), snapshot)

    def _on(self, row: Row, matching: Matching, snapshot: Snapshot) -> float:
        if isinstance(chosen := matching.on(row), int):
            return 0
        takes_volumes = any(chosen.values())
        asked = Counter[str]()
        offered: dict[str, float] = {}
        for each in matching.options:
            claim = each.claim
            if name := chosen[claim.key]:
                size = snapshot.catalog.of(PersistentVolume)[name].size_bytes
                offered[claim.storage_class] = offered.get(claim.storage_class, 0) + size
            elif each.capacity is not None and not takes_volumes:
                fitting = each.capacity.fitting(claim.size_bytes, snapshot.storage.places.reached_from(row))
                offered[claim.storage_class] = max(each.capacity.worth(entry) for _, entry in fitting)
            else:
                continue
            asked[claim.storage_class] += claim.size_bytes
        percentages = (
            int(float(asked[name]) * MAX_SCORE / size) if float(asked[name]) < size else MAX_SCORE
            for name, size in offered.items()
        )
        return int(sum(self.curve[each] for each in percentages) / len(offered) + 0.5) if offered else 0

    def all(self, snapshot: Snapshot) -> Column:
        """Only the rows on which a claim takes an existing volume are rated one by one."""
        matching = Matching(self.waiting, snapshot)
        asked = Counter[str]()
        offered: dict[str, Column] = {}
        for each in matching.options:
            if each.capacity is not None:
                asked[each.claim.storage_class] += each.claim.size_bytes
                offered[each.claim.storage_class] = each.capacity.best_worth(each.claim.size_bytes)
        total = np.zeros(snapshot.width)
        for name, sizes in offered.items():
            percentages = np.where(
                float(asked[name]) < sizes, float(asked[name]) * MAX_SCORE / sizes.clip(1), MAX_SCORE
            )
            total += np.take(self.curve, percentages.astype(np.intp))
        served = snapshot.live & (matching.verdicts() == SERVED)
        scores = np.where(served, np.floor(total / max(len(offered), 1) + 0.5), 0)
        for index in (served & matching.with_volumes()).nonzero()[0].tolist():
            scores[index] = self._on(snapshot.row_at(index), matching, snapshot)
        return scores
