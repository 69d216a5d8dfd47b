"""The registry of kinds, and parsing a manifest of any of them.

The stored records, the bridge's watches, the client's pruning and the JSON Schemas all follow from `KINDS`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

from msgspec import msgpack

from asched.objects.base import Deletion, Object
from asched.objects.errors import InvalidError, quote
from asched.objects.node import Node
from asched.objects.parse import gangs, policy, queues, storage
from asched.objects.parse.node import NodeManifest
from asched.objects.parse.plugin_inputs import PluginInputs
from asched.objects.parse.pod import PodManifest
from asched.objects.parse.schema import JSON, Manifest, Schema, Source, is_custom, not_unicode, read
from asched.objects.pod import Pod

R = TypeVar("R", bound=Object)

_try_storing = msgpack.Encoder(enc_hook=lambda shape: None).encode  # Making a shape has already stored it.


@dataclass(frozen=True, eq=False)
class Kind:
    group: str
    name: str
    schema: type[Any]
    """A `Manifest` with a method `parse`, whose return type is the kind's record."""
    namespaced: bool = False
    versions: tuple[str, ...] = ("v1",)
    """The preferred one first."""
    optional: bool = False
    """An API server becomes ready without it, so the bridge does too."""
    free_name: bool = False
    add_on: bool = False
    """Most clusters lack it, so the bridge may also lack the right to read it."""

    @cached_property
    def record(self) -> type[Object]:
        record: type[Object] = get_type_hints(self.schema.parse)["return"]
        return record

    @cached_property
    def api_versions(self) -> list[str]:
        return [f"{self.group}/{version}".lstrip("/") for version in self.versions]

    @cached_property
    def plural(self) -> str:
        """Its name in the API server's paths and in RBAC rules."""
        name = self.name.lower()
        return f"{name[:-1]}ies" if name.endswith("y") else f"{name}es" if name.endswith("s") else f"{name}s"

    def parse(
        self, source: Source, *, as_kubelet: bool = False, inputs: PluginInputs | None = None, namespace: str = ""
    ) -> Object:
        """With `as_kubelet`, a node gets what a kubelet and the node controller would add.

        `namespace` is for a manifest that names none.
        """
        manifest = read(source, self.schema)
        manifest.metadata.namespace = manifest.metadata.namespace or namespace
        try:
            parsed: Object = manifest.parse_as_kubelet() if as_kubelet and self.record is Node else manifest.parse()
            if inputs is not None:
                parsed = inputs.onto(parsed, manifest.metadata, source)
            if not isinstance(source, JSON) and (not isinstance(parsed, Pod) or parsed.claims):
                _try_storing(parsed)  # All else of a pod has been matched against a pattern, or encoded.
        except UnicodeEncodeError as error:
            raise not_unicode(error, source) from None
        return parsed

    def parse_deletion(self, source: Source, namespace: str = "") -> Deletion:
        """Reads only `metadata`."""
        metadata = read(source, Manifest).metadata
        metadata.namespace = metadata.namespace or namespace
        key, uid = metadata.identity(namespaced=self.namespaced, free_name=self.free_name)
        return Deletion(key, uid, self.record.__name__)


_ENTRIES = (
    Kind("", "Pod", PodManifest, namespaced=True),
    Kind("", "Node", NodeManifest),
    Kind("", "Namespace", policy.NamespaceManifest),
    Kind("", "Service", policy.ServiceManifest, namespaced=True),
    Kind("", "ReplicationController", policy.ReplicationControllerManifest, namespaced=True),
    Kind("apps", "ReplicaSet", policy.ReplicaSetManifest, namespaced=True, optional=True),
    Kind("apps", "StatefulSet", policy.StatefulSetManifest, namespaced=True, optional=True),
    Kind("scheduling.k8s.io", "PriorityClass", policy.PriorityClassManifest),
    Kind("node.k8s.io", "RuntimeClass", policy.RuntimeClassManifest),
    Kind("policy", "PodDisruptionBudget", policy.BudgetManifest, namespaced=True, optional=True, free_name=True),
    Kind("", "PersistentVolume", storage.VolumeManifest),
    Kind("", "PersistentVolumeClaim", storage.ClaimManifest, namespaced=True),
    Kind("storage.k8s.io", "StorageClass", storage.StorageClassManifest),
    Kind("storage.k8s.io", "CSINode", storage.CSINodeManifest),
    Kind("storage.k8s.io", "CSIDriver", storage.CSIDriverManifest, optional=True, free_name=True),
    Kind("storage.k8s.io", "CSIStorageCapacity", storage.CapacityManifest, namespaced=True, optional=True),
    Kind("storage.k8s.io", "VolumeAttachment", storage.AttachmentManifest, optional=True),
    Kind("asched.io", "Queue", queues.QueueManifest, optional=True, add_on=True),
    *(
        Kind(group, "PodGroup", schema, namespaced=True, versions=versions, optional=True, add_on=True)
        for group, schema, versions in (
            ("scheduling.x-k8s.io", gangs.CoschedulingManifest, ("v1alpha1",)),
            ("scheduling.k8s.io", gangs.KubernetesManifest, ("v1beta1", "v1alpha2")),
            ("scheduling.volcano.sh", gangs.VolcanoManifest, ("v1beta1",)),
        )
    ),
)
KINDS = {kind.record.__name__: kind for kind in _ENTRIES}
"""By the name of the record, which is unique even where several groups have a kind of one name."""
KIND_NAMES = tuple(dict.fromkeys(kind.name for kind in _ENTRIES))
_BY_VERSION = {(version, kind.name): kind for kind in reversed(_ENTRIES) for version in ("", *kind.api_versions)}
_BY_GROUP = {(kind.group, kind.name): kind for kind in _ENTRIES}


def find_kind(name: object, api_version: object) -> Kind | None:
    """With no apiVersion, or with any other of Kubernetes' own, a name stands for its first entry."""
    if not isinstance(name, str):
        return None
    version = api_version if isinstance(api_version, str) else ""  # Parsing reports the wrong type.
    if kind := _BY_VERSION.get((version, name)):
        return kind
    return (
        None if is_custom(version) else _BY_GROUP.get((version.rpartition("/")[0], name), _BY_VERSION.get(("", name)))
    )


def kind_of(name: object, api_version: object) -> Kind:
    if kind := find_kind(name, api_version):
        return kind
    if name in KIND_NAMES:
        raise InvalidError("apiVersion", f"{quote(api_version)} is a custom resource's, not Kubernetes' own")
    raise InvalidError("kind", f"{quote(name)} is not one of {', '.join(KIND_NAMES)}" if name else "is required")


class _Versioned(Schema):
    api_version: Any = None


def _kind_in(name: object, source: Source) -> Kind:
    version = source.get("apiVersion") if isinstance(source, dict) else read(source, _Versioned).api_version
    return kind_of(name, version)


def parse_manifest(
    kind: object, source: Source, *, as_kubelet: bool = False, inputs: PluginInputs | None = None
) -> Object:
    return _kind_in(kind, source).parse(source, as_kubelet=as_kubelet, inputs=inputs)


def parse_as(record: type[R], source: Source, *, as_kubelet: bool = False, inputs: PluginInputs | None = None) -> R:
    """For a kind that has the name of its record, as all but PodGroup do."""
    parsed = _kind_in(record.__name__, source).parse(source, as_kubelet=as_kubelet, inputs=inputs)
    assert isinstance(parsed, record)
    return parsed


def parse_deletion(kind: object, source: Source) -> Deletion:
    return _kind_in(kind, source).parse_deletion(source)
