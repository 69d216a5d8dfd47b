"""Deletes a victim while its preemptor needs the room, and spares it otherwise. Nothing else in the bridge deletes."""

import logging

import anyio
from msgspec import json

from asched.bus.client import Client, Eviction, PodView
from asched.objects.parse.schema import Schema
from asched.objects.pod import FINISHED
from asched.objects.reports import PREEMPTOR_ANNOTATION
from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.conditions import now
from asched_services.bridge.events import Recorder
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import ApiPod, Condition, Seen, SeenPod
from asched_services.bridge.throttle import Lane, pauses

logger = logging.getLogger("asched.bridge")

_LONGEST_PAUSE_S = 30
_CATCH_UP_S = 0.02
_MARK = "DisruptionTarget"
_MESSAGE = "Preempted by a pod of higher priority on node "  # Which one may be another tenant's business.


def _is_marked(pod: ApiPod) -> bool:
    return any(c.type == _MARK and c.status == "True" and _MESSAGE in c.message for c in pod.status.conditions)


class _Pods(Schema):
    items: list[ApiPod] | None = None


class Preemptions:
    def __init__(self, api: Api, mirror: Mirror, client: Client, recorder: Recorder) -> None:
        self._api = api
        self._mirror = mirror
        self._client = client
        self._recorder = recorder
        self._pending: dict[str, str] = {}
        """The keys of the pods that wait for asched, by uid."""
        self._deletions: dict[str, list[anyio.CancelScope]] = {}
        """By their preemptor's uid. A request may wait long for its turn, so they are cancelled when its wait ends."""
        for pod in mirror.objects["Pod"].values():
            self._observe(None, pod)
        mirror.pod_observers.append(self._observe)

    async def carry_out(self, victim: SeenPod, eviction: Eviction | PodView) -> None:
        """A victim with no preemptor on record is spared too. A pod that still needs the room then preempts again."""
        preemptor = eviction.metadata.annotations.get(PREEMPTOR_ANNOTATION, "")
        if key := self._pending.get(preemptor):
            with anyio.CancelScope() as scope:
                self._deletions.setdefault(preemptor, []).append(scope)
                if await self._delete(victim, eviction, key, preemptor):
                    return
        await self._spare(victim, eviction)

    def _observe(self, old: Seen | None, new: Seen | None) -> None:
        if isinstance(old, SeenPod) and old.pending:
            del self._pending[old.uid]
        if isinstance(new, SeenPod) and new.pending:
            self._pending[new.uid] = new.key
        if old and old.uid not in self._pending:
            for scope in self._deletions.pop(old.uid, ()):
                scope.cancel()

    async def _delete(self, victim: SeenPod, eviction: Eviction | PodView, preemptor_key: str, preemptor: str) -> bool:
        """Tries for as long as the preemptor waits for this room. Returns False if the victim is to stay.

        As in kube-scheduler it is a delete, not an eviction: disruption budgets were weighed when it was chosen.
        """
        announced = False
        waits = pauses(_LONGEST_PAUSE_S)
        while victim.preemptible:
            try:
                if (pod := await self._read(victim.key, victim.uid)) is None:
                    return True
                if pod.spec.node_name != eviction.node or not await self._waits(preemptor_key, preemptor, eviction):
                    return False
                pod = pod if _is_marked(pod) else await self._mark(victim.key, pod)
                if not announced:
                    self._recorder.record(victim, "Preempted", _MESSAGE + eviction.node)
                    announced = True
                # With the version, a request that arrives after the mark is taken off deletes nothing.
                expected = {"uid": victim.uid, "resourceVersion": pod.metadata.resource_version}
                path = paths.item("Pod", victim.key)
                await self._api.send(Lane.DECISIONS, "DELETE", path, {"preconditions": expected})
            except ApiServerError as error:
                logger.warning("Cannot preempt pod %s yet: %s", victim.key, error)
                await anyio.sleep(next(waits))
            else:
                logger.info("Preempted", extra={"pod": victim.key, "node": eviction.node})
                return True
        return False

    async def _waits(self, key: str, uid: str, eviction: Eviction | PodView) -> bool:
        """Whether both asched and the API server have this preemptor waiting, for the victim's node."""
        view = await self._view(key, uid, eviction)
        if view is None or view.status.nominated_node_name != eviction.node:
            return False
        return (pod := await self._read(key, uid)) is not None and not pod.spec.node_name

    async def _mark(self, key: str, pod: ApiPod) -> ApiPod:
        """So that a Job's failure policy can tell this from a failure of the pod."""
        mark = Condition(_MARK, "True", "PreemptionByScheduler", _MESSAGE + pod.spec.node_name, now())
        return await self._patch(key, pod, mark)

    async def _spare(self, victim: SeenPod, eviction: Eviction | PodView) -> None:
        """The mark goes first: a successor finishes only what asched still has as a victim."""
        if (pod := await self._unmark(victim)) is None:
            return
        unbound = None if pod.spec.node_name else await self._view(victim.key, victim.uid, eviction)
        await self._client.spare(eviction)
        if unbound and unbound.sequence:
            await self._client.release(unbound, "preempted before it was bound")
        logger.info("Spared", extra={"pod": victim.key, "node": eviction.node})

    async def _unmark(self, victim: SeenPod) -> ApiPod | None:
        waits = pauses(_LONGEST_PAUSE_S)
        while True:
            try:
                if (pod := await self._read(victim.key, victim.uid)) and _is_marked(pod):
                    return await self._patch(victim.key, pod, {"type": _MARK, "$patch": "delete"})
            except ApiServerError as error:
                logger.warning("Cannot spare pod %s yet: %s", victim.key, error)
                await anyio.sleep(next(waits))
            else:
                return pod

    async def _view(self, key: str, uid: str, eviction: Eviction | PodView) -> PodView | None:
        """The pod as asched has it. The queue, which answers, may not have read the eviction yet."""
        namespace, _, name = key.partition("/")
        while (found := await self._client.pods(namespace=namespace, name=name)).sequence < eviction.sequence:
            await anyio.sleep(_CATCH_UP_S)
        return next((each for each in found.items if each.metadata.uid == uid), None)

    async def _read(self, key: str, uid: str) -> ApiPod | None:
        """The pod, unless it is ending or gone. Not from the mirror, whose watch may be behind after an outage."""
        namespace, _, name = key.partition("/")
        path = f"{paths.collection('Pod', namespace)}?fieldSelector=metadata.name%3D{name}"  # It has no right to get.
        for pod in json.decode(await self._api.send(Lane.READS, "GET", path), type=_Pods).items or ():
            if pod.metadata.uid == uid and not pod.metadata.deletion_timestamp and pod.status.phase not in FINISHED:
                return pod
        return None

    async def _patch(self, key: str, pod: ApiPod, condition: object) -> ApiPod:
        patch = {"metadata": {"resourceVersion": pod.metadata.resource_version}, "status": {"conditions": [condition]}}
        answer = await self._api.send(Lane.DECISIONS, "PATCH", f"{paths.item('Pod', key)}/status", patch)
        return json.decode(answer, type=ApiPod)
