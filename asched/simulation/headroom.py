"""How many more of a pod a cluster would take."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from asched.config.configuration import Configuration
from asched.engine.engine import Engine
from asched.objects.pod import Pod
from asched.snapshot.snapshot import Snapshot
from asched.state.admission import admitted
from asched.state.records import Bind
from asched.state.state import State
from asched.workloads.copies import anew

MOST_COPIES = 1_000_000


class Capacity(Struct):
    pod: str
    count: int
    nodes: dict[str, int]
    """How many go to each."""
    limit: str
    """Why the next one does not fit."""


def capacity(state: State, configuration: Configuration, pod: Pod) -> Capacity:
    """Place copies one by one, without preempting, in a snapshot of their own."""
    engine = Engine(configuration, Snapshot.of(state), rationales=False)
    model = admitted(anew(pod, pod.key), state.catalog)
    nodes = Counter[str]()
    limit = f"counting stops at {MOST_COPIES:,}"
    for count in range(MOST_COPIES):
        step = engine.attempt(replace(model, key=f"{pod.key}#{count}"), may_preempt=False)  # No real pod is named so.
        if not isinstance(step, Bind):
            limit = step.failure.message
            break
        nodes[step.node] += 1
    return Capacity(pod.key, nodes.total(), dict(sorted(nodes.items())), limit)
