"""The LimitRanger admission plugin: default resources for containers, and bounds on pods and claims."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from asched.objects.errors import InvalidError
from asched.objects.parse import parse_manifest
from asched.objects.parse.requests import InitRequest, peak
from asched.objects.parse.schema import Quantities, milli_amounts
from asched.objects.quantity import CPU, MEMORY, format_amount, to_amount
from asched.workloads.fields import CLAIM, POD, Manifest, mapping, mappings, merged, namespace_of
from asched.workloads.schema import Limit, LimitRange

_Milli = dict[str, int]
_LISTS = ("initContainers", "containers")
_AMOUNTS = ("min", "max", "default", "defaultRequest", "maxLimitRequestRatio")


class RefusedError(Exception):
    """The API server would not create the object. The message says why."""


class Usage(NamedTuple):
    requests: _Milli
    limits: _Milli


def check_limit_range(limit_range: LimitRange) -> None:
    """Raises InvalidError."""
    for index, limit in enumerate(limit_range.spec.limits):
        if limit.type not in ("Container", POD, CLAIM) and "/" not in limit.type:
            raise InvalidError(f"spec.limits[{index}].type", f"must be Container, Pod or {CLAIM}")
        given = msgspec.to_builtins(limit)
        for name in _AMOUNTS:
            milli_amounts(given[name], f"spec.limits[{index}].{name}")


class LimitRanges:
    """Where several in one namespace give a default, the first by name counts. Kubernetes takes any."""

    def __init__(self, limit_ranges: Iterable[LimitRange]) -> None:
        self._limits = defaultdict[str, list[tuple[str, Limit]]](list)
        for each in sorted(limit_ranges, key=lambda each: each.name):
            self._limits[each.namespace] += [(each.name, limit) for limit in each.spec.limits]
        self._last: tuple[object, Manifest] = (None, {})
        """What was last admitted and what it got, since the pods of a workload come in a row."""

    def admit_pod(self, pod: Manifest) -> Manifest:
        """With defaults filled in. Raises RefusedError. A pod that is invalid by itself passes, for the parser."""
        namespace = namespace_of(pod)
        if not self._limits.get(namespace):
            return pod
        spec = mapping(pod, "spec")
        sizes = [namespace, *map(spec.get, (*_LISTS, "resources"))]
        if sizes != self._last[0]:
            self._last = sizes, {} if _fault(pod) else self._defaults(pod, self._limits[namespace])
        return pod | {"spec": spec | self._last[1]} if self._last[1] else pod

    def check_claim(self, claim: Manifest) -> None:
        """Raises RefusedError."""
        for name, limit in self._limits.get(namespace_of(claim), ()):
            if limit.type == CLAIM:
                try:
                    requests = milli_amounts(mapping(claim, "spec", "resources", "requests"), "")
                except (InvalidError, TypeError):
                    return  # The parser names the fault.
                _enforce(name, limit, Usage(requests, requests), "claim")

    def _defaults(self, pod: Manifest, limits: Sequence[tuple[str, Limit]]) -> Manifest:
        """The fields of the spec that change."""
        spec = pod["spec"]
        of_containers = [limit for _, limit in limits if limit.type == "Container"]
        changed: Manifest = {
            name: [_with_defaults(each, of_containers) for each in mappings(spec, name)]
            for name in _LISTS
            if name in spec
        }
        if ceilings := mapping(spec, "resources", "limits"):  # The pod's own requests are filled in before admission.
            summed = _total(spec, pod_level=False).requests
            inherited = {resource: f"{summed[resource]}m" for resource in (CPU, MEMORY) if resource in summed}
            requests = ceilings | inherited | mapping(spec, "resources", "requests")
            changed["resources"] = spec["resources"] | {"requests": requests}
        spec = spec | changed
        usages = container_usages(spec)
        if fault := _fault(pod | {"spec": spec}) or _above_the_pod(spec):
            names = ", ".join(dict.fromkeys(name for name, limit in limits if limit.type == "Container"))
            raise RefusedError(f"with the defaults of LimitRange {names}, {fault}")
        for name, limit in limits:
            if limit.type == "Container":
                for usage in usages:
                    _enforce(name, limit, usage, "container")
            elif limit.type == POD:
                _enforce(name, limit, pod_usage(spec), "pod")
        return changed


def container_usages(spec: Manifest) -> list[Usage]:
    return [_usage(container) for name in _LISTS for container in mappings(spec, name)]


def pod_usage(spec: Manifest) -> Usage:
    return _total(spec, pod_level=True)


def _fault(pod: Manifest) -> str:
    try:
        parse_manifest(POD, pod)
    except InvalidError as error:
        return str(error)
    return ""


def _above_the_pod(spec: Manifest) -> str:
    ceilings = _usage(spec).limits
    for index, container in enumerate(mappings(spec, "containers")):
        for resource, amount in _usage(container).limits.items():
            if amount > ceilings.get(resource, amount):
                return f"spec.containers[{index}].resources.limits[{resource}]: is more than the pod's limit"
    return ""


def _with_defaults(container: Manifest, limits: Sequence[Limit]) -> Manifest:
    ceilings: Quantities = mapping(container, "resources", "limits")
    requests: Quantities = ceilings | mapping(container, "resources", "requests")  # Its own limit comes first.
    for limit in limits:
        default_limits = limit.max | limit.default
        ceilings = default_limits | ceilings
        requests = limit.min | default_limits | limit.default_request | requests
    return merged(container, {"resources": {"requests": requests, "limits": ceilings}})


def _usage(holder: Manifest) -> Usage:
    """Of a container, or the pod-level resources of a spec."""
    limits = milli_amounts(mapping(holder, "resources", "limits"), "")
    return Usage(limits | milli_amounts(mapping(holder, "resources", "requests"), ""), limits)


def _total(spec: Manifest, *, pod_level: bool) -> Usage:
    """The most that the containers have at once. With `pod_level`, the pod's own amounts count instead."""
    apps = list(map(_usage, mappings(spec, "containers")))
    inits = [(_usage(each), each.get("restartPolicy") == "Always") for each in mappings(spec, "initContainers")]
    own = _usage(spec if pod_level else {})
    requests = peak([each.requests for each in apps], [InitRequest(each.requests, lasts) for each, lasts in inits], {})
    limits = peak([each.limits for each in apps], [InitRequest(each.limits, lasts) for each, lasts in inits], {})
    return Usage(requests | own.requests, limits | own.limits)


def _enforce(name: str, limit: Limit, usage: Usage, subject: str) -> None:
    if breach := next(_breaches(limit, usage), None):
        raise RefusedError(f"LimitRange {name} wants of each {subject} {breach}")


def _breaches(limit: Limit, usage: Usage) -> Iterator[str]:
    requests, limits = usage
    for resource, least in milli_amounts(limit.min, "").items():
        if resource not in requests or requests[resource] < least or limits.get(resource, least) < least:
            yield f"at least {limit.min[resource]} {resource}, {_found(resource, usage)}"
    for resource, most in milli_amounts(limit.max, "").items():
        if resource not in limits or max(limits[resource], requests.get(resource, 0)) > most:
            yield f"at most {limit.max[resource]} {resource}, {_found(resource, usage)}"
    for resource, ratio in milli_amounts(limit.max_limit_request_ratio, "").items():
        request = requests.get(resource, 0)
        if not 0 < 1000 * limits.get(resource, 0) <= ratio * request:
            times = limit.max_limit_request_ratio[resource]
            yield f"a {resource} limit of at most {times} times the request, {_found(resource, usage)}"


def _found(resource: str, usage: Usage) -> str:
    request, limit = (
        format_amount(resource, to_amount(resource, each[resource])) if resource in each else "none" for each in usage
    )
    return f"not {request}" if request == limit else f"but the request is {request} and the limit {limit}"
