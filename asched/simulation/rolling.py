"""A rollout under way, which takes turns with the scheduler as its controller would."""

from collections import deque
from collections.abc import Callable, Mapping

from asched.objects.pod import Pod
from asched.workloads.fields import Manifest, daemon_node, full_name
from asched.workloads.rollouts import Rollout


class Progress:
    def __init__(self, rollout: Rollout) -> None:
        self.rollout = rollout
        self._old = {full_name(pod): pod for pod in rollout.old}
        self._unmade = deque(rollout.successors())
        self._starting: dict[str, Manifest] = {}
        """The new pods that have no node yet."""

    @property
    def remaining(self) -> list[str]:
        """The old pods."""
        return list(self._old)

    def create(self, try_creating: Callable[[Manifest], bool]) -> bool:
        """As many new pods as the surge allows. One that is refused is tried again next time."""
        before = len(self._unmade)
        while self._unmade and self._excess < self.rollout.surge and try_creating(self._unmade[0]):
            pod = self._unmade.popleft()
            self._starting[full_name(pod)] = pod
        return len(self._unmade) < before

    def retire(self, pods: Mapping[str, Pod]) -> list[Pod]:
        """The old pods that may go now, those without a node first."""
        self._starting = {key: pod for key, pod in self._starting.items() if key not in pods or pods[key].pending}
        self._old = {key: pod for key, pod in self._old.items() if key in pods}
        if self.rollout.workload.kind == "DaemonSet":
            unserved = set(map(daemon_node, (*self._starting.values(), *self._unmade)))
            leaving = [key for key, pod in self._old.items() if daemon_node(pod) not in unserved]
        else:
            spare = self._excess + self.rollout.unavailable - len(self._starting)
            leaving = sorted(self._old, key=lambda key: not pods[key].pending)[: max(0, spare)]
        for key in leaving:
            del self._old[key]
        return [pods[key] for key in leaving]

    @property
    def _excess(self) -> int:
        """How many more pods there are than in the end."""
        return len(self._old) - len(self._unmade)
