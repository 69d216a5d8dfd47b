"""Tells the kinds that would make pods, such as an operator's, from those that would not."""

from typing import Any

from asched.workloads.fields import Manifest, field, is_deleting, mapping, mappings, text, uid_of

_ONLY_DESCRIBE_PODS = ("Policy", "PodTemplate")
_OF_REPLICAS = frozenset({"resources", "image", "imageName", "storage", "memory"})
_ONLY_COUNTS_PODS = "kueue.x-k8s.io/"  # Its Workload repeats the template of the Job that it stands for.


def has_pod_template(manifest: Manifest) -> bool:
    """Whether its spec has containers at any depth, or borrows a Deployment's as an Argo Rollout may.

    An operator's kind may give only a number of replicas with their image or resources. In a dump its pods are there.
    """
    if text(manifest, "kind").endswith(_ONLY_DESCRIBE_PODS):
        return False
    if text(manifest, "apiVersion").startswith(_ONLY_COUNTS_PODS):
        return False
    spec = mapping(manifest, "spec")
    return "workloadRef" in spec or _has_containers(spec) or (not uid_of(manifest) and _has_replicas(spec))


def would_make_pods(manifest: Manifest) -> bool:
    return has_pod_template(manifest) and field(manifest, "spec", "replicas") != 0 and not is_deleting(manifest)


def _has_replicas(spec: Manifest) -> bool:
    """In the spec itself, or in one of its parts, such as Spark's executor."""
    parts = (each for each in (spec, *spec.values()) if isinstance(each, dict))
    return any((each.get("replicas") or each.get("instances")) and each.keys() & _OF_REPLICAS for each in parts)


def _has_containers(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_containers, value))
    if not isinstance(value, dict):
        return False
    if mappings(value, "containers") or text(value, "container", "image") or text(value, "steps", 0, "image"):
        return True
    return any(map(_has_containers, value.values()))
