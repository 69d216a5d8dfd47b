"""ServiceAntiAffinityPriority: spread a Service's pods over the values of one node label."""

from collections.abc import Sequence

import numpy as np

from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import RelativeScore
from asched.objects.errors import InvalidError
from asched.objects.pod import Pod, PodSelector
from asched.plugins.classic import MAX_PRIORITY
from asched.plugins.groups import services_of
from asched.snapshot.columns import Column, Mask
from asched.snapshot.pod_counter import CountQuery
from asched.snapshot.snapshot import Snapshot


class AwayFromService(RelativeScore, frozen=True):
    pods: PodSelector
    label: str

    def among(self, snapshot: Snapshot, feasible: Mask) -> Column:
        topology = snapshot.topology(self.label)
        total = sum(snapshot.pod_counter.count(CountQuery((self.pods,), "")).by_domain.values())
        here = snapshot.pod_counter.count(CountQuery((self.pods,), self.label)).per_row(topology)
        score = np.floor(MAX_PRIORITY * (total - here) / total) if total else float(MAX_PRIORITY)
        return np.where(topology.of_row > 0, score, 0.0)


class LabelArgs(Args, frozen=True):
    label: str = ""

    def errors(self) -> Sequence[InvalidError]:
        return () if self.label else [InvalidError("label", "is required")]


class ServiceAntiAffinityPriority(FrameworkPlugin):
    name = "ServiceAntiAffinityPriority"
    points = ("score",)
    reads_requests = False
    args_type = LabelArgs

    def __init__(self, args: LabelArgs) -> None:
        self._label = args.label

    def score(self, pod: Pod, snapshot: Snapshot) -> RelativeScore:
        services = services_of(pod.shape, snapshot)  # Of several, the first by name counts.
        pods = PodSelector(services[0].selector if services else None, (pod.shape.namespace,))
        return AwayFromService(pods, self._label)
