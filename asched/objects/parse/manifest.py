"""One manifest of any kind."""

from typing import NamedTuple, Protocol

from asched.objects.base import Deletion, Object
from asched.objects.errors import InvalidError, quote
from asched.objects.parse import policy, storage
from asched.objects.parse.node import NodeManifest
from asched.objects.parse.pod import PodManifest
from asched.objects.parse.schema import Manifest, Source, read


class _Parsable(Protocol):
    def parse(self) -> Object: ...


class Kind(NamedTuple):
    schema: type[_Parsable]
    namespaced: bool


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
    "PodDisruptionBudget": Kind(policy.BudgetManifest, True),
    "PersistentVolume": Kind(storage.VolumeManifest, False),
    "PersistentVolumeClaim": Kind(storage.ClaimManifest, True),
    "StorageClass": Kind(storage.StorageClassManifest, False),
    "CSINode": Kind(storage.CSINodeManifest, False),
}


def _kind(name: object) -> Kind:
    if isinstance(name, str) and name in KINDS:
        return KINDS[name]
    raise InvalidError("kind", f"{quote(name)} is not one of {', '.join(KINDS)}" if name else "is required")


def parse_manifest(kind: object, source: Source, *, as_kubelet: bool = False) -> Object:
    """With `as_kubelet`, a node gets what a kubelet and the node controller would add."""
    if as_kubelet and kind == "Node":
        return read(source, NodeManifest).parse_as_kubelet()
    return read(source, _kind(kind).schema).parse()


def parse_deletion(kind: object, source: Source) -> Deletion:
    """Reads only `metadata`."""
    namespaced = _kind(kind).namespaced
    return Deletion(*read(source, Manifest).metadata.identity(namespaced=namespaced), str(kind))
