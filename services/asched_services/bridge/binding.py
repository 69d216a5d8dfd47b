"""Takes one binding to the API server, or hands it back to asched."""

import logging
import time
from collections.abc import Callable

import anyio
from msgspec import json

from asched.bus.client import Binding, Client, Eviction, PodView
from asched.bus.messages import VOLUMES_ANNOTATION
from asched.objects.gangs import GANG_ANNOTATION
from asched.objects.pod import SCHEDULER_ERROR
from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.events import Recorder
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import SeenPod
from asched_services.bridge.throttle import Lane, pauses
from asched_services.bridge.volumes import Claims, UnbindableError
from asched_services.runtime import metrics

logger = logging.getLogger("asched.bridge")

_LONGEST_PAUSE_S = 2


class Bindings:
    def __init__(
        self,
        api: Api,
        mirror: Mirror,
        client: Client,
        recorder: Recorder,
        explain: Callable[[SeenPod, str, str, str], None],
        timeout_s: float,
    ) -> None:
        self._api = api
        self._mirror = mirror
        self._client = client
        self._recorder = recorder
        self._explain = explain
        self._timeout_s = timeout_s

    async def carry_out(self, pod: SeenPod, binding: Binding | PodView) -> None:
        try:
            await self.bind(pod, binding)
        except UnbindableError as error:
            await self.release(pod, binding, str(error))

    async def rehearse(self, pod: SeenPod, binding: Binding | PodView) -> bool:
        """Gets the pod's volumes bound, and has admission judge the binding without storing it. Otherwise as `bind`."""
        return await self._send(pod, binding, "?dryRun=All")

    async def bind(self, pod: SeenPod, binding: Binding | PodView) -> bool:
        """Whether this call bound it, and False if it no longer waits. Raises UnbindableError."""
        bound = await self._send(pod, binding)
        metrics.BINDS.labels("bound" if bound else "needless").inc()
        if bound:
            self._recorder.record(pod, "Scheduled", f"Successfully assigned {pod.key} to {binding.node}")
        return bound

    async def release(self, pod: SeenPod, binding: Binding | PodView, cause: str) -> None:
        metrics.BINDS.labels("released").inc()
        logger.warning("Releasing pod %s from %s: %s", pod.key, binding.node, cause)
        self._explain(pod, SCHEDULER_ERROR, f"Binding to {binding.node} failed: {cause}", "")
        # If it has just been preempted, a release alone would end it in asched while Kubernetes has it pending.
        await self._client.spare(
            binding if isinstance(binding, PodView) else Eviction(binding.metadata, node=binding.node)
        )
        await self._client.release(binding, cause)

    async def _send(self, pod: SeenPod, binding: Binding | PodView, query: str = "") -> bool:
        if isinstance(binding, PodView) and self._may_be_stale(binding):
            raise UnbindableError("the node was chosen too long ago")
        metadata = binding.metadata
        volumes = json.decode(metadata.annotations.get(VOLUMES_ANNOTATION) or "{}")
        choices = {f"{metadata.namespace}/{claim}": volume for claim, volume in volumes.items()}
        claims = Claims(self._api, self._mirror, binding.node, choices)
        path = f"{paths.item('Pod', pod.key)}/binding{query}"
        sent = False
        delay = "waiting for the API server or for clientConnection.qps"
        with anyio.move_on_after(self._timeout_s):
            for pause_s in pauses(_LONGEST_PAUSE_S):
                now = self._mirror.pod(pod.key, pod.uid)
                if now is None or not now.pending:  # The request may have been stored, and only its answer lost.
                    return sent and now is not None and now.node == binding.node
                if not self._mirror.manifest("Node", binding.node):
                    raise UnbindableError("the node is gone")
                try:
                    if not (unbound := await claims.advance()):
                        sent = True
                        await self._api.send(Lane.DECISIONS, "POST", path, _body(binding))
                        return True
                    delay = f"claim {unbound[0]} is not bound"
                except ApiServerError as error:
                    # A conflict is no cause to give up the room: the pod may be on this very node. The watch will tell.
                    if not (error.transient or error.outdated):
                        raise UnbindableError(str(error)) from None
                    delay = str(error)
                await anyio.sleep(pause_s)
        raise UnbindableError(f"timed out after {self._timeout_s:g} s: {delay}")

    def _may_be_stale(self, inherited: PodView) -> bool:
        """After a long outage or a dry run, others may have taken the room. A binding is no older than its pod."""
        arrived = inherited.metadata.creation_timestamp
        return arrived is not None and time.time() > arrived.timestamp() + self._timeout_s


def _body(binding: Binding | PodView) -> dict[str, object]:
    given = binding.metadata
    metadata: dict[str, object] = {"namespace": given.namespace, "name": given.name, "uid": given.uid}
    if rank := given.annotations.get(GANG_ANNOTATION):  # The API server copies it to the pod.
        metadata["annotations"] = {GANG_ANNOTATION: rank}
    return {"metadata": metadata, "target": {"kind": "Node", "name": binding.node}}
