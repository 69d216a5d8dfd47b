"""GPUs and other devices, as pods ask for them and Bindings list them."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from asched.objects.pod import Assignment, Spec

GPUS = ("nvidia.com/gpu", "amd.com/gpu")
WHOLE = 1000
"""Shares of a device are in thousandths."""

DEVICES = "devices"
"""The kind of `Assignment`."""
DEVICES_ANNOTATION = "asched.io/devices"
FRACTION_ANNOTATION = "asched.io/gpu-fraction"
RESOURCE_ANNOTATION = "asched.io/gpu-resource"
KUBELET_ANNOTATION = "asched.io/kubelet-picks-devices"
"""The bridge sets it on a pod that asks for a fraction."""


class Device(Struct, frozen=True):
    name: str
    used: float
    """From 0 to 1."""
    pods: list[str]


class DeviceUse(Struct, frozen=True):
    """A node's devices of one resource."""

    devices: list[Device]
    stranded: float
    """How much of what is free no common size of recent GPU pods could use, in GPUs."""


def gpu_request(spec: Spec) -> int:
    """In thousandths of a GPU."""
    if spec.fraction and spec.fraction.resource in ("", *GPUS):
        return spec.fraction.share
    return WHOLE * (spec.requests.get(GPUS[0]) or spec.requests.get(GPUS[1], 0))


def resource_of(named: str, allocatable: Mapping[str, int]) -> str:
    """A fraction that names no resource is of the kind of GPU that its node has."""
    return named or next(filter(allocatable.get, GPUS), GPUS[0])


def device_lists(assigned: Iterable[Assignment]) -> dict[str, list[str]]:
    """By resource."""
    lists: dict[str, list[str]] = {}
    for each in assigned:
        if each.kind == DEVICES:
            lists.setdefault(each.request, []).append(each.item)
    return lists


def device_assignments(lists: Mapping[str, Iterable[str]]) -> tuple[Assignment, ...]:
    return tuple([Assignment(resource, device, DEVICES) for resource, devices in lists.items() for device in devices])


def format_share(share: int) -> str:
    """Such as "0.25" and "12"."""
    return f"{share // WHOLE}.{share % WHOLE:03}".rstrip("0").rstrip(".")
