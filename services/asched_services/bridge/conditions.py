"""The condition in a pending pod's status that says why it waits."""

from datetime import UTC, datetime

from asched.objects.pod import MISSING_OBJECT, SCHEDULER_ERROR, UNSCHEDULABLE
from asched_services.bridge.stripping import Condition, SeenPod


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
