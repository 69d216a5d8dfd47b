"""Carries out asched's decisions, or in a dry run only logs them."""

import logging
from functools import partial

import anyio
from anyio.abc import TaskGroup

from asched.bus.client import Binding, Client, Eviction, PodView
from asched.objects.pod import SCHEDULER_ERROR
from asched_services.bridge import paths
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.binding import Bindings
from asched_services.bridge.conditions import failure_patch
from asched_services.bridge.events import Recorder
from asched_services.bridge.gang_starts import GangStarts
from asched_services.bridge.gangs import Gangs
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.pod_tasks import PodTasks
from asched_services.bridge.preemption import Preemptions
from asched_services.bridge.stripping import Seen, SeenPod
from asched_services.bridge.throttle import Lane, pauses

logger = logging.getLogger("asched.bridge")


class DryRun:
    """Logs what `Live` would do, and has no way to reach the API server."""

    def bind(self, pod: SeenPod, binding: Binding | PodView) -> None:
        logger.info("Would bind", extra={"pod": pod.key, "node": binding.node})

    def preempt(self, pod: SeenPod, eviction: Eviction | PodView) -> None:
        logger.info("Would preempt", extra={"pod": pod.key, "node": eviction.node})

    def explain(self, pod: SeenPod, reason: str, message: str, nominated: str) -> None:
        logger.info("Would leave pending", extra={"pod": pod.key, "reason": reason, "why": message})

    def resume(self, members: list[PodView]) -> None:
        """A dry run leaves no gang halfway."""

    def refuse(self, kind: str, seen: Seen) -> None:
        """The log has said so already."""


class Live:
    def __init__(
        self, api: Api, mirror: Mirror, client: Client, tasks: TaskGroup, instance: str, bind_timeout_s: float
    ) -> None:
        self._api = api
        self._mirror = mirror
        self._recorder = Recorder(api, instance)
        tasks.start_soon(self._recorder.run)
        gangs = Gangs(mirror)  # Its observer comes first, since the others ask it.
        self._bindings = Bindings(api, mirror, client, self._recorder, self.explain, bind_timeout_s)
        self._starts = GangStarts(api, mirror, gangs, self._bindings, self._recorder, tasks, self.bind)
        self._preemptions = Preemptions(api, mirror, gangs, client, self._recorder)
        # Apart, because events come in a stream of their own: a late failure must not end a bind.
        self._decisions = PodTasks[int](tasks, "decision")
        self._explanations = PodTasks[tuple[str, str, str]](tasks, "status")
        mirror.pod_observers.append(self._observe)

    def bind(self, pod: SeenPod, binding: Binding | PodView) -> None:
        if pod.pending:
            # A new node outdates "it fits nowhere", but not why the last bind failed: nothing else would tell that.
            if (aim := self._explanations.aim(pod.uid)) and aim[0] != SCHEDULER_ERROR:
                self._explanations.cancel(pod.uid)
            if self._starts.take(pod, binding):
                self._decisions.cancel(pod.uid)
            else:
                self._decisions.start(pod.uid, binding.sequence, partial(self._bindings.carry_out, pod, binding))

    def preempt(self, pod: SeenPod, eviction: Eviction | PodView) -> None:
        self._starts.withdraw(pod)
        self._decisions.start(pod.uid, eviction.sequence, partial(self._preemptions.carry_out, pod, eviction))

    def explain(self, pod: SeenPod, reason: str, message: str, nominated: str) -> None:
        aim = reason, message, nominated
        self._explanations.start(pod.uid, aim, partial(self._explain, pod.key, pod.uid, *aim))

    def resume(self, members: list[PodView]) -> None:
        self._starts.resume(members)

    def refuse(self, kind: str, seen: Seen) -> None:
        self._recorder.record(seen, "Refused", seen.refusal, kind)

    def _observe(self, old: Seen | None, new: Seen | None) -> None:
        """Cancels the requests for a deleted pod, which would only use up the rate limit."""
        if isinstance(old, SeenPod) and old.pending and (new is None or new.uid != old.uid):
            self._decisions.cancel(old.uid)
            self._explanations.cancel(old.uid)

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
