"""The plugins whose work is not a rule about nodes. They are here so that a configuration can name them."""

from collections.abc import Sequence

from asched.framework.plugin import Args, FrameworkPlugin
from asched.objects.errors import InvalidError


class SchedulingGates(FrameworkPlugin):
    """With it, the engine holds back a pod that has gates."""

    name = "SchedulingGates"
    points = ("preEnqueue",)
    reads_requests = False


class PrioritySort(FrameworkPlugin):
    """The queue's order: priority, then arrival."""

    name = "PrioritySort"
    points = ("queueSort",)
    reads_requests = False


class PreemptionArgs(Args, frozen=True):
    """Lower bounds on the nodes to examine. Every node is."""

    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100

    def errors(self) -> Sequence[InvalidError]:
        errors = []
        if not 0 <= self.min_candidate_nodes_percentage <= 100:
            errors.append(InvalidError("minCandidateNodesPercentage", "must be from 0 to 100"))
        if self.min_candidate_nodes_absolute < 0:
            errors.append(InvalidError("minCandidateNodesAbsolute", "must not be negative"))
        elif self.min_candidate_nodes_absolute == self.min_candidate_nodes_percentage == 0:
            errors.append(InvalidError("minCandidateNodesAbsolute", "must not be 0 when the percentage is"))
        return errors


class DefaultPreemption(FrameworkPlugin):
    """With it, the engine looks for victims when a pod fits nowhere."""

    name = "DefaultPreemption"
    points = ("preEnqueue", "postFilter", "podGroupPostFilter")
    reads_requests = False
    args_type = PreemptionArgs


class ReservationsArgs(Args, frozen=True):
    patience_seconds: float = 600

    def errors(self) -> Sequence[InvalidError]:
        return () if 0 < self.patience_seconds < 2**31 else [InvalidError("patienceSeconds", "must be more than 0")]


class Reservations(FrameworkPlugin):
    """With it, room is held for the first pod in line that fits nowhere until running pods end."""

    name = "Reservations"
    points = ("postFilter",)
    reads_requests = False
    args_type = ReservationsArgs


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = ""
    binding_timeout: str = ""


class DynamicResources(FrameworkPlugin):
    """Not supported: a pod with resource claims stays pending whether or not this is enabled."""

    name = "DynamicResources"
    points = ("preEnqueue", "preFilter", "filter", "postFilter", "score", "reserve", "preBind")
    reads_requests = False
    args_type = DynamicResourcesArgs

    @classmethod
    def effective_args(cls, args: DynamicResourcesArgs) -> None:
        """Its args change nothing."""


class DefaultBinder(FrameworkPlugin):
    name = "DefaultBinder"
    points = ("bind",)
    reads_requests = False


class _NameOnly(FrameworkPlugin):
    """Newer versions of kube-scheduler add it to the defaults, behind a feature gate. Naming it changes nothing."""

    reads_requests = False


class GangScheduling(_NameOnly):
    name = "GangScheduling"
    points = ("preEnqueue", "reserve", "permit")


class TopologyPlacementGenerator(_NameOnly):
    name = "TopologyPlacementGenerator"
    points = ("placementGenerate",)


class PodGroupPodsCount(_NameOnly):
    name = "PodGroupPodsCount"
    points = ("placementScore",)


class DeferredPodScheduling(_NameOnly):
    name = "DeferredPodScheduling"
    points = ("preFilter", "filter", "permit")


NAMES_ONLY = (GangScheduling, TopologyPlacementGenerator, PodGroupPodsCount, DeferredPodScheduling)
