"""The fields of a workload that decide which pods it has, checked as the API server would check them."""

from typing import Annotated, Any, TypeVar

import msgspec

from asched.objects.errors import InvalidError
from asched.objects.parse.schema import from_validation

Manifest = dict[str, Any]

MAX_REPLICAS = 150_000  # The most pods that a Kubernetes cluster supports. More is a typing error.
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_REPLICAS)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
_T = TypeVar("_T")

# Each with its API groups. Others reuse these names for kinds with other fields, such as Volcano's Job.
KINDS = {
    "Deployment": ("apps", "extensions"),
    "ReplicaSet": ("apps", "extensions"),
    "DaemonSet": ("apps", "extensions"),
    "StatefulSet": ("apps",),
    "Job": ("batch",),
    "ReplicationController": (),
}


class Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 1
    deletion_timestamp: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Template(msgspec.Struct):
    spec: Manifest
    metadata: Metadata = msgspec.field(default_factory=Metadata)


class Ordinals(msgspec.Struct):
    start: Natural = 0


class Spec(msgspec.Struct, rename="camel"):
    """The specs of all six kinds in one, since no field means different things in two of them."""

    template: Template
    selector: Manifest = {}
    replicas: Count = 1
    ordinals: Ordinals = msgspec.field(default_factory=Ordinals)
    service_name: str = ""
    volume_claim_templates: list[Template] = []
    parallelism: Count = 1
    completions: Natural | None = None
    completion_mode: str = "NonIndexed"
    manual_selector: bool = False
    suspend: bool = False


class Condition(msgspec.Struct):
    type: str = ""
    status: str = ""


class Status(msgspec.Struct, rename="camel"):
    conditions: list[Condition] = []
    succeeded: Natural = 0
    completed_indexes: Annotated[str, msgspec.Meta(pattern=r"^(\d+(-\d+)?(,\d+(-\d+)?)*)?$")] = ""


class Workload(msgspec.Struct):
    kind: str
    metadata: Metadata
    spec: Spec
    status: Status = msgspec.field(default_factory=Status)

    @property
    def name(self) -> str:
        return self.metadata.name or self.metadata.generate_name.rstrip("-")

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def match_labels(self) -> Manifest:
        if self.kind == "ReplicationController":
            return self.spec.selector
        labels: Manifest = self.spec.selector.get("matchLabels", {})
        return labels


class _Affinity(msgspec.Struct, rename="camel"):
    node_affinity: Manifest = {}


class _EditedFields(msgspec.Struct):
    """The parts of a pod's spec that controllers change. The rest is checked when the pod is applied."""

    affinity: _Affinity | None = None
    tolerations: list[Manifest] = []
    volumes: list[Manifest] = []


def is_workload(manifest: Manifest) -> bool:
    group = str(manifest.get("apiVersion", "")).rpartition("/")[0]
    return str(manifest.get("kind")) in KINDS and (not group or group in KINDS[manifest["kind"]])


def parse_workload(manifest: Manifest) -> Workload:
    """Raises InvalidError, which names the field."""
    workload = _convert(manifest, Workload, "")
    _convert(workload.spec.template.spec, _EditedFields, "spec.template.spec")
    _convert(workload.match_labels, dict[str, str], "spec.selector")
    _check(workload)
    return workload


def _convert(value: Any, shape: type[_T], path: str) -> _T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        invalid = from_validation(error)
        raise (invalid.under(path) if path else invalid) from None


def _check(workload: Workload) -> None:
    if not workload.name:
        raise InvalidError("metadata.name", "is required")
    if not workload.match_labels.items() <= workload.spec.template.metadata.labels.items():
        raise InvalidError("spec.selector", "does not match spec.template.metadata.labels")
    if workload.spec.completion_mode == "Indexed" and workload.spec.completions is None:
        raise InvalidError("spec.completions", "is required when completionMode is Indexed")
    for index, claim in enumerate(workload.spec.volume_claim_templates):
        if not claim.metadata.name:
            raise InvalidError(f"spec.volumeClaimTemplates[{index}].metadata.name", "is required")
