"""The events that `kubectl describe pod` shows. As everywhere in Kubernetes, they are best effort."""

import logging
import time
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import anyio

from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.stripping import SeenPod
from asched_services.bridge.throttle import Lane, pauses
from asched_services.runtime import metrics

logger = logging.getLogger("asched.bridge")

_KINDS = {
    "Scheduled": ("Normal", "Binding"),
    "FailedScheduling": ("Warning", "Scheduling"),
    "Preempted": ("Normal", "Preempting"),
}
_WAITING = 50_000
_IN_FLIGHT = 32
_ATTEMPTS = 8
_NOTE_BYTES = 1024  # The API server's limit.
_NAME_STEM = 236  # The API server's limit, less 17 characters for the time.


def manifest(pod: SeenPod, reason: str, note: str, time_ns: int, instance: str) -> dict[str, Any]:
    namespace, _, name = pod.key.partition("/")
    if len(encoded := note.encode()) > _NOTE_BYTES:
        note = encoded[: _NOTE_BYTES - 3].decode(errors="ignore") + "..."
    return {
        "metadata": {"namespace": namespace, "name": f"{name[:_NAME_STEM].rstrip('.-')}.{time_ns:x}"},
        "regarding": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": pod.uid},
        "eventTime": datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat(timespec="microseconds"),
        "type": _KINDS[reason][0],
        "action": _KINDS[reason][1],
        "reason": reason,
        "note": note,
        "reportingController": "asched",
        "reportingInstance": instance,
    }


class Recorder:
    def __init__(self, api: Api, instance: str) -> None:
        self._api = api
        self._instance = instance
        self._post, self._waiting = anyio.create_memory_object_stream[tuple[SeenPod, str, str, int]](_WAITING)

    def record(self, pod: SeenPod, reason: str, note: str) -> None:
        try:
            self._post.send_nowait((pod, reason, note, time.time_ns()))
        except anyio.WouldBlock:
            metrics.DROPPED_EVENTS.inc()

    async def run(self) -> None:
        with self._post, self._waiting:
            async with anyio.create_task_group() as tasks:
                for _ in range(_IN_FLIGHT):
                    tasks.start_soon(self._drain)

    async def _drain(self) -> None:
        async for entry in self._waiting:
            await self._write(entry[0], manifest(*entry, self._instance))

    async def _write(self, pod: SeenPod, event: dict[str, Any]) -> None:
        path = f"/apis/events.k8s.io/v1/namespaces/{event['metadata']['namespace']}/events"
        for pause_s in islice(pauses(), _ATTEMPTS):
            try:
                await self._api.send(Lane.EVENTS, "POST", path, event)
                return
            except ApiServerError as error:
                if error.status == 409:  # An attempt that had no answer was stored after all.
                    return
                if not (trouble := error).transient:
                    break
                await anyio.sleep(pause_s)
        metrics.DROPPED_EVENTS.inc()
        logger.warning("Dropped an event of pod %s: %s", pod.key, trouble)
