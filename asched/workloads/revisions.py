"""Tells which pods are of an older revision than their workload's template.

A template in a file never equals the one in a dump, which has the API server's defaults and its spelling of quantities.
"""

from collections.abc import Sequence
from typing import Any

from asched.objects.errors import InvalidError
from asched.objects.quantity import parse_milli
from asched.workloads.fields import Manifest, is_active, mapping, mappings, merged, text
from asched.workloads.schema import Workload
from asched.workloads.templates import TEMPLATE_HASH

# What a stored template has though its manifest does not. `kubectl rollout restart` adds an annotation.
_ADDED_WHEN_STORED = frozenset(
    {
        *("annotations", "dnsPolicy", "restartPolicy", "schedulerName", "enableServiceLinks"),
        *("serviceAccount", "serviceAccountName", "terminationGracePeriodSeconds", "imagePullPolicy", "pullPolicy"),
        *("terminationMessagePath", "terminationMessagePolicy", "protocol", "procMount", "apiVersion", "divisor"),
        *("timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold", "scheme", "path"),
        *("defaultMode", "volumeMode", "expirationSeconds"),
    }
)
_QUANTITIES = frozenset({"requests", "limits", "overhead", "sizeLimit", "divisor"})
_PLACEMENT = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "priorityClassName", "resources")
_OF_CONTAINERS = ("name", "image", "resources")
_LABELS = frozenset({"labels", "nodeSelector", "matchLabels"})  # Here an empty value is not the same as none.


def outdated(workload: Workload, pods: Sequence[Manifest], previous: Manifest) -> list[Manifest]:
    """`previous` is the template that the cluster had. If the input lacks that, the pods stand in for it.

    They cannot for a workload that comes from the cluster too, since then any difference may be a webhook's.
    """
    active = list(filter(is_active, pods))
    if previous:
        template = _template(workload)
        metadata = {part: mapping(previous, "metadata", part) for part in template["metadata"]}
        return active if differs(template, previous | {"metadata": metadata}) else []
    if workload.metadata.uid:
        return []
    return [pod for pod in active if _predates(pod, workload)]


def has_other_resources(workload: Workload, pod: Manifest) -> bool:
    """Whether the pod is active, and lacks a request or a limit of the template."""
    if not is_active(pod):
        return False
    own = {text(each, "name"): each.get("resources") for each in mappings(pod, "spec", "containers")}
    given = {text(each, "name"): each.get("resources") for each in mappings(workload.spec.template.spec, "containers")}
    return not all(_is_within(given[name], own[name]) for name in given.keys() & own.keys())


def differs(given: Any, stored: Any, key: str = "") -> bool:
    """Whether applying `given` would change what is stored."""
    if key in _QUANTITIES:
        return bool(_amounts(given) != _amounts(stored))
    if key in _LABELS:
        return mapping(given) | {TEMPLATE_HASH: ""} != mapping(stored) | {TEMPLATE_HASH: ""}
    if isinstance(given, dict) or isinstance(stored, dict):
        given, stored = mapping(given), mapping(stored)
        removed = stored.keys() - given.keys() - _ADDED_WHEN_STORED
        if key == "annotations":
            removed = set()
        elif stored.get("hostPort") == stored.get("containerPort"):  # The default on the host's network.
            removed.discard("hostPort")
        return any(differs(given.get(name), stored.get(name), name) for name in (*given, *removed))
    if isinstance(given, list) and isinstance(stored, list):
        return len(given) != len(stored) or any(map(differs, given, stored))
    if given == "" and key in _ADDED_WHEN_STORED:
        return False
    return bool(given or stored) and given != stored


def _is_within(given: Any, held: Any, key: str = "") -> bool:
    """Admission adds fields to a pod, and items to its lists."""
    if given is None:
        return True
    if key in _LABELS:
        return all(mapping(held).get(name) == value for name, value in mapping(given).items())
    if isinstance(given, dict):
        inherited = key if key in _QUANTITIES else ""
        return all(_is_within(value, mapping(held).get(name), inherited or name) for name, value in given.items())
    if isinstance(given, list):
        candidates = held if isinstance(held, list) else []
        return all(any(_is_within(item, each) for each in candidates) for item in given)
    return not differs(given, held, key)


def _amounts(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _amounts(each) for name, each in value.items()} or None
    try:
        return parse_milli(value) if isinstance(value, str | int | float) else value
    except InvalidError:
        return value


def _template(workload: Workload) -> Manifest:
    template = workload.spec.template
    metadata = {"labels": template.metadata.labels, "annotations": template.metadata.annotations}
    return {"metadata": metadata, "spec": template.spec}


def _predates(pod: Manifest, workload: Workload) -> bool:
    """Only what bears on placement counts, since a pod may be cut down to that. One that shares no container with the
    template is too far cut down to tell.
    """
    spec = workload.spec.template.spec
    own = {text(each, "name") for each in mappings(pod, "spec", "containers")}
    if own.isdisjoint(text(each, "name") for each in mappings(spec, "containers")):
        return False
    wanted = {name: spec.get(name) for name in _PLACEMENT}
    for part in ("containers", "initContainers"):
        wanted[part] = [{name: each.get(name) for name in _OF_CONTAINERS} for each in mappings(spec, part)]
    if workload.kind == "DaemonSet":  # A daemon's node affinity has given way to its node's name.
        wanted = merged(wanted, {"affinity": {"nodeAffinity": None}})
    return not _is_within(wanted, pod["spec"])
