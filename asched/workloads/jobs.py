"""The Jobs that a CronJob and a JobSet make."""

from collections.abc import Iterator
from hashlib import sha1

from msgspec.structs import replace

from asched.objects.parse.selectors import REQUIRED
from asched.workloads.fields import Manifest, mappings, merged
from asched.workloads.schema import CronJob, JobSet, Metadata, ReplicatedJob, Template, Workload

_LABEL = "jobset.sigs.k8s.io/"
_ALPHA = "alpha.jobset.sigs.k8s.io/"
_JOB_KEY = f"{_LABEL}job-key"


def one_run(cron_job: CronJob) -> Workload:
    """A real run is numbered with its time."""
    metadata = Metadata(f"{cron_job.name}-0", namespace=cron_job.metadata.namespace)
    return Workload("Job", metadata, cron_job.spec.job_template.spec)


def awaited(job_set: JobSet, replicated: ReplicatedJob) -> list[str]:
    """The names of the replicated Jobs that must complete before this one starts."""
    succeeded = {each.name: each.succeeded for each in job_set.status.replicated_jobs_status}
    unfinished = {each.name for each in job_set.spec.replicated_jobs if succeeded.get(each.name, 0) < each.replicas}
    return [each.name for each in replicated.depends_on if each.status == "Complete" and each.name in unfinished]


def replicated_jobs(job_set: JobSet, position: int) -> Iterator[Workload]:
    """Those of one item of `replicatedJobs`."""
    replicated = job_set.spec.replicated_jobs[position]
    counts = [each.replicas for each in job_set.spec.replicated_jobs]
    spec = replicated.template.spec
    mode = spec.completion_mode or "Indexed"
    completions = spec.parallelism if spec.completions is None and mode == "Indexed" else spec.completions
    spec = replace(spec, completion_mode=mode, completions=completions, suspend=job_set.spec.suspend)
    settings = job_set.metadata.annotations | replicated.template.metadata.annotations
    for index in range(replicated.replicas):
        name = f"{job_set.name}-{replicated.name}-{index}"
        own = {
            "jobset-name": job_set.name,
            "replicatedjob-name": replicated.name,
            "replicatedjob-replicas": replicated.replicas,
            "global-replicas": sum(counts),
            "job-index": index,
            "job-global-index": sum(counts[:position]) + index,
            "job-key": sha1(f"{job_set.namespace}/{name}".encode(), usedforsecurity=False).hexdigest(),
        }
        labels = spec.template.metadata.labels | {_LABEL + key: str(value) for key, value in own.items()}
        pod_spec = spec.template.spec
        if topology_key := settings.get(f"{_ALPHA}exclusive-topology"):
            if f"{_ALPHA}node-selector" in settings:
                pod_spec = _on_labelled_nodes(pod_spec, f"{job_set.namespace}_{name}")
            else:
                pod_spec = _alone_in_a_domain(pod_spec, labels[_JOB_KEY], topology_key)
        template = Template(pod_spec, replace(spec.template.metadata, labels=labels))
        yield Workload("Job", Metadata(name, namespace=job_set.metadata.namespace), replace(spec, template=template))


def _on_labelled_nodes(pod_spec: Manifest, job: str) -> Manifest:
    toleration = {"key": f"{_ALPHA}no-schedule", "operator": "Exists", "effect": "NoSchedule"}
    tolerations = [*pod_spec.get("tolerations", ()), toleration]
    return merged(pod_spec, {"nodeSelector": {f"{_ALPHA}namespaced-job": job}, "tolerations": tolerations})


def _alone_in_a_domain(pod_spec: Manifest, job_key: str, topology_key: str) -> Manifest:
    """JobSet gives these terms to a Job's first pod, and sends the others after it, which comes to the same."""
    own = [{"key": _JOB_KEY, "operator": "In", "values": [job_key]}]
    others = [{"key": _JOB_KEY, "operator": "Exists"}, {"key": _JOB_KEY, "operator": "NotIn", "values": [job_key]}]
    affinity = {}
    for kind, expressions in (("podAffinity", own), ("podAntiAffinity", others)):
        term = {
            "labelSelector": {"matchExpressions": expressions},
            "namespaceSelector": {},
            "topologyKey": topology_key,
        }
        affinity[kind] = {REQUIRED: [*mappings(pod_spec, "affinity", kind, REQUIRED), term]}
    return merged(pod_spec, {"affinity": affinity})
