"""Carries one of asched's bindings to the API server."""

import anyio
from msgspec import json

from asched.bus.client import Binding, PodView
from asched.bus.messages import VOLUMES_ANNOTATION
from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import SeenPod
from asched_services.bridge.throttle import Lane, pauses
from asched_services.bridge.volumes import Claims, UnbindableError

_LONGEST_PAUSE_S = 2


class Bind:
    def __init__(self, api: Api, mirror: Mirror, binding: Binding | PodView) -> None:
        metadata = binding.metadata
        self._api, self._mirror = api, mirror
        self._key, self._uid, self._node = f"{metadata.namespace}/{metadata.name}", metadata.uid, binding.node
        identity = {"namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid}
        self._body = {"metadata": identity, "target": {"kind": "Node", "name": self._node}}
        self._claims: Claims | None = None
        if volumes := metadata.annotations.get(VOLUMES_ANNOTATION):
            choices = {f"{metadata.namespace}/{claim}": volume for claim, volume in json.decode(volumes).items()}
            self._claims = Claims(api, mirror, self._node, choices)
        self._sent = False
        self._delay = "waiting for the API server or for clientConnection.qps"

    async def run(self, timeout_s: float) -> SeenPod | None:
        """The pod if this call bound it, and None if there was nothing to do. Raises UnbindableError."""
        with anyio.move_on_after(timeout_s):
            for pause_s in pauses(_LONGEST_PAUSE_S):
                pod = self._mirror.pod(self._key, self._uid)
                if pod is None or not pod.pending:  # The request may have been stored, and only its answer lost.
                    return pod if pod and self._sent and pod.node == self._node else None
                if await self._attempt():
                    return pod
                await anyio.sleep(pause_s)
        raise UnbindableError(f"timed out after {timeout_s:g} s: {self._delay}")

    async def _attempt(self) -> bool:
        if not self._mirror.manifest("Node", self._node):
            raise UnbindableError("the node is gone")
        try:
            if self._claims and (unbound := await self._claims.advance()):
                self._delay = f"claim {unbound[0]} is not bound"
                return False
            self._sent = True
            await self._api.send(Lane.DECISIONS, "POST", f"{paths.item('Pod', self._key)}/binding", self._body)
        except ApiServerError as error:
            # A conflict is no cause to give up the room: the pod may be on this very node. The watch will tell.
            if not (error.transient or error.outdated):
                raise UnbindableError(str(error)) from None
            self._delay = str(error)
            return False
        return True
