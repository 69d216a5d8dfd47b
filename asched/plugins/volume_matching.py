"""Serving the claims that wait for their first consumer, with existing volumes or by provisioning.

As upstream, each claim takes the smallest volume that suits it, the smallest claim first. For one node that is done
step by step. For all nodes it is done by counting, which gives the same answer.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from asched.framework import wording
from asched.framework.rules import Check, Finding
from asched.objects.pod import Assignment
from asched.objects.selectors import NodeSelector, Requirement, matches, selects_node
from asched.objects.storage import PersistentVolume, PersistentVolumeClaim
from asched.plugins.volumes import described
from asched.snapshot.columns import Column, Mask
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.snapshot.stock import Stock

SERVED, NO_VOLUME, NO_SPACE = range(3)
_REASONS = {
    NO_VOLUME: "node(s) didn't find available persistent volumes to bind",
    NO_SPACE: "node(s) did not have enough free storage",
}
Verdicts = NDArray[np.int8]


class Waiting(Struct, frozen=True):
    claim: PersistentVolumeClaim
    provisioned_in: NodeSelector | None
    """None if nothing provisions for it."""
    needs_capacity: bool = False


class Options(NamedTuple):
    """What other pods' choices have left for one claim. It has at most one of `volumes`, `pool` and `node`."""

    claim: PersistentVolumeClaim
    provisioned_in: NodeSelector | None = None
    capacity: Stock | None = None
    volumes: Sequence[PersistentVolume] = ()
    """Those that are set aside for it, smallest first."""
    pool: Stock | None = None
    node: str = ""
    """The node for which it is being provisioned."""

    @classmethod
    def of(cls, waiting: Waiting, snapshot: Snapshot) -> "Options":
        claim = waiting.claim
        storage = snapshot.storage
        promised, user = storage.claims.promise(claim.key) or ("", None)
        if name := claim.volume or promised:
            volume = snapshot.catalog.of(PersistentVolume).get(name)
            is_ours = name == promised or name not in storage.claims.reserved
            return cls(claim, volumes=[volume] if volume and is_ours and _may_keep(claim, volume) else [])
        capacity = storage.capacity(claim.storage_class) if waiting.needs_capacity else None
        if node := claim.selected_node or (user.name if user else ""):
            return cls(claim, waiting.provisioned_in, capacity, node=node)
        if meant := [volume for volume in storage.meant_for(claim) if _may_keep(claim, volume)]:
            meant.sort(key=lambda volume: (volume.size_bytes, volume.key))
            unreserved = [volume for volume in meant if volume.key not in storage.claims.reserved]
            return cls(claim, waiting.provisioned_in, capacity, volumes=unreserved)
        return cls(claim, waiting.provisioned_in, capacity, pool=storage.free.pool(claim.needs))

    def volume_for(self, row: Row, places: list[int], taken: Collection[str]) -> str:
        if self.pool:
            return next((name for _, name in self.pool.fitting(self.claim.size_bytes, places) if name not in taken), "")
        return next((each.key for each in self.volumes if selects_node(each.node_affinity, row.name, row.labels)), "")

    def provisioning_on(self, row: Row, places: list[int]) -> int:
        if self.provisioned_in is None or not selects_node(self.provisioned_in, row.name, row.labels):
            return NO_VOLUME
        has_space = self.capacity is None or any(self.capacity.fitting(self.claim.size_bytes, places))
        return SERVED if has_space else NO_SPACE

    def provisioning(self, snapshot: Snapshot) -> Verdicts:
        verdicts = np.full(snapshot.width, NO_VOLUME if self.provisioned_in is None else SERVED, np.int8)
        if self.provisioned_in is not None and self.capacity is not None:
            np.putmask(verdicts, self.capacity.counts(self.claim.size_bytes) == 0, NO_SPACE)
        if self.provisioned_in:
            np.putmask(verdicts, ~snapshot.topologies.selected(self.provisioned_in), NO_VOLUME)
        return verdicts


def _may_keep(claim: PersistentVolumeClaim, volume: PersistentVolume) -> bool:
    """Of a volume that the claim names, that names the claim, or that was promised to it."""
    if claim.volume:
        return volume.would_bind(claim)
    if volume.claim:
        return volume.is_meant_for(claim) and volume.size_bytes >= claim.size_bytes and volume.is_of_kind(claim.needs)
    return volume.available and volume.would_bind(claim) and matches(claim.selector, volume.labels)


class Matching:
    """One pod's waiting claims, as the snapshot stands. Do not keep it past a change."""

    def __init__(self, waiting: Iterable[Waiting], snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.options = [Options.of(each, snapshot) for each in waiting]
        """In the order in which upstream judges them, since the first that fails gives the reason."""
        self.options.sort(key=lambda each: -1 if each.node else each.claim.size_bytes)

    def on(self, row: Row) -> dict[str, str] | int:
        """Each claim's volume, or "" to provision one. If there is no way, the verdict."""
        if any(each.node not in ("", row.name) for each in self.options):
            return NO_VOLUME
        places = self._snapshot.storage.places.reached_from(row)
        chosen: dict[str, str] = {}
        taken: set[str] = set()
        for each in self.options:
            volume = chosen[each.claim.key] = each.volume_for(row, places, taken)
            if not volume and (verdict := each.provisioning_on(row, places)) != SERVED:
                return verdict
            taken.add(volume)
        return chosen

    def verdict_on(self, row: Row) -> int:
        outcome = self.on(row)
        return outcome if isinstance(outcome, int) else SERVED

    def verdicts(self) -> Verdicts:
        snapshot = self._snapshot
        pools, contested = self._distinct_pools()
        verdicts = np.zeros(snapshot.width, np.int8)
        for each, has_volume in zip(self.options, self._has_volume(pools), strict=True):
            np.putmask(verdicts, (verdicts == SERVED) & ~has_volume, each.provisioning(snapshot))
        for node in {each.node for each in self.options} - {""}:
            np.putmask(verdicts, ~snapshot.topology("").accepted(Requirement("", "In", (node,))), NO_VOLUME)
        for index in contested:
            verdicts[index] = self.verdict_on(snapshot.row_at(index))
        return verdicts

    def with_volumes(self) -> Mask:
        """The rows on which some claim takes an existing volume."""
        return np.logical_or.reduce(self._has_volume({}))  # type: ignore[no-any-return]

    def _distinct_pools(self) -> tuple[dict[Stock, Stock], list[int]]:
        """For each pool the first with the same volumes, and the rows that reach two pools that partly overlap."""
        same: dict[Stock, Stock] = {}
        by_class: dict[str, list[Stock]] = {}
        for each in self.options:
            if each.pool and each.pool not in same:
                others = by_class.setdefault(each.claim.storage_class, [])
                same[each.pool] = next((other for other in others if other.names() == each.pool.names()), each.pool)
                if same[each.pool] is each.pool:
                    others.append(each.pool)
        contested: set[int] = set()
        pairs = (pair for pools in by_class.values() for pair in combinations(pools, 2))
        if overlapping := {pool for pair in pairs if not pair[0].names().isdisjoint(pair[1].names()) for pool in pair}:
            reached = sum((pool.counts(0) > 0 for pool in overlapping), np.zeros(self._snapshot.width))
            contested.update(((reached > 1) & self._snapshot.live).nonzero()[0].tolist())
        return same, sorted(contested)

    def _has_volume(self, same: dict[Stock, Stock]) -> list[Mask]:
        """For each claim, the rows on which an existing volume is left for it.

        A pool serves its first n claims just if, for each of them, it has a large enough volume for that claim and for
        every later one of the n. `spare` is by how many volumes the tightest of those conditions is met.
        """
        snapshot = self._snapshot
        spare: dict[Stock, Column] = {}
        last_size: dict[Stock, int] = {}
        masks = []
        for each in self.options:
            if each.pool:
                pool = same.get(each.pool, each.pool)
                if last_size.get(pool) != each.claim.size_bytes:
                    last_size[pool] = each.claim.size_bytes
                    spare[pool] = np.minimum(spare.get(pool, np.inf), pool.counts(each.claim.size_bytes))
                spare[pool] -= 1
                masks.append(spare[pool] >= 0)
            else:
                masks.append(np.zeros(snapshot.width, np.bool_))
                for volume in each.volumes:
                    masks[-1] |= snapshot.topologies.selected(volume.node_affinity)
        return masks


class CanServeClaims(Check, frozen=True):
    """It refuses the rows that have one verdict. So a pod that needs capacity has two of these."""

    reserves: ClassVar[bool] = True
    waiting: tuple[Waiting, ...]
    verdict: int

    @property
    def reason(self) -> str:
        return _REASONS[self.verdict]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return Matching(self.waiting, snapshot).verdict_on(row) != self.verdict

    def all(self, snapshot: Snapshot) -> Mask:
        passes: Mask = Matching(self.waiting, snapshot).verdicts() != self.verdict
        return passes

    def beside_held_room(self, rows: Mask, priority: int, snapshot: Snapshot) -> Mask:
        """A pending pod has reserved nothing."""
        return rows & self.all(snapshot) if rows.any() else rows

    def after_evicting(self, snapshot: Snapshot, priority: int) -> Mask:
        """An eviction matters only if it undoes a choice that its claim or volume does not show yet."""
        passes = self.all(snapshot)
        passes[self._rows_with_choices(snapshot)] = True
        return passes

    def whoever_leaves(self, snapshot: Snapshot) -> Mask:
        passes = self.all(snapshot)
        passes[self._rows_with_choices(snapshot)] = False
        return passes

    def _rows_with_choices(self, snapshot: Snapshot) -> list[int]:
        claims = snapshot.storage.claims
        volumes = snapshot.catalog.of(PersistentVolume)
        own = {each.claim.key for each in self.waiting}
        unbound = (name for name in claims.reserved if name in volumes and volumes[name].claim in ("", *own))
        choosers = (*map(claims.reserved.__getitem__, unbound), *(claims.users.get(key, {}) for key in own))
        return [row.index for rows in choosers for row in rows.values()]

    def reserve(self, row: Row, snapshot: Snapshot) -> tuple[Assignment, ...]:
        if self.verdict != NO_VOLUME or isinstance(chosen := Matching(self.waiting, snapshot).on(row), int):
            return ()
        return tuple(Assignment(claim, volume) for claim, volume in chosen.items())

    def _described(self, snapshot: Snapshot) -> str:
        return wording.some([described(each.claim, snapshot.catalog) for each in self.waiting])

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        return Finding(self._described(snapshot))

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        if leavers:
            return Check.remedy(self, row, leavers, snapshot)
        return f"give it {'more free storage' if self.verdict == NO_SPACE else 'a volume'}: {self._described(snapshot)}"


def checks_for(waiting: tuple[Waiting, ...]) -> list[Check]:
    verdicts = (NO_VOLUME, NO_SPACE) if any(each.needs_capacity for each in waiting) else (NO_VOLUME,)
    return [CanServeClaims(waiting, verdict) for verdict in verdicts] if waiting else []
