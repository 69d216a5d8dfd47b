"""Volumes, in a pod and on their own, and the other storage kinds."""

from msgspec import field

from asched.objects.errors import InvalidError
from asched.objects.names import check_choice, check_key, check_labels, check_name, is_value
from asched.objects.parse.schema import Manifest, Metadata, Quantities, Schema, Size, each
from asched.objects.parse.selectors import Expression, LabelSelector, NodeSelectorTerms, label_selector, node_selector
from asched.objects.quantity import Quantity, parse_milli, to_amount
from asched.objects.selectors import NodeTerm, Requirement
from asched.objects.storage import (
    AZURE_DISK,
    CINDER,
    EBS,
    GCE_PD,
    ISCSI,
    PORTWORX,
    RBD,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    Disk,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)

_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


class DiskSource(Schema):
    """The fields that identify a disk, for all kinds of disk."""

    volume_id: str = field(default="", name="volumeID")
    disk_uri: str = field(default="", name="diskURI")
    pd_name: str = ""
    iqn: str = ""
    pool: str = ""
    image: str = ""
    monitors: tuple[str, ...] = ()
    driver: str = ""
    volume_handle: str = ""
    read_only: bool = False


class InTreeSources(Schema):
    aws_elastic_block_store: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    portworx_volume: DiskSource | None = None
    iscsi: DiskSource | None = None
    rbd: DiskSource | None = None

    def disk(self) -> Disk | None:
        if source := self.aws_elastic_block_store:
            return Disk(EBS, source.volume_id, source.read_only)
        if source := self.gce_persistent_disk:
            return Disk(GCE_PD, source.pd_name, source.read_only)
        if source := self.azure_disk:
            return Disk(AZURE_DISK, source.disk_uri, source.read_only)
        if source := self.cinder:
            return Disk(CINDER, source.volume_id, source.read_only)
        if source := self.portworx_volume:
            return Disk(PORTWORX, source.volume_id, source.read_only)
        if source := self.iscsi:
            return Disk(ISCSI, source.iqn, source.read_only)
        if source := self.rbd:
            return Disk(RBD, f"{source.pool or 'rbd'}/{source.image}", source.read_only, source.monitors)
        return None


class ClaimSource(Schema):
    claim_name: str = ""


class ImageSource(Schema):
    reference: str = ""


class PodVolume(InTreeSources):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Schema | None = None
    image: ImageSource | None = None

    def claim_name(self, pod_name: str) -> str:
        if self.persistent_volume_claim:
            if not self.persistent_volume_claim.claim_name:
                raise InvalidError("persistentVolumeClaim.claimName", "is required")
            return self.persistent_volume_claim.claim_name
        return f"{pod_name}-{self.name}" if self.ephemeral else ""


def _bytes(quantity: Quantity, path: str) -> int:
    try:
        return to_amount("storage", parse_milli(quantity))
    except InvalidError as error:
        raise error.under(path) from None


def _size_bytes(quantities: Quantities, path: str) -> int:
    return _bytes(quantities.get("storage", 0), f"{path}[storage]")


def _storage_class(metadata: Metadata, named: str) -> str:
    """The old annotation outranks the field, even if it is empty."""
    return named if metadata.annotations.get(BETA_CLASS) is None else metadata.annotation(BETA_CLASS)


def _access_modes(modes: tuple[str, ...]) -> tuple[str, ...]:
    return each(modes, "spec.accessModes", lambda mode: check_choice(mode, _ACCESS_MODES, ""))


def _volume_mode(mode: str) -> str:
    return check_choice(mode, ("Filesystem", "Block"), "spec.volumeMode")


class Phase(Schema):
    phase: str = ""


class ClaimReference(Schema):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class VolumeNodeAffinity(Schema):
    required: NodeSelectorTerms | None = None


class VolumeSpec(InTreeSources):
    csi: DiskSource | None = None
    node_affinity: VolumeNodeAffinity = field(default_factory=VolumeNodeAffinity)
    storage_class_name: str = ""
    capacity: Quantities = field(default_factory=dict)
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    claim_ref: ClaimReference | None = None
    volume_attributes_class_name: str = ""


class VolumeManifest(Manifest):
    spec: VolumeSpec = field(default_factory=VolumeSpec)
    status: Phase = field(default_factory=Phase)

    def parse(self) -> PersistentVolume:
        metadata, spec = self.metadata, self.spec
        check_labels(metadata.labels, "metadata.labels")
        return PersistentVolume(
            *metadata.identity(namespaced=False),
            labels=metadata.labels,
            disk=Disk(spec.csi.driver, spec.csi.volume_handle) if spec.csi else spec.disk(),
            node_affinity=node_selector(
                spec.node_affinity.required, "spec.nodeAffinity.required", any_values=metadata.is_stored
            ),
            storage_class=_storage_class(metadata, spec.storage_class_name),
            size_bytes=_size_bytes(spec.capacity, "spec.capacity"),
            access_modes=_access_modes(spec.access_modes),
            volume_mode=_volume_mode(spec.volume_mode),
            claim=f"{spec.claim_ref.namespace or 'default'}/{spec.claim_ref.name}" if spec.claim_ref else "",
            available=self.status.phase in ("", "Available") and not metadata.deletion_timestamp,
            claim_uid=spec.claim_ref.uid if spec.claim_ref else "",
            attributes_class=spec.volume_attributes_class_name,
            deleting=bool(metadata.deletion_timestamp),
        )


class ClaimResources(Schema):
    requests: Quantities = field(default_factory=dict)


class ClaimSpec(Schema):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    resources: ClaimResources = field(default_factory=ClaimResources)
    volume_mode: str = "Filesystem"
    selector: LabelSelector | None = None
    volume_attributes_class_name: str = ""


class ClaimManifest(Manifest):
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: Phase = field(default_factory=Phase)

    def parse(self) -> PersistentVolumeClaim:
        metadata, spec = self.metadata, self.spec
        owner, owner_uid = _owning_pod(metadata)
        return PersistentVolumeClaim(
            *metadata.identity(namespaced=True),
            volume=spec.volume_name,
            bound=bool(spec.volume_name) and BIND_COMPLETED in metadata.annotations,
            access_modes=_access_modes(spec.access_modes),
            storage_class=_storage_class(metadata, spec.storage_class_name),
            size_bytes=_size_bytes(spec.resources.requests, "spec.resources.requests"),
            volume_mode=_volume_mode(spec.volume_mode),
            selector=label_selector(spec.selector, "spec.selector") or (),
            selected_node=metadata.annotation("volume.kubernetes.io/selected-node"),
            lost=self.status.phase == "Lost",
            deleting=bool(metadata.deletion_timestamp),
            attributes_class=spec.volume_attributes_class_name,
            owner=owner,
            owner_uid=owner_uid,
        )


def _owning_pod(claim: Metadata) -> tuple[str | None, str]:
    for owner in claim.owner_references:
        if owner.controller:
            return (owner.name, owner.uid) if owner.kind == "Pod" else ("", "")
    return "" if claim.is_stored else None, ""


class TopologyTerm(Schema):
    match_label_expressions: tuple[Expression, ...] = ()

    def parse(self) -> NodeTerm:
        def requirement(expression: Expression) -> Requirement:
            if not expression.values:
                raise InvalidError("values", "must not be empty")
            return Requirement(check_key(expression.key, "key"), "In", expression.values)

        labels = each(self.match_label_expressions, "matchLabelExpressions", requirement)
        # The API server takes a value that no label can have, and kube-scheduler then skips the term.
        return NodeTerm(labels if all(is_value(value) for each in labels for value in each.values) else ())


class StorageClassManifest(Manifest):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    def parse(self) -> StorageClass:
        mode = check_choice(self.volume_binding_mode, ("Immediate", "WaitForFirstConsumer"), "volumeBindingMode")
        if not self.provisioner:
            raise InvalidError("provisioner", "is required")
        return StorageClass(
            *self.metadata.identity(namespaced=False),
            provisioner=self.provisioner,
            waits_for_consumer=mode == "WaitForFirstConsumer",
            topologies=each(self.allowed_topologies, "allowedTopologies", TopologyTerm.parse),
        )


class DriverAllocatable(Schema):
    count: Size | None = None


class Driver(Schema):
    name: str = ""
    allocatable: DriverAllocatable = field(default_factory=DriverAllocatable)


class CSINodeSpec(Schema):
    drivers: tuple[Driver, ...] = ()


class CSINodeManifest(Manifest):
    spec: CSINodeSpec = field(default_factory=CSINodeSpec)

    def parse(self) -> CSINode:
        drivers = self.spec.drivers
        migrated = self.metadata.annotation("storage.alpha.kubernetes.io/migrated-plugins")
        return CSINode(
            *self.metadata.identity(namespaced=False),
            limits={each.name: each.allocatable.count for each in drivers if each.allocatable.count is not None},
            migrated=tuple(filter(None, migrated.split(","))),
        )


class CSIDriverSpec(Schema):
    storage_capacity: bool = False


class CSIDriverManifest(Manifest):
    spec: CSIDriverSpec = field(default_factory=CSIDriverSpec)

    def parse(self) -> CSIDriver:
        return CSIDriver(*self.metadata.identity(namespaced=False, free_name=True), self.spec.storage_capacity)


class CapacityManifest(Manifest):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    def parse(self) -> CSIStorageCapacity:
        if not self.storage_class_name:
            raise InvalidError("storageClassName", "is required")
        free = None if self.capacity is None else _bytes(self.capacity, "capacity")
        largest = free
        if (maximum := self.maximum_volume_size) is not None:
            is_negative = maximum.startswith("-") if isinstance(maximum, str) else maximum < 0  # Only here it is valid.
            largest = None if is_negative else _bytes(maximum, "maximumVolumeSize")
        return CSIStorageCapacity(
            *self.metadata.identity(namespaced=True),
            storage_class=self.storage_class_name,
            nodes=label_selector(self.node_topology, "nodeTopology"),
            largest_bytes=largest,
            free_bytes=free or 0,
        )


class AttachmentSource(Schema):
    persistent_volume_name: str = ""


class AttachmentSpec(Schema):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = field(default_factory=AttachmentSource)


class AttachmentManifest(Manifest):
    spec: AttachmentSpec = field(default_factory=AttachmentSpec)

    def parse(self) -> VolumeAttachment:
        spec = self.spec
        if not spec.attacher:
            raise InvalidError("spec.attacher", "is required")
        node = check_name(spec.node_name, "spec.nodeName")
        key, uid = self.metadata.identity(namespaced=False)
        return VolumeAttachment(key, uid, spec.attacher, node, spec.source.persistent_volume_name)
