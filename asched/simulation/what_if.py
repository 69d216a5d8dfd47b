"""Changes to try on a simulated cluster, made as kubectl and the controllers would make them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from asched.objects.base import Deletion, Object
from asched.objects.errors import InvalidError
from asched.objects.node import Node
from asched.objects.owners import belongs_to_its_node
from asched.objects.parse import PluginInputs, parse_deletion, parse_manifest
from asched.objects.pod import Pod, Shape
from asched.objects.policy import PodDisruptionBudget
from asched.objects.taints import CORDON
from asched.simulation.eviction import Evictions
from asched.simulation.rolling import Progress
from asched.simulation.simulator import Simulator
from asched.workloads.admission import Admission
from asched.workloads.capacities import NoSpaceError
from asched.workloads.copies import anew, is_replaced
from asched.workloads.daemons import Daemons, node_bound_owner
from asched.workloads.expansion import MAX_PODS
from asched.workloads.fields import POD, Key, Manifest, controller_of, full_name, merged
from asched.workloads.limit_ranges import RefusedError
from asched.workloads.nodes import nodes_like, storage_like
from asched.workloads.rollouts import Rollout
from asched.workloads.schema import Workload

STORAGE_KINDS = ("CSINode", "CSIStorageCapacity")


class TooManyPodsError(ValueError):
    pass


class NewNodes(NamedTuple):
    how_many: int
    model: Manifest
    storage: Sequence[Manifest] | None = None
    """For a model that is not in the cluster, the objects of `STORAGE_KINDS` that came with it."""


class Drained(NamedTuple):
    pods: list[Pod]
    """As they were on their nodes."""
    unowned: list[str]
    """Those that no controller would create again."""
    evictions: Evictions


def recognised(record: Object, manifest: Manifest) -> Object:
    """Another controller's daemon is made a DaemonSet's, so that it belongs to its node as those do."""
    if not isinstance(record, Pod) or belongs_to_its_node(record) or not (owner := node_bound_owner(manifest)):
        return record
    shape = record.shape
    return replace(record, shape=Shape.of(shape.namespace, shape.labels, owner, shape.spec))


def record_of(manifest: Manifest, inputs: PluginInputs | None) -> Object:
    """Of a manifest or a watch event. Raises InvalidError."""
    if manifest.get("type") == "DELETED":
        return parse_deletion(manifest["object"]["kind"], manifest["object"])
    manifest = manifest if "kind" in manifest else manifest["object"]
    return recognised(parse_manifest(manifest["kind"], manifest, as_kubelet=True, inputs=inputs), manifest)


class Cluster:
    """A simulator, and the manifests from which the controllers around it make new pods."""

    def __init__(
        self, simulator: Simulator, admission: Admission, workloads: Mapping[Key, Workload], inputs: PluginInputs | None
    ) -> None:
        self.simulator = simulator
        self.admission = admission
        self.workloads = workloads
        self.inputs = inputs
        self.refused: dict[str, str] = {}
        """The pods that the API server would not create, each with the cause."""
        self.displaced: dict[str, None] = {}
        """The victims that their controllers have created again."""
        self.rollouts: list[Progress] = []
        self.retired: set[str] = set()
        """The old pods that rollouts have deleted."""
        self._bindings_seen = 0
        self._victims_seen = 0

    def add_nodes(self, groups: Sequence[NewNodes]) -> list[str]:
        """Each is like a fresh one of its model's pool. Returns their names. Raises TooManyPodsError."""
        if not groups:
            return []
        inventory = self.admission.inventory
        nodes = self.simulator.state.nodes
        daemons = Daemons(inventory, self.workloads, nodes)
        in_cluster = [each for kind in STORAGE_KINDS for each in inventory.of_kind(kind)]
        added = []
        for how_many, model, storage in groups:
            made = list(nodes_like(model, how_many, nodes))
            names = [full_name(each) for each in made]
            reports = list(storage_like(model, in_cluster if storage is None else storage, names))
            for each in reports:
                inventory.put(each)
            self._apply([*made, *reports])
            new = [nodes[name] for name in names]
            like = full_name(model) if storage is None else ""
            if (total := how_many * len(list(daemons.of_new(new[:1], like)))) > MAX_PODS:
                raise TooManyPodsError(f"the new nodes would get {total:,} pods; the limit is {MAX_PODS:,}")
            self.create(daemons.of_new(new, like))
            added += names
        return added

    def drain(self, nodes: Collection[str]) -> Drained:
        """Cordon the nodes, and queue their pods again under the same names. Daemons and static pods stay."""
        state = self.simulator.state
        leaving = self._movable(lambda pod: pod.node in nodes)
        moving = list(filter(self._needs_a_place, leaving))
        manifests = list(map(self._manifest, moving))
        evictions = Evictions(
            manifests, self.admission.inventory, state.catalog.of(PodDisruptionBudget) if nodes else {}
        )
        self.simulator.apply(_cordoned(state.nodes[name]) for name in sorted(nodes))
        self._replace(leaving, moving)
        return Drained(moving, [full_name(each) for each in manifests if not controller_of(each)], evictions)

    def reschedule(self) -> None:
        """Queue every running pod again, but for daemons and static pods."""
        leaving = self._movable(lambda pod: True)
        self._replace(leaving, list(filter(self._needs_a_place, leaving)))

    def bind_claims(self) -> bool:
        """Bind the claims for which the new bindings have chosen a volume. Returns whether there were any.

        As in Kubernetes, a pod for whose volume the storage has run out was never bound, and is tried again.
        """
        bindings, state = self.simulator.bindings, self.simulator.state
        changed: list[Manifest] = []
        unserved: dict[str, Pod] = {}
        for pod in bindings[self._bindings_seen :]:
            try:
                for claim, volume in pod.volumes.items():
                    changed += self.admission.volumes.complete(claim, volume, state.nodes[pod.node].labels)
            except NoSpaceError:
                unserved[pod.key] = pod
        bindings[self._bindings_seen :] = [pod for pod in bindings[self._bindings_seen :] if pod.key not in unserved]
        self._bindings_seen = len(bindings)
        self._apply(changed)
        again = [pod for pod in unserved.values() if pod.key in state.pods]
        self.simulator.apply(Deletion(pod.key, pod.uid, POD) for pod in again)
        self._apply(merged(self._manifest(pod), {"metadata": {"uid": None}}) for pod in again)
        return bool(changed or again)

    def start_rollouts(self, rollouts: Iterable[Rollout]) -> None:
        self.rollouts = list(map(Progress, rollouts))
        self.roll_out()

    def roll_out(self) -> bool:
        """Take each rollout as far as the bindings so far allow. Returns whether any has moved."""
        has_moved = False
        for progress in self.rollouts:
            has_moved |= progress.create(self._try_creating)
            while leaving := progress.retire(self.simulator.state.pods):
                self.retired.update(pod.key for pod in leaving)
                self._replace(leaving, ())
                progress.create(self._try_creating)
                has_moved = True
        return has_moved

    def _try_creating(self, pod: Manifest) -> bool:
        self.refused.pop(full_name(pod), None)
        self.create([pod])
        return full_name(pod) not in self.refused

    def replace_victims(self) -> bool:
        """Queue the new victims that a controller would create again. Returns whether there were any."""
        evictions = self.simulator.evictions[self._victims_seen :]
        self._victims_seen += len(evictions)
        victims = [each.pod for each in evictions if each.cause != "DeadlineExceeded"]
        returning = list(filter(self._is_replaced, victims))
        self.displaced |= dict.fromkeys(pod.key for pod in returning)
        self._replace(victims, returning)
        return bool(returning)

    def _manifest(self, pod: Pod) -> Manifest:
        manifest = self.admission.inventory.get((POD, pod.namespace, pod.name))
        assert manifest is not None
        return manifest

    def _is_replaced(self, pod: Pod) -> bool:
        return is_replaced(self._manifest(pod), self.admission.inventory, self.workloads)

    def _needs_a_place(self, pod: Pod) -> bool:
        return not pod.terminating or self._is_replaced(pod)

    def _movable(self, chosen: Callable[[Pod], bool]) -> list[Pod]:
        pods = self.simulator.state.pods.values()
        return [pod for pod in pods if pod.placed and chosen(pod) and not belongs_to_its_node(pod)]

    def _replace(self, leaving: Sequence[Pod], returning: Sequence[Pod]) -> None:
        successors = [anew(self._manifest(pod), pod.name) for pod in returning]
        self.simulator.apply(Deletion(pod.key, pod.uid, POD) for pod in leaving)
        self._apply(self.admission.delete(list(map(self._manifest, leaving))))
        self.create(successors)

    def create(self, pods: Iterable[Manifest]) -> None:
        self.simulator.apply(self._records(pods))

    def _records(self, pods: Iterable[Manifest]) -> Iterator[Object]:
        for pod in pods:
            try:
                yield from [record_of(each, self.inputs) for each in self.admission.create(pod)]
            except (RefusedError, InvalidError) as error:
                self.refused[full_name(pod)] = str(error)

    def _apply(self, manifests: Iterable[Manifest]) -> None:
        self.simulator.apply(record_of(each, self.inputs) for each in manifests)


def _cordoned(node: Node) -> Node:
    return replace(node, unschedulable=True, taints=tuple(dict.fromkeys((*node.taints, CORDON))))
