"""One manifest of any kind."""

from typing import NamedTuple, Protocol

from msgspec import msgpack

from asched.objects.base import Deletion, Object
from asched.objects.errors import InvalidError, quote
from asched.objects.parse import policy, storage
from asched.objects.parse.node import NodeManifest
from asched.objects.parse.plugin_inputs import PluginInputs
from asched.objects.parse.pod import PodManifest
from asched.objects.parse.schema import JSON, Manifest, Metadata, Source, not_unicode, read
from asched.objects.pod import Pod


class _Parsable(Protocol):
    metadata: Metadata

    def check_group(self) -> None: ...
    def parse(self) -> Object: ...


class Kind(NamedTuple):
    schema: type[_Parsable]
    namespaced: bool
    free_name: bool = False


KINDS = {
    "Pod": Kind(PodManifest, True),
    "Node": Kind(NodeManifest, False),
    "Namespace": Kind(policy.NamespaceManifest, False),
    "Service": Kind(policy.ServiceManifest, True),
    "ReplicationController": Kind(policy.ReplicationControllerManifest, True),
    "ReplicaSet": Kind(policy.ReplicaSetManifest, True),
    "StatefulSet": Kind(policy.StatefulSetManifest, True),
    "PriorityClass": Kind(policy.PriorityClassManifest, False),
    "RuntimeClass": Kind(policy.RuntimeClassManifest, False),
    "PodDisruptionBudget": Kind(policy.BudgetManifest, True, free_name=True),
    "PersistentVolume": Kind(storage.VolumeManifest, False),
    "PersistentVolumeClaim": Kind(storage.ClaimManifest, True),
    "StorageClass": Kind(storage.StorageClassManifest, False),
    "CSINode": Kind(storage.CSINodeManifest, False),
}

_try_storing = msgpack.Encoder(enc_hook=lambda shape: None).encode  # Making a shape has already stored it.


def _kind(name: object) -> Kind:
    if isinstance(name, str) and name in KINDS:
        return KINDS[name]
    raise InvalidError("kind", f"{quote(name)} is not one of {', '.join(KINDS)}" if name else "is required")


def parse_manifest(
    kind: object, source: Source, *, as_kubelet: bool = False, inputs: PluginInputs | None = None
) -> Object:
    """With `as_kubelet`, a node gets what a kubelet and the node controller would add."""
    manifest = read(source, _kind(kind).schema)
    manifest.check_group()
    try:
        parsed = manifest.parse_as_kubelet() if as_kubelet and isinstance(manifest, NodeManifest) else manifest.parse()
        if inputs is not None:
            parsed = inputs.onto(parsed, manifest.metadata, source)
        if not isinstance(source, JSON) and (not isinstance(parsed, Pod) or parsed.claims):
            _try_storing(parsed)  # All else of a pod has been matched against a pattern, or encoded.
    except UnicodeEncodeError as error:
        raise not_unicode(error, source) from None
    return parsed


def parse_deletion(kind: object, source: Source) -> Deletion:
    """Reads only `metadata`."""
    _, namespaced, free_name = _kind(kind)
    manifest = read(source, Manifest)
    manifest.check_group()
    return Deletion(*manifest.metadata.identity(namespaced=namespaced, free_name=free_name), str(kind))
