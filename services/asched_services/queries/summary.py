"""The answer on `query.status`."""

from collections import Counter
from heapq import nlargest

from asched.bus.queries import NodeCounts, PendingGroup, PodCounts, Positions, Summary, Totals
from asched.objects import limits
from asched.queue.lender import Lender
from asched.state.records import INTAKE, NODES
from asched.state.state import State
from asched_services.queries.time_share import slices
from asched_services.queries.views import readiness, scheduled

_GROUPS = 50
_EXAMPLES = 5


async def summarise(state: State, lender: Lender, totals: Totals, name: str, *, accepting: bool) -> Summary:
    # All is taken before the first yield point, so that the figures agree with each other.
    cursors, outputs = state.cursors, state.outputs
    positions = Positions(state.position, cursors[INTAKE], cursors[NODES], outputs.decided, outputs.noticed)
    sizes = lender.queue.sizes()
    workers = lender.workers
    all_pods = list(state.pods.values())
    all_nodes = list(state.nodes.values())

    phases = Counter[str]()
    reasons = Counter[str]()
    causes = Counter[tuple[str, str]]()
    examples: dict[tuple[str, str], list[str]] = {}
    async for pods in slices(all_pods):
        phases.update([pod.phase for pod in pods])
        for pod in [pod for pod in pods if not pod.node and pod.pending]:
            condition = scheduled(pod)
            reasons[condition.reason] += 1
            causes[cause := (condition.reason, condition.message)] += 1
            if causes[cause] <= _EXAMPLES:
                examples.setdefault(cause, []).append(pod.key)
    ready = cordoned = 0
    async for nodes in slices(all_nodes):
        ready += sum(readiness(node) == "True" for node in nodes)
        cordoned += sum(node.unschedulable for node in nodes)

    pending = reasons.total()
    succeeded = phases["Succeeded"]
    failed = phases["Failed"]
    return Summary(
        queue=name,
        queues=sizes,
        workers=workers,
        accepting=accepting,
        positions=positions,
        pods=PodCounts(pending, len(all_pods) - pending - succeeded - failed, succeeded, failed),
        nodes=NodeCounts(len(all_nodes), ready, cordoned),
        reasons=dict(reasons),
        pending=[
            PendingGroup(cause[0], cause[1][: limits.TEXT], causes[cause], examples[cause])
            for cause in nlargest(_GROUPS, causes, key=causes.__getitem__)
        ],
        totals=totals,
        owner=state.owner,
    )
