"""A fleet that runs the jobs which a scheduler binds, under asched or under kube-scheduler.

A job ends by being deleted, when its time is up.
"""

import http.client
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from heapq import heappop, heappush
from math import inf
from typing import Protocol

from benchmarks import peer
from benchmarks.audit import Auditor
from benchmarks.deployment import Deployment, deploy
from benchmarks.manifests import Manifest, deletion, name_of, pod
from benchmarks.wire import Wire, frame
from benchmarks.workloads import Workload
from conformance import programs
from conformance.control_plane import ControlPlane, control_plane, loopback_tls, url
from conformance.processes import wait_for

WORKERS = 2
TICK_S = 0.003


class Bindings(Protocol):
    """Another thread adds to both."""

    bindings: list[tuple[str, str]]
    bound_at: dict[str, float]

    def check(self) -> None: ...


class Fleet:
    def __init__(self, work: Workload, heard: Bindings, send: Callable[[list[Manifest]], None]) -> None:
        """`send` stores pods and deletions."""
        self.started: dict[str, float] = {}
        """When each job was bound, in that order."""
        self._work = work
        self._heard = heard
        self._send = send
        self._read = 0
        self._pods = {name_of(each): each for each in work.running}
        self._sent_at: dict[str, float] = {}
        self._durations_s: dict[str, float] = {}
        self._ends: list[tuple[float, str]] = []
        self._history: list[tuple[str, str | None]] = []
        """Each pod with the node that it was bound to, or with None as it ended."""

    @property
    def running(self) -> int:
        """How many of the submitted jobs."""
        return len(self._ends)

    def submit(self, pods: list[Manifest], durations_s: Iterable[float] | None = None) -> None:
        """With no durations, they run for ever."""
        names = [name_of(each) for each in pods]
        self._pods.update(zip(names, pods, strict=True))
        self._durations_s.update(zip(names, durations_s or [inf] * len(names), strict=True))
        self._sent_at.update(dict.fromkeys(names, time.monotonic()))
        self._send(pods)

    def end(self, name: str) -> None:
        self._history.append((name, None))
        self._send([deletion(self._pods[name])])

    def run(self, seconds: float) -> Iterator[float]:
        """Yields the time since it began, every few milliseconds."""
        began = time.monotonic()
        while (now := time.monotonic()) < began + seconds:
            self._start_bound_jobs(now)
            while self._ends and self._ends[0][0] <= now:
                self.end(heappop(self._ends)[1])
            yield now - began
            time.sleep(TICK_S)
        self._start_bound_jobs(now)

    def wait_s(self, name: str) -> float:
        """So far, if it has not started."""
        return self.started.get(name, time.monotonic()) - self._sent_at[name]

    def faults(self) -> list[str]:
        """An end is noted before it is sent, so always before the binding that takes its room."""
        auditor = Auditor(self._work)
        nodes = {name_of(each): each["spec"]["nodeName"] for each in self._work.running}
        faults = [] if self.started else ["no job was bound"]
        for name, node in self._history:
            job = self._pods[name]
            if node is None:
                auditor.remove(job, nodes[name])
            elif name not in nodes:
                faults += [f"{name} on {node} {rule}" for rule in auditor.broken_rules(job, node)]
                auditor.place(job, node)
                nodes[name] = node
            elif nodes[name] != node:
                faults.append(f"{name} is bound to both {nodes[name]} and {node}")
        return faults

    def _start_bound_jobs(self, now: float) -> None:
        self._heard.check()
        news = self._heard.bindings[self._read :]
        self._read += len(news)
        self._history += news
        for name, _ in news:
            if name not in self.started:
                self.started[name] = self._heard.bound_at.get(name, now)
                heappush(self._ends, (self.started[name] + self._durations_s[name], name))


@contextmanager
def under_asched(work: Workload, workers: int = WORKERS) -> Iterator[tuple[Fleet, Deployment]]:
    with deploy(work.cluster(), workers) as deployment, Wire(deployment.port) as wire:

        def send(events: list[Manifest]) -> None:
            if len(events) > 1:
                deployment.store(events)
            else:  # Waiting for its acknowledgement would hold up the other jobs' ends.
                wire.send(frame(events[0]))

        threading.Thread(target=_answer_pings, args=[wire], daemon=True).start()
        yield Fleet(work, deployment.outcomes, send), deployment
        deployment.processes.check()


def _answer_pings(wire: Wire) -> None:
    """Or the server would hang up."""
    with suppress(OSError):
        next(wire.messages())


@contextmanager
def under_kube_scheduler(work: Workload) -> Iterator[Fleet]:
    with control_plane(programs.find()) as plane:

        def send(events: list[Manifest]) -> None:
            for event in events:
                peer.make(plane, event)

        peer.create(plane, work)
        plane.start_scheduler()
        send([probe := pod("probe", "probe", {"example.com/nowhere": "1"})])
        wait_for("a first attempt", lambda: plane.request("GET", url(probe))[1]["status"].get("conditions"), 120, 0.1)
        send([deletion(probe)])
        yield Fleet(work, _Watch(plane), send)
        plane.processes.check()


class _Watch:
    """The pods that get a node from now on. It ends with the API server."""

    def __init__(self, plane: ControlPlane) -> None:
        self.bindings: list[tuple[str, str]] = []
        self.bound_at: dict[str, float] = {}
        version = plane.request("GET", f"{peer.PODS}?limit=1")[1]["metadata"]["resourceVersion"]
        self._thread = threading.Thread(target=self._listen, args=[plane, version], daemon=True)
        self._thread.start()

    def check(self) -> None:
        if not self._thread.is_alive():
            raise RuntimeError("the watch of bindings has ended")

    def _listen(self, plane: ControlPlane, version: str) -> None:
        path = f"{peer.PODS}?watch=true&fieldSelector=spec.nodeName!%3D&resourceVersion={version}"
        connection = http.client.HTTPSConnection("127.0.0.1", plane.port, context=loopback_tls())
        with closing(connection), suppress(OSError, ValueError, http.client.HTTPException):
            connection.request("GET", path, headers={"Authorization": f"Bearer {plane.token}"})
            for event in map(json.loads, connection.getresponse()):
                if event["type"] == "ADDED":
                    self.bound_at[name := name_of(event["object"])] = time.monotonic()
                    self.bindings.append((name, event["object"]["spec"]["nodeName"]))
