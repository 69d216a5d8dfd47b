"""A Report for people. Its length does not grow with the cluster."""

from asched.explain.devices import GpuReport
from asched.explain.gang import GangFit
from asched.explain.report import Group, Recorded, Report
from asched.explain.waiting import Held
from asched.framework import wording
from asched.objects.quantity import PODS
from asched_services import display
from asched_services.cli.terminal import counted, heading, say, section, table

_BEST_NODES = 5
_VICTIMS = 20
_DEVICES = 16


def show_report(report: Report) -> None:
    heading(_headline(report))
    asked = [wording.quantity(*each) for each in report.requests.items()]
    if report.gpu_fraction:
        asked.append(f"{display.gpus(report.gpu_fraction)} of a GPU")
    requests = ", ".join(asked) or "nothing"
    say(f"It requests {requests}; priority {report.priority}, profile {report.profile}.")
    if report.place_in_line:
        among = f" in queue {report.queues[0].name}" if report.queues else ""
        who = "Its gang" if report.gang else "It"
        say(f"{who} is number {report.place_in_line:,} in the line of the pods that wait for room{among}.")
    if report.gang:
        _show_gang(report.gang)
    if report.held:
        _show_held(report.held, "its gang" if report.gang else "it")
    elif report.nominated:
        say(f"It is nominated to {report.nominated}, where pods were preempted for it.")
    if report.message:
        say(report.message)
    if report.gpus:
        _show_gpus(report, report.gpus)
    if report.recorded:
        _show_recorded(report.recorded)
    elif report.verdict == "Bound":
        say("It came with spec.nodeName, so asched did not choose its node.")
    if report.queues:
        _show_queues(report)
    if report.feasible:
        _show_scores(report)
    if report.refused:
        section(f"Nodes that refuse {_judged(report)}")
        for group in report.refused:
            _show_group(group)
    if report.near_misses:
        section("Nearest misses")
        rows = [
            ("" if index else miss.node, change)
            for miss in report.near_misses
            for index, change in enumerate(miss.changes)
        ]
        table(("NODE", "WHAT WOULD HAVE TO CHANGE"), rows, indent=2)
    _show_preemption(report)


def _headline(report: Report) -> str:
    match report.verdict:
        case "Pending" if report.preemption and report.gang and report.gang.next:
            return f"{report.pod} is pending: its gang fits only by preemption"
        case "Pending" if report.preemption:
            return f"{report.pod} fits only by preemption, on {report.preemption.node}"
        case "Pending":
            return f"{report.pod} is pending: {report.reason}"
        case "Fits":
            nodes = f"{len(report.feasible):,} of {counted(report.node_count, 'node')}"
            return f"{report.pod} fits on {nodes}, and would go to {report.node}"
        case "Bound":
            return f"{report.pod} is on {report.node}"
        case "Finished":
            return f"{report.pod} has finished{f' on {report.node}' if report.node else ''}: {report.reason}"


def _judged(report: Report) -> str:
    gang = report.gang
    if not (gang and gang.next):
        return "it"
    return gang.next + (f", beside the {counted(gang.fit, 'member')} that would fit" if gang.fit else "")


def _show_gang(gang: GangFit) -> None:
    """Why a gang does not fit is in the message."""
    if gang.nodes:
        nodes = wording.some(sorted(set(gang.nodes.values())), 8)
        when = " after the evictions" if gang.next else ""
        say(f'Its gang "{gang.name}" needs {counted(len(gang.nodes), "pod")}, which would go to {nodes}{when}.')
    else:
        say(f'It is in gang "{gang.name}", which has {counted(gang.pending, "pending pod")}.')


def _show_queues(report: Report) -> None:
    section("Its queue" if len(report.queues) == 1 else "Its queue, and those above it")
    rows = [
        (
            queue.name,
            resource,
            *(
                display.amount(resource, amounts[resource]) if resource in amounts else "-"
                for amounts in (queue.used, queue.share, queue.quota, queue.limit)
            ),
        )
        for queue in report.queues
        for resource in queue.used
        if resource != PODS or resource in queue.quota | queue.limit or len(queue.used) == 1
    ]
    table(("QUEUE", "RESOURCE", "USED", "SHARE", "QUOTA", "LIMIT"), rows, indent=2)


def _show_held(held: Held, whom: str) -> None:
    say(f"Room is held for {whom} on {wording.some(held.nodes, 8)}.")
    if held.starts_in_seconds is None:
        lapse = wording.duration(held.lapses_in_seconds)
        say(f"A pod in its way has no deadline. Unless room frees within {lapse}, the reservation moves or lapses.")
    else:
        say(f"It is expected to start within {wording.duration(held.starts_in_seconds)}.")


def _show_gpus(report: Report, gpus: GpuReport) -> None:
    verb = {"Fits": "would get", "Finished": "had"}.get(report.verdict, "has")
    for resource, devices in gpus.devices.items():
        say(f"It {verb} {resource} {wording.some(devices, _DEVICES)}.")
    if loads := display.device_loads(gpus.on_node):
        stranded = display.gpus(sum(use.stranded for use in gpus.on_node.values()))
        say(f"The GPUs of {report.node} are filled to {wording.some(loads, _DEVICES)}; {stranded} is stranded.")
    say(f"GPUs in the cluster: {display.gpus(gpus.free)} free, of which {display.gpus(gpus.stranded)} stranded.")


def _show_recorded(recorded: Recorded) -> None:
    section("Why there, as recorded when it was decided")
    if not recorded.ties:
        say("  It took the node on which room was held for it, which is not scored.")
        return
    tie = f", tied with {counted(recorded.ties - 1, 'other node')}" if recorded.ties > 1 else ""
    say(f"  The node had the best total{tie}.")
    table(("PLUGIN", "SCORE"), [*recorded.scores.items(), ("total", sum(recorded.scores.values()))], indent=2)


def _show_scores(report: Report) -> None:
    best = report.feasible[:_BEST_NODES]
    section("Best nodes, by weighted score")
    rows = [(plugin, *(each.scores[index] for each in best)) for index, plugin in enumerate(report.plugins)]
    table(("PLUGIN", *(each.node for each in best)), [*rows, ("total", *(each.total for each in best))], indent=2)
    ties = sum(each.total == best[0].total for each in report.feasible)
    if report.node == report.nominated:
        say("  Its nominated node comes first, whatever the scores.")
    elif ties > 1:
        say(f"  {ties:,} nodes share the best total, and take turns.")


def _show_group(group: Group) -> None:
    say(f"  {counted(len(group.nodes), 'node')}: {group.reason.removeprefix('node(s) ')} ({group.plugin})")
    if group.detail:
        say(f"    {group.detail}")
    if group.taints:
        say(f"    taints: {wording.some([f'{taint} on {count:,}' for taint, count in group.taints.items()], 5)}")
    if group.pods:
        say(f"    in the way: {wording.some(group.pods, total=group.pod_count)}")
    say(f"    nodes: {wording.some(group.nodes)}")


def _show_preemption(report: Report) -> None:
    if preemption := report.preemption:
        nodes = wording.some(sorted({each.node for each in preemption.victims}))
        section(f"Preemption would evict {counted(len(preemption.victims), 'pod')} from {nodes}")
        rows = [
            (
                each.pod,
                each.node,
                each.priority,
                "Reclaimed" if each.reclaimed else "Preempted",
                "yes" if each.breaks_budget else "no",
            )
            for each in preemption.victims[:_VICTIMS]
        ]
        table(("POD", "NODE", "PRIORITY", "CAUSE", "BREAKS A BUDGET"), rows, indent=2)
    elif report.preemption_message:
        section("Preemption cannot place it now")
        say(f"  {report.preemption_message.removeprefix('preemption: ')}")
