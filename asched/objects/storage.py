"""Volumes, claims and what attaches them."""

from typing import NamedTuple

from asched.objects.base import Object, Value
from asched.objects.selectors import NodeSelector, Selector

# In-tree volume plugins, and the CSI drivers that they were migrated to.
EBS = "kubernetes.io/aws-ebs"
GCE_PD = "kubernetes.io/gce-pd"
AZURE_DISK = "kubernetes.io/azure-disk"
CINDER = "kubernetes.io/cinder"
PORTWORX = "kubernetes.io/portworx-volume"
ISCSI = "kubernetes.io/iscsi"
RBD = "kubernetes.io/rbd"
MIGRATED = {
    EBS: "ebs.csi.aws.com",
    GCE_PD: "pd.csi.storage.gke.io",
    AZURE_DISK: "disk.csi.azure.com",
    CINDER: "cinder.csi.openstack.org",
    PORTWORX: "pxd.portworx.com",
}


class Disk(Value, frozen=True):
    """The device behind a volume."""

    plugin: str
    """An in-tree plugin or a CSI driver."""
    id: str
    read_only: bool = False
    monitors: tuple[str, ...] = ()

    @property
    def is_csi(self) -> bool:
        return "/" not in self.plugin


class Needs(NamedTuple):
    """What a claim asks of a volume, apart from its size."""

    storage_class: str
    volume_mode: str
    attributes_class: str
    access_modes: frozenset[str]
    selector: Selector


class PersistentVolume(Object, frozen=True):
    labels: dict[str, str]
    disk: Disk | None = None
    node_affinity: NodeSelector = ()
    storage_class: str = ""
    size_bytes: int = 0
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""
    claim: str = ""
    """The key of the claim that it is bound to or reserved for."""
    available: bool = True
    claim_uid: str = ""
    """If given, a later claim of that name does not inherit the volume."""
    attributes_class: str = ""
    deleting: bool = False

    def is_meant_for(self, claim: "PersistentVolumeClaim") -> bool:
        return self.claim == claim.key and self.claim_uid in ("", claim.uid)

    def is_of_kind(self, needs: Needs) -> bool:
        return (
            self.storage_class == needs.storage_class
            and self.volume_mode == needs.volume_mode
            and self.attributes_class == needs.attributes_class
            and not self.deleting
        )

    def meets(self, needs: Needs) -> bool:
        """The selector aside, which does not apply to a volume that the claim names."""
        return self.is_of_kind(needs) and needs.access_modes.issubset(self.access_modes)

    def would_bind(self, claim: "PersistentVolumeClaim") -> bool:
        """Whether Kubernetes' volume controller would bind it to a claim that names it."""
        if self.claim:
            return self.is_meant_for(claim)
        return self.size_bytes >= claim.size_bytes and self.meets(claim.needs)


class PersistentVolumeClaim(Object, frozen=True):
    volume: str = ""
    bound: bool = False
    access_modes: tuple[str, ...] = ()
    storage_class: str = ""
    size_bytes: int = 0
    volume_mode: str = ""
    selector: Selector = ()
    selected_node: str = ""
    lost: bool = False
    deleting: bool = False
    attributes_class: str = ""
    owner: str | None = None
    """The name of the pod that controls it, or "" if none does. None if a hand-written claim does not say."""
    owner_uid: str = ""

    @property
    def needs(self) -> Needs:
        modes = frozenset(self.access_modes)
        return Needs(self.storage_class, self.volume_mode, self.attributes_class, modes, self.selector)


class StorageClass(Object, frozen=True):
    provisioner: str
    waits_for_consumer: bool = False
    topologies: NodeSelector = ()


class CSINode(Object, frozen=True):
    limits: dict[str, int]
    """How many volumes each driver can attach."""
    migrated: tuple[str, ...] = ()


class CSIDriver(Object, frozen=True):
    reports_capacity: bool = False
    """It provisions only where a `CSIStorageCapacity` has room."""


class CSIStorageCapacity(Object, frozen=True):
    storage_class: str
    nodes: Selector | None
    largest_bytes: int | None = None
    """The size of the largest volume that can be made. None if the driver does not know."""
    free_bytes: int = 0


class VolumeAttachment(Object, frozen=True):
    driver: str
    node: str
    volume: str = ""
