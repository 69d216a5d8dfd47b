"""A pod's status. While a pod is being resized in place, it holds the largest of the sizes that it is between."""

from typing import Any

from msgspec import field

from asched.objects.parse.requests import Milli, highest
from asched.objects.parse.schema import Quantities, Schema, milli_amounts


class Requests(Schema):
    requests: Quantities = field(default_factory=dict)


class Size(Schema):
    """What the runtime has applied and what the kubelet has granted, for a container or a whole pod."""

    resources: Requests | None = None
    allocated_resources: Quantities = field(default_factory=dict)

    def differs_from(self, asked: Quantities) -> bool:
        """By their spelling, which the API server makes canonical."""
        if self.resources is None:
            return False
        return self.resources.requests != asked or (self.allocated_resources or asked) != asked

    def amounts(self, path: str) -> Milli | None:
        if self.resources is None:
            return None
        applied = milli_amounts(self.resources.requests, f"{path}.resources.requests")
        return highest(applied, milli_amounts(self.allocated_resources, f"{path}.allocatedResources"))


class ContainerStatus(Size):
    name: str = ""


class PodCondition(Schema):
    type: str = ""
    reason: str = ""


class PodStatus(Size):
    phase: str = ""
    start_time: Any = None
    nominated_node_name: str = ""
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    def by_container(self) -> dict[str, ContainerStatus]:
        return {each.name: each for each in self.container_statuses + self.init_container_statuses}

    def without_sizes(self) -> "PodStatus":
        return PodStatus(phase=self.phase, start_time=self.start_time, nominated_node_name=self.nominated_node_name)


class Resize:
    """From what a pod's spec asks for to what the pod holds."""

    def __init__(self, status: PodStatus) -> None:
        self._status = status
        self._containers = status.by_container()
        pending = next((each for each in status.conditions if each.type == "PodResizePending"), None)
        self._infeasible = pending is not None and pending.reason == "Infeasible"

    def of_container(self, name: str, asked: Milli) -> Milli:
        status = self._containers.get(name)
        return self._held(asked, status.amounts("status.containerStatuses[]") if status else None)

    def of_pod(self, asked: Milli, overhead: Milli) -> Milli:
        """For pod-level requests. The status has the overhead in it."""
        if (given := self._status.amounts("status")) is None:
            return asked
        net = {resource: max(given.get(resource, 0) - overhead.get(resource, 0), 0) for resource in asked}
        return self._held(asked, net)

    def _held(self, asked: Milli, given: Milli | None) -> Milli:
        """A size that the kubelet has called infeasible will never be granted."""
        if given is None:
            return asked
        return given if self._infeasible else highest(asked, given)
