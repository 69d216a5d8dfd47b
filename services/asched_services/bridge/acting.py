"""Carries out asched's decisions, or in a dry run only logs them."""

import logging
import time
from functools import partial

import anyio
from anyio.abc import TaskGroup
from msgspec import json

from asched.bus.client import Binding, Client, Eviction, PodView
from asched.bus.messages import VOLUMES_ANNOTATION
from asched.objects.pod import SCHEDULER_ERROR
from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.conditions import failure_patch
from asched_services.bridge.events import Recorder
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.pod_tasks import PodTasks
from asched_services.bridge.preemption import Preemptions
from asched_services.bridge.stripping import Seen, SeenPod
from asched_services.bridge.throttle import Lane, pauses
from asched_services.bridge.volumes import Claims, UnbindableError
from asched_services.runtime import metrics

logger = logging.getLogger("asched.bridge")

_LONGEST_PAUSE_S = 2


class DryRun:
    """Logs what `Live` would do, and has no way to reach the API server."""

    def bind(self, pod: SeenPod, binding: Binding | PodView) -> None:
        logger.info("Would bind", extra={"pod": pod.key, "node": binding.node})

    def preempt(self, pod: SeenPod, eviction: Eviction | PodView) -> None:
        logger.info("Would preempt", extra={"pod": pod.key, "node": eviction.node})

    def explain(self, pod: SeenPod, reason: str, message: str, nominated: str) -> None:
        logger.info("Would leave pending", extra={"pod": pod.key, "reason": reason, "why": message})


class Live:
    def __init__(
        self, api: Api, mirror: Mirror, client: Client, tasks: TaskGroup, instance: str, bind_timeout_s: float
    ) -> None:
        self._api = api
        self._mirror = mirror
        self._client = client
        self._recorder = Recorder(api, instance)
        tasks.start_soon(self._recorder.run)
        self._bind_timeout_s = bind_timeout_s
        self._preemptions = Preemptions(api, mirror, client, self._recorder)
        # Apart, because events come in a stream of their own: a late failure must not end a bind.
        self._decisions = PodTasks[int](tasks, "decision")
        self._explanations = PodTasks[tuple[str, str, str]](tasks, "status")
        mirror.pod_observers.append(self._observe)

    def bind(self, pod: SeenPod, binding: Binding | PodView) -> None:
        if pod.pending:
            # A new node outdates "it fits nowhere", but not why the last bind failed: nothing else would tell that.
            if (aim := self._explanations.aim(pod.uid)) and aim[0] != SCHEDULER_ERROR:
                self._explanations.cancel(pod.uid)
            self._decisions.start(pod.uid, binding.sequence, partial(self._bind, pod, binding))

    def preempt(self, pod: SeenPod, eviction: Eviction | PodView) -> None:
        self._decisions.start(pod.uid, eviction.sequence, partial(self._preemptions.carry_out, pod, eviction))

    def explain(self, pod: SeenPod, reason: str, message: str, nominated: str) -> None:
        aim = reason, message, nominated
        self._explanations.start(pod.uid, aim, partial(self._explain, pod.key, pod.uid, *aim))

    def _observe(self, old: Seen | None, new: Seen | None) -> None:
        """Cancels the requests for a deleted pod, which would only use up the rate limit."""
        if isinstance(old, SeenPod) and old.pending and (new is None or new.uid != old.uid):
            self._decisions.cancel(old.uid)
            self._explanations.cancel(old.uid)

    async def _bind(self, pod: SeenPod, binding: Binding | PodView) -> None:
        try:
            if isinstance(binding, PodView) and self._may_be_stale(binding):
                raise UnbindableError("the node was chosen too long ago")
            bound = await self._send_binding(binding)
        except UnbindableError as error:
            metrics.BINDS.labels("released").inc()
            logger.warning("Releasing pod %s from %s: %s", pod.key, binding.node, error)
            self.explain(pod, SCHEDULER_ERROR, f"Binding to {binding.node} failed: {error}", "")
            # If it has just been preempted, a release alone would end it in asched while Kubernetes has it pending.
            await self._client.spare(
                binding if isinstance(binding, PodView) else Eviction(binding.metadata, node=binding.node)
            )
            await self._client.release(binding, str(error))
        else:
            metrics.BINDS.labels("bound" if bound else "needless").inc()
            if bound:
                self._recorder.record(bound, "Scheduled", f"Successfully assigned {pod.key} to {binding.node}")

    async def _send_binding(self, binding: Binding | PodView) -> SeenPod | None:
        """The pod if this call bound it, and None if there was nothing to do. Raises UnbindableError."""
        metadata = binding.metadata
        key = f"{metadata.namespace}/{metadata.name}"
        identity = {"namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid}
        body = {"metadata": identity, "target": {"kind": "Node", "name": binding.node}}
        volumes = json.decode(metadata.annotations.get(VOLUMES_ANNOTATION) or "{}")
        choices = {f"{metadata.namespace}/{claim}": volume for claim, volume in volumes.items()}
        claims = Claims(self._api, self._mirror, binding.node, choices)
        sent = False
        delay = "waiting for the API server or for clientConnection.qps"
        with anyio.move_on_after(self._bind_timeout_s):
            for pause_s in pauses(_LONGEST_PAUSE_S):
                pod = self._mirror.pod(key, metadata.uid)
                if pod is None or not pod.pending:  # The request may have been stored, and only its answer lost.
                    return pod if pod and sent and pod.node == binding.node else None
                if not self._mirror.manifest("Node", binding.node):
                    raise UnbindableError("the node is gone")
                try:
                    if not (unbound := await claims.advance()):
                        sent = True
                        await self._api.send(Lane.DECISIONS, "POST", f"{paths.item('Pod', key)}/binding", body)
                        return pod
                    delay = f"claim {unbound[0]} is not bound"
                except ApiServerError as error:
                    # A conflict is no cause to give up the room: the pod may be on this very node. The watch will tell.
                    if not (error.transient or error.outdated):
                        raise UnbindableError(str(error)) from None
                    delay = str(error)
                await anyio.sleep(pause_s)
        raise UnbindableError(f"timed out after {self._bind_timeout_s:g} s: {delay}")

    def _may_be_stale(self, inherited: PodView) -> bool:
        """After a long outage or a dry run, others may have taken the room. A binding is no older than its pod."""
        arrived = inherited.metadata.creation_timestamp
        return arrived is not None and time.time() > arrived.timestamp() + self._bind_timeout_s

    async def _explain(self, key: str, uid: str, reason: str, message: str, nominated: str) -> None:
        unanswered = False
        for pause_s in pauses():
            if not ((pod := self._mirror.pod(key, uid)) and pod.pending):
                return
            if not (patch := failure_patch(pod, reason, message, nominated)):
                if unanswered:  # That request was stored after all.
                    self._recorder.record(pod, "FailedScheduling", message)
                return
            try:
                await self._api.send(Lane.CONDITIONS, "PATCH", f"{paths.item('Pod', key)}/status", patch)
            except ApiServerError as error:
                if error.transient or error.outdated:
                    unanswered |= error.transient
                    await anyio.sleep(pause_s)
                    continue
                logger.warning("Cannot write the status of pod %s: %s", key, error)
            self._recorder.record(pod, "FailedScheduling", message)
            return
