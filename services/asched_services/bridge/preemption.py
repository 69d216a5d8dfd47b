"""Deletes a victim while its preemptor needs the room, and spares it otherwise. A victim gang goes whole."""

import logging

import anyio
from msgspec import json

from asched.bus.client import Client, Eviction, PodView
from asched.objects.reports import PREEMPTOR_ANNOTATION
from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.conditions import DISRUPTION_TARGET, now
from asched_services.bridge.events import Recorder
from asched_services.bridge.gangs import Gangs
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.reading import read_pod
from asched_services.bridge.stripping import ApiPod, Condition, Seen, SeenPod
from asched_services.bridge.throttle import Lane, pauses

logger = logging.getLogger("asched.bridge")

_LONGEST_PAUSE_S = 30
_CATCH_UP_S = 0.02
_MESSAGES = {  # By which pod may be another tenant's business.
    "Preempted": "Preempted by a pod of higher priority",
    "Reclaimed": "Reclaimed by a queue that is within its quota",
}


def _is_marked(pod: ApiPod) -> bool:
    marks = (each for each in pod.status.conditions if each.type == DISRUPTION_TARGET and each.status == "True")
    return any(each.message.startswith(tuple(_MESSAGES.values())) for each in marks)


def _message(eviction: Eviction | PodView) -> str:
    cause = eviction.status.reason if isinstance(eviction, PodView) else eviction.cause
    return f"{_MESSAGES[cause]} on node {eviction.node}"


class Preemptions:
    def __init__(self, api: Api, mirror: Mirror, gangs: Gangs, client: Client, recorder: Recorder) -> None:
        self._api = api
        self._gangs = gangs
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
        if preemptor in self._pending:
            with anyio.CancelScope() as scope:
                self._deletions.setdefault(preemptor, []).append(scope)
                if await self._delete(victim, eviction, preemptor):
                    return
        if not (self._is_gang_broken(victim, eviction, preemptor) and await self._delete(victim, eviction, preemptor)):
            await self._spare(victim, eviction)

    def _observe(self, old: Seen | None, new: Seen | None) -> None:
        if isinstance(old, SeenPod) and old.pending:
            del self._pending[old.uid]
        if isinstance(new, SeenPod) and new.pending:
            self._pending[new.uid] = new.key
        if old and old.uid not in self._pending:
            for scope in self._deletions.pop(old.uid, ()):
                scope.cancel()

    async def _delete(self, victim: SeenPod, eviction: Eviction | PodView, preemptor: str) -> bool:
        """Tries for as long as there is cause to. Returns False if the victim is to stay.

        As in kube-scheduler it is a delete, not an eviction: disruption budgets were weighed when it was chosen.
        """
        announced = False
        waits = pauses(_LONGEST_PAUSE_S)
        while victim.preemptible:
            try:
                if (pod := await read_pod(self._api, victim.key, victim.uid)) is None:
                    return True
                if pod.spec.node_name != eviction.node or not (
                    await self._waits(preemptor, victim, eviction) or self._is_gang_broken(victim, eviction, preemptor)
                ):
                    return False
                pod = pod if _is_marked(pod) else await self._mark(victim.key, pod, _message(eviction))
                if not announced:
                    self._recorder.record(victim, "Preempted", _message(eviction))
                    announced = True
                await self._send_deletion(victim, pod, preemptor)
            except ApiServerError as error:
                logger.warning("Cannot preempt pod %s yet: %s", victim.key, error)
                await anyio.sleep(next(waits))
            else:
                logger.info("Preempted", extra={"pod": victim.key, "node": eviction.node})
                return True
        return False

    async def _send_deletion(self, victim: SeenPod, pod: ApiPod, preemptor: str) -> None:
        gone = self._gangs.of(victim.gang).victims.setdefault(preemptor, set()) if victim.gang else set()
        gone.add(victim.uid)
        # With the version, a request that arrives after the mark is taken off deletes nothing.
        expected = {"uid": victim.uid, "resourceVersion": pod.metadata.resource_version}
        try:
            await self._api.send(Lane.DECISIONS, "DELETE", paths.item("Pod", victim.key), {"preconditions": expected})
        except ApiServerError as error:
            if not error.transient:
                gone.discard(victim.uid)
            raise

    async def _waits(self, uid: str, victim: SeenPod, eviction: Eviction | PodView) -> bool:
        """Whether both asched and the API server have this preemptor waiting, for a node of the victim or its gang."""
        if not ((key := self._pending.get(uid)) and (view := await self._view(key, uid, eviction))):
            return False
        node = view.status.nominated_node_name
        members = self._gangs.of(victim.gang).pods.values() if victim.gang else ()
        if not (node == eviction.node or (node and any(each.node == node for each in members))):
            return False
        return (pod := await read_pod(self._api, key, uid)) is not None and not pod.spec.node_name

    def _is_gang_broken(self, victim: SeenPod, eviction: Eviction | PodView, preemptor: str) -> bool:
        """Whether this preemption has already cost the victim's gang so much that the rest must go too."""
        if not victim.gang:
            return False
        if gone := self._gangs.of(victim.gang).victims.get(preemptor):
            group = self._gangs.group(victim.gang)
            return bool(group and group.is_evicted_whole) or self._gangs.lacks(victim.gang, without=gone) > 0
        return isinstance(eviction, PodView) and self._gangs.lacks(victim.gang) > 0  # An earlier bridge began it.

    async def _mark(self, key: str, pod: ApiPod, message: str) -> ApiPod:
        return await self._patch(
            key, pod, Condition(DISRUPTION_TARGET, "True", "PreemptionByScheduler", message, now())
        )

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
                if (pod := await read_pod(self._api, victim.key, victim.uid)) and _is_marked(pod):
                    return await self._patch(victim.key, pod, {"type": DISRUPTION_TARGET, "$patch": "delete"})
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

    async def _patch(self, key: str, pod: ApiPod, condition: object) -> ApiPod:
        patch = {"metadata": {"resourceVersion": pod.metadata.resource_version}, "status": {"conditions": [condition]}}
        answer = await self._api.send(Lane.DECISIONS, "PATCH", f"{paths.item('Pod', key)}/status", patch)
        return json.decode(answer, type=ApiPod)
