"""What a run of a scenario came to. Its JSON is what `asched simulate -o json` prints."""

from collections.abc import Sequence

from msgspec import Struct

from asched.objects.devices import device_lists
from asched.objects.pod import UNSCHEDULABLE, Pod
from asched.simulation.headroom import Capacity
from asched.simulation.history import Summary
from asched.simulation.measures import Figures, figures
from asched.simulation.scenario import Run
from asched.simulation.sizing import NodesNeeded


class Placement(Struct, omit_defaults=True):
    pod: str
    node: str
    devices: dict[str, list[str]] = {}
    time: float | None = None
    """In a replay: seconds from the first arrival."""
    cause: str = ""
    """Of an eviction, unless it is a preemption."""


class Pending(Struct):
    pod: str
    reason: str
    message: str


class Result(Struct, rename="camel", omit_defaults=True):
    bindings: list[Placement]
    pending: list[Pending]
    evictions: list[Placement]
    configuration: str
    figures: Figures
    added_nodes: list[str] = []
    drained_nodes: list[str] = []
    drained_pods: list[Placement] = []
    """Each with the node that it left."""
    displaced_pods: list[str] = []
    """The victims that their controllers create again, and that then fit nowhere."""
    left_out: list[str] = []
    """The workloads and pods that were not simulated, or that the API server would refuse."""
    nodes_needed: NodesNeeded | None = None
    capacity: Capacity | None = None
    replay: Summary | None = None
    compared: "Result | None" = None


def result_of(run: Run, configuration: str, left_out: Sequence[str] = (), replay: Summary | None = None) -> Result:
    simulator = run.simulator

    def placement(pod: Pod, time: float, cause: str = "") -> Placement:
        cause = "" if cause == "Preempted" else cause
        return Placement(pod.key, pod.node, device_lists(pod.assigned), time if replay else None, cause)

    return Result(
        bindings=[placement(pod, pod.since) for pod in simulator.bindings],
        pending=[
            Pending(pod.key, *((pod.failure.reason, pod.failure.message) if pod.failure else (UNSCHEDULABLE, "")))
            for pod in simulator.pending()
        ],
        evictions=[placement(each.pod, each.time, each.cause) for each in simulator.evictions],
        configuration=configuration,
        figures=figures(simulator),
        added_nodes=run.added_nodes,
        drained_nodes=run.drained_nodes,
        drained_pods=[placement(pod, 0) for pod in run.drained.pods],
        displaced_pods=run.unplaced(run.cluster.displaced),
        left_out=[*left_out, *(f"Pod {key}" for key in run.cluster.refused)],
        replay=replay,
    )
