"""Folds the messages that name a pod and ask for one change to it."""

from msgspec.structs import replace

from asched.objects import limits
from asched.objects.base import Deletion
from asched.objects.errors import InvalidError
from asched.objects.patches import Cancel, EvictionRequest, PodPatch
from asched.objects.pod import Pod
from asched.state.catalog import Catalog
from asched.state.disruptions import Disruptions, NodeHealth
from asched.state.fates import Refused
from asched.state.lifecycle import Change, PodLifecycle
from asched.state.outputs import Outputs


class PodRequests:
    def __init__(self, lifecycle: PodLifecycle, catalog: Catalog, outputs: Outputs, changes: list[Change]) -> None:
        """`changes` is the list in which the state gathers those of one fold."""
        self._lifecycle = lifecycle
        self._outputs = outputs
        self._changes = changes
        self._observed = 0
        self._disruptions = Disruptions(lifecycle, catalog)

    def end_fold(self) -> None:
        self._observe()
        self._observed = 0

    def fold(self, request: PodPatch | Cancel | EvictionRequest | Refused, nodes: NodeHealth) -> None:
        """Only the fold can tell whether a request holds, so a refusal is in the pod's fate and not on `rejected`."""
        fates = self._lifecycle.fates
        now = self._outputs.wall_time
        if isinstance(request, Refused):
            fates.note(replace(request, time=now))
        elif (pod := self._lifecycle.by_key.get(request.key)) and request.uid in ("", pod.uid):
            try:
                self._carry_out(request, pod, nodes)
            except InvalidError as error:
                fates.note(Refused(pod.key, pod.uid, error.field, error.cause, time=now))

    def _carry_out(self, request: PodPatch | Cancel | EvictionRequest, pod: Pod, nodes: NodeHealth) -> None:
        lifecycle = self._lifecycle
        match request:
            case Cancel() if pod.finished:
                lifecycle.delete(Deletion(pod.key, pod.uid, "Pod"))
            case Cancel():
                lifecycle.put(replace(pod, shape=pod.sent or pod.shape, deleting=True))
            case PodPatch() if pod.finished:
                raise InvalidError("metadata.labels", "cannot change, since the pod has finished")
            case PodPatch():
                patched = request.applied_to(pod)
                if len(patched.shape.stored) > limits.OBJECT_BYTES:
                    raise InvalidError("metadata.labels", f"would take the pod past {limits.OBJECT_BYTES} bytes")
                lifecycle.put(patched)
            case EvictionRequest() if pod.placed and not pod.terminating and request.binding in (0, pod.binding):
                self._observe()
                lifecycle.drain(pod, self._disruptions.budget_to_charge(pod, nodes))

    def _observe(self) -> None:
        self._disruptions.observe(self._changes[self._observed :])
        self._observed = len(self._changes)
