"""Reads asched's decisions, from a listing and then from its streams, and passes on those that the cluster lacks."""

import re
from contextlib import aclosing

from asched.bus.client import Binding, Client, PodView
from asched.bus.messages import NOMINATED_ANNOTATION, REASON_ANNOTATION
from asched.bus.queries import QUEUED
from asched.bus.signal import Breather
from asched.objects.gangs import GANG_ANNOTATION
from asched.objects.pod import GATED, MISSING_OBJECT, OVER_LIMIT, SCHEDULER_ERROR
from asched_services.bridge.acting import DryRun, Live
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.stripping import Seen, SeenPod

_MAKING_ROOM = ("Preempted", "Reclaimed")
_QUEUE = re.compile(r'queue "([^"]+)" uses')


class Follower:
    def __init__(self, mirror: Mirror, actor: Live | DryRun) -> None:
        self._mirror = mirror
        self._actor = actor
        for kind, objects in mirror.objects.items():
            for seen in objects.values():
                if seen.refusal:
                    self._report_refusal(kind, seen)
        mirror.refusal_observers.append(self._report_refusal)

    async def inherit(self, views: list[PodView]) -> None:
        """Finishes what an earlier bridge left undone."""
        breather = Breather()
        members = []
        for view in views:
            await breather.breathe()
            if GANG_ANNOTATION in view.metadata.annotations:
                members.append(view)
            elif pod := self._mirror.pod(view.key, view.metadata.uid):
                self._inherit(pod, view)
        self._actor.resume(members)
        for view in members:  # With no pause, so that each gang's bindings come together.
            if pod := self._mirror.pod(view.key, view.metadata.uid):
                self._inherit(pod, view)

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
                elif decision.cause in _MAKING_ROOM:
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

    def _inherit(self, pod: SeenPod, view: PodView) -> None:
        if view.status.reason in _MAKING_ROOM:
            self._actor.preempt(pod, view)
        elif not view.node:
            self._failed(pod, view.scheduled.reason, view.scheduled.message, view.status.nominated_node_name)
        elif pod.pending:
            self._actor.bind(pod, view)

    def _failed(self, pod: SeenPod, reason: str, message: str, nominated: str) -> None:
        if pod.pending and reason not in (QUEUED, GATED):  # The API server itself says that a pod is gated.
            self._actor.explain(pod, reason, self._refusal_behind(pod, reason, message) or message, nominated)

    def _refusal_behind(self, pod: SeenPod, reason: str, message: str) -> str:
        """asched knows a refused group only as missing, and a refused queue only as full."""
        behind = None
        if reason == MISSING_OBJECT and pod.gang and pod.gang.group_kind:
            behind = self._mirror.objects[pod.gang.group_kind].get(pod.gang.gang)
        elif reason == OVER_LIMIT and (named := _QUEUE.search(message)):
            behind = self._mirror.objects["Queue"].get(named[1])
        return behind.refusal if behind else ""

    def _report_refusal(self, kind: str, refused: Seen) -> None:
        if isinstance(refused, SeenPod):
            self._actor.explain(refused, SCHEDULER_ERROR, refused.refusal, "")
            return
        self._actor.refuse(kind, refused)
        for pod in self._mirror.objects["Pod"].values():  # For members that came first, asched has no news.
            if isinstance(pod, SeenPod) and pod.gang and (pod.gang.group_kind, pod.gang.gang) == (kind, refused.key):
                self._failed(pod, MISSING_OBJECT, refused.refusal, "")
