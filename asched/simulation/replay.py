"""Runs a scenario through time: objects arrive as they once did, and pods end when their time is up."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import count, islice
from math import inf

from asched.config.configuration import Configuration
from asched.objects.pod import Pod
from asched.simulation.history import History
from asched.simulation.scenario import Run, Scenario
from asched.simulation.timeline import Timeline
from asched.state.lifecycle import Change
from asched.workloads import controllers
from asched.workloads.fields import POD, Key, Manifest, full_name
from asched.workloads.inventory import by_owner


class Replay:
    def __init__(self, scenario: Scenario, timeline: Timeline, configuration: Configuration) -> None:
        """Raises what `Scenario.start` does."""
        # Retries on a timer guard against a missed change. Over months they would be nearly all of the work.
        self.run: Run = scenario.start(dataclasses.replace(configuration, max_unschedulable_s=inf))
        self._simulator = simulator = self.run.simulator
        self.history = History(simulator)
        self._arrivals = deque(timeline.later)
        self._durations = dict(timeline.durations)
        self._ends: list[tuple[float, int, Pod]] = []
        self._serial = count()
        self._later_pods = _later_pods(scenario)
        present: list[Change] = [
            (None, each) for each in (*simulator.state.nodes.values(), *simulator.state.pods.values())
        ]
        for observe in (self.history.observe, self._note_starts):
            observe(present)
            simulator.observers.append(observe)

    def play(self, progress: Callable[[int], None] = lambda _: None) -> None:
        """Until nothing is left to arrive or to end. `progress` is told how many of the arrivals have come."""
        simulator, cluster = self._simulator, self.run.cluster
        total = len(self._arrivals)
        while True:
            while simulator.step() or any([cluster.bind_claims(), cluster.replace_victims()]):
                pass
            if (next_event := self._next_event()) == inf:
                self.run.settle()
                if (next_event := self._next_event()) == inf:
                    return
            simulator.now = max(simulator.now, min(next_event, simulator.deadline()))
            self._end_pods()
            while self._arrivals and self._arrivals[0][0] <= simulator.now:
                _, (standing, queued) = self._arrivals.popleft()
                simulator.apply([*standing, *queued])
                progress(total - len(self._arrivals))

    def _next_event(self) -> float:
        while self._ends and not self._is_running(self._ends[0][2]):
            heappop(self._ends)
        return min(self._ends[0][0] if self._ends else inf, self._arrivals[0][0] if self._arrivals else inf)

    def _is_running(self, pod: Pod) -> bool:
        known = self._simulator.state.pods.get(pod.key)
        return known is not None and known.placed and (known.uid, known.since) == (pod.uid, pod.since)

    def _note_starts(self, changes: list[Change]) -> None:
        for old, new in changes:
            is_start = isinstance(new, Pod) and new.placed and not (isinstance(old, Pod) and old.node == new.node)
            if isinstance(new, Pod) and is_start:
                runs_s = 0 if new.terminating else min(self._durations.get(new.key, inf), new.deadline_s or inf)
                if runs_s < inf:
                    heappush(self._ends, (self._simulator.now + runs_s, next(self._serial), new))

    def _end_pods(self) -> None:
        simulator = self._simulator
        succeeded = []
        while self._ends and self._ends[0][0] <= simulator.now:
            if not self._is_running(pod := heappop(self._ends)[2]):
                continue
            if self._durations.get(pod.key, 0) > (pod.deadline_s or inf):
                simulator.expire(pod)
            else:
                succeeded.append(pod)
        if succeeded:
            simulator.succeed(succeeded)
        for pod in succeeded if self._later_pods else ():
            self._continue_job(pod)

    def _continue_job(self, done: Pod) -> None:
        owner = done.shape.owner
        later = self._later_pods.get((owner[0], done.namespace, owner[1]), ()) if owner else ()
        for successor in islice(later, 1):
            if done.key in self._durations:
                self._durations[full_name(successor)] = self._durations[done.key]
            self.run.cluster.create([successor])


def _later_pods(scenario: Scenario) -> dict[Key, Iterator[Manifest]]:
    """Of each Job that has more completions than it runs at one time."""
    jobs = {key: each for key, each in scenario.workloads.items() if each.kind == "Job" and each.spec.completions}
    pods = by_owner(scenario.admission.inventory.of_kind(POD)) if jobs else {}
    at_once = {key: job.with_spec(parallelism=job.spec.completions) for key, job in jobs.items()}
    return {key: iter(controllers.job(job, pods.get(key, [])).create) for key, job in at_once.items()}
