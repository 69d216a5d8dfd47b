"""The events that `kubectl describe pod` shows. As everywhere in Kubernetes, they are best effort."""

import logging
import time
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import anyio

from asched.objects.parse import KINDS
from asched_services.bridge.api import Api, ApiServerError
from asched_services.bridge.stripping import GANG_START_FAILED, Seen
from asched_services.bridge.throttle import Lane, pauses
from asched_services.runtime import metrics

logger = logging.getLogger("asched.bridge")

_REASONS = {
    "Scheduled": ("Normal", "Binding"),
    "FailedScheduling": ("Warning", "Scheduling"),
    "Preempted": ("Normal", "Preempting"),
    GANG_START_FAILED: ("Warning", "Binding"),
    "Refused": ("Warning", "Scheduling"),
}
_WAITING = 50_000
_IN_FLIGHT = 32
_ATTEMPTS = 8
_NOTE_BYTES = 1024  # The API server's limit.
_NAME_STEM = 236  # The API server's limit, less 17 characters for the time.


def manifest(about: Seen, reason: str, note: str, time_ns: int, instance: str, kind: str = "Pod") -> dict[str, Any]:
    namespace, _, name = about.key.rpartition("/")
    head = {"apiVersion": KINDS[kind].api_versions[0], "kind": KINDS[kind].name}
    if len(encoded := note.encode()) > _NOTE_BYTES:
        note = encoded[: _NOTE_BYTES - 3].decode(errors="ignore") + "..."
    return {
        "metadata": {"namespace": namespace or "default", "name": f"{name[:_NAME_STEM].rstrip('.-')}.{time_ns:x}"},
        "regarding": head | {"namespace": namespace, "name": name, "uid": about.uid},
        "eventTime": datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat(timespec="microseconds"),
        "type": _REASONS[reason][0],
        "action": _REASONS[reason][1],
        "reason": reason,
        "note": note,
        "reportingController": "asched",
        "reportingInstance": instance,
    }


class Recorder:
    def __init__(self, api: Api, instance: str) -> None:
        self._api = api
        self._instance = instance
        self._post, self._waiting = anyio.create_memory_object_stream[tuple[Seen, str, str, int, str]](_WAITING)

    def record(self, about: Seen, reason: str, note: str, kind: str = "Pod") -> None:
        try:
            self._post.send_nowait((about, reason, note, time.time_ns(), kind))
        except anyio.WouldBlock:
            metrics.DROPPED_EVENTS.inc()

    async def run(self) -> None:
        with self._post, self._waiting:
            async with anyio.create_task_group() as tasks:
                for _ in range(_IN_FLIGHT):
                    tasks.start_soon(self._drain)

    async def _drain(self) -> None:
        async for about, reason, note, time_ns, kind in self._waiting:
            await self._write(about, manifest(about, reason, note, time_ns, self._instance, kind))

    async def _write(self, about: Seen, event: dict[str, Any]) -> None:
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
        logger.warning("Dropped an event of %s: %s", about.key, trouble)
