"""What keeps a gang's member waiting whatever the nodes are like."""

from asched.objects.gangs import PodGroup
from asched.objects.pod import MISSING_OBJECT, UNSUPPORTED, Failure, Pod
from asched.state.catalog import Catalog
from asched.state.gangs import Gang
from asched.state.queue_tree import queue_name, source_of


def gang_obstacle(pod: Pod, catalog: Catalog) -> Failure | None:
    gang = catalog.gangs.of(pod)
    if (group := gang.group(pod)) is None:
        return Failure(MISSING_OBJECT, f'podgroup "{gang.name}" not found')
    if field := _not_honoured(pod, gang, group, catalog):
        return Failure(UNSUPPORTED, f"{field} is not supported")
    return None


def _not_honoured(pod: Pod, gang: Gang, group: PodGroup, catalog: Catalog) -> str:
    assert pod.gang
    spec = pod.shape.spec
    own = f'podgroup "{gang.name}"'
    if pod.gang.unsupported:
        return pod.gang.unsupported
    if group.unsupported:
        return f"{group.unsupported} of {own}"
    if len(gang.topologies) > 1 or (gang.topologies and group.topology and group.topology not in gang.topologies):
        return f'asking for more than one topology in gang "{gang.name}"'
    if group.has_task_minimums and len(gang.pending) + len(gang.counted) > group.minimum and gang.lacks(pod):
        return f"spec.minTaskMember of {own}, with more pods than its minMember,"
    differences = {
        "priorityClassName": group.priority_class not in ("", spec.priority_class),
        "priority": group.priority not in (None, pod.shape.priority),
        "preemptionPolicy": group.preemption_policy not in ("", spec.preemption_policy),
        "queue": group.queue and group.queue != queue_name(catalog.queue_tree.path_of(source_of(pod.shape))),
    }
    return next(
        (f"a spec.{name} of {own} that is not its pods'" for name, differs in differences.items() if differs), ""
    )
