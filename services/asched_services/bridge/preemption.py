"""Deletes a victim. Nothing else in the bridge deletes anything."""

import logging

import anyio

from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.conditions import now
from asched_services.bridge.events import Recorder
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import Condition
from asched_services.bridge.throttle import Lane, pauses

logger = logging.getLogger("asched.bridge")

_LONGEST_PAUSE_S = 30


async def preempt(api: Api, mirror: Mirror, recorder: Recorder, key: str, uid: str, node: str) -> None:
    """It never gives up, since the preemptor waits for this room.

    As in kube-scheduler it is a delete, not an eviction: disruption budgets were weighed when the victims were chosen.
    """
    path, marked = paths.item("Pod", key), False
    message = f"Preempted by a pod of higher priority on node {node}"  # Which one may be another tenant's business.
    for pause_s in pauses(_LONGEST_PAUSE_S):
        pod = mirror.pod(key, uid)
        if pod is None or pod.deleting or pod.node not in ("", node):
            return
        if not pod.preemptible:
            logger.warning("Sparing pod %s: with the present options it cannot be a victim", key)
            return
        try:
            if not marked:  # So that a Job's failure policy can tell this from a failure of the pod.
                condition = Condition("DisruptionTarget", "True", "PreemptionByScheduler", message, now())
                patch = {"metadata": {"uid": uid}, "status": {"conditions": [condition]}}
                await api.send(Lane.DECISIONS, "PATCH", f"{path}/status", patch)
                recorder.record(pod, "Preempted", message)
                marked = True
            await api.send(Lane.DECISIONS, "DELETE", path, {"preconditions": {"uid": uid}})
        except ApiServerError as error:
            logger.warning("Cannot preempt pod %s yet: %s", key, error)
            await anyio.sleep(pause_s)
        else:
            logger.info("Preempted", extra={"pod": key, "node": node})
            return
