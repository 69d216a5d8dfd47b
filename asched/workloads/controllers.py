"""Which pods each controller would create and delete, given its workload and the pods that it has.

Each gives the end of what the controller does step by step, since nothing here waits for a pod to be ready.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from asched.objects.node import Node
from asched.objects.parse import parse_as
from asched.objects.pod import Pod, Spec
from asched.objects.quantity import count_of
from asched.objects.selectors import as_integer, matches, selects_node
from asched.objects.taints import admit
from asched.workloads import templates
from asched.workloads.fields import (
    Manifest,
    annotation,
    controller_of,
    created_at,
    daemon_node,
    is_active,
    is_finished,
    is_ready,
    label,
    mapping,
    name_of,
    phase_of,
    text,
)
from asched.workloads.schema import Autoscaler, Template, Workload, convert
from asched.workloads.templates import JOB_INDEX, TEMPLATE_HASH

DEFAULT_BACKOFF_LIMIT = 6
_PHASE_RANKS = {"Pending": 0, "Unknown": 1, "Running": 2}


class Change(NamedTuple):
    pod_count: int = 0
    """How many pods `create` has."""
    create: Iterable[Manifest] = ()
    """Pods, and what they need first. It is lazy, so that too large a change is refused before its memory is spent."""
    delete: Sequence[Manifest] = ()


def scale(workload: Workload, pods: Sequence[Manifest], autoscaler: Autoscaler | None) -> int:
    """How many replicas it is to have. As with `kubectl apply`, a manifest that does not say keeps those it has."""
    replicas = workload.spec.replicas
    if replicas is None:
        replicas = max(1, sum(map(is_active, pods)))
    if autoscaler and replicas:  # Scaling to zero switches an autoscaler off.
        return min(max(replicas, autoscaler.spec.min_replicas), autoscaler.spec.max_replicas)
    return replicas


def replica_set(workload: Workload, replicas: int, pods: Sequence[Manifest]) -> Change:
    """A ReplicationController too."""
    active = list(filter(is_active, pods))
    missing = max(0, replicas - len(active))
    return Change(missing, templates.replicas(workload, free_names(workload, pods, missing)), surplus(active, replicas))


def deployment(workload: Workload, replicas: int, pods: Sequence[Manifest], sets: Sequence[Manifest]) -> Change:
    """New pods join the newest of its ReplicaSets, `sets`. Pods of older revisions stay: see `rollouts`."""
    if workload.spec.paused and not (pods or sets):
        return Change()
    active = list(filter(is_active, pods))
    newest = max(sets, key=age_of_set, default=None)
    if newest:
        name = name_of(newest)
        revision = label(newest, TEMPLATE_HASH)
        if workload.spec.paused and (template := mapping(newest, "spec", "template")):
            workload = workload.with_spec(template=convert(template, Template, ""))
    else:
        pod = max(pods, key=created_at, default={})
        owner = controller_of(pod)
        name = owner[2] if owner and owner[0] == "ReplicaSet" else templates.stem(workload)
        revision = label(pod, TEMPLATE_HASH)
    revision = revision or templates.revision_of(workload)
    missing = max(0, replicas - len(active))
    create = templates.deployment_pods(workload, free_names(workload, pods, missing), name, revision)
    if not newest and (missing or not pods):
        scaled = workload.with_spec(replicas=replicas)
        create = itertools.chain([templates.replica_set(scaled, name, revision)], create)
    is_rolling = len({label(pod, TEMPLATE_HASH) for pod in active}) > 1
    return Change(missing, create, surplus(active, replicas + (surge(workload, replicas) if is_rolling else 0)))


def age_of_set(replica_set: Manifest) -> tuple[int, str]:
    return as_integer(annotation(replica_set, "deployment.kubernetes.io/revision")) or 0, created_at(replica_set)


def surge(workload: Workload, replicas: int) -> int:
    return count_of(workload.spec.strategy.rolling_update.max_surge, replicas, round_up=True) if replicas else 0


def stateful_set(workload: Workload, replicas: int, pods: Sequence[Manifest]) -> Change:
    """A pod that has ended is made again. One that is terminating keeps its name, and so has no successor yet."""
    if workload.spec.replicas is None and replicas == sum(map(is_active, pods)):
        return Change()
    wanted = ordinals(workload, replicas)
    numbered = {ordinal: pod for pod in pods if (ordinal := ordinal_of(pod, workload.name)) is not None}
    missing = [ordinal for ordinal in wanted if ordinal not in numbered or is_finished(numbered[ordinal])]
    beyond = [pod for ordinal, pod in numbered.items() if ordinal not in wanted and is_active(pod)]
    return Change(len(missing), templates.stateful_pods(workload, missing), beyond)


def ordinals(workload: Workload, replicas: int) -> range:
    return range(workload.spec.ordinals.start, workload.spec.ordinals.start + replicas)


def ordinal_of(pod: Manifest, set_name: str) -> int | None:
    prefix, _, number = name_of(pod).rpartition("-")
    return as_integer(number) if prefix == set_name else None


def job(workload: Workload, pods: Sequence[Manifest]) -> Change:
    """The pods that run at one time."""
    spec, status = workload.spec, workload.status
    active = list(filter(is_active, pods))
    phases = Counter(map(phase_of, pods))
    if status.has_ended or _has_failed(workload, max(status.failed, phases["Failed"])):
        return Change()
    if spec.suspend:
        return Change(delete=active)
    succeeded = max(status.succeeded, phases["Succeeded"])  # The status may lag behind the pods.
    parallelism = 1 if spec.parallelism is None else spec.parallelism
    completions = 1 if spec.completions is None and spec.parallelism is None else spec.completions
    if completions is None:
        wanted = min(parallelism, len(active)) if succeeded else parallelism  # The first success ends a work queue.
    else:
        wanted = max(0, min(parallelism, completions - succeeded))
    holding = [pod for pod in pods if not is_finished(pod)] if waits_for_failure(workload) else active
    missing = max(0, wanted - len(holding))
    if spec.completion_mode == "Indexed" and completions:
        spans = _spans(status.completed_indexes) + _spans(status.failed_indexes)
        done = (pod for pod in pods if phase_of(pod) == "Succeeded")
        taken = (as_integer(annotation(pod, JOB_INDEX) or label(pod, JOB_INDEX)) for pod in (*holding, *done))
        gaps = _gaps(spans + [range(index, index + 1) for index in taken if index is not None], completions)
        missing = min(missing, sum(gap.stop - gap.start for gap in gaps))
        indexes: Iterator[int] = itertools.chain(*gaps)
    else:
        indexes = _free_numbers(workload, pods)
    create = templates.job_pods(workload, itertools.islice(indexes, missing))
    return Change(missing, create, surplus(active, wanted) if spec.parallelism is not None else ())


def waits_for_failure(job: Workload) -> bool:
    """Whether a terminating pod is replaced only once it has ended."""
    return job.spec.pod_replacement_policy == "Failed" or job.spec.pod_failure_policy is not None


def _has_failed(job: Workload, failures: int) -> bool:
    spec = job.spec
    if spec.backoff_limit is None:
        return spec.backoff_limit_per_index is None and failures > DEFAULT_BACKOFF_LIMIT
    return failures > spec.backoff_limit


def _spans(indexes: str) -> list[range]:
    """From a text such as "1,3-5"."""
    bounds = (span.partition("-") for span in indexes.split(",") if span)
    return [range(int(first), int(last or first) + 1) for first, _, last in bounds]


def _gaps(spans: list[range], end: int) -> list[range]:
    gaps = []
    index = 0
    for span in (*sorted(spans, key=lambda span: span.start), range(end, end)):
        if index < min(span.start, end):
            gaps.append(range(index, min(span.start, end)))
        index = max(index, span.stop)
    return gaps


def daemon_set(workload: Workload, nodes: Mapping[str, Node], pods: Sequence[Manifest]) -> Change:
    """Raises InvalidError about the template's pod."""
    served = {daemon_node(pod) for pod in pods if not is_finished(pod)}
    names = daemon_nodes(workload, [node for name, node in nodes.items() if name not in served])
    return Change(len(names), templates.daemon_pods(workload, names))


def daemon_nodes(workload: Workload, nodes: Collection[Node]) -> list[str]:
    """The names of the nodes that get a pod of the DaemonSet. Raises InvalidError about the template's pod."""
    daemon = parse_as(Pod, templates.unpinned_daemon(workload))
    return [node.key for node in nodes if daemon.node in ("", node.key) and allows(daemon.shape.spec, node)]


def allows(spec: Spec, node: Node) -> bool:
    """The DaemonSet controller's test of a node: selector, affinity and taints, but not resources."""
    return (
        matches(spec.node_selector, node.labels)
        and selects_node(spec.node_affinity, node.key, node.labels)
        and admit(node.all_taints, spec.tolerations)
    )


def surplus(pods: Sequence[Manifest], keep: int) -> list[Manifest]:
    """What a controller deletes to keep so many: the least started, the cheapest, the most crowded, the newest."""
    if len(pods) <= keep:
        return []
    crowds = Counter(text(pod, "spec", "nodeName") for pod in pods)

    def worth(pod: Manifest) -> tuple[int, ...]:
        node = text(pod, "spec", "nodeName")
        cost = as_integer(annotation(pod, "controller.kubernetes.io/pod-deletion-cost")) or 0
        return bool(node), _PHASE_RANKS.get(phase_of(pod), 0), is_ready(pod), cost, -crowds[node]

    newest_first = sorted(pods, key=lambda pod: (created_at(pod), len(name_of(pod)), name_of(pod)), reverse=True)
    return sorted(newest_first, key=worth)[: len(pods) - keep]


def _free_numbers(workload: Workload, pods: Sequence[Manifest]) -> Iterator[int]:
    prefix = templates.name_prefix(workload)
    taken = set(map(name_of, pods))
    return (number for number in itertools.count() if f"{prefix}{number}" not in taken)


def free_names(workload: Workload, pods: Sequence[Manifest], count: int) -> Iterator[str]:
    prefix = templates.name_prefix(workload)
    return (f"{prefix}{number}" for number in itertools.islice(_free_numbers(workload, pods), count))
