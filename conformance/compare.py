"""Replays a recorded scenario on asched, and reports each probe that it answers differently."""

import traceback
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from conformance import corpus
from conformance.corpus import Json
from conformance.freed_ports import FreedPorts


def compare_row(title: str, expected: Mapping[str, int], actual: Mapping[str, int], nodes: list[str]) -> Iterator[str]:
    """An absent score counts as 0."""
    pairs = [(node, expected.get(node, 0), actual.get(node, 0)) for node in nodes]
    if wrong := [f"{node} expected {want}, got {got}" for node, want, got in pairs if want != got]:
        yield f"{title}: {'; '.join(wrong)}"


def compare_explanation(expected: Json, actual: Any) -> Iterator[str]:
    nodes, feasible = expected["feasible"], sorted(actual.feasible)
    if feasible != nodes:
        yield f"feasible: expected {nodes}\n{'got':>18} {feasible}"
    elif len(nodes) > 1:  # kube-scheduler does not score a lone node.
        for plugin in sorted({*expected["scores"], *actual.scores}):
            yield from compare_row(plugin, expected["scores"].get(plugin, {}), actual.scores.get(plugin, {}), nodes)
        yield from compare_row("totals", expected["totals"], actual.totals, nodes)
    if actual.message != expected["message"]:
        yield f"message: expected {expected['message']!r}\n{'got':>17} {actual.message!r}"
    preemption = None
    if actual.preemption is not None:
        preemption = {"node": actual.preemption.node, "victims": sorted(actual.preemption.victims)}
    if preemption != expected["preemption"]:
        yield f"preemption: expected {expected['preemption']}\n{'got':>20} {preemption}"
    _, marker, rest = expected.get("condition", "").partition("preemption: ")
    if marker and actual.preemption_message != marker + rest:
        yield f"preemption message: expected {marker + rest!r}\n{'got':>28} {actual.preemption_message!r}"


def best_nodes(expected: Json) -> list[str | None]:
    totals = expected["totals"]
    return [node for node in totals if totals[node] == max(totals.values())] or [expected["node"]]


def check_probe(scheduler: Any, step: Json) -> list[str]:
    """Compare both paths, then leave the pod where kube-scheduler put it."""
    pod, expected = step["probe"], step["expect"]
    try:
        problems = list(compare_explanation(expected, scheduler.explain(deepcopy(pod))))
    except Exception:  # explain() changes nothing, so the scenario can go on.
        problems = [traceback.format_exc(limit=-2).rstrip()]
    node = scheduler.schedule(deepcopy(pod)).node
    if node not in best_nodes(expected):
        problems.append(f"schedule(): expected one of {best_nodes(expected)}, got {node!r}")
    scheduler.delete(deepcopy(pod))
    if expected["node"]:
        scheduler.apply(corpus.running(step, expected["node"]))
    return problems


def with_literal_image_names(config: Json | None) -> Json:
    """Turn off a deliberate difference: by default asched resolves image references."""
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    result: Json = header | deepcopy(config or {})
    for profile in result.setdefault("profiles", [{"schedulerName": "default-scheduler"}]):
        profile.setdefault("pluginConfig", []).append({"name": "ImageLocality", "args": {"literalNames": True}})
    return result


def check_scenario(scheduler_type: Any, scenario: Json, *, freeing_ports: bool = False) -> tuple[int, list[str]]:
    """How many probes matched, and a report for each mismatch. A crash loses the remaining probes.

    With `freeing_ports`, placed pods are sent again without each host port that kube-scheduler forgets.
    """
    matched, reports, place, freed = 0, [], f"{scenario['name']} setup", FreedPorts()

    def follow(manifest: Json, *, deleted: bool = False) -> None:
        for pod in freed.after(manifest, deleted=deleted) if freeing_ports else ():
            scheduler.apply(pod)

    try:
        scheduler = scheduler_type(with_literal_image_names(scenario["config"]))
        for manifest in scenario["objects"]:
            scheduler.apply(deepcopy(manifest))
            follow(manifest)
        for number, step in enumerate(scenario["steps"]):
            place = f"{scenario['name']} step {number}"
            if "apply" in step:
                scheduler.apply(deepcopy(step["apply"]))
                follow(step["apply"])
            elif "delete" in step:
                scheduler.delete(deepcopy(step["delete"]))
                follow(step["delete"], deleted=True)
            else:
                if problems := check_probe(scheduler, step):
                    reports.append("\n".join([f"{place}, pod {step['probe']['metadata']['name']}", *problems]))
                else:
                    matched += 1
                if node := step["expect"]["node"]:
                    follow(corpus.running(step, node))
    except Exception:
        reports.append(f"{place} crashed\n{traceback.format_exc(limit=-2).rstrip()}")
    return matched, reports


def judge_scenario(scheduler_type: Any, scenario: Json) -> tuple[int, list[str], list[str]]:
    """The same, and apart from the reports the probes that match in full once the forgotten ports are freed."""
    matched, reports = check_scenario(scheduler_type, scenario)
    if not reports:
        return matched, [], []
    _, remaining = check_scenario(scheduler_type, scenario, freeing_ports=True)
    if remaining:  # Nothing is excused in a scenario that has another fault.
        return matched, reports, []
    return matched, [], [report.partition("\n")[0] for report in reports]
