"""The messages that change an object without restating it."""

from contextlib import suppress
from typing import Any

from msgspec import field

from asched.objects.errors import InvalidError
from asched.objects.names import check_choice, check_key, check_value
from asched.objects.parse.kinds import Kind
from asched.objects.parse.node import TaintSchema
from asched.objects.parse.schema import Manifest, Metadata, Schema, Source, each, read
from asched.objects.patches import Cancel, NodePatch, PodPatch
from asched.objects.taints import EFFECTS, Taint

_READ_ON_ARRIVAL = ("asched.io/", "scheduling.x-k8s.io/", "kueue.x-k8s.io/")
"""Labels that put a pod in a queue or a gang, which is settled when its manifest is read."""


class _Strict(Schema, forbid_unknown_fields=True):
    """A field that cannot be patched is refused. Each field takes null, or `read` would drop the labels' nulls too."""


class PatchMetadata(_Strict):
    name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    labels: dict[str, str | None] | None = None

    def parse(self, *, namespaced: bool, namespace: str = "") -> tuple[str, str, dict[str, str | None]]:
        metadata = Metadata(self.name or "", self.namespace or namespace, self.uid or "")
        labels = self.labels or {}
        for key, value in labels.items():
            check_key(key, "metadata.labels")
            check_value(value or "", f"metadata.labels[{key}]")
        return *metadata.identity(namespaced=namespaced), labels


class TaintPatch(_Strict):
    key: str | None = None
    value: str | None = None
    effect: str | None = None
    directive: str | None = field(default=None, name="$patch")

    def parse(self) -> tuple[Taint, bool]:
        """The taint, and whether it is to go."""
        if self.directive is None:
            return TaintSchema(self.key or "", self.value or "", self.effect or "").parse(), False
        check_choice(self.directive, ("delete",), "$patch")
        return Taint(check_key(self.key or "", "key"), check_choice(self.effect or "", ("", *EFFECTS), "effect")), True


class NodeSpecPatch(_Strict):
    unschedulable: bool | None = None
    taints: tuple[TaintPatch | None, ...] | None = None


class PodPatchManifest(_Strict):
    api_version: str | None = None
    kind: str | None = None
    metadata: PatchMetadata | None = None


class NodePatchManifest(PodPatchManifest):
    spec: NodeSpecPatch | None = None


def parse_patch(kind: Kind, source: Source, namespace: str, *, overwrite: bool) -> NodePatch | PodPatch:
    """`namespace` is for a pod that names none."""
    if check_choice(kind.name, ("Node", "Pod"), "kind") == "Pod":
        metadata = read(source, PodPatchManifest).metadata or PatchMetadata()
        key, uid, labels = metadata.parse(namespaced=True, namespace=namespace)
        for label in labels:
            if label.startswith(_READ_ON_ARRIVAL):
                raise InvalidError(f"metadata.labels[{label}]", "cannot be patched: send the whole pod again")
        return PodPatch(key, uid, labels, overwrite)
    manifest = read(source, NodePatchManifest)
    spec = manifest.spec or NodeSpecPatch()
    taints = each(spec.taints or (), "spec.taints", lambda given: (given or TaintPatch()).parse())
    return NodePatch(
        *(manifest.metadata or PatchMetadata()).parse(namespaced=False),
        overwrite=overwrite,
        unschedulable=spec.unschedulable,
        taints=tuple(taint for taint, goes in taints if not goes),
        removed_taints=tuple(taint for taint, goes in taints if goes),
    )


class _NamedPod(Manifest):
    spec: dict[str, Any] = field(default_factory=dict)


def parse_cancel(source: Source, namespace: str) -> Cancel | None:
    """A pod with a `deletionTimestamp` and no spec. None for any other."""
    with suppress(InvalidError):
        manifest = read(source, _NamedPod)
        if manifest.metadata.deletion_timestamp and not manifest.spec:
            manifest.metadata.namespace = manifest.metadata.namespace or namespace
            return Cancel(*manifest.metadata.identity(namespaced=True))
    return None
