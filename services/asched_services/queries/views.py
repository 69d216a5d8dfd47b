"""Stored pods and nodes in their public form."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal, cast

from asched.bus import queries
from asched.bus.messages import binding_annotations
from asched.bus.queries import QUEUED, Condition, NodeView, ObjectMeta, ObjectView, Phase, PodView
from asched.explain.devices import device_use
from asched.objects.base import Object
from asched.objects.devices import FRACTION_ANNOTATION, format_share
from asched.objects.node import Node
from asched.objects.parse.node import NO_HEARTBEAT, PRESSURE_TAINTS
from asched.objects.pod import Pod
from asched.objects.quantity import format_amount
from asched.objects.queues import DEFAULT_QUEUE, QUEUE_LABEL
from asched.objects.taints import NOT_READY, UNREACHABLE
from asched.state.catalog import Catalog
from asched.state.mix import Mix
from asched.state.queue_tree import queue_name, source_of

_SCHEDULED = Condition("PodScheduled", "True")
_QUEUED = Condition("PodScheduled", "False", QUEUED, "waiting to be tried")


def phase_of(pod: Pod) -> Phase:
    """A pod that asched bound is `Pending` until its node says otherwise. One that came with a node runs there."""
    return cast(Phase, pod.phase or ("Running" if pod.node and not pod.binding else "Pending"))


def scheduled(pod: Pod) -> Condition:
    if pod.node:
        return _SCHEDULED
    if pod.failure:
        return Condition("PodScheduled", "False", pod.failure.reason, pod.failure.message)
    return _QUEUED if pod.pending else Condition("PodScheduled", "False")


def queue_of(pod: Pod, catalog: Catalog) -> str:
    """A pending pod's is the one that it names, even if it may not use it. Any other's is where it counts."""
    if pod.pending and (label := pod.shape.labels.get(QUEUE_LABEL)):
        return label
    return queue_name(catalog.queue_tree.path_of(source_of(pod.shape))) if catalog.queues else DEFAULT_QUEUE


def pod_view(pod: Pod, catalog: Catalog) -> PodView:
    shape = pod.shape
    conditions = [scheduled(pod)]
    if pod.terminating:
        conditions.append(Condition("DisruptionTarget", "True", "Deleted" if pod.deleting else "Evicted"))
    created = datetime.fromtimestamp(int(pod.arrived), UTC)
    resources = queries.Resources(_quantities(shape.spec.requests))
    message = "" if pod.pending else pod.message  # A pending pod's is only the last that was announced.
    annotations = binding_annotations(pod, pod.binding)
    if shape.spec.fraction:
        annotations[FRACTION_ANNOTATION] = format_share(shape.spec.fraction.share)
    owners = [queries.OwnerReference(*shape.owner)] if shape.owner else []
    nominated, reserved = ("", pod.nominated) if pod.reserves else (pod.nominated, "")
    queue = name if (name := queue_of(pod, catalog)) != DEFAULT_QUEUE else ""
    gang = pod.gang.gang.partition("/")[2] if pod.gang else ""
    return PodView(
        ObjectMeta(pod.name, shape.namespace, pod.uid, shape.labels, annotations, created, owners),
        queries.PodSpec(shape.spec.scheduler_name, shape.priority, resources, pod.node, queue, gang),
        queries.PodStatus(phase_of(pod), conditions, pod.reason, message, nominated, reserved),
    )


def readiness(node: Node) -> Literal["True", "False", "Unknown"]:
    keys = [taint.key for taint in node.all_taints]
    return "Unknown" if UNREACHABLE in keys else "False" if NOT_READY in keys else "True"


def node_view(node: Node, pods: Iterable[Pod], mix: Mix, *, images: bool = False) -> NodeView:
    placed = [pod for pod in pods if pod.placed]
    shapes = Counter(pod.shape for pod in placed)
    requested = Counter[str]()
    for shape, count in shapes.items():
        for resource, amount in shape.spec.requests.items():
            requested[resource] += count * amount
    devices = {}
    for resource, (use, layout) in device_use(node.status.allocatable, placed, mix.sizes).items():
        devices[resource] = use
        requested += Counter({resource: layout.withheld})
    ready = Condition("Ready", readiness(node), NO_HEARTBEAT if node.silent else "")
    pressed = {taint.key for taint in node.status.taints}
    conditions = [ready, *(Condition(name, "True") for name, key in PRESSURE_TAINTS.items() if key in pressed)]
    taints = [queries.Taint(taint.key, taint.effect, taint.value) for taint in node.all_taints]
    allocatable = _quantities(node.status.allocatable)
    inventory = _images(node) if images else []
    return NodeView(
        ObjectMeta(node.key, uid=node.uid, labels=node.labels),
        queries.NodeSpec(taints, node.unschedulable),
        queries.NodeStatus(allocatable, _quantities(requested), shapes.total(), conditions, inventory, devices),
    )


def _images(node: Node) -> list[queries.Image]:
    largest_first = sorted(node.status.images.items(), key=lambda each: (-each[1], each[0]))
    return [queries.Image([name], size) for name, size in largest_first]


def object_view(each: Object) -> ObjectView:
    return ObjectView(type(each).__name__, ObjectMeta(each.name, each.namespace, each.uid))


def _quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {resource: format_amount(resource, amount) for resource, amount in amounts.items()}
