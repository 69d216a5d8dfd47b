"""The use of nodes' devices, for people to read."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from math import inf

from msgspec import Struct

from asched.objects import limits
from asched.objects.devices import GPUS, WHOLE, Device, DeviceUse, device_lists, gpu_request
from asched.objects.pod import Assignment, Pod
from asched.objects.quantity import CPU, MEMORY
from asched.snapshot.devices import Layout, layout_of
from asched.snapshot.snapshot import Snapshot
from asched.state.mix import Size


class GpuReport(Struct, frozen=True, rename="camel"):
    """For a pod that asks for devices."""

    devices: dict[str, list[str]]
    """Those that it has, or would get."""
    on_node: dict[str, DeviceUse]
    """Of the node that it is on, or would go to."""
    free: float
    stranded: float
    """Both are of the whole cluster, in GPUs."""


def device_use(
    allocatable: Mapping[str, int], pods: Collection[Pod], sizes: tuple[Size, ...]
) -> dict[str, tuple[DeviceUse, Layout]]:
    """By resource, for a node with these placed pods."""
    told = {resource for pod in pods if pod.assigned for resource in device_lists(pod.assigned)}
    uses = {}
    for resource in sorted(filter(allocatable.get, told.union(GPUS))):
        layout = Layout(resource, allocatable, pods)
        room = {name: allocatable.get(name, 0) for name in (CPU, MEMORY)}
        for name in room:
            room[name] -= sum(pod.shape.spec.requests.get(name, 0) for pod in pods)
        stranded = _stranded(layout, room, sizes if resource in GPUS else ())
        uses[resource] = DeviceUse(_devices(layout), stranded / WHOLE), layout
    return uses


def gpu_report(pod: Pod, node: str, assigned: tuple[Assignment, ...], snapshot: Snapshot) -> GpuReport | None:
    devices = device_lists(assigned)
    if not (pod.shape.spec.fraction or devices or gpu_request(pod.shape.spec)):
        return None
    sizes = snapshot.catalog.mix.sizes
    free = stranded = 0
    for resource in GPUS:
        for each in map(snapshot.row_at, snapshot.allocatable(resource).nonzero()[0].tolist()):
            layout = layout_of(each, resource)
            free += max(layout.idle, 0) * WHOLE + sum(layout.slivers)
            stranded += _stranded(layout, each.free, sizes)
    row = snapshot.live_row(node)
    uses = device_use(row.allocatable, row.pods.values(), sizes) if row else {}
    on_node = {resource: use for resource, (use, _) in uses.items()}
    return GpuReport(devices, on_node, free / WHOLE, stranded / WHOLE)


def _devices(layout: Layout) -> list[Device]:
    if layout.count > limits.DEVICES:
        return []
    holders: dict[int, dict[str, int]] = {device: {} for device in range(layout.count)}
    for device, key, share in layout.all_holders():
        holders.setdefault(device, {})[key] = share
    return [Device(str(device), sum(each.values()) / WHOLE, sorted(each)) for device, each in sorted(holders.items())]


def _stranded(layout: Layout, room: Mapping[str, int], sizes: tuple[Size, ...]) -> int:
    free = (WHOLE,) * min(layout.idle, limits.DEVICES) + tuple(sorted(layout.slivers))
    if not (free and sizes):
        return 0
    return sum(free) - _most_usable(free, max(room.get(CPU, 0), 0), max(room.get(MEMORY, 0), 0), sizes)


@lru_cache(maxsize=1024)
def _most_usable(free: tuple[int, ...], cpu: int, memory: int, sizes: tuple[Size, ...]) -> int:
    """What is free on the devices that some size fits, as far as the CPU and memory last for the thriftiest."""
    reachable = served = 0.0
    for size in sizes:
        asks = (cpu, round(size.cpu)), (memory, round(size.memory))
        copies = min(left // ask if ask else inf for left, ask in asks)
        fitting = sum(each for each in free if each >= min(size.gpu, WHOLE))
        if copies and fitting >= size.gpu:
            reachable = max(reachable, fitting)
            served = max(served, copies * size.gpu)
    return int(min(reachable, served))
