"""Reduces the API server's objects to what placement reads.

An object is decoded with the schema that intake will use, and encoded again, so the fields are listed nowhere else.
It is also parsed here as intake will parse it, because what intake refuses would go uncounted.
"""

import logging
from bisect import bisect_right
from collections.abc import Collection
from contextlib import suppress
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from asched.bus.formats import pack
from asched.objects import limits
from asched.objects.base import Object
from asched.objects.devices import FRACTION_ANNOTATION, KUBELET_ANNOTATION
from asched.objects.errors import InvalidError
from asched.objects.gangs import GANG_ANNOTATION, Member, PodGroup
from asched.objects.parse import KINDS
from asched.objects.parse.gangs import COSCHEDULING_LABEL, GANG_ANNOTATIONS, KUEUE_LABEL, membership
from asched.objects.parse.node import Image, NodeManifest
from asched.objects.parse.plugin_inputs import PluginInputs, annotations_of
from asched.objects.parse.pod import Container, PodManifest, PodSpec
from asched.objects.parse.policy import ReplicationControllerManifest, ServiceManifest
from asched.objects.parse.schema import Schema, read
from asched.objects.parse.selectors import NodeAffinitySchema
from asched.objects.pod import PREEMPTIBLE_ANNOTATION
from asched.objects.quantity import PODS
from asched.objects.queues import QUEUE_LABEL
from asched_services.bridge.closed_queues import closed_queue
from asched_services.runtime import metrics

logger = logging.getLogger("asched.bridge")

OWN_PRIORITY_CLASS = "asched-system"
"""The shipped manifests give this class to asched's own pods."""
GANG_START_FAILED = "GangStartFailed"
"""The reason in the conditions and the event of a member whose gang was bound only in part."""

_SHARING_LABELS = (QUEUE_LABEL, COSCHEDULING_LABEL, KUEUE_LABEL)
_MANIFEST_BYTES = limits.MESSAGE_BYTES * 5 // 8  # Other objects may have filled a quarter of its message.
_KEPT_BYTES = limits.OBJECT_BYTES - 1024  # Intake adds a little to a node.
_IMAGES_BYTES = limits.OBJECT_BYTES * 3 // 4
_BYTES_PER_IMAGE_NAME = 12

# Items of a list come without their kind. These put it back.
_SCHEMAS: dict[str, Any] = {
    record: msgspec.defstruct(record, [], bases=(kind.schema,), tag_field="kind", tag=kind.name)
    for record, kind in KINDS.items()
}
_encode = msgspec.json.Encoder().encode


class Condition(Schema):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class Seen(Struct, gc=False):
    """An object as the API server last showed it."""

    key: str
    uid: str
    version: str
    manifest: bytes = b""
    """What asched is told. Empty if it is told nothing."""
    refusal: str = ""
    """Why asched cannot read it. Set for a pending pod, a Queue and a PodGroup."""


class SeenGroup(Seen):
    group: PodGroup | None = None


class SeenPod(Seen):
    node: str = ""
    deleting: bool = False
    preemptible: bool = False
    gang: Member | None = None
    succeeded: bool = False
    is_ranked: bool = False
    """asched bound it as a member of its gang."""
    marks: tuple[str, ...] = ()
    """The types of its conditions that have the reason `GANG_START_FAILED`."""
    pending: bool = False
    """The pod waits for asched. The remaining fields are set only then."""
    scheduled: Condition | None = None
    nominated: str = ""


class _Identity(Schema):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None


class _Head(Schema):
    metadata: _Identity


class _Placement(Schema):
    node_name: str = ""


class _Progress(Schema):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""


class ApiPod(_Head):
    """What the bridge reads of a pod for its own use."""

    spec: _Placement = field(default_factory=_Placement)
    status: _Progress = field(default_factory=_Progress)


class _Watched(dict[str, Any]):
    """Annotations that note which of them are asked for. The others may hold anything, a whole manifest too."""

    def __init__(self, annotations: dict[str, Any]) -> None:
        super().__init__(annotations)
        self.asked: dict[str, Any] = {}

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def get(self, key: str, default: Any = None, /) -> Any:
        if (value := super().get(key)) is None:
            return default
        self.asked[key] = value
        return value


def identify(raw: Raw) -> Seen:
    metadata = read(raw, _Head).metadata
    key = f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name
    return Seen(key, metadata.uid, metadata.resource_version)


class Stripper:
    def __init__(
        self, schedulers: Collection[str], *, own_victims: bool, other_victims: bool, inputs: PluginInputs | None = None
    ) -> None:
        self._inputs = inputs or PluginInputs()
        self._schedulers = schedulers
        self._own_victims = own_victims
        self._other_victims = other_victims

    def strip(self, kind: str, raw: Raw) -> Seen:
        seen = identify(raw)
        if KINDS[kind].add_on:
            return _queue_or_group(kind, raw, seen)
        try:
            manifest = read(raw, _SCHEMAS[kind])
            if kind == "Pod":
                seen = pod = SeenPod(seen.key, seen.uid, seen.version)
                self._fill_pod(pod, manifest, raw)
            elif kind == "Node" and any(self._inputs):
                seen.manifest = _node_for_plugins(manifest, raw, self._inputs)
            else:
                seen.manifest = _other(manifest)
        except InvalidError as error:
            _complain("Leaving out", kind, seen.key, error)
        return seen

    def _fill_pod(self, pod: SeenPod, manifest: PodManifest, raw: Raw) -> None:
        spec = manifest.spec
        own = manifest.spec.scheduler_name in self._schedulers
        pod.node = spec.node_name
        pod.deleting = bool(manifest.metadata.deletion_timestamp)
        allowed = self._own_victims if own else self._other_victims
        pod.preemptible = allowed and spec.priority_class_name != OWN_PRIORITY_CLASS
        pod.succeeded = manifest.status is not None and manifest.status.phase == "Succeeded"
        pod.pending = own and not (pod.node or pod.deleting or pod.succeeded)
        if pod.pending:
            status = read(raw, ApiPod).status
            pod.scheduled = next((each for each in status.conditions if each.type == "PodScheduled"), None)
            pod.nominated = status.nominated_node_name
        elif not pod.node:
            return
        gang = _gang(manifest)
        if pod.succeeded and (pod.deleting or not gang):  # A member that was told to stop has not done its work.
            return
        kept = _fill_member(pod, manifest, gang) if gang else {}
        spec.priority = spec.priority or 0  # The API server has applied the class. asched must not apply today's.
        if manifest.status and not manifest.is_resizing():  # Or each of the kubelet's updates would be passed on.
            manifest.status = manifest.status.without_sizes()
        # Never the pod's own: who may be a victim is not for a tenant to say.
        ours = kept if pod.preemptible else kept | {PREEMPTIBLE_ANNOTATION: "false"}
        if FRACTION_ANNOTATION in manifest.metadata.annotations:
            ours[KUBELET_ANNOTATION] = "true"
        try:
            if pod.pending and not gang:
                _membership(manifest)  # Raises if that is why. Stripped of the cause, it would be bound alone.
            manifest.metadata.annotations = dict(annotations_of(manifest.metadata, self._inputs.pod_annotations)) | ours
            pod.manifest = _checked(manifest)
        except InvalidError as error:
            if pod.pending:
                pod.refusal = f"asched cannot read this pod: {error}"
                raise
            manifest.metadata.annotations = ours
            pod.manifest = _running(manifest, pod.key, error)


def _membership(manifest: PodManifest) -> Member | None:
    group = manifest.spec.scheduling_group
    return membership(manifest.metadata, group.pod_group_name if group else "")


def _gang(manifest: PodManifest) -> Member | None:
    try:
        return _membership(manifest)
    except InvalidError:
        return None


def _fill_member(pod: SeenPod, manifest: PodManifest, gang: Member) -> dict[str, str]:
    """Returns the annotations that its membership and its rank are read from."""
    given = manifest.metadata.annotations
    keys = (*GANG_ANNOTATIONS, GANG_ANNOTATION) if pod.node else GANG_ANNOTATIONS
    kept = {key: given[key][: limits.TEXT] for key in keys if given.get(key)}
    pod.gang = gang
    pod.is_ranked = GANG_ANNOTATION in kept
    if pod.node and manifest.status:
        pod.marks = tuple(each.type for each in manifest.status.conditions if each.reason == GANG_START_FAILED)
    return kept


def _running(manifest: PodManifest, key: str, error: InvalidError) -> bytes:
    """For a pod that is too large as it is: what of it bears on other pods, or else as much of that as fits."""
    spec = manifest.spec
    room = PodSpec(
        containers=_only(spec.containers, ports=False),
        init_containers=_only(spec.init_containers, ports=False),
        node_name=spec.node_name,
        resources=spec.resources,
        overhead=spec.overhead,
        priority=spec.priority,
        host_network=spec.host_network,
        scheduling_group=spec.scheduling_group,
    )
    footprint = replace(
        room,
        containers=_only(spec.containers, ports=True),
        init_containers=_only(spec.init_containers, ports=True),
        affinity=spec.affinity and replace(spec.affinity, node_affinity=NodeAffinitySchema()),
        volumes=tuple(each for each in spec.volumes if each.persistent_volume_claim or each.ephemeral or each.disk()),
    )
    with suppress(InvalidError):
        stripped = _checked(replace(manifest, spec=footprint))
        _complain("Keeping only what bears on other pods of", "Pod", key, error)
        return stripped
    _complain("Counting only the resources of", "Pod", key, error)
    labels = {key: value for key, value in manifest.metadata.labels.items() if key in _SHARING_LABELS}
    return _checked(replace(manifest, spec=room, metadata=replace(manifest.metadata, labels=labels)))


def _only(containers: tuple[Container, ...], *, ports: bool) -> tuple[Container, ...]:
    return tuple(replace(each, image="", ports=each.ports if ports else ()) for each in containers)


def _queue_or_group(kind: str, raw: Raw, seen: Seen) -> Seen:
    entry = KINDS[kind]
    try:
        manifest = read(raw, _SCHEMAS[kind])
        manifest.api_version = entry.api_versions[0]  # It tells the PodGroups apart, and an item of a list may lack it.
        seen.manifest = _other(manifest)
    except InvalidError as error:
        seen.refusal = f'asched cannot read {entry.name} "{seen.key.rpartition("/")[2]}", so its pods wait: {error}'
        if kind == "Queue":
            with suppress(InvalidError):
                seen.manifest = _other(read(closed_queue(raw), _SCHEMAS[kind]))
        _complain("Closing" if seen.manifest else "Leaving out", kind, seen.key, error)
        return seen
    if kind == "Queue":
        return seen
    return SeenGroup(seen.key, seen.uid, seen.version, seen.manifest, group=manifest.parse())


def _other(manifest: Any) -> bytes:
    match manifest:
        case NodeManifest(status=status):
            # In Kubernetes only taints bar a node, and a node that states no room has none.
            status.conditions = ()
            status.images = _listed_first(status.images)
            status.allocatable = {PODS: "0"} | (status.allocatable or status.capacity)
            status.capacity = {}
        case ReplicationControllerManifest() | ServiceManifest():
            manifest.spec.template.metadata.annotations = {}
    manifest.metadata.annotations = annotations = _Watched(manifest.metadata.annotations)
    parsed = manifest.parse()
    manifest.metadata.annotations = annotations.asked
    return _sized(_encode(manifest), parsed)


def _listed_first(images: tuple[Image, ...]) -> tuple[Image, ...]:
    """As many as leave room for the rest of the node. The kubelet lists the largest first."""
    totals = accumulate(sum(len(name) + _BYTES_PER_IMAGE_NAME for name in image.names) for image in images)
    return images[: bisect_right(list(totals), _IMAGES_BYTES)]


def _node_for_plugins(manifest: NodeManifest, raw: Raw, inputs: PluginInputs) -> bytes:
    annotations = dict(annotations_of(manifest.metadata, inputs.node_annotations))
    node = msgspec.json.decode(_other(manifest))
    node["metadata"]["annotations"] = annotations
    node["status"] |= {name: Raw(value) for name, value in inputs.status_of(raw)}
    stripped = _encode(node)
    return _sized(stripped, KINDS["Node"].parse(stripped, inputs=inputs))


def _checked(manifest: PodManifest) -> bytes:
    return _sized(_encode(manifest), replace(manifest, spec=replace(manifest.spec)).parse())  # It changes the spec.


def _sized(stripped: bytes, parsed: Object) -> bytes:
    for size, limit in ((len(stripped), _MANIFEST_BYTES), (len(pack(parsed)), _KEPT_BYTES)):
        if size > limit:
            raise InvalidError("", f"what placement reads has {size} bytes; the limit is {limit}")
    return stripped


def _complain(what: str, kind: str, key: str, error: InvalidError) -> None:
    metrics.UNREADABLE.labels(kind).inc()
    logger.warning("%s %s %s: %s", what, kind, key, error)
