"""Reports on pods at the moment when a simulation decides them."""

from collections.abc import Collection

from asched.engine.engine import Engine
from asched.explain.report import Report, report
from asched.objects.pod import Pod
from asched.simulation.simulator import Simulator
from asched.state.records import Step


class ReportingEngine(Engine):
    """Takes the place of the simulator's engine, and decides as that would. Make it before `settle`."""

    def __init__(self, simulator: Simulator, keys: Collection[str]) -> None:
        super().__init__(simulator.worker.engine.configuration, simulator.worker.snapshot)
        simulator.worker.engine = self
        self._state = simulator.state
        self._keys = set(keys)
        running = (pod for key in keys if not (pod := simulator.state.pods[key]).pending)
        self._decisive = {pod.key: report(self, self._state, pod) for pod in running}

    def attempt(self, pod: Pod, *, may_preempt: bool = True, may_reserve: bool = False) -> Step:
        # A preemptor's next attempt only finds the room that it made, so the one with the victims says more.
        if pod.key in self._keys and not (pod.nominated and not pod.reserves and pod.key in self._decisive):
            self._decisive[pod.key] = report(self, self._state, pod)
        return super().attempt(pod, may_preempt=may_preempt, may_reserve=may_reserve)

    def report(self, key: str) -> Report:
        """A pending pod's report is of things as they are, and a watched pod's of when it got its node."""
        pod = self._state.pods.get(key)
        return report(self, self._state, pod) if pod and pod.pending else self._decisive[key]
