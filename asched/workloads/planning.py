"""Gives each workload in the input to its controller, with the pods that the input holds of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.parse import parse_as, parse_manifest
from asched.workloads import controllers, jobs, revisions, rollouts, schema, templates
from asched.workloads.controllers import Change
from asched.workloads.fields import (
    POD,
    Key,
    Manifest,
    controller_of,
    daemon_node,
    field,
    is_active,
    is_deleting,
    key_of,
    mapping,
    name_of,
)
from asched.workloads.inventory import Inventory, by_owner, owners_of
from asched.workloads.purpose import Outcome, Purpose
from asched.workloads.rollouts import Rollout
from asched.workloads.schema import Autoscaler, Status, Workload

_OWN_MANAGERS = ("", "kubernetes.io/job-controller", "jobset.sigs.k8s.io/jobset-controller")
_SHOWN_NAMES = 3

Say = Callable[[str, Outcome], None]


class Plan(NamedTuple):
    workload: Workload
    change: Change
    path: str = "spec"
    """Where the workload's spec is in the manifest."""
    rollout: Rollout | None = None


class Planner:
    """`nodes` are those of the cluster that the input lacks. `prospects` are like those that a what-if may add.

    `replaced` has the workloads as they were before the input's last word on them.
    """

    def __init__(
        self,
        inventory: Inventory,
        purpose: Purpose,
        autoscalers: Mapping[Key, Autoscaler],
        nodes: Iterable[Manifest],
        prospects: Iterable[Manifest],
        replaced: Mapping[Key, Manifest],
    ) -> None:
        self._inventory = inventory
        self._purpose = purpose
        self._autoscalers = autoscalers
        self._other_nodes = nodes
        self._prospects = _valid_nodes(prospects).values()
        self._replaced = replaced
        self._owned = by_owner(inventory)

    def is_served(self, manifest: Manifest) -> bool:
        """Whether the input holds what a workload of an unknown kind makes, as it is now."""
        earlier = self._replaced.get(key_of(manifest), manifest)
        return self._has_offspring(manifest) and not revisions.differs(manifest.get("spec"), earlier.get("spec"))

    def _has_offspring(self, manifest: Manifest) -> bool:
        return key_of(manifest) in self._owned

    def plans(self, manifest: Manifest, say: Say) -> Iterator[Plan]:
        """One for each workload that makes pods itself. Raises InvalidError."""
        if is_deleting(manifest) or self._follows_its_deployment(manifest):
            return
        if manifest["kind"] == "CronJob":
            yield from self._cron_job(manifest, say)
        elif manifest["kind"] == "JobSet":
            yield from self._job_set(manifest, say)
        elif field(manifest, "spec", "template") or not self._has_offspring(manifest):  # Else it is only a selector.
            workload = schema.parse_workload(manifest)
            yield self._plan(workload, say)

    def _follows_its_deployment(self, manifest: Manifest) -> bool:
        deployments = (self._inventory.get(key) for key in owners_of(manifest) if key[0] == "Deployment")
        return manifest["kind"] == "ReplicaSet" and any(field(each, "spec", "template") for each in deployments)

    def _children(self, owner: Key, kind: str) -> list[Manifest]:
        return [each for each in self._owned.get(owner, ()) if each.get("kind") == kind]

    def _plan(self, workload: Workload, say: Say) -> Plan:
        if self._purpose is Purpose.DELETE:  # Its pods may date from before the pause.
            workload = workload.with_spec(paused=False)
        sets = self._children(workload.key, "ReplicaSet")
        owners = (workload.key, *map(key_of, sets))
        pods = list({name_of(pod): pod for owner in owners for pod in self._children(owner, POD)}.values())
        replicas = controllers.scale(workload, pods, self._autoscalers.get(workload.key))
        newest = max(sets, key=controllers.age_of_set, default=None)
        previous = mapping(newest, "spec", "template") or mapping(self._replaced.get(workload.key), "spec", "template")
        outdated = revisions.outdated(workload, pods, previous)
        if replicas and self._purpose is Purpose.SIMULATE and (old := rollouts.due(workload, outdated)):
            say(f"has a new template, so a rollout replaces {len(old):,} of its pods", Outcome.NOTED)
            return self._rolled_out(workload, replicas, pods, old, say)
        change = self._change(workload, replicas, pods, sets, say)
        if remark := _remark(workload, change, pods, sets):
            say(remark, Outcome.NOTED)
        if outdated and replicas:
            say("has a new template, which the pods that the input holds do not get", Outcome.NOTED)
        elif not (previous or outdated) and any(revisions.has_other_resources(workload, pod) for pod in pods):
            cause = "has other resources than its pods, which stay; to roll out a change, add its manifest"
            say(cause, Outcome.NOTED)
        return Plan(workload, change)

    def _rolled_out(
        self, workload: Workload, replicas: int, pods: Sequence[Manifest], old: Sequence[Manifest], say: Say
    ) -> Plan:
        if workload.kind == "Deployment":
            with _in_template():  # A rollout that stalls may never create one.
                parse_manifest(POD, templates.first_pod(workload))
            change, rollout = rollouts.of_deployment(workload, replicas, pods, old)
            return Plan(workload, change, rollout=rollout)
        if workload.kind == "DaemonSet" and rollouts.surges(workload):
            change = self._daemon_set(workload, pods, say)
            served = [self._nodes[name] for name in dict.fromkeys(map(daemon_node, old)) if name in self._nodes]
            rollout = rollouts.of_daemon_set(workload, controllers.daemon_nodes(workload, served), old)
            return Plan(workload, change, rollout=rollout)
        scaled = workload.with_spec(replicas=replicas)
        change = self._change(scaled, replicas, rollouts.without(pods, old), (), say)
        return Plan(workload, change._replace(delete=[*old, *change.delete]))

    def _change(
        self, workload: Workload, replicas: int, pods: Sequence[Manifest], sets: Sequence[Manifest], say: Say
    ) -> Change:
        match workload.kind:
            case "Deployment":
                return controllers.deployment(workload, replicas, pods, sets)
            case "StatefulSet":
                return controllers.stateful_set(workload, replicas, pods)
            case "DaemonSet":
                return self._daemon_set(workload, pods, say)
            case "Job" if workload.spec.managed_by not in _OWN_MANAGERS:
                return self._managed_elsewhere(workload.spec.managed_by, say)
            case "Job":
                return controllers.job(workload, pods)
            case _:
                return controllers.replica_set(workload, replicas, pods)

    def _managed_elsewhere(self, manager: str, say: Say) -> Change:
        say(f"is left out, since it is managed by {manager}", Outcome.LEFT_OUT)
        return Change()

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return _valid_nodes(self._other_nodes) | _valid_nodes(self._inventory.of_kind("Node"))

    def _daemon_set(self, workload: Workload, pods: Sequence[Manifest], say: Say) -> Change:
        with _in_template():
            change = controllers.daemon_set(workload, self._nodes, pods)
        if not (pods or change.pod_count or controllers.daemon_nodes(workload, self._prospects)):
            say("matches no node, so it has no pods", Outcome.NOTED)
        return change

    def _cron_job(self, manifest: Manifest, say: Say) -> Iterator[Plan]:
        cron_job = schema.parse_cron_job(manifest)
        run = jobs.one_run(cron_job)
        change = Change()
        if self._purpose is not Purpose.SIMULATE:
            say("is left out, since asched starts nothing on a schedule", Outcome.LEFT_OUT)
        elif cron_job.spec.suspend or run.spec.suspend:
            say("is suspended, so it makes no pods", Outcome.NOTED)
        elif cron_job.key not in self._running_cron_jobs:
            say("is counted as one run that starts now", Outcome.NOTED)
            change = controllers.job(run, [])
        yield Plan(run, change, "spec.jobTemplate.spec")

    @cached_property
    def _running_cron_jobs(self) -> set[Key]:
        """A dump may leave out the Job between a CronJob and its pods. It has the CronJob's name and a number."""
        running = set()
        for job in self._inventory.of_kind("Job"):
            with suppress(InvalidError):  # The fault is reported when the Job is parsed.
                if not schema.convert(mapping(job, "status"), Status, "").has_ended:
                    running |= set(owners_of(job))
        for pod in filter(is_active, self._inventory.of_kind(POD)):
            if (owner := controller_of(pod)) and owner[0] == "Job" and owner not in self._inventory:
                name, _, number = owner[2].rpartition("-")
                running |= {("CronJob", owner[1], name)} if number.isdigit() else set()
        return running

    def _job_set(self, manifest: Manifest, say: Say) -> Iterator[Plan]:
        job_set = schema.parse_job_set(manifest)
        spec = job_set.spec
        if (total := sum(each.replicas for each in spec.replicated_jobs)) > schema.MAX_REPLICAS:
            raise InvalidError("spec.replicatedJobs", f"has {total:,} Jobs; the limit is {schema.MAX_REPLICAS:,}")
        if job_set.status.has_ended:
            return
        if spec.managed_by not in _OWN_MANAGERS:
            self._managed_elsewhere(spec.managed_by, say)
            return
        if spec.volume_claim_policies:
            say("gets no volumes from spec.volumeClaimPolicies, which asched does not read", Outcome.LEFT_OUT)
        if spec.suspend:
            say("is suspended, so it makes no pods", Outcome.NOTED)
        has_made_pods = False
        for position, replicated in enumerate(spec.replicated_jobs):
            if (awaited := jobs.awaited(job_set, replicated)) and self._purpose is not Purpose.DELETE:
                say(f"makes no pods for {replicated.name} until {', '.join(awaited)} completes", Outcome.NOTED)
                continue
            for job in jobs.replicated_jobs(job_set, position):
                if job.key not in self._inventory:  # Then the Job speaks for itself.
                    change = controllers.job(job, self._children(job.key, POD))
                    has_made_pods |= change.pod_count > 0
                    yield Plan(job, change, f"spec.replicatedJobs[{position}].template.spec")
        if has_made_pods:
            say(
                "is counted as its Jobs, which start together; pods that join no gang are placed one by one",
                Outcome.NOTED,
            )


@contextmanager
def _in_template() -> Iterator[None]:
    """Traces a pod's fault to its workload."""
    try:
        yield
    except InvalidError as error:
        raise error if error.field.startswith("metadata.name") else error.under("spec.template") from None


def _remark(workload: Workload, change: Change, pods: Sequence[Manifest], sets: Sequence[Manifest]) -> str:
    """What its author might not expect."""
    if names := sorted(map(name_of, change.delete)):
        more = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
        why = "is suspended" if workload.spec.suspend else "has more pods than it asks for"
        return f"{why}, so these are deleted: {', '.join(names[:_SHOWN_NAMES])}{more}"
    if workload.spec.suspend and not workload.status.has_ended:
        return "is suspended, so it makes no pods"
    if workload.spec.paused and not (pods or sets):
        return "is paused before its first rollout, so it makes no pods"
    if not pods:
        return ""
    if change.pod_count:
        return f"gets {change.pod_count:,} more beside the pods that the input holds"
    # A dump's workloads have a uid. Whoever wrote one expects that to have some effect.
    return "" if workload.metadata.uid else "the input already holds its pods, which stay as they are"


def _valid_nodes(manifests: Iterable[Manifest]) -> dict[str, Node]:
    nodes = {}
    for manifest in manifests:
        with suppress(InvalidError):  # The fault is reported, with its place, when the objects are parsed.
            node = parse_as(Node, manifest, as_kubelet=True)
            nodes[node.key] = node
    return nodes
