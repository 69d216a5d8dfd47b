"""What a pod asks of its node, from its containers, pod-level resources and overhead.

Sums are taken in thousandths and rounded once, as upstream does.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import field

from asched.objects.errors import InvalidError, quote
from asched.objects.parse.schema import Quantities, Schema, milli_amounts
from asched.objects.quantity import CPU, MEMORY, STORAGE, is_extended, to_amount

Milli = dict[str, int]

# What scores count for a container that names no request, so that such pods still spread.
_STAND_INS: Milli = {CPU: 100, MEMORY: 1000 * (200 << 20)}


class Resources(Schema):
    requests: Quantities = field(default_factory=dict)
    limits: Quantities = field(default_factory=dict)

    def parse(self, path: str) -> tuple[Milli, Milli]:
        requests = milli_amounts(self.requests, f"{path}.requests")
        ceilings = milli_amounts(self.limits, f"{path}.limits") if self.limits else {}
        for resource, ceiling in ceilings.items():
            if requests.get(resource, 0) > ceiling:
                cause = f"{quote(self.requests[resource])} is more than the limit of {quote(self.limits[resource])}"
                raise InvalidError(f"{path}.requests[{resource}]", cause)
        return requests, ceilings

    def of_container(self) -> Milli:
        """A limit stands in for a missing request."""
        requests, ceilings = self.parse("resources")
        amounts = ceilings | requests if ceilings else requests
        for resource, amount in amounts.items():
            if resource not in (CPU, MEMORY, STORAGE):
                path = f"resources.{'requests' if resource in requests else 'limits'}[{resource}]"
                _check_exclusive(resource, amount, ceilings.get(resource, amount), path)
        return amounts


def _check_exclusive(resource: str, amount: int, ceiling: int, path: str) -> None:
    if "/" not in resource and not resource.startswith("hugepages-"):
        raise InvalidError(
            path, "must be cpu, memory, ephemeral-storage, hugepages-* or have a domain: example.com/gpu"
        )
    if is_extended(resource) and amount % 1000:
        raise InvalidError(path, "must be a whole number")
    if amount != ceiling and "kubernetes.io/" not in resource:
        raise InvalidError(path, "must equal its limit: this resource cannot be overcommitted")


class InitRequest(NamedTuple):
    amounts: Milli
    sidecar: bool


Demand = tuple[dict[str, int], tuple[int, int], tuple[int, int]]
"""The first three fields of `Spec`."""


def _plus(first: Milli, second: Milli) -> Milli:
    if not first or not second:
        return first or second
    return first | {resource: first.get(resource, 0) + amount for resource, amount in second.items()}


def highest(*parts: Milli) -> Milli:
    most: Milli = {}
    for part in parts:
        for resource, amount in part.items():
            most[resource] = max(amount, most.get(resource, 0))
    return most


def peak(apps: Sequence[Milli], inits: Sequence[InitRequest], stand_ins: Milli) -> Milli:
    """The most that the containers need at once. A sidecar runs beside all that start after it."""
    running: Milli = {}
    starting: list[Milli] = []
    for amounts, lasts in (*inits, *((amounts, True) for amounts in apps)):
        together = {resource: running.get(resource, 0) + amount for resource, amount in (stand_ins | amounts).items()}
        if lasts:
            running |= together
        else:
            starting.append(together)
    return highest(running, *starting) if starting else running


def pod_level_requests(resources: Resources, apps: Sequence[Milli], inits: Sequence[InitRequest]) -> Milli:
    of_containers = peak(apps, inits, {})
    requests, ceilings = resources.parse("spec.resources")
    for resource in ceilings | requests:
        if resource not in (CPU, MEMORY) and not resource.startswith("hugepages-"):
            raise InvalidError(f"spec.resources[{resource}]", "must be cpu, memory or hugepages-*")
    if ceilings:  # Then a missing request defaults to the containers', or else to the limit.
        inherited = {resource: of_containers[resource] for resource in (CPU, MEMORY) if resource in of_containers}
        requests = ceilings | inherited | requests
    for resource, amount in requests.items():
        if amount < of_containers.get(resource, 0):
            raise InvalidError(f"spec.resources.requests[{resource}]", "must cover the containers' requests")
        if amount > ceilings.get(resource, amount):
            raise InvalidError(f"spec.resources.limits[{resource}]", "must cover the containers' requests")
    return requests


def _estimate(amounts: Milli) -> tuple[int, int]:
    return to_amount(CPU, amounts.get(CPU, 0)), to_amount(MEMORY, amounts.get(MEMORY, 0))


def _whole_units(amounts: Milli) -> dict[str, int]:
    return {resource: to_amount(resource, amount) for resource, amount in sorted(amounts.items()) if amount}


def lone_demand(amounts: Milli) -> Demand:
    """Of a pod with one container and nothing else to sum, as most are."""
    requests = _whole_units(amounts)
    has_both = CPU in requests and MEMORY in requests
    estimate = (requests[CPU], requests[MEMORY]) if has_both else _estimate(_STAND_INS | amounts)
    return requests, estimate, estimate


def demand(apps: Sequence[Milli], inits: Sequence[InitRequest], pod_level: Milli, overhead: Milli) -> Demand:
    real = peak(apps, inits, {})
    held = asked = _estimate(_plus(peak(apps, inits, _STAND_INS), overhead))
    if pod_level:
        real = real | pod_level
        unrequested = {resource: amount for resource, amount in _STAND_INS.items() if resource not in overhead}
        held = _estimate(_plus(peak(apps, inits, unrequested) | real, overhead))
    return _whole_units(_plus(real, overhead)), held, asked
