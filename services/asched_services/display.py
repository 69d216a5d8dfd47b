"""Pods, nodes, queues and jobs in words. The command line and the dashboard both use these, so that they agree."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache

from asched.bus.queries import NodeView, PodView
from asched.bus.sharing import QueueView
from asched.framework import wording
from asched.objects.devices import FRACTION_ANNOTATION, WHOLE, DeviceUse, format_share
from asched.objects.quantity import CPU, MEMORY, PODS, parse_milli, to_amount
from asched.objects.queues import DEFAULT_QUEUE
from asched.objects.taints import Taint
from asched.workloads.managed.status import WorkloadView


def pod_state(pod: PodView) -> str:
    if pod.finished:
        return pod.status.phase
    if pod.evicted:
        return "Terminating"
    if not pod.node:
        return pod.scheduled.reason
    return "Bound" if pod.status.phase == "Pending" else pod.status.phase


def pod_message(pod: PodView) -> str:
    return pod.scheduled.message or pod.status.message


def requests(pod: PodView) -> dict[str, str]:
    quantities = sorted(pod.spec.resources.requests.items())
    asked = {resource: wording.number(resource, _amount(resource, quantity)) for resource, quantity in quantities}
    fraction = pod.metadata.annotations.get(FRACTION_ANNOTATION)
    return asked | {"gpu": fraction} if fraction else asked


def node_state(node: NodeView) -> str:
    return ("Ready" if node.ready else "NotReady") + (",SchedulingDisabled" if node.spec.unschedulable else "")


def other_resources(node: NodeView) -> list[str]:
    """Those besides CPU, memory and pods that the node offers, or that its pods request."""
    return sorted((node.status.allocatable | node.status.requested).keys() - {CPU, MEMORY, PODS})


def amounts(node: NodeView, resource: str) -> tuple[int, int]:
    """Requested and allocatable: millicores of CPU, and whole units of the rest."""
    status = node.status
    requested = status.pod_count if resource == PODS else _amount(resource, status.requested.get(resource, "0"))
    return requested, _amount(resource, status.allocatable.get(resource, "0"))


@lru_cache(maxsize=4096)
def use(resource: str, requested: int, allocatable: int) -> str:
    """Such as "127.6/128"."""
    return f"{wording.number(resource, requested)}/{wording.number(resource, allocatable)}"


def amount(resource: str, quantity: str) -> str:
    """Of a queue, in which a part of a GPU counts as that."""
    milli = parse_milli(quantity)
    return (
        wording.number(CPU, milli)
        if milli % 1000 and milli < 10**6
        else wording.number(resource, _amount(resource, quantity))
    )


def device_loads(uses: Mapping[str, DeviceUse]) -> list[str]:
    """How full each device is, such as "1" and "0.25"."""
    return [gpus(device.used) for use in uses.values() for device in use.devices]


def gpus(amount: float) -> str:
    return format_share(round(amount * WHOLE))


def queue_columns(queue: QueueView) -> dict[str, dict[str, str]]:
    spec, status = queue.spec, queue.status
    return {
        "used": status.used,
        "share": status.share,
        "quota": spec.quota,
        "limit": spec.limit,
        "pending": status.pending,
    }


def queue_amounts(queue: QueueView) -> dict[str, dict[str, str]]:
    """By resource: its use, share, quota, limit and what is pending. One that the queue does not set is ""."""
    columns = queue_columns(queue)
    return {
        resource: {name: amount(resource, each[resource]) if resource in each else "" for name, each in columns.items()}
        for resource in sorted(queue.status.used, key=lambda resource: resource == PODS)
    }


def pod_queue(pod: PodView) -> str:
    return pod.spec.queue or DEFAULT_QUEUE


def taints(node: NodeView) -> list[str]:
    return [wording.taint(Taint(each.key, each.effect, each.value)) for each in node.spec.taints]


def job_state(job: WorkloadView) -> str:
    if job.metadata.deletion_timestamp:
        return "Terminating"
    if job.status.conditions:
        return job.status.conditions[0].type
    return "Running" if job.status.ready else "Pending"


def job_message(job: WorkloadView) -> str:
    return "; ".join(f"{each.reason}: {each.message}".removesuffix(": ") for each in job.status.conditions)


def job_duration(job: WorkloadView) -> str:
    status = job.status
    now = datetime.now(UTC)
    return age(now - ((status.completion_time or now) - status.start_time)) if status.start_time else ""


def age(since: datetime | None) -> str:
    seconds = max(int((datetime.now(UTC) - since).total_seconds()), 0) if since else 0
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")


def _amount(resource: str, quantity: str) -> int:
    return to_amount(resource, parse_milli(quantity))
