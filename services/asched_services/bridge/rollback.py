"""The requests that take back the bound part of a gang that could not start."""

import logging

import anyio

from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.conditions import DISRUPTION_TARGET, now
from asched_services.bridge.events import Recorder
from asched_services.bridge.reading import read_pod
from asched_services.bridge.stripping import GANG_START_FAILED, Condition, SeenPod
from asched_services.bridge.throttle import Lane, pauses

logger = logging.getLogger("asched.bridge")

INCOMPLETE = "asched.io/GangIncomplete"
"""A condition of the bound members. It tells a later bridge that their gang has never reached its minimum."""

_GONE = (404, 409, 422)  # The last two if another pod has the name.


class Rollback:
    """For one gang."""

    def __init__(self, api: Api, recorder: Recorder, members: list[SeenPod]) -> None:
        self._api = api
        self._recorder = recorder
        self._marks = {pod.uid: set(pod.marks) for pod in members if pod.marks}
        """By uid: the types of our conditions that the pod may have."""

    async def mark(self, pod: SeenPod, message: str, kind: str = INCOMPLETE) -> bool:
        """Returns whether the mark is new."""
        if kind in (marks := self._marks.setdefault(pod.uid, set())):
            return False
        marks.add(kind)
        await self._patch(pod, [Condition(kind, "True", GANG_START_FAILED, message, now())], insist=False)
        return True

    async def unmark(self, pod: SeenPod) -> None:
        """It insists, since a mark that stayed could later get a running gang deleted."""
        if marks := self._marks.pop(pod.uid, None):
            await self._patch(pod, [{"type": kind, "$patch": "delete"} for kind in sorted(marks)], insist=True)

    async def is_unbound(self, pod: SeenPod) -> bool:
        """Whether the API server itself says that the pod still waits."""
        try:
            return (fresh := await read_pod(self._api, pod.key, pod.uid)) is not None and not fresh.spec.node_name
        except ApiServerError as error:
            logger.warning("Cannot read pod %s yet: %s", pod.key, error)
            return False

    async def delete(self, pod: SeenPod, message: str) -> bool:
        """One attempt. Returns whether the pod is going. It is no eviction, which a budget could hold up."""
        if await self.mark(pod, message, DISRUPTION_TARGET):
            note = f"{message}. Deleting this pod, so that its controller can make it again"
            self._recorder.record(pod, GANG_START_FAILED, note)
        try:
            await self._api.send(
                Lane.DECISIONS, "DELETE", paths.item("Pod", pod.key), {"preconditions": {"uid": pod.uid}}
            )
        except ApiServerError as error:
            if not error.outdated:
                logger.warning("Cannot delete pod %s of a gang that did not start yet: %s", pod.key, error)
                return False
        logger.warning("Deleted pod %s: %s", pod.key, message)
        return True

    async def _patch(self, pod: SeenPod, conditions: object, *, insist: bool) -> None:
        patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": conditions}}
        for pause_s in pauses():
            try:
                await self._api.send(Lane.DECISIONS, "PATCH", f"{paths.item('Pod', pod.key)}/status", patch)
                return
            except ApiServerError as error:
                if error.status in _GONE:
                    return
                logger.warning("Cannot write the status of pod %s: %s", pod.key, error)
                if not (error.transient or insist):
                    return
                await anyio.sleep(pause_s)
