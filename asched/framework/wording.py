"""Amounts, taints and selectors as a person would write them."""

from collections.abc import Sequence

from asched.objects.pod import HostPort, PodSelector
from asched.objects.quantity import CPU, MEMORY, PODS, STORAGE
from asched.objects.selectors import Requirement, Selector
from asched.objects.taints import Taint

_SIGNS = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}


def size(count: float) -> str:
    """Bytes, to two decimals of the largest unit that they fill."""
    power = next((power for power in range(6, 0, -1) if count >= 1024**power), 0)
    return _decimal(count / 1024**power, 2) + ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")[power]


def number(resource: str, amount: int) -> str:
    if resource == CPU:
        return _decimal(amount / 1000, 3)
    return size(amount) if resource in (MEMORY, STORAGE) or resource.startswith("hugepages-") else str(amount)


def quantity(resource: str, amount: int) -> str:
    """Such as "2.5 CPU" and "4Gi memory"."""
    name = {CPU: "CPU", PODS: "pod slot" if amount == 1 else "pod slots"}.get(resource, resource)
    return f"{number(resource, amount)} {name}"


def duration(seconds: float) -> str:
    """Such as "45s" and "2h5m"."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = zip((*divmod(hours, 24), minutes, rest), "dhms", strict=True)
    return "".join([f"{count}{unit}" for count, unit in parts if count][:2]) or "0s"


def taint(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"


def port(port: HostPort) -> str:
    return f"{port.port}/{port.protocol}"


def requirement(requirement: Requirement) -> str:
    key, operator, values = requirement.key, requirement.operator, requirement.values
    if not values:
        return f"!{key}" if operator == "DoesNotExist" else key
    if len(values) == 1:
        return f"{key}{_SIGNS[operator]}{values[0]}"
    return f"{key} {operator.lower()} ({some(values)})"


def selector(selector: Selector) -> str:
    return ", ".join(map(requirement, selector))


def pods(chosen: PodSelector) -> str:
    """What follows "a pod"."""
    if chosen.labels is None:
        return "that an absent labelSelector would match"
    labels = f"with {selector(chosen.labels)}" if chosen.labels else "with any labels"
    return labels if chosen.namespace_labels is not None else f"{labels} in namespace {some(chosen.namespaces)}"


def some(items: Sequence[str], most: int = 3, total: int | None = None) -> str:
    """Such as "a, b, c and 7 more". `total` is how many there are, if `items` are only the first."""
    more = (len(items) if total is None else total) - most
    return ", ".join(items[:most]) + (f" and {more:,} more" if more > 0 else "")


def _decimal(value: float, places: int) -> str:
    return f"{value:.{places}f}".rstrip("0").rstrip(".")
