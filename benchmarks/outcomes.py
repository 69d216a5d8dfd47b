"""Listens to what the services publish, and notes when each message came."""

import json
import threading
import time
from typing import Self

from benchmarks.wire import Wire


class Outcomes:
    """Pods go by name alone: no workload has one name in two namespaces."""

    def __init__(self, port: int) -> None:
        self.bindings: list[tuple[str, str]] = []  # Pod and node, in order of arrival.
        self.evictions: list[tuple[str, str]] = []
        self.bound_at: dict[str, float] = {}
        self.failed_at: dict[str, float] = {}
        self.evicted_at: dict[str, float] = {}
        self._error: Exception | None = None
        self._wire = Wire(port, "asched.bindings.>", "asched.evictions.>", "asched.events.>", "asched.rejected")
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._wire.close()
        self._thread.join()

    def answered_at(self, name: str) -> float | None:
        """When the pod was bound or, if it never was, when it first failed."""
        return self.bound_at.get(name) or self.failed_at.get(name)

    def check(self) -> None:
        if self._error:
            raise RuntimeError(f"stopped listening: {self._error!r}") from self._error

    def _listen(self) -> None:
        try:
            for subject, body in self._wire.messages():
                self._note(subject.decode(), body, time.monotonic())
        except Exception as error:  # check() raises it in the thread that waits.
            self._error = error

    def _note(self, subject: str, body: bytes, now: float) -> None:
        message = json.loads(body)
        match subject.split(".", 2):
            case [_, "bindings", _]:
                self.bindings.append((message["metadata"]["name"], message["target"]["name"]))
                self.bound_at.setdefault(message["metadata"]["name"], now)
            case [_, "evictions", node]:
                self.evictions.append((message["metadata"]["name"], node))
                self.evicted_at.setdefault(message["metadata"]["name"], now)
            case [_, "events", _] if message["reason"] == "FailedScheduling":
                self.failed_at.setdefault(message["involvedObject"]["name"], now)
            case [_, "rejected"]:
                raise ValueError(f"asched rejected a manifest: {message}")
