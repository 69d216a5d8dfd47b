"""A queue: a team's part of the fleet. Its amounts are in thousandths of each resource."""

from collections.abc import Mapping

from asched.objects.base import Object
from asched.objects.devices import GPUS, resource_of
from asched.objects.pod import Spec
from asched.objects.quantity import CPU, PODS, format_amount

QUEUE_LABEL = "asched.io/queue"
DEFAULT_QUEUE = "default"

Amounts = dict[str, int]


class Queue(Object, frozen=True):
    quota: Amounts
    limit: Amounts
    parent: str = ""
    weight: float = 1
    namespaces: tuple[str, ...] = ()


def in_thousandths(resource: str, amount: int) -> int:
    """From the unit that placement counts in."""
    return amount if resource == CPU else 1000 * amount


def usage(spec: Spec) -> Amounts:
    """What a pod counts for in its queue. A fraction that may go to any kind of GPU counts against each kind."""
    amounts = {resource: in_thousandths(resource, amount) for resource, amount in spec.requests.items()}
    if fraction := spec.fraction:
        amounts |= dict.fromkeys([fraction.resource] if fraction.resource else GPUS, fraction.share)
    return amounts | {PODS: 1000}


def usage_on(spec: Spec, allocatable: Mapping[str, int]) -> Amounts:
    """What a pod takes of a node, where a fraction is of one kind of GPU."""
    amounts = {resource: in_thousandths(resource, amount) for resource, amount in spec.requests.items()}
    if fraction := spec.fraction:
        amounts[resource_of(fraction.resource, allocatable)] = fraction.share
    return amounts


def format_thousandths(resource: str, amount: int) -> str:
    """As a Kubernetes quantity."""
    if resource == CPU or amount % 1000:
        return format_amount(CPU, amount)
    return format_amount(resource, amount // 1000)
