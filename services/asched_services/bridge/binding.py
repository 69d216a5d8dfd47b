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


async def bind(api: Api, mirror: Mirror, binding: Binding | PodView, timeout_s: float) -> SeenPod | None:
    """The pod if this call bound it, and None if there was nothing to do. Raises UnbindableError."""
    metadata = binding.metadata
    key = f"{metadata.namespace}/{metadata.name}"
    identity = {"namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid}
    body = {"metadata": identity, "target": {"kind": "Node", "name": binding.node}}
    volumes = json.decode(metadata.annotations.get(VOLUMES_ANNOTATION) or "{}")
    claims = Claims(api, mirror, binding.node, {f"{metadata.namespace}/{claim}": volumes[claim] for claim in volumes})
    sent = False
    delay = "waiting for the API server or for clientConnection.qps"
    with anyio.move_on_after(timeout_s):
        for pause_s in pauses(_LONGEST_PAUSE_S):
            pod = mirror.pod(key, metadata.uid)
            if pod is None or not pod.pending:  # The request may have been stored, and only its answer lost.
                return pod if pod and sent and pod.node == binding.node else None
            if not mirror.manifest("Node", binding.node):
                raise UnbindableError("the node is gone")
            try:
                if not (unbound := await claims.advance()):
                    sent = True
                    await api.send(Lane.DECISIONS, "POST", f"{paths.item('Pod', key)}/binding", body)
                    return pod
                delay = f"claim {unbound[0]} is not bound"
            except ApiServerError as error:
                # A conflict is no cause to give up the room: the pod may be on this very node. The watch will tell.
                if not (error.transient or error.outdated):
                    raise UnbindableError(str(error)) from None
                delay = str(error)
            await anyio.sleep(pause_s)
    raise UnbindableError(f"timed out after {timeout_s:g} s: {delay}")
