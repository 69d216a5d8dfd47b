"""The conditions in a pod's status, above all the one that says why it waits."""

from datetime import UTC, datetime

from asched.objects.pod import MISSING_OBJECT, OVER_LIMIT, SCHEDULER_ERROR, UNSCHEDULABLE
from asched_services.bridge.stripping import Condition, SeenPod

DISRUPTION_TARGET = "DisruptionTarget"
"""A pod has it before it is deleted, so that a Job's failure policy can tell that from a failure of the pod."""

# Autoscalers add nodes for the reason Unschedulable alone, and no node would help a pod that is over a limit.
_REASONS = {UNSCHEDULABLE: UNSCHEDULABLE, MISSING_OBJECT: UNSCHEDULABLE, OVER_LIMIT: OVER_LIMIT}


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def failure_patch(pod: SeenPod, reason: str, message: str, nominated: str) -> dict[str, object] | None:
    """None if the pod already says so."""
    reason = _REASONS.get(reason, SCHEDULER_ERROR)
    old = pod.scheduled or Condition()
    since = old.last_transition_time if old.status == "False" else None
    new = Condition("PodScheduled", "False", reason, message, since or now())
    if (new, nominated) == (old, pod.nominated):
        return None
    # The version keeps this from landing on a pod that has been bound meanwhile.
    status = {"conditions": [new], "nominatedNodeName": nominated or None}
    return {"metadata": {"resourceVersion": pod.version}, "status": status}
