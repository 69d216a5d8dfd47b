"""From a manifest to a definition, and which changes to one are allowed."""

from typing import get_args

import msgspec
from msgspec.structs import replace

from asched.objects.errors import InvalidError, quote
from asched.objects.limits import OBJECT_BYTES
from asched.objects.names import check_labels, check_name, check_namespace, check_uid
from asched.objects.parse import parse_as
from asched.objects.parse.schema import without_nulls
from asched.objects.pod import Pod
from asched.workloads import templates
from asched.workloads.controllers import DEFAULT_BACKOFF_LIMIT
from asched.workloads.fields import Manifest, field, merged, text
from asched.workloads.managed.command import CONTAINER_FIELDS, idle_fields, split_template
from asched.workloads.managed.indexes import parse_indexes
from asched.workloads.managed.rows import Definition, Kind, Revision, Rules
from asched.workloads.schema import Workload, convert, is_workload, parse_workload

KINDS: tuple[Kind, ...] = get_args(Kind)
MANAGED_LABEL = "asched.io/managed"
"""On each task."""
INDEXES_ANNOTATION = "asched.io/indexes"
"""On an indexed Job whose indexes are not those from 0 up, such as "1-10,20"."""

_LONGEST_NAME = 63
_REFUSED = ("podFailurePolicy", "successPolicy", "managedBy")
_FIXED_IN_A_JOB = {
    "completions": "completions",
    "completion_mode": "completionMode",
    "backoff_limit_per_index": "backoffLimitPerIndex",
}
_NEEDS_A_CONTROLLER = (
    "backoffLimit",
    "backoffLimitPerIndex",
    "maxFailedIndexes",
    "activeDeadlineSeconds",
    "ttlSecondsAfterFinished",
    "podFailurePolicy",
    "successPolicy",
)


def can_be_managed(manifest: Manifest) -> bool:
    return is_workload(manifest) and manifest["kind"] in KINDS


def define(manifest: Manifest, uid: str) -> tuple[Definition, list[str]]:
    """With the fields that have no effect. Raises InvalidError."""
    if not can_be_managed(manifest):
        raise InvalidError("kind", f"{quote(manifest.get('kind'))} cannot be managed; {', '.join(KINDS)} can")
    if (size := len(msgspec.json.encode(manifest))) > OBJECT_BYTES:
        raise InvalidError("", f"it has {size:,} bytes; the limit is {OBJECT_BYTES:,}")
    manifest = without_nulls(manifest)
    workload = parse_workload(manifest)
    _check_identity(workload)
    rules = _rules(manifest, workload)
    template, command, references = split_template(manifest["spec"]["template"])
    # Even a hash of the template must not tell of its command.
    public = parse_workload(
        manifest | {"spec": manifest["spec"] | {"template": template}, "metadata": manifest["metadata"] | {"uid": uid}}
    )
    own = {"namespace": workload.namespace, "labels": {MANAGED_LABEL: "true"}}
    pod = merged(templates.first_pod(public), {"metadata": own})
    try:
        gang = parse_as(Pod, pod).gang
    except InvalidError as error:
        raise error.under("spec.template") from None
    if rules.backoff_limit_per_index is not None and gang:
        raise InvalidError("spec.backoffLimitPerIndex", "has no meaning for a gang, which restarts whole")
    definition = Definition(
        uid,
        manifest["kind"],
        workload.namespace,
        workload.name,
        workload.metadata.labels,
        {key: value for key, value in workload.metadata.annotations.items() if key == INDEXES_ANNOTATION},
        rules,
        {1: Revision(pod, command, references)},
    )
    if workload.kind == "Deployment":  # Default spreading reads its selector.
        definition.companions = [templates.replica_set(public, templates.stem(public), templates.revision_of(public))]
    return definition, idle_fields(manifest["spec"]["template"])


def updated(old: Definition, new: Definition) -> Definition:
    """Raises InvalidError if that change is not allowed."""
    revision = new.revisions[new.latest]
    is_same = revision == old.revisions[old.latest]
    if old.kind == "Job":
        changed = [
            path for name, path in _FIXED_IN_A_JOB.items() if getattr(old.rules, name) != getattr(new.rules, name)
        ]
        changed += [] if is_same else ["template"]
        changed += [] if old.annotations == new.annotations else ["completions"]
        if changed:
            raise InvalidError(f"spec.{changed[0]}", "cannot be changed; delete the Job first")
    rules = replace(new.rules, replicas=old.rules.replicas) if new.rules.replicas is None else new.rules
    revisions = old.revisions if is_same else old.revisions | {old.latest + 1: revision}
    return replace(new, rules=rules, revisions=revisions, created=old.created)


def idle_without_controller(job: Manifest) -> list[str]:
    """The fields that have no effect when a Job only becomes its first pods."""
    spec = field(job, "spec")
    idle = [f"spec.{name}" for name in _NEEDS_A_CONTROLLER if field(spec, name) is not None]
    completions = field(spec, "completions")
    parallelism = field(spec, "parallelism")
    if isinstance(completions, int) and completions > (parallelism if isinstance(parallelism, int) else 1):
        idle.insert(0, "spec.completions")
    if text(spec, "template", "spec", "restartPolicy") == "OnFailure":
        idle.append("spec.template.spec.restartPolicy")
    containers = field(spec, "template", "spec", "containers")
    for index, container in enumerate(containers if isinstance(containers, list) else ()):
        idle += [
            f"spec.template.spec.containers[{index}].{name}" for name in CONTAINER_FIELDS if field(container, name)
        ]
    return idle


def _check_identity(workload: Workload) -> None:
    if len(check_name(workload.name, "metadata.name")) > _LONGEST_NAME:
        raise InvalidError("metadata.name", f"{quote(workload.name)} must be at most {_LONGEST_NAME} characters")
    check_namespace(workload.namespace, "metadata.namespace")
    check_uid(workload.metadata.uid, "metadata.uid")
    check_labels(workload.metadata.labels, "metadata.labels")


def _rules(manifest: Manifest, workload: Workload) -> Rules:
    if name := next(filter(manifest["spec"].get, _REFUSED), None):
        raise InvalidError(f"spec.{name}", "is not supported in a managed workload")
    rules = convert(manifest["spec"], Rules, "spec")
    if workload.kind == "Job":
        return _job_rules(rules, workload.metadata.annotations.get(INDEXES_ANNOTATION))
    is_daemon = workload.kind == "DaemonSet"
    path = "spec.updateStrategy" if is_daemon else "spec.strategy"
    if strategy := rules.update_strategy if is_daemon else rules.strategy:
        if strategy.type == ("Recreate" if is_daemon else "OnDelete"):
            raise InvalidError(f"{path}.type", f"{strategy.type} is not for a {workload.kind}")
        no_surge = (0, "0%", None) if is_daemon else (0, "0%")
        if strategy.rolling_update.max_unavailable in (0, "0%") and strategy.rolling_update.max_surge in no_surge:
            raise InvalidError(f"{path}.rollingUpdate.maxUnavailable", "may not be 0 when maxSurge is 0")
    return rules


def _job_rules(rules: Rules, indexes: str | None) -> Rules:
    if rules.parallelism is None:
        rules = replace(rules, parallelism=1, completions=1 if rules.completions is None else rules.completions)
    is_indexed = rules.completion_mode == "Indexed"
    if rules.backoff_limit_per_index is None:
        if rules.max_failed_indexes is not None:
            raise InvalidError("spec.maxFailedIndexes", "needs backoffLimitPerIndex")
        if rules.backoff_limit is None:
            rules = replace(rules, backoff_limit=DEFAULT_BACKOFF_LIMIT)
    elif not is_indexed:
        raise InvalidError("spec.backoffLimitPerIndex", "needs the completionMode Indexed")
    path = f"metadata.annotations[{INDEXES_ANNOTATION}]"
    if indexes is not None and not (is_indexed and len(parse_indexes(indexes, path)) == rules.completions):
        raise InvalidError(path, "must list one index for each of an indexed Job's completions")
    return rules
