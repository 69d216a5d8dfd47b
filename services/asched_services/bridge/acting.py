"""Carries out asched's decisions, or in a dry run only logs them."""

import logging
import time
from functools import partial

from anyio.abc import TaskGroup

from asched.bus.client import Binding, Client, Eviction, PodView
from asched.objects.pod import SCHEDULER_ERROR
from asched_services.bridge.api import Api
from asched_services.bridge.binding import bind
from asched_services.bridge.conditions import explain
from asched_services.bridge.events import Recorder
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.pod_tasks import PodTasks
from asched_services.bridge.preemption import Preemptions
from asched_services.bridge.stripping import Seen, SeenPod
from asched_services.bridge.volumes import UnbindableError
from asched_services.runtime import metrics

logger = logging.getLogger("asched.bridge")


class DryRun:
    """Logs what `Live` would do, and has no way to reach the API server."""

    def bind(self, pod: SeenPod, binding: Binding | PodView) -> None:
        logger.info("Would bind", extra={"pod": pod.key, "node": binding.node})

    def preempt(self, pod: SeenPod, eviction: Eviction | PodView) -> None:
        logger.info("Would preempt", extra={"pod": pod.key, "node": eviction.node})

    def explain(self, pod: SeenPod, reason: str, message: str, nominated: str) -> None:
        logger.info("Would leave pending", extra={"pod": pod.key, "reason": reason, "why": message})


class Live:
    def __init__(
        self, api: Api, mirror: Mirror, client: Client, tasks: TaskGroup, instance: str, bind_timeout_s: float
    ) -> None:
        self._api = api
        self._mirror = mirror
        self._client = client
        self._recorder = Recorder(api, instance)
        tasks.start_soon(self._recorder.run)
        self._bind_timeout_s = bind_timeout_s
        self._preemptions = Preemptions(api, mirror, client, self._recorder)
        # Apart, because events come in a stream of their own: a late failure must not end a bind.
        self._decisions = PodTasks[int](tasks, "decision")
        self._explanations = PodTasks[tuple[str, str, str]](tasks, "status")
        mirror.pod_observers.append(self._observe)

    def bind(self, pod: SeenPod, binding: Binding | PodView) -> None:
        if pod.pending:
            # A new node outdates "it fits nowhere", but not why the last bind failed: nothing else would tell that.
            if (aim := self._explanations.aim(pod.uid)) and aim[0] != SCHEDULER_ERROR:
                self._explanations.cancel(pod.uid)
            self._decisions.start(pod.uid, binding.sequence, partial(self._bind, pod, binding))

    def preempt(self, pod: SeenPod, eviction: Eviction | PodView) -> None:
        self._decisions.start(pod.uid, eviction.sequence, partial(self._preemptions.carry_out, pod, eviction))

    def explain(self, pod: SeenPod, reason: str, message: str, nominated: str) -> None:
        aim = reason, message, nominated
        work = partial(explain, self._api, self._mirror, self._recorder, pod.key, pod.uid, *aim)
        self._explanations.start(pod.uid, aim, work)

    def _observe(self, old: Seen | None, new: Seen | None) -> None:
        """Cancels the requests for a deleted pod, which would only use up the rate limit."""
        if isinstance(old, SeenPod) and old.pending and (new is None or new.uid != old.uid):
            self._decisions.cancel(old.uid)
            self._explanations.cancel(old.uid)

    async def _bind(self, pod: SeenPod, binding: Binding | PodView) -> None:
        try:
            if isinstance(binding, PodView) and self._may_be_stale(binding):
                raise UnbindableError("the node was chosen too long ago")
            bound = await bind(self._api, self._mirror, binding, self._bind_timeout_s)
        except UnbindableError as error:
            metrics.BINDS.labels("released").inc()
            logger.warning("Releasing pod %s from %s: %s", pod.key, binding.node, error)
            self.explain(pod, SCHEDULER_ERROR, f"Binding to {binding.node} failed: {error}", "")
            # If it has just been preempted, a release alone would end it in asched while Kubernetes has it pending.
            await self._client.spare(
                binding if isinstance(binding, PodView) else Eviction(binding.metadata, node=binding.node)
            )
            await self._client.release(binding, str(error))
        else:
            metrics.BINDS.labels("bound" if bound else "needless").inc()
            if bound:
                self._recorder.record(bound, "Scheduled", f"Successfully assigned {pod.key} to {binding.node}")

    def _may_be_stale(self, inherited: PodView) -> bool:
        """After a long outage or a dry run, others may have taken the room. A binding is no older than its pod."""
        arrived = inherited.metadata.creation_timestamp
        return arrived is not None and time.time() > arrived.timestamp() + self._bind_timeout_s
