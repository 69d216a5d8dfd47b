"""A simulation's result for people."""

from collections import defaultdict
from collections.abc import Callable

from asched.framework import wording
from asched.simulation import Capacity, Figures
from asched.simulation.result import Pending, Result
from asched.simulation.sizing import NodesNeeded
from asched_services.cli.replay_result import show_replay
from asched_services.cli.terminal import counted, heading, say, section, table

_ROWS = 30
_REASONS = 10


def show_result(result: Result, *, wide: bool) -> None:
    """Unless `wide`, long lists are cut short."""
    most = None if wide else _ROWS
    if result.added_nodes:
        say(f"Added {counted(len(result.added_nodes), 'node')}: {wording.some(result.added_nodes)}")
    if result.drained_nodes:
        pods = counted(len(result.drained_pods), "pod")
        say(f"Drained {pods} from {counted(len(result.drained_nodes), 'node')}: {wording.some(result.drained_nodes)}")
    if result.added_nodes or result.drained_nodes:
        say()
    if result.replay:
        _show_pending([] if result.compared else result.pending, wide)
        show_replay(result, *filter(None, [result.compared]))
        return
    if result.compared:
        _show_figures([result, result.compared])
        return
    _show_bindings(result, most)
    for cause in ("", "Reclaimed"):
        victims: list[tuple[str, ...]] = [(each.pod, each.node) for each in result.evictions if each.cause == cause]
        _show_list(cause or "Preempted", ("POD", "NODE"), victims, most)
    _show_pending(result.pending, wide)
    _show_figures([result])
    if result.capacity:
        _show_capacity(result.capacity)
    if result.nodes_needed:
        _show_nodes_needed(result.nodes_needed, wide)


def _show_list(title: str, header: tuple[str, ...], rows: list[tuple[str, ...]], most: int | None) -> None:
    if rows:
        heading(title)
        table(header, rows[:most], indent=2)
        _end_list(len(rows), most)


def _end_list(length: int, most: int | None) -> None:
    if most and length > most:
        say(f"  and {length - most:,} more; -o wide lists all")
    say()


def _show_bindings(result: Result, most: int | None) -> None:
    if left := {each.pod: each.node for each in result.drained_pods}:
        rows: list[tuple[str, ...]] = [(each.pod, each.node, left.get(each.pod, "")) for each in result.bindings]
        _show_list("Bound", ("POD", "NODE", "DRAINED FROM"), rows, most)
    else:
        _show_list("Bound", ("POD", "NODE"), [(each.pod, each.node) for each in result.bindings], most)


def _show_pending(pending: list[Pending], wide: bool) -> None:
    groups = defaultdict[tuple[str, str], list[Pending]](list)
    for each in pending:
        groups[each.reason, each.message if wide else each.message.partition(" preemption: ")[0]].append(each)
    if not groups:
        return
    most = None if wide else _REASONS
    heading("Pending (asched explain says more of each)")
    for (reason, message), pods in sorted(groups.items(), key=lambda group: -len(group[1]))[:most]:
        say(f"  {wording.some([each.pod for each in pods], 3 if most else len(pods))}")
        say(f"    {reason}: {message}")
        # The claims are named after the part on preemption, and differ from pod to pod.
        if claims := pods[0].message.removeprefix(message).partition(". The ")[2]:
            say(f"    For {pods[0].pod}, the {claims}")
    _end_list(len(groups), most)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _to_pull(figures: Figures) -> str:
    known, unknown = figures.image_bytes_to_pull, figures.pulls_of_unknown_size
    parts = (known and wording.size(known), unknown and f"{unknown:,} of unknown size")
    return " and ".join(str(part) for part in parts if part) or "none"


def _show_figures(results: list[Result]) -> None:
    def row(name: str, cell: Callable[[Figures], object]) -> tuple[object, ...]:
        return name, *(cell(each.figures) for each in results)

    resources = dict.fromkeys(resource for each in results for resource in each.figures.utilisation)
    rows = [
        row("Pods bound", lambda each: f"{each.pods_bound:,}"),
        row("Pods pending", lambda each: f"{each.pods_pending:,}"),
        row("Pods preempted", lambda each: f"{each.pods_preempted:,}"),
        row("Nodes used", lambda each: f"{each.nodes_used:,} of {each.nodes:,}"),
        *[
            (f"Utilisation of {name}", *(_percent(each.figures.utilisation.get(name)) for each in results))
            for name in resources
        ],
        row("CPU imbalance", lambda each: _percent(each.cpu_imbalance)),
        row("Spread over nodes", lambda each: _percent(each.node_spread)),
        row("Spread over zones", lambda each: _percent(each.zone_spread)),
        row("Images to pull", _to_pull),
    ]
    if len(results) > 1 and (first := results[0].capacity):
        counts = (f"{each.capacity.count:,}" for each in results if each.capacity)
        rows.append((f"More like {first.pod}", *counts))
    if len(results) > 1 and (needed := results[0].nodes_needed):
        counts = (f"{each.nodes_needed.count:,}" for each in results if each.nodes_needed)
        rows.append((f"Nodes needed like {needed.node}", *counts))
    table(("Configuration", *(each.configuration for each in results)), rows)


def _show_capacity(capacity: Capacity) -> None:
    where = f", on {counted(len(capacity.nodes), 'node')}" if capacity.nodes else ""
    section(f"Room for {capacity.count:,} more like {capacity.pod}{where}")
    say(f"  Then: {capacity.limit}")


def _show_nodes_needed(needed: NodesNeeded, wide: bool) -> None:
    section(f"Needs {counted(needed.count, 'more node')} like {needed.node}")
    if needed.unhelped:
        say(f"  More of them would not help: {wording.some(needed.unhelped, len(needed.unhelped) if wide else 3)}")
