"""The answer to "what happened to the pod that I sent?"."""

from datetime import UTC, datetime
from typing import Any, cast

from asched.bus.queries import Fate, Refusal
from asched.objects.pod import Pod
from asched.state.fates import Refused
from asched.state.state import State
from asched_services.queries.tenants import shown_to_tenant
from asched_services.queries.views import phase_of, pod_view

_UNKNOWN = "asched has not heard of it, or has forgotten it"


def fate_of(state: State, key: str, uid: str, *, for_tenant: bool) -> Fate:
    fates = state.lifecycle.fates
    refused = fates.refusals.get(key)
    rejection = _refusal(refused) if refused and (not uid or refused.uid in ("", uid)) else None
    if (pod := state.pods.get(key)) and uid in ("", pod.uid):
        view = pod_view(shown_to_tenant(pod) if for_tenant else pod, state.catalog)
        message = view.scheduled.message or view.status.message
        return Fate(_outcome(pod), message, pod.uid, pod.node, view, rejection=rejection)
    ending = fates.endings.get(key)
    if ending and (ending.uid == uid or not (uid or rejection)):
        outcome = cast(Any, ending.outcome)
        return Fate(outcome, ending.message, ending.uid, ending.node, removed=_moment(ending.time))
    if rejection:
        return Fate("Rejected", ": ".join(filter(None, (rejection.field, rejection.error))), rejection=rejection)
    return Fate("Unknown", _UNKNOWN)


def _outcome(pod: Pod) -> Any:
    if pod.finished:
        return pod.phase
    if pod.terminating:
        return "Terminating"
    if not pod.node:
        return "Pending"
    return "Running" if phase_of(pod) == "Running" else "Bound"


def _refusal(refused: Refused) -> Refusal:
    return Refusal(refused.error, _moment(refused.time), refused.field, refused.sequence, refused.index)


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(int(time), UTC)
