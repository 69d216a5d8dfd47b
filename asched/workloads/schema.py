"""The kinds that decide which pods there are and that asched does not store, checked as the API server would."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from asched.objects.errors import InvalidError
from asched.objects.parse.schema import Quantities, from_validation
from asched.workloads.fields import Key, Manifest

MAX_REPLICAS = 150_000  # The most pods that a Kubernetes cluster supports. More is a typing error.
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_REPLICAS)]
Natural = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Indexes = Annotated[str, msgspec.Meta(pattern=r"^(\d+(-\d+)?(,\d+(-\d+)?)*)?$")]
Amount = Natural | Annotated[str, msgspec.Meta(pattern=r"^\d{1,9}%$")]
_T = TypeVar("_T")


class _Fields(msgspec.Struct, rename="camel"):
    pass


class Metadata(_Fields):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 1
    deletion_timestamp: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Template(_Fields):
    spec: Manifest
    metadata: Metadata = msgspec.field(default_factory=Metadata)


class Ordinals(_Fields):
    start: Natural = 0


class RollingUpdate(_Fields):
    max_surge: Amount = "25%"
    max_unavailable: Amount = "25%"


class Strategy(_Fields):
    type: str = ""
    rolling_update: RollingUpdate = msgspec.field(default_factory=RollingUpdate)


class UpdateSteps(_Fields):
    max_surge: Amount = 0
    partition: Natural = 0


class UpdateStrategy(_Fields):
    type: str = ""
    rolling_update: UpdateSteps = msgspec.field(default_factory=UpdateSteps)


class Spec(_Fields):
    """The specs of all kinds that make pods themselves, since no field means different things in two of them."""

    template: Template
    selector: Manifest = {}
    replicas: Count | None = None
    paused: bool = False
    strategy: Strategy = msgspec.field(default_factory=Strategy)
    update_strategy: UpdateStrategy = msgspec.field(default_factory=UpdateStrategy)
    ordinals: Ordinals = msgspec.field(default_factory=Ordinals)
    service_name: str = ""
    volume_claim_templates: list[Template] = []
    parallelism: Natural | None = None
    completions: Natural | None = None
    completion_mode: Literal["", "NonIndexed", "Indexed"] = ""
    manual_selector: bool = False
    suspend: bool = False
    backoff_limit: Natural | None = None
    backoff_limit_per_index: Natural | None = None
    pod_failure_policy: Manifest | None = None
    pod_replacement_policy: str = ""
    managed_by: str = ""


class Condition(_Fields):
    type: str = ""
    status: str | bool = ""  # YAML reads a bare True as a boolean.


class ReplicatedJobStatus(_Fields):
    name: str = ""
    succeeded: Natural = 0


class Status(_Fields):
    conditions: list[Condition] = []
    succeeded: Natural = 0
    failed: Natural = 0
    completed_indexes: Indexes = ""
    failed_indexes: Indexes = ""
    replicated_jobs_status: list[ReplicatedJobStatus] = []

    @property
    def has_ended(self) -> bool:
        ends = ("Complete", "Completed", "Failed", "SuccessCriteriaMet", "FailureTarget")
        return any(each.type in ends and str(each.status) == "True" for each in self.conditions)


class _Object(_Fields):
    kind: str
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def key(self) -> Key:
        return self.kind, self.namespace, self.name


class Workload(_Object):
    """A kind that makes pods itself."""

    spec: Spec
    status: Status = msgspec.field(default_factory=Status)

    @property
    def match_labels(self) -> Manifest:
        if self.kind == "ReplicationController":
            return self.spec.selector
        labels: Manifest = self.spec.selector.get("matchLabels", {})
        return labels

    def with_spec(self, **changes: object) -> "Workload":
        return replace(self, spec=replace(self.spec, **changes))


class JobTemplate(_Fields):
    spec: Spec
    metadata: Metadata = msgspec.field(default_factory=Metadata)


class CronJobSpec(_Fields):
    job_template: JobTemplate
    suspend: bool = False


class CronJob(_Object):
    spec: CronJobSpec


class Dependency(_Fields):
    name: str
    status: Literal["Ready", "Complete"]


class ReplicatedJob(_Fields):
    name: str
    template: JobTemplate
    replicas: Count = 1
    depends_on: list[Dependency] = []


class JobSetSpec(_Fields):
    replicated_jobs: list[ReplicatedJob] = []
    suspend: bool = False
    managed_by: str = ""
    volume_claim_policies: list[Any] = []


class JobSet(_Object):
    spec: JobSetSpec
    status: Status = msgspec.field(default_factory=Status)


class ScaleTarget(_Fields):
    kind: str
    name: str


class AutoscalerSpec(_Fields):
    scale_target_ref: ScaleTarget
    max_replicas: Natural
    min_replicas: Count = 1


class Autoscaler(_Object):
    spec: AutoscalerSpec

    @property
    def target(self) -> Key:
        return self.spec.scale_target_ref.kind, self.namespace, self.spec.scale_target_ref.name


class ScaledTarget(_Fields):
    name: str
    kind: str = "Deployment"


class ScaledObjectSpec(_Fields):
    scale_target_ref: ScaledTarget
    min_replica_count: Count = 0
    max_replica_count: Natural = 100
    idle_replica_count: Natural | None = None


class ScaledObject(_Object):
    """KEDA's autoscaler."""

    spec: ScaledObjectSpec


class ScopeExpression(_Fields):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = []


class ScopeSelector(_Fields):
    match_expressions: list[ScopeExpression] = []


class QuotaSpec(_Fields):
    hard: Quantities = {}
    scopes: list[str] = []
    scope_selector: ScopeSelector = msgspec.field(default_factory=ScopeSelector)


class QuotaStatus(_Fields):
    used: Quantities = {}


class ResourceQuota(_Object):
    spec: QuotaSpec = msgspec.field(default_factory=QuotaSpec)
    status: QuotaStatus = msgspec.field(default_factory=QuotaStatus)


class Limit(_Fields):
    type: str
    min: Quantities = {}
    max: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}
    max_limit_request_ratio: Quantities = {}


class LimitRangeSpec(_Fields):
    limits: list[Limit] = []


class LimitRange(_Object):
    spec: LimitRangeSpec = msgspec.field(default_factory=LimitRangeSpec)


# Each with its API groups. Others reuse these names for kinds with other fields, such as Volcano's Job.
KINDS: dict[str, tuple[type[_Object], tuple[str, ...]]] = {
    "Deployment": (Workload, ("apps", "extensions")),
    "ReplicaSet": (Workload, ("apps", "extensions")),
    "DaemonSet": (Workload, ("apps", "extensions")),
    "StatefulSet": (Workload, ("apps",)),
    "Job": (Workload, ("batch",)),
    "ReplicationController": (Workload, ()),
    "CronJob": (CronJob, ("batch",)),
    "JobSet": (JobSet, ("jobset.x-k8s.io",)),
    "HorizontalPodAutoscaler": (Autoscaler, ("autoscaling",)),
    "ScaledObject": (ScaledObject, ("keda.sh",)),
    "LimitRange": (LimitRange, ()),
    "ResourceQuota": (ResourceQuota, ()),
}


class _Affinity(_Fields):
    node_affinity: Manifest = {}


class _EditedFields(_Fields):
    """The parts of a pod's spec that controllers change. The rest is checked when the pod is applied."""

    affinity: _Affinity | None = None
    tolerations: list[Manifest] = []
    volumes: list[Manifest] = []


def schema_of(manifest: Manifest) -> type[_Object] | None:
    schema, groups = KINDS.get(str(manifest.get("kind")), (None, ()))
    return schema if schema and str(manifest.get("apiVersion", "")).rpartition("/")[0] in ("", *groups) else None


def is_workload(manifest: Manifest) -> bool:
    """Whether it is of a kind whose pods asched can make."""
    return schema_of(manifest) in (Workload, CronJob, JobSet)


def parse_workload(manifest: Manifest) -> Workload:
    """Like the other parsers here, it raises InvalidError, which names the field."""
    workload = _parse(manifest, Workload)
    _check_spec(workload.spec, "spec")
    convert(workload.match_labels, dict[str, str], "spec.selector")
    if not workload.match_labels.items() <= workload.spec.template.metadata.labels.items():
        raise InvalidError("spec.selector", "does not match spec.template.metadata.labels")
    return workload


def parse_cron_job(manifest: Manifest) -> CronJob:
    cron_job = _parse(manifest, CronJob)
    _check_spec(cron_job.spec.job_template.spec, "spec.jobTemplate.spec")
    return cron_job


def parse_job_set(manifest: Manifest) -> JobSet:
    job_set = _parse(manifest, JobSet)
    for index, each in enumerate(job_set.spec.replicated_jobs):
        _check_spec(each.template.spec, f"spec.replicatedJobs[{index}].template.spec")
    return job_set


def parse_autoscaler(manifest: Manifest) -> Autoscaler:
    autoscaler = _parse(manifest, Autoscaler)
    if autoscaler.spec.max_replicas < autoscaler.spec.min_replicas:
        raise InvalidError("spec.maxReplicas", "must be at least minReplicas")
    return autoscaler


def parse_scaled_object(manifest: Manifest) -> Autoscaler:
    scaled = _parse(manifest, ScaledObject)
    spec = scaled.spec
    if spec.max_replica_count < spec.min_replica_count:
        raise InvalidError("spec.maxReplicaCount", "must be at least minReplicaCount")
    target = ScaleTarget(spec.scale_target_ref.kind, spec.scale_target_ref.name)
    bounds = AutoscalerSpec(target, spec.max_replica_count, spec.min_replica_count)
    return Autoscaler(scaled.kind, scaled.metadata, bounds)


def parse_quota(manifest: Manifest) -> ResourceQuota:
    return _parse(manifest, ResourceQuota)


def parse_limit_range(manifest: Manifest) -> LimitRange:
    return _parse(manifest, LimitRange)


def convert(value: Any, shape: type[_T], path: str) -> _T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        invalid = from_validation(error)
        invalid = InvalidError(invalid.field, invalid.cause.replace(" | null", ""))  # Null is the same as left out.
        raise (invalid.under(path) if path else invalid) from None


_O = TypeVar("_O", bound=_Object)


def _parse(manifest: Manifest, schema: type[_O]) -> _O:
    parsed = convert(manifest, schema, "")
    if not parsed.name:
        raise InvalidError("metadata.name", "is required")
    return parsed


def _check_spec(spec: Spec, path: str) -> None:
    convert(spec.template.spec, _EditedFields, f"{path}.template.spec")
    if spec.completion_mode == "Indexed" and spec.completions is None and spec.parallelism is not None:
        raise InvalidError(f"{path}.completions", "is required when completionMode is Indexed")
    for index, claim in enumerate(spec.volume_claim_templates):
        if not claim.metadata.name:
            raise InvalidError(f"{path}.volumeClaimTemplates[{index}].metadata.name", "is required")
