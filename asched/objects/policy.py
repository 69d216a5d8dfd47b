"""The kinds that group pods or set their terms."""

from bisect import bisect_left

from asched.objects.base import Object
from asched.objects.quantity import count_of
from asched.objects.selectors import Selector
from asched.objects.taints import Toleration

SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class Namespace(Object, frozen=True):
    labels: dict[str, str]


class Selecting(Object, frozen=True):
    """Something that selects pods, which then spread by default."""

    selector: Selector | None


class Service(Selecting, frozen=True):
    pass


class ReplicationController(Selecting, frozen=True):
    pass


class ReplicaSet(Selecting, frozen=True):
    pass


class StatefulSet(Selecting, frozen=True):
    pass


class PriorityClass(Object, frozen=True):
    value: int
    global_default: bool = False
    preemption_policy: str = ""


class RuntimeClass(Object, frozen=True):
    overhead: dict[str, int]
    node_selector: Selector = ()
    tolerations: tuple[Toleration, ...] = ()


class PodDisruptionBudget(Object, frozen=True):
    selector: Selector | None
    allowed: int | None = None
    """`status.disruptionsAllowed`. None where no controller wrote a status: then the two bounds decide."""
    disrupted: tuple[str, ...] = ()
    """The names of the pods that `allowed` already accounts for, sorted."""
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    spent: int = 0
    """Victims since that status. Written by the fold."""
    evicts_unhealthy: bool = False
    """Its `unhealthyPodEvictionPolicy` is `AlwaysAllow`."""

    def desired_healthy(self, expected: int) -> int:
        """Of so many pods, by its bound. A percentage rounds up."""
        bound = (self.min_available or 0) if self.max_unavailable is None else self.max_unavailable
        amount = count_of(bound, expected, round_up=True)
        return amount if self.max_unavailable is None else max(expected - amount, 0)

    def accounts_for(self, name: str) -> bool:
        place = bisect_left(self.disrupted, name)
        return self.disrupted[place : place + 1] == (name,)


def namespace_labels(name: str, known: Namespace | None) -> dict[str, str]:
    """With no API server in front, a namespace need not be declared to have its name as a label."""
    return known.labels if known else {"kubernetes.io/metadata.name": name}
