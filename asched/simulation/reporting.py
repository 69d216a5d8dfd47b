"""Reports on pods at the moment when a simulation decides them."""

from collections.abc import Collection

from asched.explain.report import Report, report
from asched.objects.pod import Pod
from asched.simulation.simulator import Simulator


class Reporter:
    """Watches the pods with these keys. Make it before `settle`."""

    def __init__(self, simulator: Simulator, keys: Collection[str]) -> None:
        simulator.worker.before_attempt = self._note
        self._engine = simulator.worker.engine
        self._state = simulator.state
        self._keys = set(keys)
        running = (pod for key in keys if not (pod := simulator.state.pods[key]).pending)
        self._decisive = {pod.key: report(self._engine, self._state, pod) for pod in running}

    def report(self, key: str) -> Report:
        """A pending pod's report is of things as they are, and a watched pod's of when it got its node."""
        pod = self._state.pods.get(key)
        return report(self._engine, self._state, pod) if pod and pod.pending else self._decisive[key]

    def _note(self, tried: Pod) -> None:
        gang = self._state.catalog.gangs.short(tried)
        pods = gang.pending if gang else {tried.key: tried}
        for pod in (pods[key] for key in self._keys if key in pods):
            # A preemptor's next attempt only finds the room that it made, so the one with the victims says more.
            if not (pod.nominated and not pod.reserves and pod.key in self._decisive):
                self._decisive[pod.key] = report(self._engine, self._state, pod)
