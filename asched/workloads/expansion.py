"""Decides which workloads still need their pods, and puts those in the workload's place."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.parse import KINDS, parse_manifest
from asched.workloads import controllers
from asched.workloads.schema import Manifest, Workload, is_workload, parse_workload

MAX_PODS = 500_000
MAX_BYTES = 256 << 20
"""The most that all workloads together may expand to. The bytes are those of the templates as JSON, once per pod."""
_BYTES_PER_OBJECT = 128  # The kind and the name, which a template lacks.

_Key = tuple[str, str, str]  # Kind, namespace, name.

_CONTROLLERS = {
    "Deployment": controllers.deployment,
    "ReplicaSet": controllers.replicas,
    "ReplicationController": controllers.replicas,
    "StatefulSet": controllers.stateful_set,
    "Job": controllers.job,
}


class Document(Protocol):
    """A manifest or a watch event that is not validated yet."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def object(self) -> Manifest:
        """The manifest, or the one in the watch event."""

    @property
    def is_deletion(self) -> bool: ...

    def error(self, path: str, cause: str) -> Exception:
        """What to raise about one of its fields."""


D = TypeVar("D", bound=Document)


def expand(
    documents: Sequence[D], nodes: Iterable[Manifest], warn: Callable[[D, str], object]
) -> Iterator[tuple[D, Manifest]]:
    """Replaces each workload with what its controller would create, unless the input holds its pods already.

    Each manifest comes with the document that it is, or was made from. ReplicaSets, ReplicationControllers and
    StatefulSets stay in the result, since default spreading reads their selectors. So does all that is no workload.

    A DaemonSet gets a pod for each node that it may run on, of the input or of `nodes`. If the input holds pods of
    the DaemonSet, only the nodes that are new to the input get one.
    """
    held = _Held(documents, nodes)
    plans = _plans(documents, held, warn)
    for index, document in enumerate(documents):
        if not is_workload(document.manifest) or document.manifest["kind"] in KINDS:
            yield document, document.manifest
        if plan := plans.get(index):
            yield from ((document, each) for each in plan.objects if _key(each) not in held.keys)


class _Plan(NamedTuple):
    pod_count: int
    objects: Iterator[Manifest]
    """Lazy, so that too large a plan is refused before its memory is spent."""


def _plans(documents: Sequence[D], held: "_Held", warn: Callable[[D, str], object]) -> dict[int, _Plan]:
    """By the index of each workload that has something to create."""
    workloads = {index: each for index, each in enumerate(documents) if is_workload(each.manifest)}
    latest = {_key(each.manifest): index for index, each in workloads.items()}  # Of a repeat, the later counts.
    plans = {}
    total_pods = total_bytes = 0
    for index, document in workloads.items():
        key = _key(document.manifest)
        # A dump's workloads have a uid. Whoever wrote one by hand expects it to have some effect.
        if key in held.owned and not _text(document.manifest, "metadata", "uid"):
            warn(document, "the input already holds its pods, which stay as they are")
        if (latest[key] != index and key[2]) or _is_settled(document.manifest, held):
            continue
        try:
            workload = parse_workload(document.manifest)
        except InvalidError as error:
            raise document.error(error.field, error.cause) from None
        plans[index] = plan = _plan(workload, held)
        total_pods += plan.pod_count
        total_bytes += plan.pod_count * _bytes_per_pod(workload)
        if total_pods > MAX_PODS:
            raise document.error("", f"with it, workloads expand to {total_pods:,} pods; the limit is {MAX_PODS:,}")
        if total_bytes > MAX_BYTES:
            raise document.error("", f"with it, workloads expand to {total_bytes:,} bytes; the limit is {MAX_BYTES:,}")
    return plans


def _bytes_per_pod(workload: Workload) -> int:
    """With its claims, each of which repeats the selector's labels."""
    claims = workload.spec.volume_claim_templates
    templates = len(msgspec.json.encode([workload.spec.template, *claims]))
    names = _BYTES_PER_OBJECT + len(workload.name) + len(workload.namespace)
    return templates + names + len(claims) * (names + len(msgspec.json.encode(workload.match_labels)))


class _Held:
    """What the input holds. Nothing in it is validated yet, so any field may have any type."""

    def __init__(self, documents: Sequence[Document], other_nodes: Iterable[Manifest]) -> None:
        objects: dict[_Key, Manifest] = {}
        for document in documents:
            if document.is_deletion:
                objects.pop(_key(document.object), None)
            else:
                objects[_key(document.object)] = document.object
        self.keys = objects.keys()
        self._nodes = {name: node for (kind, _, name), node in objects.items() if kind == "Node" and name}
        self._new_nodes = {name: node for node in other_nodes if (name := _key(node)[2]) and name not in self._nodes}
        self.owned: defaultdict[_Key, list[Manifest]] = defaultdict(list)
        for (kind, namespace, _), manifest in objects.items():
            if kind in ("Pod", "ReplicaSet"):
                for owner_kind, owner_name in _owners(manifest):
                    self.owned[owner_kind, namespace, owner_name].append(manifest)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return _valid_nodes(self._nodes) | self.new_nodes

    @cached_property
    def new_nodes(self) -> dict[str, Node]:
        """Those that are not in the input."""
        return _valid_nodes(self._new_nodes)


def _valid_nodes(manifests: dict[str, Manifest]) -> dict[str, Node]:
    nodes = {}
    for name, manifest in manifests.items():
        with suppress(InvalidError):  # The fault is reported, with its place, when the objects are parsed.
            node = parse_manifest("Node", manifest, as_kubelet=True)
            assert isinstance(node, Node)
            nodes[name] = node
    return nodes


def _is_settled(manifest: Manifest, held: _Held) -> bool:
    """Whether there is nothing to create, whatever the spec says."""
    if _text(manifest, "metadata", "deletionTimestamp"):
        return True
    return manifest["kind"] != "DaemonSet" and _key(manifest) in held.owned


def _plan(workload: Workload, held: _Held) -> _Plan:
    if workload.kind != "DaemonSet":
        return _Plan(controllers.pod_count(workload), _CONTROLLERS[workload.kind](workload))
    if pods := held.owned.get((workload.kind, workload.namespace, workload.name)):
        served = {_daemon_node(pod) for pod in pods}
        candidates = {name: node for name, node in held.new_nodes.items() if name not in served}
    else:
        candidates = held.nodes
    names = controllers.daemon_nodes(workload, candidates)
    return _Plan(len(names), controllers.daemon_set(workload, names))


def _owners(manifest: Manifest) -> Iterator[tuple[str, str]]:
    references = _field(manifest, "metadata", "ownerReferences")
    for reference in references if isinstance(references, list) else ():
        kind = _text(reference, "kind")
        name = _text(reference, "name")
        yield kind, name
        # A dump may leave out the ReplicaSet between a Deployment and its pods. It is named after both.
        revision = _text(manifest, "metadata", "labels", "pod-template-hash")
        if kind == "ReplicaSet" and revision:
            yield "Deployment", name.rpartition("-")[0]


def _daemon_node(pod: Manifest) -> str:
    required = _field(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    return _text(pod, "spec", "nodeName") or _text(required, "nodeSelectorTerms", 0, "matchFields", 0, "values", 0)


def _key(manifest: Any) -> _Key:
    namespace = _text(manifest, "metadata", "namespace") or "default"
    return _text(manifest, "kind"), namespace, _text(manifest, "metadata", "name")


def _text(value: Any, *path: str | int) -> str:
    found = _field(value, *path)
    return found if isinstance(found, str) else ""


def _field(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
