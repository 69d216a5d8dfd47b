"""Reads asched's decisions, from a listing and then from its streams, and passes on those that the cluster lacks."""

from contextlib import aclosing

from asched.bus.client import Binding, Client, PodView
from asched.bus.messages import NOMINATED_ANNOTATION, REASON_ANNOTATION
from asched.bus.queries import QUEUED
from asched.bus.signal import Breather
from asched.objects.pod import GATED, SCHEDULER_ERROR
from asched_services.bridge.acting import DryRun, Live
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import Seen, SeenPod


class Follower:
    def __init__(self, mirror: Mirror, actor: Live | DryRun) -> None:
        self._mirror = mirror
        self._actor = actor
        for pod in mirror.objects["Pod"].values():
            self._explain_refusal(None, pod)
        mirror.pod_observers.append(self._explain_refusal)

    async def inherit(self, views: list[PodView]) -> None:
        """Finishes what an earlier bridge left undone."""
        breather = Breather()
        for view in views:
            await breather.breathe()
            if (pod := self._mirror.pod(view.key, view.metadata.uid)) is None:
                continue
            if view.status.reason == "Preempted":
                self._actor.preempt(pod, view)
            elif not view.node:
                self._failed(pod, view.scheduled.reason, view.scheduled.message, view.status.nominated_node_name)
            elif pod.pending:
                self._actor.bind(pod, view)

    async def follow_decisions(self, client: Client, after: int) -> None:
        async with aclosing(client.decisions(after=after)) as decisions:
            async for decision in decisions:
                metadata = decision.metadata
                if (pod := self._mirror.pod(f"{metadata.namespace}/{metadata.name}", metadata.uid)) is None:
                    continue
                if isinstance(decision, Binding):
                    self._actor.bind(pod, decision)
                    if pod.node not in ("", decision.node):
                        self._mirror.retell("Pod", pod.key)
                elif decision.cause == "Preempted":
                    self._actor.preempt(pod, decision)

    async def follow_events(self, client: Client, after: int) -> None:
        async with aclosing(client.events(after=after)) as events:
            async for event in events:
                about = event.involved_object
                notes = event.metadata.annotations
                if (pod := self._mirror.pod(f"{about.namespace}/{about.name}", about.uid)) is None:
                    continue
                if event.reason == "FailedScheduling":
                    self._failed(pod, notes[REASON_ANNOTATION], event.message, notes.get(NOMINATED_ANNOTATION, ""))
                elif event.reason == "Released" and pod.node:  # The bind that we gave up on was stored after all.
                    self._mirror.retell("Pod", pod.key)

    def _failed(self, pod: SeenPod, reason: str, message: str, nominated: str) -> None:
        if pod.pending and reason not in (QUEUED, GATED):  # The API server itself says that a pod is gated.
            self._actor.explain(pod, reason, message, nominated)

    def _explain_refusal(self, old: Seen | None, new: Seen | None) -> None:
        known = (old.uid, old.refusal) if isinstance(old, SeenPod) else None
        if isinstance(new, SeenPod) and new.refusal and (new.uid, new.refusal) != known:
            self._actor.explain(new, SCHEDULER_ERROR, new.refusal, "")
