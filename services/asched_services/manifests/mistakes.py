"""What is valid, or would be passed over in silence, but is probably not what its author meant.

asched skips the fields that it does not use, so it cannot call every unknown key a mistake. It points out those that
look like a field that it does use, or that are one in another place.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import fields

from asched.objects.parse.gangs import COSCHEDULING_LABEL, KUEUE_LABEL
from asched.objects.parse.kinds import KIND_NAMES, KINDS
from asched.objects.parse.pod import PodSpec
from asched.objects.parse.selectors import LabelSelector
from asched.objects.parse.storage import ClaimSpec
from asched.objects.quantity import CPU, MEMORY, STORAGE
from asched.objects.queues import QUEUE_LABEL
from asched.workloads import schema as workload
from asched.workloads.fields import Manifest, mapping, text
from asched_services.manifests.document import Document, InputError

_Found = list[tuple[str, str]]
"""Fields, each with what is odd about it."""

_POD_FIELDS = (
    *("nodeSelector", "nodeName", "affinity", "tolerations", "topologySpreadConstraints", "priorityClassName"),
    *("runtimeClassName", "schedulerName", "schedulingGates", "containers", "initContainers", "hostNetwork"),
    "schedulingGroup",
)
_HOMES = {
    **dict.fromkeys(_POD_FIELDS, "in a pod's spec"),
    **dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), "under affinity"),
    **dict.fromkeys(("requests", "limits"), "under a container's resources"),
    **dict.fromkeys((CPU, MEMORY), "under requests, limits or allocatable"),
    **dict.fromkeys(("labels", "namespace"), "under metadata"),
    **dict.fromkeys(("taints", "unschedulable"), "in a node's spec"),
    **dict.fromkeys(("allocatable", "capacity"), "in a node's status"),
    **dict.fromkeys(("matchLabels", "matchExpressions"), "in a selector"),
    "resources": "in a container",
    "replicas": "in a workload's spec",
    "hostPort": "under a container's ports",
    "minMember": "in a PodGroup's spec, but scheduling.k8s.io has spec.schedulingPolicy.gang.minCount",
    "minCount": "under spec.schedulingPolicy.gang in scheduling.k8s.io; the other API groups have spec.minMember",
}
_OF_PODS = {"labels": (COSCHEDULING_LABEL, KUEUE_LABEL, QUEUE_LABEL), "annotations": ("scheduling.k8s.io/group-name",)}
"""What has an effect only in the metadata of a pod."""
_GROUPS = frozenset(kind.group for kind in KINDS.values())
_LARGE_KINDS = ("Node", "Queue", "PodGroup")
_REAL_FIELDS = frozenset({"ClaimResources.limits", "Container.restartPolicyRules", "Metadata.creationTimestamp"})
"""Kubernetes' own, which only look like a mistake."""

_QUANTITY_MAPS = frozenset(
    {"requests", "limits", "allocatable", "capacity", "overhead", "podFixed", "default", "defaultRequest"}
    | {"quota", "limit", "minResources"}
)
_AMOUNT = re.compile(r"([0-9.]+)([A-Za-z]*)")
_FEW_BYTES = 100_000


class _PodTemplate(Struct):
    metadata: workload.Metadata
    spec: PodSpec


class _ClaimTemplate(Struct):
    metadata: workload.Metadata
    spec: ClaimSpec


def likely_mistakes(document: Document, *, deleting: bool = False) -> Iterator[InputError]:
    """For a document as it was read, of any kind."""
    manifest = document.object
    kind = document.kind
    found = _Found()
    if schema := workload.schema_of(manifest):
        _walk(manifest, schema, kind, "", found)
        found += _kept_from_pods(manifest) if schema is workload.Workload else []
    elif known := document.known_kind:
        _walk(manifest, known.schema, kind, "", found)
        status = manifest.get("status", {})
        is_bare = isinstance(status, dict) and not (status.get("allocatable") or status.get("capacity"))
        if kind == "Node" and is_bare and not (deleting or document.is_deletion):
            found.append(("status.allocatable", "is missing, so only pods that request nothing will fit"))
    elif not document.is_custom or text(manifest, "apiVersion").partition("/")[0] in _GROUPS:
        if versions := [version for each in KINDS.values() if each.name == kind for version in each.api_versions]:
            found.append(("apiVersion", f"is not read, so this is ignored; asched reads {', '.join(versions)}"))
        elif meant := _nearest(kind, (*KIND_NAMES, *workload.KINDS), 0.85):
            found.append(("kind", f"is not known, so this is ignored; did you mean {meant}?"))
    return (document.error(field, cause) for field, cause in found)


def _kept_from_pods(manifest: Manifest) -> _Found:
    return [
        (f"metadata.{part}[{key}]", "does not reach the pods; it belongs under spec.template.metadata")
        for part, keys in _OF_PODS.items()
        for key in keys
        if key in mapping(manifest, "metadata", part).keys() - mapping(manifest, "spec", "template", "metadata", part)
    ]


def _walk(value: Any, schema: type, kind: str, path: str, found: _Found) -> None:
    if type(value) is list:
        for index, item in enumerate(value):
            _walk(item, schema, kind, f"{path}[{index}]", found)
    elif type(value) is dict:
        members = _members(schema, kind)
        prefix = path and f"{path}."
        for key, item in value.items():
            if key not in members:
                if cause := _odd_key(key, schema, kind):
                    found.append((prefix + key, cause))
            elif inner := members[key]:
                _walk(item, inner, kind, prefix + key, found)
            elif key in _QUANTITY_MAPS and type(item) is dict:
                causes = ((name, _odd_amount(name, str(amount), kind in _LARGE_KINDS)) for name, amount in item.items())
                found += [(f"{prefix}{key}[{name}]", cause) for name, cause in causes if cause]


@cache
def _members(schema: type, kind: str) -> dict[str, type | None]:
    """The keys that are read, each with the schema of what it holds, if that is to be looked into."""
    members = {member.encode_name: _struct_in(member.type) for member in fields(schema)}
    if schema is workload.Spec:
        selector = None if kind == "ReplicationController" else LabelSelector
        members |= {"template": _PodTemplate, "volumeClaimTemplates": _ClaimTemplate, "selector": selector}
    if "status" in members and kind != "Node":
        members["status"] = None  # People do not write it.
    return members


def _struct_in(annotation: Any) -> type | None:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return annotation
    return next(filter(None, map(_struct_in, get_args(annotation))), None)


@lru_cache(maxsize=4096)
def _odd_key(key: str, schema: type, kind: str) -> str | None:
    if f"{schema.__name__}.{key}" in _REAL_FIELDS:
        return None
    if key != key.strip():
        return "is ignored, since its name starts or ends with a space; look for no-break spaces in the line"
    is_one_letter_off = key.removesuffix("s") in _members(schema, kind)
    if key in _HOMES and schema is not LabelSelector and not is_one_letter_off:
        return f"is ignored here; it belongs {_HOMES[key]}"
    if meant := _nearest(key, tuple(_members(schema, kind)), 0.8):
        return f"is not a field, so it is ignored; did you mean {meant}?"
    return "is ignored here; a selector's labels go under matchLabels" if schema is LabelSelector else None


@lru_cache(maxsize=4096)
def _nearest(word: str, known: tuple[str, ...], likeness: float) -> str | None:
    by_lower_case = {each.lower(): each for each in known}
    matches = get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[matches[0]] if matches else None


@lru_cache(maxsize=4096)
def _odd_amount(resource: str, text: str, is_total: bool) -> str | None:
    if resource not in (CPU, MEMORY, STORAGE, "storage", "pods"):
        meant = "/" not in resource and _nearest(resource, (CPU, MEMORY, STORAGE, "pods"), 0.75)
        return f"is not a known resource; did you mean {meant}?" if meant and is_total else None  # Pods refuse it.
    if resource == "pods" or not (match := _AMOUNT.fullmatch(text)) or match[1].count(".") > 1 or match[1] == ".":
        return None
    digits = match[1]
    unit = match[2]
    amount = float(match[1])
    if resource == CPU:
        # Large machines are real. A round hundred cores for one container seldom is.
        is_huge = unit[:1] in tuple("kKMG") or (not unit and not is_total and amount >= 100 and amount % 50 == 0)
        return f"{text} is a very large number of cores; did you mean {digits}m?" if is_huge and amount else None
    if unit in ("", "m") and 0 < amount < _FEW_BYTES:
        return f"{text} is {amount / 1000 if unit else amount:g} bytes; did you mean {digits}Mi?"
    return None
