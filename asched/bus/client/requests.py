"""The messages that name a pod, and ask or report something of it."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from asched.bus.client.batches import Manifest
from asched.bus.client.results import Eviction
from asched.bus.messages import Binding
from asched.bus.queries import PodView
from asched.objects.reports import SEQUENCE_ANNOTATION

Pods = str | PodView | Iterable[str | PodView]
"""One pod or many, each as `namespace/name` or as listed. A listed pod stands for its uid alone."""


def cancels(pods: Pods) -> Iterator[Manifest]:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    for pod in _each(pods):
        yield {"kind": "Pod", "metadata": _metadata(pod) | {"deletionTimestamp": now}}


def evictions(pods: Pods) -> Iterator[Manifest]:
    for pod in _each(pods):
        quoted = {} if isinstance(pod, str) else {"annotations": {SEQUENCE_ANNOTATION: str(pod.sequence)}}
        yield {"type": "EVICT", "object": {"kind": "Pod", "metadata": _metadata(pod) | quoted}}


def report(pod: Binding | Eviction | PodView, status: dict[str, str]) -> Manifest:
    """It quotes the binding's sequence, so that it counts for no later binding."""
    metadata = pod.metadata
    identity = {"namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid}
    annotations = {SEQUENCE_ANNOTATION: str(pod.sequence)}
    return {"kind": "Pod", "metadata": identity | {"annotations": annotations}, "status": status}


def _each(pods: Pods) -> Iterable[str | PodView]:
    return [pods] if isinstance(pods, str | PodView) else pods


def _metadata(pod: str | PodView) -> dict[str, Any]:
    namespace, _, name = (pod if isinstance(pod, str) else pod.key).rpartition("/")
    return {"namespace": namespace, "name": name, "uid": "" if isinstance(pod, str) else pod.metadata.uid}
