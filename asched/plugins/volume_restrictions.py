"""VolumeRestrictions: disks that one node cannot mount twice, and claims that only one pod may use."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from asched.framework import wording
from asched.framework.hints import node_joins, pod_leaves
from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, Finding
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.storage import Disk, PersistentVolumeClaim
from asched.plugins.volumes import claims_of, described, is_own_claim, known_claims
from asched.snapshot.columns import Mask, Reads
from asched.snapshot.holdings import clash, hold_of_disks
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog


class DisksAreFree(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS
    evictable: ClassVar[bool] = True
    reason: ClassVar[str] = "node(s) had no available disk"
    disks: tuple[Disk, ...]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        wanted = hold_of_disks(self.disks)
        return not any(
            clash(wanted, hold_of_disks(held)) for pod in row.pods.values() if (held := pod.shape.spec.disks)
        )

    def all(self, snapshot: Snapshot) -> Mask:
        passes: Mask = snapshot.disks.clashes(hold_of_disks(self.disks), snapshot.width) == 0
        return passes


class ClaimsAreFree(Check, frozen=True):
    evictable: ClassVar[bool] = True
    reason: ClassVar[str] = (
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
        "already in-use by another pod"
    )
    claims: tuple[str, ...]

    def one(self, row: Row, snapshot: Snapshot) -> bool:
        return snapshot.storage.claims.users.keys().isdisjoint(self.claims)

    def all(self, snapshot: Snapshot) -> Mask | None:
        return np.zeros(snapshot.width, np.bool_) if self._users(snapshot) else None

    def _users(self, snapshot: Snapshot) -> list[str]:
        return [pod for claim in self.claims for pod in snapshot.storage.claims.users.get(claim, ())]

    def finding(self, rows: list[Row], snapshot: Snapshot) -> Finding:
        return Finding(f"needs {wording.some(self.claims)} to itself", self._users(snapshot))

    def remedy(self, row: Row, leavers: Sequence[str], snapshot: Snapshot) -> str:
        return f"stop {wording.some(self._users(snapshot))}"


class VolumeRestrictions(FrameworkPlugin):
    name = "VolumeRestrictions"
    points = ("preFilter", "filter")
    reads_requests = False
    reads_claims = True
    wakes_on = (Node, Pod, PersistentVolumeClaim)
    wakes_on_arrivals = False

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        checks: list[Check] = [DisksAreFree(pod.shape.spec.disks)] if pod.shape.spec.disks else []
        if pod.claims:
            claims = claims_of(pod, snapshot.catalog)
            if exclusive := tuple([claim.key for claim in claims if "ReadWriteOncePod" in claim.access_modes]):
                checks.append(ClaimsAreFree(exclusive))
        return checks

    def details(self, pod: Pod, catalog: Catalog) -> Iterable[str]:
        claims = known_claims(pod, catalog)
        return (described(claim, catalog) for claim in claims if "ReadWriteOncePod" in claim.access_modes)

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if left := pod_leaves(old, new):
            shares_disk = clash(hold_of_disks(pod.shape.spec.disks), hold_of_disks(left.shape.spec.disks))
            return shares_disk or not set(pod.claims).isdisjoint(left.claims)
        if isinstance(old, Node) and new is None:
            return bool(pod.claims)  # The pods of a deleted node no longer count.
        return node_joins(old, new) or is_own_claim(pod, new)
