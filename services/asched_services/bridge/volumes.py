"""Gets a pod's WaitForFirstConsumer claims bound. We only say what we chose: controllers and provisioners bind."""

from asched.objects.node import Node
from asched.objects.selectors import selects_node
from asched.objects.storage import PersistentVolume, PersistentVolumeClaim
from asched_services.bridge import paths
from asched_services.bridge.api import Api
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.throttle import Lane

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_CLAIM = "PersistentVolumeClaim"
_VOLUME = "PersistentVolume"


class UnbindableError(Exception):
    """The pod cannot go to this node after all."""


class Claims:
    """The claims of one binding. `choices` has a volume for each claim's key, or "" to have one provisioned."""

    def __init__(self, api: Api, mirror: Mirror, node: str, choices: dict[str, str]) -> None:
        self._api = api
        self._mirror = mirror
        self._node = node
        self._choices = choices
        self._asked: dict[str, str] = {}
        """By claim: the version on which our patch was made. While the mirror has that, it is behind.

        It is empty if we found our choice in place: a predecessor made it, or a request whose answer was lost.
        """

    async def advance(self) -> list[str]:
        """Take what steps are due. Returns the claims that are not bound yet."""
        return [key for key, volume in self._choices.items() if not await self._advance(key, volume)]

    async def _advance(self, key: str, volume: str) -> bool:
        claim = self._mirror.parsed(PersistentVolumeClaim, key)
        if claim is None or claim.deleting:
            raise UnbindableError(f"claim {key} was deleted")
        if claim.bound:
            return self._is_in_reach(claim)
        if volume:
            await self._reserve(claim, volume)
        else:
            await self._have_provisioned(claim)
        return False

    def _is_in_reach(self, claim: PersistentVolumeClaim) -> bool:
        volume = self._mirror.parsed(PersistentVolume, claim.volume)
        node = self._mirror.parsed(Node, self._node)
        if volume is None or node is None:
            return False
        if not selects_node(volume.node_affinity, node.key, node.labels):
            raise UnbindableError(f"claim {claim.key} got the volume {volume.key}, which {node.key} cannot reach")
        return True

    async def _reserve(self, claim: PersistentVolumeClaim, name: str) -> None:
        volume = self._mirror.parsed(PersistentVolume, name)
        if volume is not None and volume.is_meant_for(claim):
            self._asked.setdefault(claim.key, "")
            return
        if volume is None or volume.claim or not volume.available:
            raise UnbindableError(f"the volume {name} is no longer available")
        reference = {"apiVersion": "v1", "kind": _CLAIM, "namespace": claim.namespace, "name": claim.name}
        spec = {"claimRef": reference | {"uid": claim.uid}}
        await self._ask(claim, _VOLUME, name, {_BOUND_BY_CONTROLLER: "yes"}, spec, f"the volume {name} was given up")

    async def _have_provisioned(self, claim: PersistentVolumeClaim) -> None:
        if claim.selected_node not in ("", self._node):
            raise UnbindableError(f"claim {claim.key} is being provisioned for {claim.selected_node}")
        if claim.selected_node:
            self._asked.setdefault(claim.key, "")
        else:  # A provisioner that fails says so by taking the annotation away.
            failure = f"provisioning failed for claim {claim.key}"
            await self._ask(claim, _CLAIM, claim.key, {SELECTED_NODE: self._node}, {}, failure)

    async def _ask(
        self, claim: PersistentVolumeClaim, kind: str, key: str, annotations: dict[str, str], spec: object, undone: str
    ) -> None:
        """Patch an object that does not show our choice, unless someone has undone that very patch."""
        version = self._mirror.objects[kind][key].version
        if claim.key not in self._asked:
            patch = {"metadata": {"resourceVersion": version, "annotations": annotations}, "spec": spec}
            await self._api.send(Lane.DECISIONS, "PATCH", paths.item(kind, key), patch)
            self._asked[claim.key] = version
        elif self._asked[claim.key] != version:
            raise UnbindableError(undone)
