"""The ResourceQuota admission plugin, for pods and claims. It comes after all that gives them defaults."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from asched.objects.errors import InvalidError
from asched.objects.parse.schema import milli_amounts
from asched.objects.parse.selectors import PREFERRED, REQUIRED
from asched.objects.parse.storage import BETA_CLASS
from asched.objects.quantity import CPU, MEMORY
from asched.objects.queues import format_thousandths
from asched.objects.selectors import Requirement, matches
from asched.workloads.fields import (
    CLAIM,
    POD,
    Key,
    Manifest,
    annotation,
    exists,
    field,
    is_finished,
    key_of,
    mapping,
    mappings,
    name_of,
    namespace_of,
    text,
)
from asched.workloads.inventory import Inventory
from asched.workloads.limit_ranges import RefusedError, container_usages, pod_usage
from asched.workloads.schema import ResourceQuota

_ONE = 1000
_MUST_BE_STATED = {
    f"{prefix}{resource}": (prefix == "limits.", resource)
    for prefix in ("", "requests.", "limits.")
    for resource in (CPU, MEMORY)
}


class _Quota(NamedTuple):
    name: str
    hard: dict[str, int]
    scopes: tuple[Requirement, ...]
    used: Counter[str]


def check_quota(quota: ResourceQuota) -> None:
    """Raises InvalidError."""
    milli_amounts(quota.spec.hard, "spec.hard")
    milli_amounts(quota.status.used, "status.used")


class Quotas:
    """Amounts are in thousandths. The use at first is that of the input's objects, or the quota's status if higher."""

    def __init__(self, quotas: Iterable[ResourceQuota], inventory: Inventory) -> None:
        self._inventory = inventory
        self._quotas = defaultdict[str, list[_Quota]](list)
        self._charged = set[Key]()
        classes = (each for each in inventory.of_kind("PriorityClass") if each.get("globalDefault"))
        self._default_priority_class = name_of(next(classes, {}))
        given = [(each, _unused(each)) for each in quotas]
        for manifest, quota in given:
            self._quotas[manifest.namespace].append(quota)
        for each in (*inventory.of_kind(POD), *inventory.of_kind(CLAIM)) if given else ():
            if exists(each):
                self.charge(each, force=True)
        for manifest, quota in given:
            quota.used.update(Counter(milli_amounts(manifest.status.used, "")) - quota.used)

    def copy(self) -> "Quotas":
        other = Quotas((), self._inventory)
        for namespace, quotas in self._quotas.items():
            other._quotas[namespace] = [each._replace(used=each.used.copy()) for each in quotas]
        other._charged = set(self._charged)
        return other

    def limits(self, namespace: str) -> bool:
        return namespace in self._quotas

    def charge(self, manifest: Manifest, *, force: bool = False) -> None:
        """Unless forced, it raises RefusedError. An object is charged once."""
        if not self.limits(namespace_of(manifest)) or key_of(manifest) in self._charged:
            return
        usage, quotas = self._bill(manifest)
        for quota in () if force else quotas:
            _check(quota, manifest, usage)
        for quota in quotas:
            quota.used.update(usage)
        self._charged.add(key_of(manifest))

    def refund(self, manifest: Manifest) -> None:
        if key_of(manifest) in self._charged:
            self._charged.remove(key_of(manifest))
            usage, quotas = self._bill(manifest)
            for quota in quotas:
                quota.used.subtract(usage)

    def _bill(self, manifest: Manifest) -> tuple[Counter[str], list[_Quota]]:
        try:
            usage, scopes = self._of_pod(manifest) if manifest["kind"] == POD else _of_claim(manifest)
        except (InvalidError, TypeError):
            return Counter(), []  # The parser names the fault.
        is_claim = manifest["kind"] == CLAIM
        return usage, [
            quota
            for quota in self._quotas[namespace_of(manifest)]
            if matches(quota.scopes, scopes)
            and all((each.key == "VolumeAttributesClass") == is_claim for each in quota.scopes)
        ]

    def _of_pod(self, pod: Manifest) -> tuple[Counter[str], dict[str, str]]:
        """What it uses, and its scopes as labels."""
        spec = mapping(pod, "spec")
        requests, limits = map(Counter, pod_usage(spec))
        is_best_effort = not any(each[resource] for each in (requests, limits) for resource in (CPU, MEMORY))
        runtime = self._inventory.get(("RuntimeClass", "", text(spec, "runtimeClassName")))
        overhead = milli_amounts(mapping(spec, "overhead") or mapping(runtime, "overhead", "podFixed"), "")
        requests.update(overhead)
        limits.update({resource: amount for resource, amount in overhead.items() if limits[resource]})
        usage = Counter({"count/pods": _ONE})
        if not is_finished(pod):
            usage["pods"] = _ONE
            usage.update({prefix + name: each for prefix in ("", "requests.") for name, each in requests.items()})
            usage.update({f"limits.{name}": each for name, each in limits.items()})
        scopes = {
            "BestEffort" if is_best_effort else "NotBestEffort": "",
            "Terminating" if "activeDeadlineSeconds" in spec else "NotTerminating": "",
        }
        if priority_class := text(spec, "priorityClassName") or ("" if exists(pod) else self._default_priority_class):
            scopes["PriorityClass"] = priority_class
        if _looks_across_namespaces(spec):
            scopes["CrossNamespacePodAffinity"] = ""
        return usage, scopes


def _of_claim(claim: Manifest) -> tuple[Counter[str], dict[str, str]]:
    size = milli_amounts(mapping(claim, "spec", "resources", "requests"), "").get("storage", 0)
    usage = {"persistentvolumeclaims": _ONE, "requests.storage": size}
    if name := annotation(claim, BETA_CLASS) or text(claim, "spec", "storageClassName"):
        usage |= {f"{name}.storageclass.storage.k8s.io/{resource}": amount for resource, amount in usage.items()}
    attributes = text(claim, "spec", "volumeAttributesClassName")
    scopes = {"VolumeAttributesClass": attributes} if attributes else {}
    return Counter(usage | {"count/persistentvolumeclaims": _ONE}), scopes


def _looks_across_namespaces(spec: Manifest) -> bool:
    for kind in ("podAffinity", "podAntiAffinity"):
        preferred = mappings(spec, "affinity", kind, PREFERRED)
        terms = [*mappings(spec, "affinity", kind, REQUIRED), *(mapping(each, "podAffinityTerm") for each in preferred)]
        if any(term.get("namespaces") or "namespaceSelector" in term for term in terms):
            return True
    return False


def _unused(quota: ResourceQuota) -> _Quota:
    expressions = quota.spec.scope_selector.match_expressions
    selected = (Requirement(each.scope_name, each.operator, tuple(each.values)) for each in expressions)
    scopes = (*(Requirement(name, "Exists", ()) for name in quota.spec.scopes), *selected)
    return _Quota(quota.name, milli_amounts(quota.spec.hard, ""), scopes, Counter())


def _check(quota: _Quota, manifest: Manifest, usage: Counter[str]) -> None:
    if manifest["kind"] == POD and not field(manifest, "spec", "resources"):
        containers = container_usages(mapping(manifest, "spec"))
        for name in sorted(quota.hard.keys() & _MUST_BE_STATED):
            is_limit, resource = _MUST_BE_STATED[name]
            stated = (each.limits if is_limit else each.requests for each in containers)
            if any(resource not in each for each in stated):
                raise RefusedError(f"ResourceQuota {quota.name} wants each container to state its {name}")
    for name, most in quota.hard.items():
        if usage[name] and quota.used[name] + usage[name] > most:
            resource = name.rpartition(".")[2] if name.startswith(("requests.", "limits.")) else name
            unit = MEMORY if resource.endswith("storage") else resource
            hard, used, more = (format_thousandths(unit, each) for each in (most, quota.used[name], usage[name]))
            raise RefusedError(f"ResourceQuota {quota.name} allows {hard} {name}, and {used} + {more} is more")
