"""Follows kube-scheduler's JSON log, which at verbosity 10 holds every score and victim."""

import json
import re
from collections import defaultdict
from pathlib import Path

from conformance.corpus import Json

ATTEMPT = "Attempting to schedule pod"
PLUGIN_SCORE = "Plugin scored node for pod"
TOTAL_SCORE = "Calculated node's final score for pod"
BOUND = "Successfully bound pod to node"
BINDING_VOLUMES = "BindPodVolumes"
FAILED = "Updating pod condition and nominated node name"
POST_FILTER = "Status after running PostFilter plugins for pod"
PREEMPTING = "Start the preemption asynchronously"
PREEMPTED = "Preemptor Pod preempted victim Pod"
DEQUEUED = "Delete event for unscheduled pod"
POD_UPDATED = "Update event for scheduled pod"
NODE_EVENTS = [f"{verb} event for node" for verb in ("Add", "Update", "Delete")]
READY = "Handlers synced"
MESSAGES = [
    ATTEMPT, PLUGIN_SCORE, TOTAL_SCORE, BOUND, FAILED, POST_FILTER, PREEMPTING, PREEMPTED, DEQUEUED, POD_UPDATED,
    BINDING_VOLUMES, READY, *NODE_EVENTS,
]  # fmt: skip
WANTED = re.compile(f'"msg":"({"|".join(MESSAGES)})"'.encode())


class Log:
    """The scheduler's log so far, by message and pod name."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._entries: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)

    def find(self, message: str, pod: str = "") -> list[Json]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            text, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(text + newline)
        for line in filter(WANTED.search, text.split(b"\n")):
            entry = json.loads(line)
            self._entries[entry["msg"], entry.get("preemptor", entry.get("pod", {})).get("name", "")].append(entry)
        return self._entries[message, pod]
