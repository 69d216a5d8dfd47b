"""Writes into a pending pod's status why it waits."""

import logging
from datetime import UTC, datetime

import anyio

from asched.objects.pod import MISSING_OBJECT, SCHEDULER_ERROR, UNSCHEDULABLE
from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.events import Recorder
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import Condition, SeenPod
from asched_services.bridge.throttle import Lane, pauses

logger = logging.getLogger("asched.bridge")


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def failure_patch(pod: SeenPod, reason: str, message: str, nominated: str) -> dict[str, object] | None:
    """None if the pod already says so."""
    # Kubernetes has two reasons for this, and autoscalers add nodes for the first.
    reason = UNSCHEDULABLE if reason in (UNSCHEDULABLE, MISSING_OBJECT) else SCHEDULER_ERROR
    old = pod.scheduled or Condition()
    since = old.last_transition_time if old.status == "False" else None
    new = Condition("PodScheduled", "False", reason, message, since or now())
    if (new, nominated) == (old, pod.nominated):
        return None
    # The version keeps this from landing on a pod that has been bound meanwhile.
    status = {"conditions": [new], "nominatedNodeName": nominated or None}
    return {"metadata": {"resourceVersion": pod.version}, "status": status}


async def explain(
    api: Api, mirror: Mirror, recorder: Recorder, key: str, uid: str, reason: str, message: str, nominated: str
) -> None:
    unanswered = False
    for pause_s in pauses():
        if not ((pod := mirror.pod(key, uid)) and pod.pending):
            return
        if not (patch := failure_patch(pod, reason, message, nominated)):
            if unanswered:  # That request was stored after all.
                recorder.record(pod, "FailedScheduling", message)
            return
        try:
            await api.send(Lane.CONDITIONS, "PATCH", f"{paths.item('Pod', key)}/status", patch)
        except ApiServerError as error:
            if error.transient or error.outdated:
                unanswered |= error.transient
                await anyio.sleep(pause_s)
                continue
            logger.warning("Cannot write the status of pod %s: %s", key, error)
        recorder.record(pod, "FailedScheduling", message)
        return
